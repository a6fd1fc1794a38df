package testsuite_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func (w talosWorld) assertJoined(machine, name string) {
	w.T.Helper()
	m, node := w.Talos.Machine(machine), w.node(name)
	require.NotNil(w.T, node)
	assert.True(w.T, m.Running)
	assert.Equal(w.T, m.MachineID, node.Status.NodeInfo.MachineID)
	assert.Equal(w.T, corev1.ConditionTrue, node.Status.Conditions[0].Status)
	assert.Equal(w.T, m.Role == talos.ControlPlane, w.Etcd.Serves(m.Etcd))
}

func TestScaleUpReinstallsRemovedNodes(t *testing.T) {
	w := newTalosWorld(t)
	shell, configs := w.Shell(), filepath.Dir(w.Env["TALOSCONFIG"])
	old, oldMember := w.Talos.Machine("cp-3"), w.member("cp-3")
	w.takeOut("cp-3", "w-2", "w-3")

	shell.Run("cluster", "scale-up", old.Address, "--config-file", filepath.Join(configs, "cp-3.yaml"), "--yes").Expect(api.ExitOK)
	w.assertJoined("cp-3", "cp-3")
	assert.NotEqual(t, old.NodeID, w.Talos.Machine("cp-3").NodeID)
	assert.NotEqual(t, oldMember.ID, w.member("cp-3").ID)

	// One config for both, with the hostnames left to DHCP.
	in := &api.ScaleUpInput{
		Nodes: []api.Joiner{{Address: "198.19.250.12"}, {Address: "198.19.250.13"}}, Config: w.Secret("WORKER", string(w.Talos.MachineConfig(talos.Worker, ""))),
	}
	harness.Expect(t, w.RunAndRecord("parallel-done", in), api.Done)
	w.assertJoined("w-2", "w-2")
	w.assertJoined("w-3", "w-3")
	harness.Expect(t, w.Run(in), api.Unchanged)
}

func TestScaleUpRefuses(t *testing.T) {
	w, other := newTalosWorld(t), harness.New(t, "talos")
	w.takeOut("w-3")
	with := func(config string) *api.ScaleUpInput {
		return &api.ScaleUpInput{Nodes: []api.Joiner{{Address: "198.19.250.13", Config: w.Seal(config)}}}
	}
	worker := string(w.Talos.MachineConfig(talos.Worker, "w-9"))

	w.assertRefused(w.joining("w-3", talos.ControlPlane, "CP-2"), api.NameTaken, "which Talos would remove")
	w.assertRefused(w.joining("w-3", talos.Worker, "w-1"), api.NameTaken, "Kubernetes has a Node w-1")
	w.assertRefused(w.joining("w-1", talos.Worker, "w-9"), api.IdentityMismatch, "already the worker w-1")
	w.assertRefused(with(string(other.Talos.MachineConfig(talos.Worker, "w-9"))), api.ClusterMismatch)
	w.assertRefused(with(strings.Replace(worker, "type: worker", "type: init", 1)), api.InvalidInput, "second cluster")
	w.assertRefused(with("configs/node.yaml"), api.InvalidInput, "not its path")

	w.Etcd.AddStale("old", "198.19.250.13", true)
	w.assertRefused(w.joining("w-3", talos.ControlPlane, "cp-4"), api.NameTaken, "scale-down 198.19.250.13")
	harness.Expect(t, w.Run(scaleDownOf("198.19.250.13")), api.Done)
	w.Talos.PowerOff("cp-3")
	w.assertRefused(w.joining("w-3", talos.ControlPlane, "cp-4"), api.QuorumAtRisk, "cp-3")
	assert.True(t, w.Talos.Machine("w-3").Maintenance)
}

func TestScaleUpStopsAtALearnerThatIsNeverPromoted(t *testing.T) {
	w := newTalosWorld(t)
	w.takeOut("cp-3")
	w.Talos.SetFaults("cp-3", talos.Faults{NeverPromoted: true})
	joining, proceed := make(chan struct{}), make(chan struct{})
	w.before("TalosAwaitJoined", func() {
		harness.Eventually(t, "cp-3 is a learner", func() bool { return slices.Contains(w.members(), "cp-3") })
		close(joining)
		<-proceed
	})
	in := w.joining("cp-3", talos.ControlPlane, "cp-3")
	in.Timeout = api.Duration(time.Millisecond)
	run := w.Start(in)
	<-joining
	waiter := w.Start(scaleDownOf("cp-2"))
	waiter.UntilWaitingFor("the lock on etcd membership")
	close(proceed)
	report := run.Wait()
	harness.Expect(t, report, api.Stuck, api.TimedOut)
	assert.Contains(t, report.Error.Message, "has not been promoted")

	// It keeps etcd's lock, which nobody waits for while it is stuck. Workers do not need it.
	harness.Expect(t, waiter.Wait(), api.RolledBack, api.ResourceBusy)
	waiter.Record("step-lock-holder-stuck")
	w.assertRefused(scaleDownOf("cp-2"), api.ResourceBusy, "which is stuck")
	harness.Expect(t, w.Run(scaleDownOf("w-1")), api.Done)

	harness.Expect(t, run.Abandon(), api.Abandoned)
	run.Record("abandoned")
	in.Timeout = 0
	next := w.Start(in)
	next.UntilWaitingFor("voter")
	w.Talos.SetFaults("cp-3", talos.Faults{})
	harness.Expect(t, next.Wait(), api.Done)
	w.assertJoined("cp-3", "cp-3")
}

