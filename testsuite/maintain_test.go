package testsuite_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

const (
	oldTalos = "v1.13.9"
	newTalos = "v1.13.10"
	// briefWait is for what never happens.
	briefWait = api.Duration(1500 * time.Millisecond)
)

func rebootOf(node string) *api.MaintainInput { return &api.MaintainInput{Node: node, Reboot: true} }

func upgradeOf(node, to string) *api.MaintainInput {
	return &api.MaintainInput{Node: node, Upgrade: to}
}

func maintained(t testing.TB, report api.Report) api.MaintainOutput {
	return harness.Output[api.MaintainOutput](t, report)
}

// assertBack checks that the nodes serve again, after so many boots each, and that Kubernetes has their present boot.
func (w talosWorld) assertBack(boots int, version string, names ...string) {
	w.T.Helper()
	w.assertServing(names...)
	for _, name := range names {
		m := w.Talos.Machine(name)
		assert.True(w.T, m.Running, "%s runs", name)
		assert.Equal(w.T, boots, m.Boots, "the boots of %s", name)
		assert.Equal(w.T, version, m.Version, name)
		assert.Equal(w.T, m.BootID, w.node(name).Status.NodeInfo.BootID)
	}
	assert.Empty(w.T, w.Talos.Mishaps())
	assert.Empty(w.T, w.Etcd.Mishaps())
}

// assertOutAtMost checks every moment since the start.
func (w talosWorld) assertOutAtMost(n int) {
	w.T.Helper()
	for _, out := range w.Kube.Outages() {
		assert.LessOrEqual(w.T, len(out), n, "%v were out together", out)
	}
}

func (w talosWorld) podsOn(node string) (names []string) {
	for _, pod := range kube.List[*corev1.Pod](w.Kube) {
		if pod.Spec.NodeName == node {
			names = append(names, pod.Name)
		}
	}
	return names
}

func (w talosWorld) editNode(name string, edit func(*corev1.Node)) {
	node := w.node(name)
	edit(node)
	w.Kube.Put(node)
}

// programs sets the task "flash" and the health check "probe". Each runs in the directory that is returned, and adds its input to a file of its own name.
func (w clustersWorld) programs(task, check string) (dir string) {
	dir = w.T.TempDir()
	command := func(name, script string) []byte {
		words, err := json.Marshal([]string{"sh", "-c", `cd "$0" && { cat; echo; } >>` + name + ` && ` + script, dir})
		require.NoError(w.T, err)
		return words
	}
	w.config(fmt.Sprintf("tasks: [{name: flash, command: %s}]\nhealth_checks: [{name: probe, command: %s}]", command("flash", task), command("probe", check)))
	return dir
}

func executions(t testing.TB, dir, program string) (all []api.MaintenanceFacts) {
	content, _ := os.ReadFile(filepath.Join(dir, program)) // absent if it never ran
	for decoder := json.NewDecoder(bytes.NewReader(content)); decoder.More(); {
		var facts api.MaintenanceFacts
		require.NoError(t, decoder.Decode(&facts))
		all = append(all, facts)
	}
	return all
}

// plainWorker deploys node01, which joins a scheduler.
func (w clustersWorld) plainWorker(system api.Scheduler) *api.Deploy {
	seedNode(w.World, maas.Ready)
	deploy, join := joining(w.World, system)
	harness.Expect(w.T, w.Run(&api.DeployInput{Machine: "node01", Deploy: *deploy, Join: join}), api.Done)
	return deploy
}

func TestMaintainRebootsATalosNodeAndKeepsItsVolumes(t *testing.T) {
	w := newTalosWorld(t)
	volume := kube.AttachedVolume("local", "w-1")
	volume[1].(*corev1.PersistentVolume).Spec.Local = &corev1.LocalVolumeSource{Path: "/data"}
	w.Kube.Put(volume[0], volume[1], kube.Pod("pinned", "pinned", "w-1", kube.ControlledBy("ReplicaSet"), kube.Mounting("local"), func(pod *corev1.Pod) {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "w-1"}
	}))
	w.before("TalosReboot", func() { assert.Equal(t, []string{"logs-w-1"}, w.podsOn("w-1")) })

	report := w.RunAndRecord("reboot", rebootOf("w-1"))
	harness.Expect(t, report, api.Done)
	w.assertBack(1, oldTalos, "w-1")
	out := maintained(t, report)
	assert.Equal(t, w.Talos.Machine("w-1").BootID, out.BootID)
	assert.True(t, out.Worked && out.Returned)
	assert.Len(t, w.podsOn("w-1"), 2, "the pod that can run nowhere else is back")
	for _, pod := range kube.List[*corev1.Pod](w.Kube) {
		assert.Equal(t, corev1.PodRunning, pod.Status.Phase, pod.Name)
	}
}

