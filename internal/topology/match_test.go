package topology_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/internal/topology"
)

const (
	uuid      = "4c4c4544-0042-3510-8052-b4c04f4e4d32"
	otherUUID = "4c4c4544-0042-3510-8052-b4c04f4e4d99"
	mac       = "52:54:00:00:00:01"
	otherMAC  = "52:54:00:00:00:02"
)

var machine = identity.Marks{Name: "web1", UUID: uuid, MACs: []string{mac}, Addresses: []string{"10.0.0.1"}}

func live(marks identity.Marks) *topology.Node { return &topology.Node{Marks: marks, Alive: true} }

func dead(marks identity.Marks) *topology.Node { return &topology.Node{Marks: marks} }

func withMAC(name string) identity.Marks { return identity.Marks{Name: name, MACs: []string{mac}} }

func kinds(findings topology.Findings) (kinds []topology.Kind) {
	for _, f := range findings {
		kinds = append(kinds, f.Kind)
	}
	return kinds
}

func TestMatch(t *testing.T) {
	const proven, doubtful, unmatched = topology.Proven, topology.Doubtful, topology.Unmatched
	type nodes = []*topology.Node
	type want = []topology.Kind
	for name, c := range map[string]struct {
		nodes     nodes
		preferred string
		want      want
	}{
		"a MAC proves it under any name":  {nodes: nodes{live(withMAC("other"))}, want: want{proven}},
		"the hardware UUID proves it":     {nodes: nodes{live(identity.Marks{Name: "x", UUID: uuid})}, want: want{proven}},
		"so does a Nomad ID that is it":   {nodes: nodes{{ID: uuid, Marks: identity.Marks{Name: "x", MACs: []string{otherMAC}}}}, want: want{proven}},
		"a UUID with other MACs does not": {nodes: nodes{live(identity.Marks{Name: "x", UUID: uuid, MACs: []string{otherMAC}})}, want: want{unmatched}},
		"an address proves it":            {nodes: nodes{live(identity.Marks{Name: "x", Addresses: machine.Addresses})}, want: want{proven}},
		"an address with other MACs is a doubt": {
			nodes: nodes{live(identity.Marks{Name: "x", Addresses: machine.Addresses, MACs: []string{otherMAC}})}, want: want{doubtful},
		},
		"an address with another UUID is nothing": {
			nodes: nodes{live(identity.Marks{Name: "x", Addresses: machine.Addresses, UUID: otherUUID})}, want: want{unmatched},
		},
		"a name alone is a doubt":           {nodes: nodes{live(identity.Marks{Name: "WEB1.example"})}, want: want{doubtful}},
		"a name is no doubt beside a proof": {nodes: nodes{live(identity.Marks{Name: "web1"}), live(withMAC("b"))}, want: want{unmatched, proven}},
		"the live one of two is taken":      {nodes: nodes{dead(withMAC("old")), live(withMAC("new"))}, want: want{unmatched, proven}},
		"even if the dead one is named":     {nodes: nodes{dead(withMAC("old")), live(withMAC("new"))}, preferred: "old", want: want{unmatched, proven}},
		"two live ones are both in doubt":   {nodes: nodes{live(withMAC("a")), live(withMAC("b"))}, want: want{doubtful, doubtful}},
		"unless one is named":               {nodes: nodes{live(withMAC("a")), live(withMAC("b"))}, preferred: "B", want: want{unmatched, proven}},
		"two dead ones are told by name":    {nodes: nodes{dead(withMAC("a")), dead(withMAC("b"))}, preferred: "a", want: want{proven, unmatched}},
		"a dead one does not beat two live ones": {
			nodes: nodes{dead(withMAC("a")), live(withMAC("b")), live(withMAC("c"))}, preferred: "a", want: want{doubtful, doubtful, doubtful},
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.want, kinds(topology.Match(machine, []*topology.Cluster{{Nodes: c.nodes}}, c.preferred)))
		})
	}
}

func TestEachClusterIsJudgedApart(t *testing.T) {
	clusters := []*topology.Cluster{
		{Nodes: []*topology.Node{live(withMAC("a"))}},
		{Trouble: errors.New("no answer")},
		{Nodes: []*topology.Node{live(identity.Marks{Name: "web1"})}},
		{Nodes: []*topology.Node{live(withMAC("b"))}},
	}
	findings := topology.Match(machine, clusters, "")
	assert.Equal(t, []topology.Kind{topology.Proven, topology.Unreachable, topology.Doubtful, topology.Proven}, kinds(findings))
	assert.Equal(t, "MAC "+mac, findings[0].Proof)
	assert.Same(t, clusters[1], findings[1].Cluster)
}

func TestANodeAnswersToItsNameAndTheStartOfItsID(t *testing.T) {
	node := &topology.Node{ID: uuid, Marks: identity.Marks{Name: "web1"}}
	for name, answers := range map[string]bool{"Web1": true, uuid: true, "4C4C4544": true, "4c4c": false, "": false, "web": false} {
		assert.Equal(t, answers, node.AnswersTo(name), name)
	}
}

func TestFindJoined(t *testing.T) {
	ready := func(marks identity.Marks) topology.Candidate {
		return topology.Candidate{Node: live(marks), Ready: true}
	}
	down := topology.Candidate{Node: dead(withMAC("old")), State: "down"}
	type candidates = []topology.Candidate
	for missing, all := range map[string]candidates{
		"no node has its MAC or hardware UUID yet":           {ready(identity.Marks{Name: "x", Addresses: machine.Addresses})},
		"node web1 has its name, which alone proves nothing": {ready(identity.Marks{Name: "web1"})},
		"node old is down":                           {down},
		"both a and b are ready with its MAC " + mac: {ready(withMAC("a")), ready(withMAC("b"))},
		"": {ready(withMAC("new")), down},
	} {
		joined, said := topology.FindJoined(machine, all)
		assert.Equal(t, missing, said)
		assert.Equal(t, missing == "", joined.Name == "new")
	}
}
