// Package talosnode builds the steps for the nodes of a Talos cluster: to join it, leave its etcd, and be wiped.
package talosnode

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Systems are the two that a Talos cluster is reached through.
var Systems = []string{talos.System, kube.System}

// EtcdLock makes changes to etcd's membership one at a time for the cluster.
var EtcdLock = run.Lock{System: talos.System, Kind: "etcd", Name: "membership"}

// nodeLocks names a node both ways: a joiner is known by its address, and a Node that has lost its machine by its name.
func nodeLocks(name, address string) []run.Lock {
	return slices.DeleteFunc([]run.Lock{
		{System: talos.System, Kind: "node", Name: name}, {System: talos.System, Kind: "address", Name: address},
	}, func(l run.Lock) bool { return l.Name == "" })
}

// Cluster is what Talos and Kubernetes say of one cluster.
type Cluster struct {
	talos.Cluster
	kube kube.Cluster
	// roster has an entry for each node that Kubernetes, etcd or discovery knows, by name.
	roster []*entry
}

// Survey asks both systems, each through the other's control planes if its own endpoints are gone. See Silence.
func Survey(r *run.Run, request talos.SurveyRequest) (c *Cluster, err error) {
	c = &Cluster{}
	if c.Cluster, err = run.Do(r, talos.Survey, request); err != nil {
		return nil, err
	}
	c.listNodes()
	if c.Trouble != nil && c.Trouble.Type == api.QuorumLost && len(c.Peers) > 0 {
		// Without etcd, Kubernetes would take a minute to say nothing.
		c.kube.Trouble = c.Trouble
		return c, nil
	}
	if c.kube, err = run.Do(r, kube.Survey, c.controlPlanes(nil)); err != nil {
		return nil, err
	}
	c.dropSharedUUIDs(r)
	c.listNodes()
	if c.Trouble != nil {
		request.Via = slices.Concat(request.Via, c.controlPlanes(nil), c.Listed)
		c.Cluster, err = run.Do(r, talos.Survey, request)
		c.listNodes()
	}
	return c, err
}

// Require is Survey for a run that needs both systems to answer.
func Require(r *run.Run, request talos.SurveyRequest) (*Cluster, error) {
	c, err := Survey(r, request)
	if err != nil {
		return nil, err
	}
	return c, c.Silence()
}

// Silence says why either system did not answer, if one did not.
func (c *Cluster) Silence() error {
	if trouble := cmp.Or(c.Trouble, c.kube.Trouble); trouble != nil {
		return trouble
	}
	return nil
}

// dropSharedUUIDs forgets a hardware UUID that several Nodes report, since it tells none from another.
func (c *Cluster) dropSharedUUIDs(r *run.Run) {
	count := map[string]int{}
	for _, node := range c.kube.Nodes {
		count[strings.ToLower(node.SystemUUID)]++
	}
	for i, node := range c.kube.Nodes {
		if count[strings.ToLower(node.SystemUUID)] > 1 && r.Since(run.SecondEdition) {
			c.kube.Nodes[i].SystemUUID = ""
		}
	}
}

// requireOneCluster proves that both configs lead to one cluster: a machine that
// holds a certificate from the talosconfig's CA is one of the kubeconfig's Nodes.
func (c *Cluster) requireOneCluster(machines []talos.Machine) error {
	var ids []string
	for _, m := range c.Etcd.Members {
		ids = append(ids, m.MachineID)
	}
	for _, m := range machines {
		if err := c.requireOwn(m); err != nil {
			return err
		}
		ids = append(ids, m.MachineID)
	}
	if slices.ContainsFunc(c.kube.Nodes, func(n kube.Node) bool { return n.MachineID != "" && slices.Contains(ids, n.MachineID) }) {
		return nil
	}
	return api.Errorf(api.ClusterMismatch,
		"the talosconfig and the kubeconfig are for different clusters: no control plane of Talos cluster %s is among the kubeconfig's %s",
		c.Name, text.Count(len(c.kube.Nodes), "Node")).WithHint("check TALOSCONFIG and KUBECONFIG, and their current contexts")
}

func (c *Cluster) requireOwn(m talos.Machine) error {
	if m.State == talos.Configured && m.ClusterID != c.ID {
		return api.Errorf(api.ClusterMismatch, "%s at %s has the CA of cluster %s, but another cluster's ID", m.Name(), m.Address, c.Name)
	}
	return nil
}

func inspect(r *run.Run, entries []*entry, request talos.InspectRequest) ([]talos.Machine, error) {
	for _, e := range entries {
		request.Addresses = append(request.Addresses, e.candidates())
	}
	return run.Do(r, talos.Inspect, request)
}

// forPlan asks for what a plan judges a machine by. A run of the first edition gets no Setup, and so none of the checks that need it.
func forPlan(r *run.Run, via []string, options api.ResetOptions) talos.InspectRequest {
	return talos.InspectRequest{Via: via, Setup: r.Since(run.SecondEdition), DataDisks: options.WipeDataDisks}
}
