package talosnode

import (
	"cmp"
	"slices"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows/run"
)

// SurveyEither is Require for a connection that may lack the settings of one of the two systems.
func SurveyEither(r *run.Run, request talos.SurveyRequest) (c *Cluster, err error) {
	c = &Cluster{}
	switch Lacks(r) {
	case talos.System:
		c.kube, err = run.Do(r, kube.Survey, nil)
	case kube.System:
		c.Cluster, err = run.Do(r, talos.Survey, request)
		if err == nil && c.Trouble == nil && len(c.Peers) == 0 {
			err = api.Errorf(api.SystemUnavailable, "its discovery is off, so only Kubernetes knows its workers").
				WithHint("give the connection a kubeconfig too")
		}
	default:
		return Require(r, request)
	}
	c.dropSharedUUIDs(r)
	c.listNodes()
	return c, cmp.Or(err, c.Silence())
}

// Lacks names the system that the handle's connection has no settings for, if there is one.
func Lacks(r *run.Run) string {
	for _, system := range Systems {
		if r.Pin(system) == "" {
			return system
		}
	}
	return ""
}

// List returns the cluster's nodes. It asks Talos about each that may be the machine, which for an empty one is all.
func (c *Cluster) List(r *run.Run, machine identity.Marks) (nodes []*topology.Node, err error) {
	asked := slices.DeleteFunc(slices.Clone(c.roster), func(e *entry) bool {
		return Lacks(r) == talos.System || e.node != nil && e.node.Plain || !mayBe(machine, e.marks())
	})
	var answers []talos.Machine
	if len(asked) > 0 {
		if answers, err = inspect(r, asked, talos.InspectRequest{Via: c.controlPlanes(nil)}); err != nil {
			return nil, err
		}
	}
	answerOf := make(map[*entry]*talos.Machine, len(asked))
	for i, e := range asked {
		answerOf[e] = &answers[i]
	}
	for _, e := range c.roster {
		node, configured := &topology.Node{Marks: e.marks(), Alive: true, ControlPlane: e.controlPlane}, false
		if k := e.node; k != nil {
			node.TakesWork, node.CSIPlugins = k.Ready && !k.Cordoned && !k.Tainted, k.CSIDrivers
			node.Plain, node.Alive = k.Plain, k.Ready || !k.Plain
		}
		if m := answerOf[e]; m != nil {
			node.Alive, configured = m.State != talos.Silent, m.State == talos.Configured && e.identify(*m) == nil
			if configured {
				node.UUID, node.MACs = cmp.Or(node.UUID, m.UUID), m.MACs
			}
		}
		node.State = e.state(answerOf[e], configured)
		// Where Kubernetes cannot be asked, discovery is the only record of a dead worker.
		deadWorker := Lacks(r) == kube.System && !node.Alive
		if e.registered() || configured || deadWorker {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

// state weighs what Kubernetes says against Talos's answer, which is nil if Talos was not asked.
func (e *entry) state(answer *talos.Machine, configured bool) topology.State {
	ready := e.node != nil && e.node.Ready
	switch lost := answer != nil && !configured; {
	case lost && answer.State == talos.Maintenance && e.identify(*answer) == nil:
		return topology.Wiped
	case lost && ready:
		return topology.Silent
	case lost:
		return topology.Down
	case e.node == nil && configured, ready && !e.node.Cordoned:
		return topology.Ready
	case ready:
		return topology.Cordoned
	default:
		return topology.NotReady
	}
}

func (e *entry) marks() identity.Marks {
	return identity.Marks{Name: e.name, UUID: e.hardware().UUID, Addresses: e.addresses}
}

// mayBe is false for a node that its UUID rules out, and that has nothing else of the machine's.
func mayBe(machine, node identity.Marks) bool {
	match := identity.Compare(machine, node)
	sharesAddress := slices.ContainsFunc(node.Addresses, func(a string) bool { return slices.Contains(machine.Addresses, a) })
	return !match.Contradicted || match.Doubt != "" || sharesAddress
}
