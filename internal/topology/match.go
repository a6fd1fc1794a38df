package topology

import (
	"slices"

	"github.com/slipway-dev/slipway/internal/identity"
)

// Kind is how sure a Finding is.
type Kind string

// The kinds of finding.
const (
	// Proven is a node that is the machine.
	Proven Kind = "proven"
	// Doubtful is a node that may be. It has a Doubt, or a Proof that another node of its cluster has too.
	Doubtful Kind = "doubtful"
	// Unmatched is a node that is another machine. It has a Proof if it is left from an earlier installation on this one.
	Unmatched Kind = "unmatched"
	// Unreachable is a cluster that could not be asked, and so may have the machine.
	Unreachable Kind = "unreachable"
)

// Finding is what one node has to do with a machine.
type Finding struct {
	Kind    Kind
	Cluster *Cluster
	// Node is nil if the cluster is Unreachable.
	Node *Node
	identity.Match
}

// Findings are in the order of the clusters, and of their nodes.
type Findings []Finding

// Where returns the findings that pass a test.
func (all Findings) Where(keep func(Finding) bool) Findings {
	return slices.DeleteFunc(slices.Clone(all), func(f Finding) bool { return !keep(f) })
}

// Of returns the findings of one kind.
func (all Findings) Of(kind Kind) Findings {
	return all.Where(func(f Finding) bool { return f.Kind == kind })
}

// Match compares a machine with every node. At most one node of a cluster is Proven.
// preferred, if not empty, names the one to take where several have a proof.
func Match(machine identity.Marks, clusters []*Cluster, preferred string) (all Findings) {
	for _, cluster := range clusters {
		all = append(all, matchAmong(cluster, cluster.Nodes, machine, preferred)...)
	}
	return all
}

// matchAmong needs at least those of the cluster's nodes that have a proof or a doubt.
func matchAmong(cluster *Cluster, nodes []*Node, machine identity.Marks, preferred string) Findings {
	if cluster.Trouble != nil {
		return Findings{{Kind: Unreachable, Cluster: cluster}}
	}
	findings := make(Findings, len(nodes))
	for i, node := range nodes {
		findings[i] = Finding{Kind: Unmatched, Cluster: cluster, Node: node, Match: node.Compare(machine)}
	}
	withProof := findings.Where(func(f Finding) bool { return f.Proof != "" })
	chosen := choose(withProof, preferred)
	for i, f := range findings {
		switch {
		case f.Node == chosen:
			findings[i].Kind = Proven
		case chosen == nil && f.Proof != "", len(withProof) == 0 && f.Doubt != "":
			findings[i].Kind = Doubtful
		}
	}
	return findings
}

// choose picks the machine's present node from those with a proof, or returns nil.
func choose(withProof Findings, preferred string) *Node {
	live := withProof.Where(func(f Finding) bool { return f.Node.Alive })
	named := withProof.Where(func(f Finding) bool { return f.Node.AnswersTo(preferred) })
	switch {
	case len(withProof) == 1:
		return withProof[0].Node
	case len(live) == 1:
		return live[0].Node
	case len(named) == 1 && (named[0].Node.Alive || len(live) == 0):
		return named[0].Node
	default:
		return nil
	}
}
