package topology_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/internal/topology"
)

const swappedUUID = "44454c4c-4200-1035-8052-b4c04f4e4d32"

func TestIndexFindsANodeByEachSpellingOfAMark(t *testing.T) {
	for name, c := range map[string]struct {
		node topology.Node
		want topology.Kind
	}{
		"a MAC with hyphens":           {topology.Node{Marks: identity.Marks{MACs: []string{"52-54-00-00-00-01"}}}, topology.Proven},
		"a UUID in the other order":    {topology.Node{Marks: identity.Marks{UUID: swappedUUID}}, topology.Proven},
		"an ID that is the UUID":       {topology.Node{ID: strings.ToUpper(uuid)}, topology.Proven},
		"an address mapped into IPv6":  {topology.Node{Marks: identity.Marks{Addresses: []string{"::ffff:10.0.0.1"}}}, topology.Proven},
		"a name with a domain":         {topology.Node{Marks: identity.Marks{Name: "WEB1.example"}}, topology.Doubtful},
		"nothing of the machine's own": {topology.Node{Marks: identity.Marks{Name: "web2", UUID: otherUUID}}, ""},
	} {
		var kind topology.Kind
		for _, found := range topology.NewIndex([]*topology.Cluster{{Nodes: []*topology.Node{&c.node}}}).Match(machine, "") {
			kind = found.Kind
		}
		assert.Equal(t, c.want, kind, name)
	}
}

func TestIndexAgreesWithMatch(t *testing.T) {
	seen := map[topology.Kind]int{}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		some := func(from ...string) (picked []string) {
			for range random.IntN(3) {
				picked = append(picked, pick(from...))
			}
			return picked
		}
		anyUUID := func() string {
			return pick("", "", uuid, swappedUUID, strings.ToUpper(otherUUID), otherUUID, "not-hex", "NOT-HEX", "00000000-0000-0000-0000-000000000000",
				"03000200-0400-0500-0006-000700080009", "00020003-0004-0005-0006-000700080009")
		}
		marks := func() identity.Marks {
			return identity.Marks{
				Name: pick("", ".x", "a", "A.example", "b_1", "b-1", "c", "d", "e"), UUID: anyUUID(),
				MACs:      some("", "00:00:00:00:00:00", mac, "52-54-00-00-00-01", otherMAC, "AA:00:00:00:00:03", "aa:00:00:00:00:03", "aa:00:00:00:00:04"),
				Addresses: some("127.0.0.1", "junk", "10.0.0.1", "::ffff:10.0.0.1", "10.0.0.2", "10.0.0.3", "2001:db8::1", "2001:DB8:0::1"),
			}
		}
		var clusters []*topology.Cluster
		for i := range random.IntN(4) {
			cluster := &topology.Cluster{Connection: fmt.Sprint(i)}
			for range random.IntN(8) {
				cluster.Nodes = append(cluster.Nodes, &topology.Node{Cluster: cluster, Marks: marks(), ID: pick("", "", anyUUID()), Alive: random.IntN(2) == 0})
			}
			if random.IntN(8) == 0 {
				cluster.Trouble, cluster.Nodes = errors.New("away"), nil
			}
			clusters = append(clusters, cluster)
		}
		index := topology.NewIndex(clusters)
		for range 8 {
			m, preferred := marks(), pick("", "a", "c")
			m.TrustPlaceholders = random.IntN(4) == 0
			want, got := topology.Match(m, clusters, preferred).Where(topology.Finding.Telling), index.Match(m, preferred)
			require.Equal(t, append(topology.Findings{}, want...), append(topology.Findings{}, got...), "seed %d", seed)
			for _, found := range got {
				seen[found.Kind]++
			}
		}
	}
	assert.Len(t, seen, 4, "every kind of finding was compared")
}
