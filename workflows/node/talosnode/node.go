package talosnode

import (
	"cmp"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/node/kubenode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Node is one node of a Talos cluster.
type Node struct{ seen *topology.Node }

// Open returns the node that a survey has seen.
func Open(seen *topology.Node) *Node { return &Node{seen: seen} }

// Locks are its name and its address.
func (n *Node) Locks() []run.Lock {
	e := entry{name: n.seen.Name, addresses: n.seen.Addresses}
	return nodeLocks(e.name, e.address())
}

// findInKubernetes returns the Node that Kubernetes has now, and starts its part of a report.
func (n *Node) findInKubernetes(r *run.Run) (*kubenode.Node, *api.ClusterOutput, error) {
	c, err := SurveyEither(r, talos.SurveyRequest{})
	if err != nil {
		return nil, nil, err
	}
	e, err := c.find(n.seen.Name)
	if err != nil || e == nil || e.node == nil {
		return nil, nil, cmp.Or(err, c.errNoNode(n.seen.Name))
	}
	result := &api.ClusterNode{Name: e.name, Address: e.address(), ControlPlane: e.controlPlane, State: api.ClusterNodeJoined}
	target := kube.Target{Node: *e.node, Via: c.controlPlanes([]*entry{e})}
	return kubenode.New(target, &result.Evicted), &api.ClusterOutput{Cluster: c.Name, Nodes: []*api.ClusterNode{result}}, nil
}

// Remove takes the node out as a scale-down does. One that does not answer must be off, or about to be.
func (n *Node) Remove(r *run.Run, request node.Request) (removal node.Removal, err error) {
	if n.seen.Alive && request.Off {
		return removal, api.Errorf(api.IdentityMismatch, "%s answers, but the BMC that MAAS has for %s says that it is off", n.seen, request.Hostname).
			WithHint("one of the two is another machine; check the power settings in MAAS")
	}
	c, err := Require(r, talos.SurveyRequest{Probe: true})
	if err != nil {
		return removal, err
	}
	wanted := RemovalRequest{Nodes: []string{n.seen.Name}, Options: request.Options.ScaleDownOptions, ErasedLater: request.WillErase}
	wanted.Options.AllowDead = !n.seen.Alive
	out := &api.ClusterOutput{Cluster: c.Name}
	leavers, _, err := c.PlanRemoval(r, wanted, out)
	if err != nil {
		return removal, err
	}
	removal = leavers[0].Removal()
	if removal.Wipes && !n.seen.Alive {
		return removal, api.Errorf(api.MachineNotDead, "%s answered only at the second try", n.seen).WithHint("run this again")
	}
	removal.CSIPlugins, request.Report.Clusters = n.seen.CSIPlugins, append(request.Report.Clusters, out)
	return removal, nil
}