func (w talosWorld) assertDestroyed(except ...string) {
	w.T.Helper()
	for _, name := range w.Talos.Names() {
		assert.Equal(w.T, !slices.Contains(except, name), w.Talos.Machine(name).Maintenance, name)
	}
}

func TestDestroyWipesWorkersFirstAndEveryControlPlane(t *testing.T) {
	w := newTalosWorld(t)
	w.holdDrain("w-1")
	around(w.World, "TalosReset", func(run func()) {
		run()
		if w.Talos.Machine("cp-1").Resets+w.Talos.Machine("cp-2").Resets+w.Talos.Machine("cp-3").Resets > 0 {
			assert.True(t, w.Talos.Machine("w-1").Maintenance && w.Talos.Machine("w-2").Maintenance && w.Talos.Machine("w-3").Maintenance)
		}
	})
	w.assertRefused(&api.DestroyInput{Confirm: "production"}, api.ClusterMismatch)

	in := &api.DestroyInput{Confirm: "sandbox"}
	report := w.RunAndRecord("parallel-done", in)
	harness.Expect(t, report, api.Done)
	w.assertDestroyed()
	assertSnapshotFile(t, clusterOutput(t, report).Snapshots[0])
	assert.Equal(t, slices.Repeat([]string{"Reset"}, 6), w.Writes(0), "no drain and no leave")

	w.assertRefused(in, api.NotFound, "missing_ok")
	in.MissingOK = true
	harness.Expect(t, w.Run(in), api.Unchanged)

	// With no cluster to ask, only an address in maintenance mode proves that a node is out.
	harness.Expect(t, w.Run(&api.ScaleDownInput{Nodes: []string{"198.19.250.11"}, MissingOK: true}), api.Unchanged)
	w.assertRefused(&api.ScaleDownInput{Nodes: []string{"w-1"}, MissingOK: true}, api.SystemUnavailable)
}

func TestDestroyCarriesOnWithKubernetesAndEtcdGone(t *testing.T) {
	w := newTalosWorld(t)
	w.Talos.SetFaults("cp-3", talos.Faults{WipeFails: true})
	run := w.Start(&api.DestroyInput{Confirm: "sandbox"})
	harness.Expect(t, run.Wait(), api.Stuck, api.WipeNotConfirmed)
	run.Record("open-stuck")
	harness.Expect(t, run.Abandon(), api.Abandoned)
	w.assertDestroyed("cp-3")

	w.Talos.SetFaults("cp-3", talos.Faults{})
	w.Talos.DisableDiscovery()
	w.assertRefused(&api.DestroyInput{Confirm: "sandbox"}, api.SystemUnavailable, "workers", "nodes")
	harness.Expect(t, w.Run(&api.DestroyInput{Confirm: "sandbox", Nodes: []string{"198.19.250.3"}}), api.Done)
	w.assertDestroyed()
}

func TestDestroyLeavesADeadMachineOnlyIfAllowed(t *testing.T) {
	w := newTalosWorld(t)
	w.Talos.PowerOff("cp-1")
	w.Talos.PowerOff("cp-2")
	in := &api.DestroyInput{Confirm: "sandbox"}
	w.assertRefused(in, api.MachineUnreachable, "allow_dead")

	in.AllowDead = true
	report := w.Run(in)
	harness.Expect(t, report, api.Done)
	w.assertDestroyed("cp-1", "cp-2")
	assert.Contains(t, warningsOfCluster(report), "the disk of cp-1 is not wiped")
	assert.Contains(t, warningsOfCluster(report), "may lack the last writes")
	assertSnapshotFile(t, clusterOutput(t, report).Snapshots[0])
}

func TestClusterExamplesRunAndSurviveAKill(t *testing.T) {
	w := newTalosWorld(t)
	shell := w.Shell().With("SLIPWAY_SECRET_WORKER", string(w.Talos.MachineConfig(talos.Worker, "")),
		"SLIPWAY_SECRET_CP3", string(w.Talos.MachineConfig(talos.ControlPlane, "cp-3")))
	command := func(verb string) []string { return []string{"cluster", verb, "-f", example(t, verb+".yaml"), "--yes"} }

	w.holdDrain("cp-3")
	shell.Start(command("scale-down")...).Until("pod default/db-cp-3 is held by a budget").Signal(os.Kill).Wait()
	w.Kube.Delete(kube.Budget("db", 0))
	shell.Run(command("scale-down")...).Expect(api.ExitOK)
	w.assertRemoved("w-3", "cp-3")

	shell.Run(command("scale-up")...).Expect(api.ExitOK)
	w.assertJoined("w-3", "w-3")
	w.assertJoined("cp-3", "cp-3")

	shell.Run(command("destroy")...).Expect(api.ExitOK)
	w.assertDestroyed()
}
