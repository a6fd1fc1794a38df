package evacuation

import (
	"cmp"
	"slices"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/internal/topology"
)

// byWord stands for a proof where there is only the operator's word.
const byWord = "name, as given in evacuate.node"

// choice is what the operator has said about which node a machine is.
type choice struct {
	// named is evacuate.node.
	named                    string
	missingOK, allowNamesake bool
}

func choiceOf(in *api.DecommissionInput) choice {
	return choice{named: cmp.Or(in.Evacuate, &api.Evacuation{}).Node, missingOK: in.MissingOK, allowNamesake: in.AllowNamesake}
}

// pick returns the machine's nodes. It refuses wherever it would have to guess.
func (c choice) pick(machine identity.Marks, clusters []*topology.Cluster) (topology.Findings, error) {
	all := topology.Match(machine, clusters, c.named)
	if silent := all.Of(topology.Unreachable); len(silent) > 0 {
		return nil, silent[0].Cluster.Trouble
	}
	doubtful := all.Of(topology.Doubtful)
	if rivals := doubtful.Where(func(f topology.Finding) bool { return f.Proof != "" }); len(rivals) > 0 {
		a, b := rivals[0], rivals[1]
		return nil, api.Errorf(api.NodeUnproven, "%s could be %s, by %s, or %s, by %s", machine.Name, a.Node, a.Proof, b.Node, b.Proof).
			WithHint("say which with --evacuate --node NAME (evacuate.node); a Nomad client also answers to its ID")
	}
	found := all.Of(topology.Proven)
	if c.named != "" && !slices.ContainsFunc(found, c.isNamed) {
		picked, err := c.takeWord(machine, all, found)
		if err != nil {
			return nil, err
		}
		found = append(found, picked...)
	}
	for _, doubt := range doubtful {
		settled := slices.ContainsFunc(found, func(f topology.Finding) bool { return f.Cluster == doubt.Cluster || doubt.Contradicted })
		if !settled && !c.allowNamesake {
			return nil, api.Errorf(api.NodeUnproven, "%s may be %s: it %s", doubt.Node, machine.Name, doubt.Doubt).
				WithHint("if it is, pass --evacuate --node %s (evacuate.node); if it is another machine, pass --allow-namesake (allow_namesake: true)",
					cmp.Or(doubt.Node.ID, doubt.Node.Name))
		}
	}
	return found, nil
}

func (c choice) isNamed(f topology.Finding) bool { return f.Node.AnswersTo(c.named) }

// takeWord believes the operator about which node the machine is, unless the hardware says otherwise.
func (c choice) takeWord(machine identity.Marks, all, proven topology.Findings) (possible topology.Findings, _ error) {
	var objection *api.Error
	for _, f := range all.Where(func(f topology.Finding) bool { return f.Proof == "" && c.isNamed(f) }) {
		switch i := slices.IndexFunc(proven, func(p topology.Finding) bool { return p.Cluster == f.Cluster }); {
		case i >= 0:
			objection = api.Errorf(api.IdentityMismatch, "%s is not %s: by its %s it is %s", machine.Name, f.Node, proven[i].Proof, proven[i].Node.Name)
		case f.Contradicted:
			objection = api.Errorf(api.IdentityMismatch, "%s is not %s: their hardware UUIDs are %s and %s", machine.Name, f.Node, machine.UUID, f.Node.UUID)
		default:
			f.Kind, f.Proof = topology.Proven, byWord
			possible = append(possible, f)
		}
	}
	switch {
	case len(possible) == 1:
		return possible, nil
	case len(possible) > 1:
		return nil, api.Errorf(api.AmbiguousNode, "%s could mean %s or %s", c.named, possible[0].Node, possible[1].Node).
			WithHint("name a Nomad client by its ID; otherwise take the node out with its own command first")
	case objection != nil:
		return nil, objection.WithHint("check evacuate.node")
	case c.missingOK:
		return nil, nil
	default:
		return nil, api.Errorf(api.NotFound, "no configured cluster has a node %s", c.named).
			WithHint("check evacuate.node; if the node is already out, leave it out")
	}
}
