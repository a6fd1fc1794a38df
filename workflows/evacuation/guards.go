package evacuation

import (
	"cmp"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows/machine"
	"github.com/slipway-dev/slipway/workflows/run"
)

// firstNode returns the node that the machine is, or else one that it may be, or nil.
func firstNode(r *run.Run, m *machine.Machine) (*topology.Finding, error) {
	marks, clusters, err := survey(r, m, "")
	all := topology.Match(marks, clusters, "")
	if silent := all.Of(topology.Unreachable); len(silent) > 0 {
		return nil, silent[0].Cluster.Trouble
	}
	doubtful := all.Of(topology.Doubtful)
	withProof := doubtful.Where(func(f topology.Finding) bool { return f.Proof != "" })
	for _, found := range []topology.Findings{all.Of(topology.Proven), withProof, doubtful} {
		if len(found) > 0 {
			return &found[0], nil
		}
	}
	return nil, err
}

// RequireNoNode refuses to put a new system on a machine that a cluster counts on.
func RequireNoNode(r *run.Run, m *machine.Machine, allowNamesake bool) error {
	switch f, err := firstNode(r, m); {
	case f == nil:
		return err
	case f.Proof != "":
		return api.Errorf(api.MachineInUse, "%s is %s, by its %s", m.Hostname, f.Node, f.Proof).
			WithHint("take it out first with `slipway machine decommission %s --evacuate --keep-record --erase none`", text.Shell(m.Hostname))
	case allowNamesake:
		return nil
	default:
		return api.Errorf(api.NodeUnproven, "%s may be %s: it %s", f.Node, m.Hostname, f.Doubt).
			WithHint("if it is, take it out first with `slipway machine decommission %s --evacuate --node %s --keep-record --erase none`; "+
				"if it is another machine, pass --allow-namesake (allow_namesake: true)", text.Shell(m.Hostname), text.Shell(cmp.Or(f.Node.ID, f.Node.Name)))
	}
}

// RequireRenamable refuses to rename a machine that a cluster may know by its name.
func RequireRenamable(r *run.Run, m *machine.Machine) error {
	const consent = "pass --allow-node-rename (allow_node_rename: true)"
	f, err := firstNode(r, m)
	switch {
	case api.IsType(err, api.SystemUnavailable):
		return api.AsError(err).WithHint("to rename it without asking the clusters, %s", consent)
	case f == nil:
		return err
	}
	is := m.Hostname + " is " + f.Node.String() + ", by its " + f.Proof
	if f.Proof == "" {
		is = f.Node.String() + " may be " + m.Hostname + ": it " + f.Doubt
	}
	return api.Errorf(api.MachineInUse, "%s", is).
		WithHint("MAAS's DNS would drop the old name, while the node keeps it or registers again under the new one; if that is what you want, %s", consent)
}
