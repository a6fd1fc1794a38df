package nomad

import (
	"context"
	"net/http"
	"slices"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Found is a node as a run found it.
type Found struct {
	Node     NodeRef `json:"node"`
	Eligible bool    `json:"eligible"`
	// System names the system jobs that ran on it.
	System []string `json:"system,omitempty"`
}

func (c *Client) undoDrain(ctx context.Context, in Found) (task.None, error) {
	if err := c.endDrain(ctx, in); err != nil {
		return task.None{}, err
	}
	absent, err := c.absentSystemJobs(ctx, in)
	for _, a := range absent {
		if err := c.evaluate(ctx, a.Namespace, a.JobID); err != nil {
			return task.None{}, err
		}
	}
	return task.None{}, err
}

// evaluate is for Nomad 1.11.2, which does not place again a system job that has run on the node before.
func (c *Client) evaluate(ctx context.Context, namespace, id string) error {
	err := c.write(ctx, namespace, func(w *nomadapi.WriteOptions) error {
		_, _, err := c.api.Jobs().ForceEvaluate(id, w)
		return err
	})
	if statusOf(err) == http.StatusForbidden {
		return nil // other versions need no such right, and the wait that follows finds out
	}
	return classify("evaluate job "+id, err)
}

// endDrain touches the node only while the latest word on it is this run's.
func (c *Client) endDrain(ctx context.Context, in Found) error {
	node, _, err := c.readNode(ctx, in.Node.ID)
	if err != nil || node == nil || isEligible(node) {
		return err
	}
	owner, _ := lastDrain(node)
	if owner != task.ScopeOf(ctx).Owner || node.LastDrain.Status == nomadapi.DrainStatusCanceled {
		if in.Eligible {
			task.Warn(ctx, "node %s stays ineligible, as someone else left it; `%s` reverses that", node.Name, MakeEligible(node.ID, node.DrainStrategy != nil))
		}
		return nil
	}
	if !in.Eligible {
		task.Warn(ctx, "node %s stays ineligible, as it was found, so nothing that the drain stopped returns to it; `%s` reverses that", node.Name, MakeEligible(node.ID, false))
	}
	if err := c.updateDrain(ctx, "end the drain of", in.Node, nomadapi.DrainOptions{MarkEligible: in.Eligible}); err != nil {
		return err
	}
	node, _, err = c.readNode(ctx, in.Node.ID)
	if node != nil && (node.DrainStrategy != nil || in.Eligible && !isEligible(node)) {
		return task.Again(api.Errorf(api.RequestRejected, "node %s is still out of service after its drain was ended", node.Name))
	}
	return err
}

// absentSystemJobs returns an old allocation of each system job that should be running on a node in service, and is not.
func (c *Client) absentSystemJobs(ctx context.Context, in Found) (absent []*nomadapi.Allocation, err error) {
	if len(in.System) == 0 {
		return nil, nil
	}
	node, _, err := c.readNode(ctx, in.Node.ID)
	if node == nil || !isEligible(node) || node.Status != nomadapi.NodeStatusReady {
		return nil, err
	}
	allocs, _, err := c.nodeAllocations(ctx, in.Node)
	if err != nil {
		return nil, err
	}
	for _, name := range in.System {
		own := slices.DeleteFunc(slices.Clone(allocs), func(a *nomadapi.Allocation) bool { return qualified(a.Namespace, a.JobID) != name })
		if len(own) == 0 || slices.ContainsFunc(own, func(a *nomadapi.Allocation) bool {
			return a.DesiredStatus == nomadapi.AllocDesiredStatusRun && a.ClientStatus == nomadapi.AllocClientStatusRunning && !migrating(a)
		}) {
			continue
		}
		j, err := c.readJob(ctx, own[0].Namespace, own[0].JobID)
		if err != nil {
			return nil, err
		}
		if j != nil && !*j.Stop && *j.Type == nomadapi.JobTypeSystem {
			absent = append(absent, own[0])
		}
	}
	return absent, nil
}

func (c *Client) awaitSystemJobs(ctx context.Context, in Found) (task.None, error) {
	err := task.Poll(ctx, func() (string, error) {
		absent, err := c.absentSystemJobs(ctx, in)
		if len(absent) == 0 {
			return "", err
		}
		return "not running there: " + text.Few(describe(absent, func(a *nomadapi.Allocation) string { return qualified(a.Namespace, a.JobID) }), 5), nil
	})
	if api.IsType(err, api.TimedOut) {
		err = api.AsError(err).WithHint("`nomad job status` says why, and `nomad job eval` places a job again; then retry")
	}
	return task.None{}, err
}
