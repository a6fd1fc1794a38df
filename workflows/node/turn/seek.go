package turn

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/budget"
	"github.com/slipway-dev/slipway/workflows/run"
)

//workflowcheck:activity

// The activities return whether the run now has the node.
var (
	try = task.Read(runs.Tasks, "TakeNodeTurn", "Ask the cluster's disruption budget", func(c *runs.Client, ctx context.Context, in seeking) (bool, error) {
		if in.windowIsClosed() {
			return false, nil
		}
		obstacle, err := in.claim(ctx, c)
		return obstacle == "", err
	})
	// await also ends when the window closes.
	await = task.Wait(runs.Tasks, "AwaitNodeTurn", func(c *runs.Client, ctx context.Context, in seeking) (taken bool, err error) {
		err = task.Poll(ctx, func() (string, error) {
			if in.windowIsClosed() {
				return "", nil
			}
			// A look first, so that waiting writes nothing.
			cluster, err := in.cluster(ctx)
			if err != nil {
				return "", err
			}
			if obstacle, err := in.judge(ctx, c, cluster); obstacle != "" || err != nil {
				return obstacle, err
			}
			// Two runs that claim at one moment both give way, and must not do so for ever.
			time.Sleep(rand.N(task.TimingOf(ctx).Poll))
			obstacle, err := in.claim(ctx, c)
			taken = obstacle == "" && err == nil
			return obstacle, err
		})
		return taken, err
	})
)

type seeking struct {
	Request
	Pins       api.Pins `json:"pins"`
	Connection string   `json:"connection"`
}

func (s seeking) windowIsClosed() bool {
	now := time.Now()
	return s.Window.Opens(now).After(now)
}

// ask reads the run's cluster. One that stays away is an outage of the activity.
func ask[T any](ctx context.Context, s seeking, read func(*run.Run) (T, error)) (T, error) {
	value, err := read(run.Reader(s.Pins, task.Directly(ctx, "", func(error) {}), time.Now()).On(s.Connection))
	if api.IsType(err, api.SystemUnavailable) {
		err = task.Outage(task.Again(err))
	}
	return value, err
}

// cluster names the cluster in a way that is the same however it is reached.
func (s seeking) cluster(ctx context.Context) (string, error) {
	if s.System != api.Nomad {
		return kube.System + "/" + s.Pins[api.PinKey(kube.System, s.Connection)], nil
	}
	site, err := ask(ctx, s, func(r *run.Run) (string, error) { return run.Do(r, nomad.Site, task.None{}) })
	return nomad.System + "/" + site, err
}

// claim enters the claim before it judges. Of two runs that do so at once, at least the second sees the first.
func (s seeking) claim(ctx context.Context, c *runs.Client) (obstacle string, err error) {
	cluster, err := s.cluster(ctx)
	if err != nil {
		return "", err
	}
	if err = c.HoldBudget(ctx, cluster, s.Claim); err == nil {
		obstacle, err = s.judge(ctx, c, cluster)
	}
	if obstacle != "" || err != nil {
		err = cmp.Or(err, c.DropBudget(context.WithoutCancel(ctx), cluster, s.Node.ID))
	}
	return obstacle, err
}

// judge reads the claims before the nodes, so that a run which ends in between shows by the node that it has left out.
func (s seeking) judge(ctx context.Context, c *runs.Client, cluster string) (obstacle string, err error) {
	held, err := c.BudgetClaims(ctx, cluster)
	if err != nil || s.Limit == 0 && !slices.ContainsFunc(held, func(other budget.Claim) bool { return other.Limit > 0 }) {
		return "", err
	}
	nodes, err := ask(ctx, s, func(r *run.Run) ([]budget.Node, error) { return Census(r, s.System, s.Via) })
	if err != nil {
		return "", err
	}
	return budget.Obstacle(s.Claim, nodes, held), nil
}