func TestMaintainUpgradesByTheAPIOfTheRunningVersion(t *testing.T) {
	schematic := strings.Repeat("ab", 32)
	for story, from := range map[string]string{"upgrade": oldTalos, "upgrade-from-1.12": "v1.12.6"} {
		t.Run(story, func(t *testing.T) {
			w := newTalosWorld(t)
			w.Secrets = append(w.Secrets, schematic)
			w.Talos.SetTraits("cp-1", talos.Traits{Version: from, Schematic: schematic})

			report := w.RunAndRecord(story, upgradeOf("cp-1", newTalos))
			harness.Expect(t, report, api.Done)
			w.assertBack(1, newTalos, "cp-1")
			assert.Equal(t, schematic, w.Talos.Machine("cp-1").Schematic)
			assert.NotEqual(t, "cp-1", w.Etcd.Leader())
			assertSnapshotFile(t, maintained(t, report).Snapshots[0])

			since := len(w.Tap.Calls())
			harness.Expect(t, w.Run(upgradeOf("cp-1", newTalos)), api.Unchanged)
			assert.Empty(t, w.Writes(since))
		})
	}
}

func TestMaintainPowerCyclesThroughMAASAndKeepsTheUserData(t *testing.T) {
	for _, system := range []api.Scheduler{api.Nomad, api.Kubernetes} {
		t.Run(string(system), func(t *testing.T) {
			w := newClustersWorld(t)
			w.plainWorker(system)
			before, _ := w.MAAS.Machine("node01")
			var switched atomic.Int32
			defer w.Rack.Watch(func(rack.PowerChange) { switched.Add(1) })()

			harness.Expect(t, w.RunAndRecord("power-cycle-"+string(system), rebootOf("node01")), api.Done)
			after, _ := w.MAAS.Machine("node01")
			require.NotEmpty(t, before.UserData)
			assert.Equal(t, before.UserData, after.UserData)
			assert.EqualValues(t, 2, switched.Load())
			assert.True(t, w.Rack.Server(1).On)
			if system == api.Nomad {
				assert.True(t, w.nomad.Eligible("node01"))
				assert.Contains(t, w.nomad.Running(nomad.Plugin), "node01")
			} else {
				assert.False(t, w.node("node01").Spec.Unschedulable)
			}
		})
	}
}

func TestMaintainBringsBackATalosNodeThatHangs(t *testing.T) {
	w := newTalosWorld(t)
	w.Talos.Hang("cp-2")
	w.untilNotReady("cp-2")
	harness.Expect(t, w.RunAndRecord("power-cycle-talos", rebootOf("cp-2")), api.Done)
	w.assertBack(1, oldTalos, "cp-2")
}

func TestMaintainReinstallsAndRemovesTheOldRecord(t *testing.T) {
	for _, system := range []api.Scheduler{api.Nomad, api.Kubernetes} {
		t.Run(string(system), func(t *testing.T) {
			w := newClustersWorld(t)
			deploy := w.plainWorker(system)
			identity := func() string {
				if system == api.Nomad {
					return w.nomad.Node("node01").ID
				}
				return string(w.node("node01").UID)
			}
			old := identity()
			refusal := w.RunAndRecord("reinstall-without-user-data", &api.MaintainInput{Node: "node01", Reinstall: &api.Deploy{}, AllowUncheckedErase: true})
			harness.Expect(t, refusal, api.Invalid, api.InvalidInput)
			assert.Contains(t, refusal.Error.Hint, "--user-data")

			report := w.RunAndRecord("reinstall-"+string(system), &api.MaintainInput{Node: "node01", Reinstall: deploy, AllowUncheckedErase: true})
			harness.Expect(t, report, api.Done)
			assert.Empty(t, maintained(t, report).BootID, "that was a boot of the old system")
			machine, _ := w.MAAS.Machine("node01")
			assert.Equal(t, maas.Deployed, machine.Status)
			assert.Equal(t, 2, machine.Deployments)
			assert.NotEqual(t, old, identity())
			if system == api.Nomad {
				listed, _, err := w.nomad.API.Nodes().List(nil)
				require.NoError(t, err)
				assert.Len(t, listed, 3)
			}
		})
	}
}

