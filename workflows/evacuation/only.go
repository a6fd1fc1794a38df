package evacuation

import (
	"cmp"

	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows/machine"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/run"
)

// FindOnly is FindNodes for work on one node that takes its whole machine down. It refuses a machine that is not that node, or is another one too.
// named is true if the operator has said which machine it is.
func FindOnly(r *run.Run, m *machine.Machine, wanted node.Facts, options api.Evacuation, named, allowUnchecked bool) (Nodes, error) {
	options.Node = wanted.ID
	nodes, err := FindNodes(r, m, &api.DecommissionInput{Evacuate: &options, Erase: api.EraseNone, AllowUncheckedErase: allowUnchecked})
	if api.IsType(err, api.NodeUnproven) || api.IsType(err, api.IdentityMismatch) || api.IsType(err, api.AmbiguousNode) {
		return nodes, api.AsError(err).WithHint("see `slipway machine show %s`; --maas-machine names another machine", text.Shell(m.Hostname))
	}
	if err != nil {
		return nodes, err
	}
	isWanted := func(f topology.Finding) bool {
		return cmp.Or(f.Node.ID, f.Node.Name) == wanted.ID && (f.Cluster.System == nomad.System) == (wanted.System == api.Nomad)
	}
	if others := nodes.found.Where(func(f topology.Finding) bool { return !isWanted(f) && alive(f) }); len(others) > 0 {
		return nodes, api.Errorf(api.MachineInUse, "%s, and that would go down undrained", nodes.describe(others[0])).
			WithHint("drain it with `slipway node drain`, and work on the machine under hold or with a task")
	}
	nodes.found = nodes.found.Where(isWanted)
	if len(nodes.found) == 0 || nodes.found[0].Proof == byWord && !named {
		return nodes, api.Errorf(api.NodeUnproven, "no UUID, MAC or address proves that node %s runs on the machine %s", wanted.Name, m.Hostname).
			WithHint("if it does, say so with --maas-machine %s", text.Shell(m.Hostname))
	}
	return nodes, nil
}
