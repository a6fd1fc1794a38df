package nomadtest

import (
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox/nomad"
)

// Node returns the client of that name, or nil.
func (w *World) Node(name string) *api.Node {
	w.Helper()
	stubs, _, err := w.API.Nodes().List(nil)
	require.NoError(w, err)
	for _, stub := range stubs {
		if stub.Name == name {
			node, _, err := w.API.Nodes().Info(stub.ID, nil)
			w.tolerate404(err)
			return node
		}
	}
	return nil
}

// Eligible reports whether a client takes new work.
func (w *World) Eligible(node string) bool {
	w.Helper()
	return w.Node(node).SchedulingEligibility == api.NodeSchedulingEligible
}

// SetEligible opens a client to new work, or closes it.
func (w *World) SetEligible(node string, eligible bool) {
	w.Helper()
	_, err := w.API.Nodes().ToggleEligibility(w.Node(node).ID, eligible, nil)
	require.NoError(w, err)
}

// Drain starts or cancels a drain, as an operator would.
func (w *World) Drain(node string, options api.DrainOptions) {
	w.Helper()
	_, err := w.API.Nodes().UpdateDrainOpts(w.Node(node).ID, &options, nil)
	require.NoError(w, err)
}

// Silence cuts a client off and waits until the server gives it that status.
func (w *World) Silence(node, status string) {
	w.Helper()
	require.True(w, w.Cluster.Silence(node, true))
	w.Cleanup(func() { w.Cluster.Silence(node, false) })
	Eventually(w, node+" to be "+status, func() bool { return w.Node(node).Status == status })
}

var pluginNamespace = &api.WriteOptions{Namespace: api.DefaultNamespace}

// StopPlugin stops the CSI plugin on every client.
func (w *World) StopPlugin() {
	w.Helper()
	_, _, err := w.API.Jobs().Deregister(nomad.Plugin, false, pluginNamespace)
	require.NoError(w, err)
	w.awaitEnded(nomad.Plugin, api.DefaultNamespace)
	Eventually(w, "the plugin to go", func() bool { return w.PluginNodes() == 0 })
}

// PluginNodes counts the clients on which the plugin is healthy as both controller and node.
func (w *World) PluginNodes() (healthy int) {
	w.Helper()
	plugin, _, err := w.API.CSIPlugins().Info(nomad.Plugin, nil)
	if w.tolerate404(err); plugin == nil {
		return 0
	}
	for id, node := range plugin.Nodes {
		if controller := plugin.Controllers[id]; node.Healthy && controller != nil && controller.Healthy {
			healthy++
		}
	}
	return healthy
}

// AwaitPlugin waits until the plugin runs and is healthy on both clients.
func (w *World) AwaitPlugin() {
	w.Helper()
	admin := inDefault(w.TB, w.Cluster)
	Eventually(w, "the plugin to be healthy", func() bool { return len(admin.Running(nomad.Plugin)) == 2 && w.PluginNodes() == 2 })
}

// Repair brings both clients and the plugin back, whatever an earlier test did to them.
func (w *World) Repair() {
	w.Helper()
	for _, name := range []string{Node1, Node2} {
		w.Cluster.Silence(name, false)
		Eventually(w, name+" to be ready", func() bool {
			node := w.Node(name)
			return node != nil && node.Status == api.NodeStatusReady
		})
		w.Drain(name, api.DrainOptions{MarkEligible: true})
	}
	job, _, err := w.API.Jobs().Info(nomad.Plugin, &api.QueryOptions{Namespace: api.DefaultNamespace})
	require.NoError(w, err)
	if *job.Stop {
		job.Stop = new(false)
		_, _, err = w.API.Jobs().Register(job, pluginNamespace)
		require.NoError(w, err)
	}
	w.AwaitPlugin()
}