func TestMaintainRunsATaskThenTheHealthChecksAndSoaks(t *testing.T) {
	w := newClustersWorld(t)
	dir := w.programs("true", "test -e healthy")
	w.assertRefused(&api.MaintainInput{Node: "w-1", Task: "touch x"}, api.InvalidInput, "never a command")

	run := w.Start(&api.MaintainInput{Node: "w-1", Task: "flash", Soak: api.Duration(50 * time.Millisecond)})
	run.UntilWaitingFor("health check probe")
	assert.False(t, w.node("w-1").Spec.Unschedulable)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "healthy"), nil, 0o600))
	report := run.Wait()
	harness.Expect(t, report, api.Done)
	run.Record("task")
	require.Len(t, executions(t, dir, "flash"), 1)
	assert.Equal(t, "w-1", executions(t, dir, "flash")[0].Name)
	assert.Equal(t, []string{"probe"}, maintained(t, report).HealthChecks)
	w.assertBack(0, oldTalos, "w-1")
}

func TestMaintainRunsATaskThatWasCutOffOnlyWhenAsked(t *testing.T) {
	w := newClustersWorld(t)
	dir := w.programs("true", "true")
	loseFirstAttempt(w.World, "RunTask")
	run := w.Start(&api.MaintainInput{Node: "n-1", Task: "flash"})
	report := run.Wait()
	harness.Expect(t, report, api.Stuck, api.TaskFailed)
	assert.Len(t, executions(t, dir, "flash"), 1)
	assert.False(t, w.nomad.Eligible("n-1"))

	harness.Expect(t, run.Abandon(), api.Abandoned)
	harness.Expect(t, w.RunAndRecord("nomad", &api.ReturnInput{Node: "n-1"}), api.Done)
	assert.Len(t, executions(t, dir, "flash"), 1)
	w.assertInService("n-1")
}

func TestMaintainHoldsANodeUntilProceed(t *testing.T) {
	w := newClustersWorld(t)
	w.plainWorker(api.Kubernetes)
	run := w.Start(&api.MaintainInput{Node: "node01", Hold: true})
	run.UntilWaitingFor("slipway proceed")
	assert.True(t, w.node("node01").Spec.Unschedulable)
	w.assertRefused(&api.ReturnInput{Node: "node01"}, api.ResourceBusy)

	// Its Ready is stale at first, and the word is given too early.
	w.Rack.PowerOff(1)
	require.NoError(t, run.Update(api.UpdateProceed))
	run.UntilWaitingFor("to be Ready")
	assert.True(t, w.node("node01").Spec.Unschedulable)
	w.Rack.PowerOn(1)
	harness.Expect(t, run.Wait(), api.Done)
	run.Record("hold")
	assert.False(t, w.node("node01").Spec.Unschedulable)

	run = w.Start(&api.MaintainInput{Node: "w-2", Hold: true})
	run.UntilWaitingFor("slipway proceed")
	run.Cancel()
	harness.Expect(t, run.Wait(), api.RolledBack, api.Cancelled)
	w.assertServing("w-2")
}

func TestDrainedNodeIsReturnedOrTakenOver(t *testing.T) {
	w := newClustersWorld(t)
	for _, name := range []string{"w-1", "n-1"} {
		harness.Expect(t, w.Run(&api.ReturnInput{Node: name}), api.Unchanged)
		for _, next := range []api.Input{&api.ReturnInput{Node: name}, rebootOf(name)} {
			harness.Expect(t, w.RunAndRecord("of-"+name, &api.DrainNodeInput{Node: name}), api.Done)
			if name == "w-1" {
				assert.Equal(t, []string{"logs-w-1"}, w.podsOn(name))
				harness.Expect(t, w.Run(&api.DrainNodeInput{Node: name}), api.Unchanged)
			}
			harness.Expect(t, w.RunAndRecord("after-a-drain-of-"+name, next), api.Done)
			w.assertInService(name)
		}
	}

	// Nomad keeps the mark of slipway's last drain for ever.
	w.nomad.SetEligible("n-1", false)
	w.assertRefused(&api.ReturnInput{Node: "n-1"}, api.ForeignDrain, "nomad node eligibility")
	w.assertRefused(&api.ReturnInput{Node: "w-9"}, api.NotFound)
}
