package topology

import (
	"slices"

	"github.com/slipway-dev/slipway/internal/identity"
)

// Index matches many machines with the same clusters, each at a cost that does not grow with the nodes.
type Index struct {
	clusters []*Cluster
	// places has, for each cluster, the positions of the nodes that have a key.
	places []map[identity.Key][]int
}

// NewIndex indexes clusters, which must not change afterwards.
func NewIndex(clusters []*Cluster) *Index {
	index := &Index{clusters: clusters}
	for _, cluster := range clusters {
		places := map[identity.Key][]int{}
		for i, node := range cluster.Nodes {
			// Whether a placeholder counts is up to the machine, and an ID may be the hardware's UUID.
			marks := node.Marks
			marks.TrustPlaceholders = true
			byID := identity.Marks{Name: node.Name, UUID: node.ID, TrustPlaceholders: true}
			for _, key := range slices.Concat(identity.Keys(marks), identity.Keys(byID)) {
				places[key] = append(places[key], i)
			}
		}
		index.places = append(index.places, places)
	}
	return index
}

// Match gives those findings of the function Match that are Telling.
func (x *Index) Match(machine identity.Marks, preferred string) (all Findings) {
	keys := identity.Keys(machine)
	for i, cluster := range x.clusters {
		var places []int
		for _, key := range keys {
			places = append(places, x.places[i][key]...)
		}
		slices.Sort(places)
		var nodes []*Node
		for _, place := range slices.Compact(places) {
			nodes = append(nodes, cluster.Nodes[place])
		}
		all = append(all, matchAmong(cluster, nodes, machine, preferred)...)
	}
	return all.Where(Finding.Telling)
}

// Telling is false for a node with nothing that speaks for its being the machine.
func (f Finding) Telling() bool { return f.Kind != Unmatched || f.Proof != "" || f.Doubt != "" }
