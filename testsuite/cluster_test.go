package testsuite_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/etcd"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// talosWorld is a world with the sandbox's cluster.
type talosWorld struct{ *harness.World }

func newTalosWorld(t *testing.T) talosWorld {
	t.Parallel()
	return withTalos(harness.New(t, "talos"))
}

func withTalos(w *harness.World) talosWorld {
	w.Env["SLIPWAY_SNAPSHOT_DIR"] = w.T.TempDir() + "/snapshots"
	w.Secrets = append(w.Secrets, w.Talos.Token())
	return talosWorld{w}
}

func scaleDownOf(nodes ...string) *api.ScaleDownInput { return &api.ScaleDownInput{Nodes: nodes} }

func scaleDownDead(nodes ...string) *api.ScaleDownInput {
	return &api.ScaleDownInput{Nodes: nodes, ScaleDownOptions: api.ScaleDownOptions{AllowDead: true}}
}

// scaleDownBriefly makes the run's waits give up after their first look.
func scaleDownBriefly(nodes ...string) *api.ScaleDownInput {
	return &api.ScaleDownInput{Nodes: nodes, Options: api.Options{Timeout: api.Duration(time.Millisecond)}}
}

func (w talosWorld) joining(machine string, role talos.Role, hostname string) *api.ScaleUpInput {
	return &api.ScaleUpInput{Nodes: []api.Joiner{{Address: w.Talos.Machine(machine).Address, Config: w.Seal(string(w.Talos.MachineConfig(role, hostname)))}}}
}

func (w talosWorld) node(name string) *corev1.Node { return kube.Get[*corev1.Node](w.Kube, "", name) }

func (w talosWorld) members() (names []string) {
	for _, member := range w.Etcd.List() {
		names = append(names, member.Name)
	}
	return names
}

func (w talosWorld) member(name string) etcd.Member {
	return w.Etcd.List()[slices.Index(w.members(), name)]
}

func (w talosWorld) dropMember(name string) {
	require.NoError(w.T, w.Etcd.Remove(w.T.Context(), w.Talos.Machine("cp-1").Etcd, w.member(name).ID))
}

// takeOut removes a node by hand, and leaves its machine in maintenance mode.
func (w talosWorld) takeOut(names ...string) {
	for _, name := range names {
		if slices.Contains(w.members(), name) {
			w.dropMember(name)
		}
		w.Talos.Wipe(name)
		w.Kube.Delete(w.node(name))
	}
}

func (w talosWorld) useFile(variable string, content []byte) {
	require.NoError(w.T, os.WriteFile(w.Env[variable], content, 0o600))
}

// assertRemoved checks that the nodes are gone everywhere, at no cost to etcd or any other machine.
func (w talosWorld) assertRemoved(names ...string) {
	w.T.Helper()
	for _, name := range names {
		assert.True(w.T, w.Talos.Machine(name).Maintenance, "%s is in maintenance mode", name)
		assert.Nil(w.T, w.node(name))
		assert.NotContains(w.T, w.members(), name)
	}
	w.assertHarmless(names...)
}

// assertHarmless checks that no call cost etcd its quorum, and that only the named machines were reset.
func (w talosWorld) assertHarmless(targets ...string) {
	w.T.Helper()
	assert.Empty(w.T, w.Etcd.Mishaps())
	for _, name := range w.Talos.Names() {
		if !slices.Contains(targets, name) {
			assert.Zero(w.T, w.Talos.Machine(name).Resets, "%s was reset", name)
		}
	}
}

// assertServing checks that the nodes are in the cluster as they were at the start.
func (w talosWorld) assertServing(names ...string) {
	w.T.Helper()
	for _, name := range names {
		node := w.node(name)
		require.NotNil(w.T, node, name)
		assert.False(w.T, node.Spec.Unschedulable, "%s is cordoned", name)
		assert.Empty(w.T, node.Annotations)
		assert.Zero(w.T, w.Talos.Machine(name).Resets)
		assert.Equal(w.T, strings.HasPrefix(name, "cp"), slices.Contains(w.members(), name))
	}
}

// assertRefused runs a request that must be turned away before any write.
func (w talosWorld) assertRefused(in api.Input, kind api.ErrorType, words ...string) {
	w.T.Helper()
	since := len(w.Tap.Calls())
	report := w.Run(in)
	harness.Expect(w.T, report, api.Errorf(kind, "").Outcome(), kind)
	for _, said := range words {
		assert.Contains(w.T, report.Error.Message+"\n"+report.Error.Hint, said)
	}
	assert.Empty(w.T, w.Writes(since))
}

func assertSnapshotFile(t testing.TB, saved api.EtcdSnapshot) {
	t.Helper()
	data, err := os.ReadFile(saved.Path)
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(data)), saved.SHA256)
	assert.Equal(t, sha256.Sum256(data[:len(data)-32]), [32]byte(data[len(data)-32:]), "the snapshot is whole")
	info, err := os.Stat(saved.Path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	assert.NotEmpty(t, saved.Host)
}

func clusterOutput(t testing.TB, report api.Report) api.ClusterOutput {
	return harness.Output[api.ClusterOutput](t, report)
}

func warningsOfCluster(report api.Report) string { return strings.Join(report.Warnings, "\n") }

// before makes something happen once, just before an activity first runs.
func (w talosWorld) before(name string, happen func()) {
	once := sync.OnceFunc(happen)
	around(w.World, name, func(run func()) {
		once()
		run()
	})
}
