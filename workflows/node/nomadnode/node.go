// Package nomadnode builds the steps for a Nomad client.
package nomadnode

import (
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/run"
)

// silenceLimit outlasts the time after which Nomad gives a silent client up.
const silenceLimit = 2 * time.Minute

// Node is a Nomad client.
type Node struct {
	ref nomad.NodeRef
	// seen is nil for a client that was named, not found by its machine.
	seen *topology.Node

	request nomad.DrainRequest
	plan    nomad.DrainPlan
	out     *api.DrainNodeOutput
	// stoppedSystem is true once a system job may have been stopped.
	stoppedSystem bool
}

// Named finds a client by its name or ID.
func Named(r *run.Run, name string) (*Node, error) {
	ref, err := run.Do(r, nomad.FindNode, name)
	if err != nil {
		return nil, err
	}
	return &Node{ref: ref}, nil
}

// Open returns the client that a survey has seen.
func Open(seen *topology.Node) *Node {
	return &Node{ref: nomad.NodeRef{ID: seen.ID, Name: seen.Name}, seen: seen}
}

// List returns the clients that a query picks.
func List(r *run.Run, query nomad.HostQuery) (nodes []*topology.Node, err error) {
	hosts, err := run.Do(r, nomad.ListHosts, query)
	for _, host := range hosts {
		nodes = append(nodes, host.Node())
	}
	return nodes, err
}

// Lock names a resource of Nomad.
func Lock(kind, name string) run.Lock {
	return run.Lock{System: nomad.System, Site: nomad.Site, Kind: kind, Name: name}
}

// Locks is the client's ID.
func (n *Node) Locks() []run.Lock { return []run.Lock{Lock("node", n.ref.ID)} }

func (n *Node) drainInto(r *run.Run, options api.DrainOptions, report *api.Evacuated) (node.Drain, error) {
	out := &api.DrainNodeOutput{}
	drain, err := n.PlanDrain(r, options, false, out)
	if err == nil {
		report.Nomad = append(report.Nomad, out)
	}
	return drain, err
}

// Remove drains the client, and purges it once its machine is off.
func (n *Node) Remove(r *run.Run, request node.Request) (node.Removal, error) {
	drain, err := n.drainInto(r, request.Options.DrainOptions, request.Report)
	if err != nil {
		return node.Removal{}, err
	}
	removal := node.Removal{Drain: drain, RequireStillOut: n.requireDrained, CSIPlugins: n.plan.NodePlugins}
	if n.seen.Alive && request.Off {
		// Nomad has yet to miss it. One that it never misses is another machine, and is left alone.
		removal.Cordon = n.awaitDown(run.Within(silenceLimit))
	}
	if !n.seen.Alive || request.WillStop {
		removal.Purge = slices.Concat(n.awaitDown(), n.Purge())
	} else {
		r.Warn("%s is drained but not purged, since slipway cannot power it off; once it is off, run `slipway node drain %s --purge`", n.seen, n.ref.ID)
	}
	return removal, nil
}

func (n *Node) requireDrained(r *run.Run) error {
	now, err := run.Do(r, nomad.PlanDrain, n.request)
	if err == nil && !now.Drained {
		return api.Errorf(api.ChangedMeanwhile, "node %s is no longer drained: someone has put it back in service", n.ref.Name).
			WithHint("find out why, then run again")
	}
	return err
}

func (n *Node) awaitDown(limit ...run.Limit) []run.Step {
	what := "Nomad to see that " + n.ref.Name + " is down"
	return []run.Step{{Name: "await-down", Summary: "Wait for " + what, Guard: run.Await(nomad.AwaitDown, what, n.ref, limit...)}}
}

// Purge has Nomad forget a client that is down.
func (n *Node) Purge() []run.Step {
	return []run.Step{{
		Name: "purge-node", Summary: "Purge " + n.ref.Name + " from Nomad", Details: []string{"node " + n.ref.ID}, Irreversible: true,
		Guard: run.Call(nomad.CheckPurge, n.ref),
		Do: func(r *run.Run) error {
			if _, err := run.Do(r, nomad.PurgeNode, n.ref); err != nil {
				return err
			}
			if _, err := run.Wait(r, nomad.AwaitStaysGone, n.ref.Name+" to stay gone", n.ref); err != nil {
				return err
			}
			n.out.Purged, n.out.MakeEligible = true, ""
			return nil
		},
	}}
}
