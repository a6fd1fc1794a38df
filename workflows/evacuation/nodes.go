// Package evacuation builds the steps that take a machine out of its clusters before it is erased.
package evacuation

import (
	"slices"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows/machine"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Nodes are those that a machine is, in all clusters.
type Nodes struct {
	machine *machine.Machine
	in      *api.DecommissionInput
	marks   identity.Marks
	found   topology.Findings
}

// FindNodes looks for the machine in every cluster. It refuses a node that the input does not let the run take out.
func FindNodes(r *run.Run, m *machine.Machine, in *api.DecommissionInput) (nodes Nodes, err error) {
	nodes = Nodes{machine: m, in: in}
	choice := choiceOf(in)
	// A named node may be gone from a machine that was released. On one that is still deployed, it is likelier a slip.
	choice.missingOK = in.MissingOK && m.Status != maas.Deployed
	var site find.Site
	if find.AnyCluster(r) {
		nodes.marks, err = run.Do(r, maas.Identify, m.SystemID)
		if err != nil || nodes.marks.Name == "" {
			return nodes, err
		}
		nodes.marks.TrustPlaceholders = !r.Since(run.SecondEdition)
		site = find.Survey(r, nodes.marks, choice.named)
	}
	if nodes.found, err = choice.pick(nodes.marks, site.Clusters); err != nil {
		return nodes, err
	}
	for _, f := range nodes.found {
		inUse := api.Errorf(api.MachineInUse, "%s", nodes.describe(f))
		switch {
		case f.Cluster.Lacks != "":
			return nodes, inUse.WithHint("an evacuation needs both a talosconfig and a kubeconfig, and connection %q has no %s settings; "+
				"add them, or remove the node by other means", f.Cluster.Connection, f.Cluster.Lacks)
		case !in.Evacuate.On():
			return nodes, inUse.WithHint("to take it out of that first, pass --evacuate (evacuate: true)")
		}
	}
	return nodes, nil
}

func (n Nodes) describe(f topology.Finding) string {
	return n.machine.Hostname + " is " + f.Node.String() + ", by its " + f.Proof
}

// Any reports whether the machine is a node at all.
func (n Nodes) Any() bool { return len(n.found) > 0 }

// Locks are those that a drain or a scale-down of the nodes would take.
func (n Nodes) Locks() (locks []run.Lock) {
	for _, f := range n.found {
		locks = append(locks, find.Open(f.Node).Locks()...)
	}
	return locks
}

// RequireAmong refuses a node that has turned up since the run took its locks.
func (n Nodes) RequireAmong(locked Nodes) error {
	for _, f := range n.found {
		if !slices.ContainsFunc(locked.found, func(earlier topology.Finding) bool { return earlier.Node.Is(f.Node) }) {
			return api.Errorf(api.ChangedMeanwhile, "%s has become %s since the run began", n.machine.Hostname, f.Node).
				WithHint("start the run again")
		}
	}
	return nil
}
