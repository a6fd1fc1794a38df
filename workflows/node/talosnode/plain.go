package talosnode

import (
	"slices"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/node/kubenode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// PlainNode is a Kubernetes worker that runs another system. It is found and drained as a Talos node is.
type PlainNode struct{ *Node }

// OpenPlain returns the worker that a survey has seen.
func OpenPlain(seen *topology.Node) PlainNode { return PlainNode{Open(seen)} }

// Locks are Kubernetes's, since the connection may have no Talos.
func (n PlainNode) Locks() []run.Lock {
	return []run.Lock{kubenode.Lock(n.seen.Name)}
}

// Remove drains the worker. Its Node goes once the machine is off, since a kubelet that runs would register it again.
func (n PlainNode) Remove(r *run.Run, request node.Request) (removal node.Removal, err error) {
	found, out, err := n.findInKubernetes(r)
	if err != nil {
		return removal, err
	}
	options, self := request.Options.ScaleDownOptions, []*kubenode.Node{found}
	stores, err := kubenode.PlanLosses(r, self, self, options)
	if err != nil {
		return removal, err
	}
	request.Report.Clusters = append(request.Report.Clusters, out)
	out.Nodes[0].State = api.ClusterNodePending
	removal = node.Removal{CSIPlugins: n.seen.CSIPlugins, RequireStillOut: found.RequireCordoned}
	removal.Cordon = found.Cordon()
	found.ShowLosses(&removal.Cordon[0])
	if n.seen.Alive && request.Off {
		// Kubernetes has yet to miss it. One that it never misses is another machine, and is left alone.
		removal.Cordon[0].Guard = found.RequireSilent
	} else if n.seen.Alive {
		removal.Workloads = slices.Concat(found.AwaitStorage(stores, options.AllowDegradedStorage), found.Drain())
	}
	if n.seen.Alive && !request.WillStop {
		r.Warn("%s is drained but not deleted, since slipway cannot power it off; once it is off, run `kubectl delete node %s`", n.seen, n.seen.Name)
		return removal, nil
	}
	removal.Purge = markRemoved(out.Nodes[0], found.Delete(found.RequireSilent))
	return removal, nil
}
