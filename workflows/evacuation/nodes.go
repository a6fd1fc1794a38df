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
	var clusters []*topology.Cluster
	if nodes.marks, clusters, err = survey(r, m, choice.named); err != nil || find.AnyCluster(r) && nodes.marks.Name == "" {
		return nodes, err
	}
	if nodes.found, err = choice.pick(nodes.marks, clusters); err != nil {
		return nodes, err
	}
	for _, f := range nodes.found {
		inUse := api.Errorf(api.MachineInUse, "%s", nodes.describe(f))
		switch {
		case f.Node.Plain && f.Node.ControlPlane:
			return nodes, inUse.WithHint("slipway takes a control plane out only of a Talos cluster; remove it with the tool that set it up")
		case f.Cluster.Lacks != "" && !f.Node.Plain:
			return nodes, inUse.WithHint("an evacuation needs both a talosconfig and a kubeconfig, and connection %q has no %s settings; "+
				"add them, or remove the node by other means", f.Cluster.Connection, f.Cluster.Lacks)
		case !in.Evacuate.On():
			return nodes, inUse.WithHint("to take it out of that first, pass --evacuate (evacuate: true)")
		}
	}
	return nodes, nil
}

// survey asks every cluster about the machine. Its marks are empty if there is no cluster, or if the machine is gone.
func survey(r *run.Run, m *machine.Machine, named string) (marks identity.Marks, _ []*topology.Cluster, err error) {
	if find.AnyCluster(r) {
		marks, err = run.Do(r, maas.Identify, m.SystemID)
	}
	if err != nil || marks.Name == "" {
		return marks, nil, err
	}
	marks.TrustPlaceholders = !r.Since(run.SecondEdition)
	return marks, find.Survey(r, marks, named).Clusters, nil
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
