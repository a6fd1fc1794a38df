package budget

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func randomCluster(r *rand.Rand) (nodes []Node) {
	for i := range 2 + r.IntN(12) {
		name := fmt.Sprint("n", i)
		nodes = append(nodes, Node{ID: name, Name: name, Domain: fmt.Sprint(r.IntN(3)), ControlPlane: i < 3, Down: r.IntN(15) == 0, Closed: r.IntN(15) == 0})
	}
	return nodes
}

// Runs ask for nodes and give them back in any order. A node that serves never goes beyond the strictest limit in force.
func TestBudgetIsNeverExceeded(t *testing.T) {
	granted := 0
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		nodes, held := randomCluster(r), map[int]Claim{}
		for range 40 {
			i := r.IntN(len(nodes))
			if claim, has := held[i]; has {
				nodes[i] = claim.Node
				delete(held, i)
				continue
			}
			wanted := Claim{Node: nodes[i], Limit: r.IntN(4)}
			if Obstacle(wanted, nodes, slices.Collect(maps.Values(held))) != "" {
				continue
			}
			held[i] = wanted
			nodes[i].Closed = nodes[i].Closed || r.IntN(2) == 0
			if wanted.Node.Down || wanted.Node.Closed {
				continue
			}
			granted++
			for _, claim := range held {
				if claim.Limit > 0 {
					assertSpared(t, seed, claim.Limit, i, nodes, held)
				}
			}
		}
	}
	assert.Greater(t, granted, 1000)
}

func assertSpared(t *testing.T, seed uint64, limit, taken int, nodes []Node, held map[int]Claim) {
	out := 0
	for i, n := range nodes {
		if _, claimed := held[i]; claimed || n.Down || n.Closed {
			out++
			require.Equal(t, nodes[taken].Domain, n.Domain, "seed %d", seed)
			require.False(t, i != taken && n.ControlPlane && nodes[taken].ControlPlane, "seed %d", seed)
		}
	}
	require.LessOrEqual(t, out, limit, "seed %d", seed)
}

// Whatever is out at the start, a roll in that order never waits for a node that comes later.
func TestRollInItsOrderAlwaysEnds(t *testing.T) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 1))
		nodes, limit := randomCluster(r), 1+r.IntN(3)
		turn := func(n Node) Turn { return TurnOf("c", n, n.ID == "n1", limit) }
		slices.SortStableFunc(nodes, func(a, b Node) int { return Compare(turn(a), turn(b)) })
		serving := slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.Down || n.Closed })
		for i := 1; i < len(serving); i++ {
			earlier, later := serving[i-1], serving[i]
			require.False(t, later.ControlPlane && (!earlier.ControlPlane || earlier.ID == "n1"), "seed %d", seed)
			require.False(t, !earlier.ControlPlane && earlier.Domain > later.Domain, "seed %d", seed)
		}
		for i, n := range nodes {
			require.Empty(t, Obstacle(Claim{Node: n, Limit: limit}, nodes, nil), "seed %d", seed)
			nodes[i].Down, nodes[i].Closed = false, false
		}
	}
}
