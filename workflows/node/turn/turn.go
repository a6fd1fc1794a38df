// Package turn makes every run wait for its cluster's one disruption budget before it takes a node out.
package turn

import (
	"cmp"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/budget"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Request asks for a node.
type Request struct {
	System api.Scheduler `json:"system"`
	Via    []string      `json:"via,omitempty"`
	budget.Claim
	Window api.Window `json:"window,omitempty"`
}

// Take waits until the window is open and the cluster can spare the node, which then counts as out until the run ends.
// A request with no limit of its own has the connection's, if that has one.
func Take(request Request) run.Work {
	return func(r *run.Run) error {
		in := seeking{Request: request, Pins: r.Basis().Pins, Connection: r.Connection()}
		in.Limit = cmp.Or(in.Limit, r.MaxUnavailable())
		for {
			if err := r.AwaitWindow(in.Window); err != nil {
				return err
			}
			taken, err := run.Do(r, try, in)
			if err == nil && !taken {
				taken, err = run.Wait(r, await, "the cluster to be able to spare "+in.Node.Name, in)
			}
			if api.IsType(err, api.TimedOut) {
				return api.AsError(err).WithHint("bring those nodes back first, as with `slipway node return`; or raise max_unavailable, or `timeout`")
			}
			if err != nil || taken {
				return err
			}
		}
	}
}

// Census lists a cluster's nodes.
func Census(r *run.Run, system api.Scheduler, via []string) ([]budget.Node, error) {
	if system == api.Nomad {
		return run.Do(r, nomad.Census, nil)
	}
	return run.Do(r, kube.Census, kube.Counting{Via: via})
}
