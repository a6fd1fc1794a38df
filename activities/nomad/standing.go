package nomad

import (
	"context"
	"slices"
	"strings"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/budget"
)

// The activities that say which clients are in service, and put one back.
var (
	// Locate reads one client. Of several with one name it takes the only one that is not down, since a reinstall leaves the old one listed.
	Locate = task.Read(Tasks, "NomadLocate", "Find the client", (*Client).locate)
	// Census lists the clients as a disruption budget counts them. It takes the meta that they must have, each as KEY or KEY=VALUE.
	Census = task.Read(Tasks, "NomadCensus", "See which clients are in service", (*Client).census)
	// Return ends the drain of any run of this installation. The caller must hold the node's lock.
	Return = task.Change(Tasks, "NomadReturn", "Make the client eligible", (*Client).giveBack)
	// AwaitBack waits until Nomad has a client as ready, and the client itself answers.
	AwaitBack = task.Wait(Tasks, "NomadAwaitBack", (*Client).awaitBack)
)

// Standing is a client, and whether it is in service.
type Standing struct {
	Host
	Counted budget.Node `json:"counted"`
	// DrainedBy is zero unless it is a run's drain that keeps the client out of service.
	DrainedBy task.Owner `json:"drained_by,omitzero"`
}

func (h hostStub) counted() budget.Node {
	return budget.Node{
		ID: h.ID, Name: h.Name, Domain: h.Datacenter,
		Down: h.Status != nomadapi.NodeStatusReady, Closed: h.SchedulingEligibility != nomadapi.NodeSchedulingEligible,
	}
}

func (c *Client) locate(ctx context.Context, name string) (Standing, error) {
	stubs, err := c.hostStubs(ctx)
	if err != nil {
		return Standing{}, err
	}
	lives := slices.ContainsFunc(stubs, func(h hostStub) bool { return h.Name == name && h.Status != nomadapi.NodeStatusDown })
	var listed []*nomadapi.NodeListStub
	for _, h := range stubs {
		if !lives || h.Name != name || h.Status != nomadapi.NodeStatusDown {
			listed = append(listed, &nomadapi.NodeListStub{ID: h.ID, Name: h.Name, Status: h.Status})
		}
	}
	ref, err := pickNode(name, listed)
	if err != nil {
		return Standing{}, err
	}
	node, _, err := c.needNode(ctx, ref)
	if err != nil {
		return Standing{}, err
	}
	stub := stubs[slices.IndexFunc(stubs, func(h hostStub) bool { return h.ID == ref.ID })]
	return Standing{Host: stub.host(), Counted: stub.counted(), DrainedBy: drainOwner(node)}, nil
}

// closedByHand is true if someone has made the client ineligible since its last drain, whose mark Nomad keeps for ever.
func closedByHand(node *nomadapi.Node) bool {
	for _, event := range slices.Backward(node.Events) {
		switch event.Message {
		case "Node marked as ineligible for scheduling":
			return true
		case "Node drain strategy set":
			return false
		}
	}
	return false
}

func drainOwner(node *nomadapi.Node) task.Owner {
	if isEligible(node) || closedByHand(node) {
		return task.Owner{}
	}
	owner, _ := lastDrain(node)
	return owner
}

// drainedItself is true after drain_on_shutdown, which replaces the mark of the drain before it.
func drainedItself(node *nomadapi.Node) bool {
	return node.LastDrain != nil && node.LastDrain.Meta["message"] == "shutting down" && !closedByHand(node)
}

func (c *Client) census(ctx context.Context, meta []string) (counted []budget.Node, err error) {
	stubs, err := c.hostStubs(ctx)
	for _, stub := range stubs {
		if len(meta) > 0 {
			node, _, err := c.readNode(ctx, stub.ID)
			if err != nil {
				return nil, err
			}
			if node == nil || !hasMeta(node, meta) {
				continue
			}
		}
		counted = append(counted, stub.counted())
	}
	return counted, err
}

func hasMeta(node *nomadapi.Node, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(term string) bool {
		key, value, exact := strings.Cut(term, "=")
		has, set := node.Meta[key]
		return !set || exact && has != value
	})
}

func (c *Client) giveBack(ctx context.Context, in Recovery) (task.None, error) {
	node, _, err := c.needNode(ctx, in.Node)
	switch {
	case err != nil || isEligible(node):
	case drainOwner(node).Installation != task.ScopeOf(ctx).Owner.Installation && !drainedItself(node):
		err = api.Errorf(api.ChangedMeanwhile, "someone else has taken node %s out of service since", node.Name).
			WithHint("find out why; `%s` reverses that", MakeEligible(node.ID, node.DrainStrategy != nil))
	default:
		err = c.updateDrain(ctx, "end the drain of", in.Node, nomadapi.DrainOptions{MarkEligible: true})
	}
	if err != nil {
		return task.None{}, err
	}
	absent, err := c.systemJobsAway(ctx, in)
	for _, job := range absent {
		if err := c.evaluate(ctx, job.Namespace, job.Job); err != nil {
			return task.None{}, err
		}
	}
	return task.None{}, err
}

func (c *Client) awaitBack(ctx context.Context, ref NodeRef) (task.None, error) {
	return task.None{}, watch(ctx, func() (string, blocker, error) {
		switch node, changed, err := c.readNode(ctx, ref.ID); {
		case node == nil:
			return "Nomad no longer has node " + ref.ID, nil, err
		case node.Status != nomadapi.NodeStatusReady:
			return "node " + ref.Name + " is " + node.Status, changed, nil
		}
		// A client stays ready for a while after it has stopped. Only it can give its statistics.
		stats, err := read(ctx, c, "the statistics of node "+ref.Name, "", func(q *nomadapi.QueryOptions) (stats *struct{}, meta *nomadapi.QueryMeta, err error) {
			q.Params = map[string]string{"node_id": ref.ID}
			meta, err = c.api.Raw().Query("/v1/client/stats", &stats, q)
			return stats, meta, err
		})
		if stats == nil && !task.IsFinal(err) {
			return "node " + ref.Name + " is listed as ready, but does not answer", nil, nil
		}
		return "", nil, err
	})
}
