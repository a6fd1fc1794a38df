// Package budget decides when a node may be taken out of its cluster, and in which order a roll takes them. It is pure.
package budget

import (
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/internal/text"
)

// Node is one node of a cluster.
type Node struct {
	// ID tells it from the others: a Nomad client's ID, or a Kubernetes Node's name.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Domain is its zone or datacenter. Nodes that have none count as sharing one.
	Domain       string `json:"domain,omitempty"`
	ControlPlane bool   `json:"control_plane,omitempty"`
	// Down is true if its scheduler does not have it as ready, and Closed if it is cordoned or ineligible.
	Down   bool `json:"down,omitempty"`
	Closed bool `json:"closed,omitempty"`
}

// Claim is a run's hold on a node, from before its drain until the run ends.
type Claim struct {
	Node Node `json:"node"`
	// Limit is the most nodes that may be out while it is held. With 0, the run sets none.
	Limit int `json:"limit,omitempty"`
	// Returns is true if the node still counts while its cluster does not list it, as in a reinstall.
	Returns bool `json:"returns,omitempty"`
	// Holder describes the run.
	Holder string `json:"-"`
	// Stuck is true while the run waits for a person. Its limit then gives way to one that a later run was given.
	Stuck bool `json:"-"`
}

// absent is a node that takes no work, or is about to.
type absent struct {
	Node
	why string
}

// Obstacle says why a node may not go now, or is "". cluster has every node, and held the claims of the open runs.
func Obstacle(wanted Claim, cluster []Node, held []Claim) string {
	wanted.Node, _ = asListed(wanted.Node, cluster)
	if wanted.Node.Down {
		return "" // work on it takes nothing away
	}
	limit, out := wanted.Limit, []absent(nil)
	for _, claim := range held {
		n, listed := asListed(claim.Node, cluster)
		if claim.Node.ID == wanted.Node.ID || !listed && !claim.Returns {
			continue
		}
		if claim.Limit > 0 && (limit == 0 || claim.Limit < limit && !(claim.Stuck && wanted.Limit > 0)) {
			limit = claim.Limit
		}
		out = append(out, absent{n, "is in the hands of " + claim.Holder})
	}
	for _, n := range cluster {
		// Two nodes that are closed already would otherwise wait for each other for ever.
		counted := n.ID == wanted.Node.ID || wanted.Node.Closed || slices.ContainsFunc(out, func(a absent) bool { return a.ID == n.ID })
		switch {
		case counted:
		case n.Down:
			out = append(out, absent{n, "is down"})
		case n.Closed:
			out = append(out, absent{n, "is out of service"})
		}
	}
	if limit == 0 {
		return ""
	}
	if len(out) >= limit {
		return fmt.Sprintf("max_unavailable is %d, and %s", limit, describe(out))
	}
	for _, other := range out {
		switch {
		case other.ControlPlane && wanted.Node.ControlPlane:
			return "control planes go singly, and " + describe([]absent{other})
		case other.Domain != wanted.Node.Domain:
			return "nodes that are out together must share a failure domain, and " + describe([]absent{other}) + " in another"
		}
	}
	return ""
}

func asListed(n Node, cluster []Node) (_ Node, listed bool) {
	if i := slices.IndexFunc(cluster, func(other Node) bool { return other.ID == n.ID }); i >= 0 {
		return cluster[i], true
	}
	return n, false
}

func describe(out []absent) string {
	var clauses []string
	for _, a := range out {
		clauses = append(clauses, a.Name+" "+a.why)
	}
	slices.Sort(clauses)
	return text.Few(clauses, 4)
}
