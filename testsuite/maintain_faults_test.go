package testsuite_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func briefly(in *api.MaintainInput) *api.MaintainInput {
	in.ReturnTimeout = briefWait
	return in
}

// stuckOn runs a request that must get stuck with its node out of service.
func (w talosWorld) stuckOn(in *api.MaintainInput, kind api.ErrorType, words string) *harness.Run {
	w.T.Helper()
	run := w.Start(in)
	report := run.Wait()
	harness.Expect(w.T, report, api.Stuck, kind)
	assert.Contains(w.T, report.Error.Message, words)
	assert.Contains(w.T, strings.Join(report.Leftovers, "\n"), in.Node+" is out of service")
	assert.True(w.T, w.node(in.Node).Spec.Unschedulable)
	return run
}

// mendAndRetry clears a node's faults, and retries until the run's brief waits have been enough.
func (w talosWorld) mendAndRetry(run *harness.Run, name string) {
	w.T.Helper()
	w.Talos.SetFaults(name, talos.Faults{})
	report := run.Retry()
	for tries := 0; report.Outcome == api.Stuck && report.Error.Type == api.NotBack && tries < 5; tries++ {
		report = run.Retry()
	}
	harness.Expect(w.T, report, api.Done)
}

// The ways in which rolling maintenance is known to go wrong on real clusters.
var maintenanceSituations = map[string]func(w talosWorld){
	"a budget never yields": func(w talosWorld) {
		w.holdDrain("w-1")
		in := upgradeOf("w-1", newTalos)
		in.Timeout = 2 * briefWait
		harness.Expect(w.T, w.Run(in), api.RolledBack, api.TimedOut)
		assert.Zero(w.T, w.Talos.Machine("w-1").Installs)
		w.assertBack(0, oldTalos, "w-1")
	},
	"an unmount hangs": func(w talosWorld) {
		w.Talos.SetFaults("w-1", talos.Faults{UnmountHangs: true})
		w.mendAndRetry(w.stuckOn(briefly(rebootOf("w-1")), api.NotBack, "has not gone down yet, and is rebooting"), "w-1")
		w.assertBack(1, oldTalos, "w-1")
	},
	"a reboot is accepted and ignored": func(w talosWorld) {
		w.Talos.SetFaults("w-1", talos.Faults{IgnoredReboots: 1})
		w.mendAndRetry(w.stuckOn(rebootOf("w-1"), api.NotBack, "runs on in the same boot"), "w-1")
		w.assertBack(1, oldTalos, "w-1")
	},
	"the old version returns": func(w talosWorld) {
		w.Talos.SetFaults("w-1", talos.Faults{BootsOldImage: true})
		run := w.stuckOn(upgradeOf("w-1", newTalos), api.UpgradeFailed, "has come back with Talos "+oldTalos)
		assert.Equal(w.T, 1, w.Talos.Machine("w-1").Installs)
		w.mendAndRetry(run, "w-1")
		w.assertBack(2, newTalos, "w-1")
	},
	"the old version returns before 1.13": func(w talosWorld) {
		w.Talos.SetTraits("w-1", talos.Traits{Version: "v1.12.6"})
		w.Talos.SetFaults("w-1", talos.Faults{InstallerFails: true})
		harness.Expect(w.T, w.stuckOn(upgradeOf("w-1", newTalos), api.UpgradeFailed, "has come back with Talos v1.12.6").Abandon(), api.Abandoned)
		harness.Expect(w.T, w.Run(&api.ReturnInput{Node: "w-1"}), api.Done)
		w.assertBack(1, "v1.12.6", "w-1")
	},
	"the firmware starts nothing": func(w talosWorld) {
		w.Talos.SetFaults("w-1", talos.Faults{NeverBoots: true})
		w.mendAndRetry(w.stuckOn(briefly(upgradeOf("w-1", newTalos)), api.NotBack, "w-1 to be up"), "w-1")
		w.assertBack(1, newTalos, "w-1")
	},
	"the version is right and the schematic wrong": func(w talosWorld) {
		w.Talos.SetTraits("w-1", talos.Traits{Schematic: strings.Repeat("ab", 32)})
		w.assertRefused(upgradeOf("w-1", "ghcr.io/siderolabs/installer:"+newTalos), api.UpgradeRefused, "may lose extensions")
		w.Talos.SetFaults("w-1", talos.Faults{KeepsSchematic: true})
		in := upgradeOf("w-1", "factory.talos.dev/metal-installer/"+strings.Repeat("cd", 32)+":"+newTalos)
		in.AllowSchematicChange = true
		w.stuckOn(in, api.UpgradeFailed, "abab")
	},
	"the image is not there": func(w talosWorld) {
		w.Talos.SetFaults("w-1", talos.Faults{ImageMissing: true})
		w.assertRefused(upgradeOf("w-1", "v1.13.99"), api.UpgradeFailed, "cannot pull")
	},
	"the installer rejects the config": func(w talosWorld) {
		w.Talos.SetFaults("w-1", talos.Faults{InstallerFails: true})
		report := w.Run(upgradeOf("w-1", newTalos))
		harness.Expect(w.T, report, api.RolledBack, api.UpgradeFailed)
		assert.Contains(w.T, report.Error.Message, "machine configuration is invalid")
		w.assertBack(0, oldTalos, "w-1")
	},
	"a reboot's reply is lost": func(w talosWorld) {
		w.Tap.Once("Reboot", wire.LoseReply)
		harness.Expect(w.T, w.Run(rebootOf("w-1")), api.Done)
		w.assertBack(1, oldTalos, "w-1")
	},
	"an installer's stream is lost": func(w talosWorld) {
		w.Tap.Once("Upgrade", wire.LoseReply)
		harness.Expect(w.T, w.Run(upgradeOf("w-1", newTalos)), api.Done)
		assert.Equal(w.T, 1, w.Talos.Machine("w-1").Installs)
		w.assertBack(1, newTalos, "w-1")
	},
	"an installer's call never arrives": func(w talosWorld) {
		w.Tap.Once("Upgrade", wire.Drop)
		run := w.stuckOn(upgradeOf("w-1", newTalos), api.UpgradeFailed, "has come back with Talos "+oldTalos)
		assert.Zero(w.T, w.Talos.Machine("w-1").Installs)
		w.mendAndRetry(run, "w-1")
		w.assertBack(2, newTalos, "w-1")
	},
	"the node upgraded although its step failed": func(w talosWorld) {
		w.Talos.SetFaults("w-1", talos.Faults{NeverBoots: true})
		harness.Expect(w.T, w.stuckOn(briefly(upgradeOf("w-1", newTalos)), api.NotBack, "").Abandon(), api.Abandoned)
		w.Talos.SetFaults("w-1", talos.Faults{})
		harness.Eventually(w.T, "w-1 runs", func() bool { return w.Talos.Machine("w-1").Running })
		harness.Expect(w.T, w.Run(upgradeOf("w-1", newTalos)), api.Done)
		w.assertBack(1, newTalos, "w-1")
	},
	"the node returns in maintenance mode": func(w talosWorld) {
		w.Talos.SetFaults("w-1", talos.Faults{LosesConfig: true})
		w.stuckOn(rebootOf("w-1"), api.NotBack, "maintenance mode")
		assert.Contains(w.T, w.Talos.Machine("w-1").Partitions, "EPHEMERAL")
	},
	"there are two voters": func(w talosWorld) {
		w.takeOut("cp-3")
		in := rebootOf("cp-2")
		w.assertRefused(in, api.QuorumAtRisk, "allow_etcd_outage")
		in.AllowEtcdOutage = true
		harness.Expect(w.T, w.Run(in), api.Done)
		assert.Equal(w.T, 1, w.Talos.Machine("cp-2").Boots)
		w.assertServing("cp-1", "cp-2")
	},
	"another voter fails during the drain": func(w talosWorld) {
		w.Kube.Put(kube.Pod("dns", "dns", "cp-2", kube.ControlledBy("ReplicaSet")))
		w.before("KubeCordon", func() { w.Etcd.Kill(w.Talos.Machine("cp-3").Etcd) })
		harness.Expect(w.T, w.Run(rebootOf("cp-2")), api.RolledBack, api.QuorumAtRisk)
		w.assertBack(0, oldTalos, "cp-2")
	},
	"the node holds the VIP and is the only endpoint": func(w talosWorld) {
		w.Talos.SetTraits("cp-1", talos.Traits{VIP: "198.19.250.100"})
		w.useFile("TALOSCONFIG", w.Talos.Talosconfig("os:admin", "cp-1"))
		w.useFile("KUBECONFIG", w.Kube.Kubeconfig(w.APIServers["cp-1"]))
		harness.Expect(w.T, w.Run(upgradeOf("cp-1", newTalos)), api.Done)
		w.assertBack(1, newTalos, "cp-1")
	},
	"etcd stays down after the boot": func(w talosWorld) {
		w.Talos.SetFaults("cp-2", talos.Faults{EtcdStaysDown: true})
		fleet := w.Start(rollOf(briefly(rebootOf(""))))
		report := fleet.Wait()
		harness.Expect(w.T, report, api.Stuck)
		assert.Contains(w.T, harness.JSON(report), "not running: etcd")
		w.assertBack(0, oldTalos, "cp-1", "cp-3", "w-1", "w-2", "w-3")
	},
	"Ready precedes the node's agents": func(w talosWorld) {
		const drivers = "csi.volume.kubernetes.io/nodeid"
		w.editNode("w-1", func(n *corev1.Node) { metav1.SetMetaDataAnnotation(&n.ObjectMeta, drivers, `{"csi.example": "w-1"}`) })
		logs := kube.Get[*corev1.Pod](w.Kube, "default", "logs-w-1")
		logs.Annotations = map[string]string{kube.StaleAnnotation: ""}
		w.Kube.Put(logs)
		w.before("TalosReboot", func() { w.editNode("w-1", func(n *corev1.Node) { delete(n.Annotations, drivers) }) })
		w.stuckOn(briefly(rebootOf("w-1")), api.NotBack, "logs has no ready pod there, CSI driver csi.example has not registered")
	},
	"a pod returns to the cordoned node": func(w talosWorld) {
		arrive := sync.OnceFunc(func() { w.Kube.Put(kube.Pod("late", "late", "w-1", kube.ControlledBy("ReplicaSet"))) })
		around(w.World, "KubeLocate", func(run func()) {
			if len(w.Kube.Evictions()) > 0 {
				arrive()
			}
			run()
		})
		harness.Expect(w.T, w.Run(rebootOf("w-1")), api.Done)
		assert.Contains(w.T, w.Kube.Evictions(), "default/late")
		w.assertBack(1, oldTalos, "w-1")
	},
	"a webhook acts only on real evictions": func(w talosWorld) {
		w.Kube.Put(kube.Pod("vm", "vm", "w-1", kube.ControlledBy("ReplicaSet"), func(pod *corev1.Pod) {
			pod.Annotations = map[string]string{kube.VirtualMachineAnnotation: kube.Migratable}
		}))
		w.before("TalosReboot", func() { assert.NotContains(w.T, w.podsOn("w-1"), "vm") })
		harness.Expect(w.T, w.Run(rebootOf("w-1")), api.Done)
	},
	"Longhorn holds the drain, and is degraded afterwards": func(w talosWorld) {
		longhorn := func(robustness string) {
			w.Kube.Put(kube.LonghornVolume("data", "attached", robustness, "w-1", "w-2")...)
		}
		longhorn("degraded")
		w.before("TalosReboot", func() { longhorn("degraded") })
		run := w.Start(rebootOf("w-1"))
		run.UntilWaitingFor("the storage")
		assert.Empty(w.T, w.Kube.Evictions())
		longhorn("healthy")
		run.UntilWaitingFor("to recover")
		next := w.Start(rebootOf("w-2"))
		next.UntilWaitingFor("able to spare")
		longhorn("healthy")
		harness.Expect(w.T, run.Wait(), api.Done)
		harness.Expect(w.T, next.Wait(), api.Done)
		w.assertBack(1, oldTalos, "w-1", "w-2")
	},
	"the Node has another's cordon": func(w talosWorld) {
		w.cordon("w-1", true)
		w.assertRefused(&api.ReturnInput{Node: "w-1"}, api.ForeignDrain, "kubectl uncordon w-1")
		report := w.Run(rebootOf("w-1"))
		harness.Expect(w.T, report, api.Done)
		assert.Contains(w.T, warningsOfCluster(report), "stays out")
		assert.True(w.T, w.node("w-1").Spec.Unschedulable)
		assert.False(w.T, maintained(w.T, report).Returned)
	},
	"the Node has a stale mark of Talos's": func(w talosWorld) {
		w.editNode("w-1", func(n *corev1.Node) { metav1.SetMetaDataAnnotation(&n.ObjectMeta, "talos.dev/cordoned", "true") })
		w.before("KubeReturn", func() { assert.True(w.T, w.node("w-1").Spec.Unschedulable, "Talos has lifted the cordon") })
		harness.Expect(w.T, w.Run(rebootOf("w-1")), api.Done)
		w.assertBack(1, oldTalos, "w-1")
	},
	"a config is staged, or has unknown documents": func(w talosWorld) {
		w.Talos.SetTraits("w-1", talos.Traits{StagedConfig: true})
		w.assertRefused(rebootOf("w-1"), api.ConfigPending)
		w.assertRefused(upgradeOf("w-1", newTalos), api.ConfigPending)
		w.Talos.SetTraits("w-1", talos.Traits{Version: "v1.14.0", NewDocuments: true})
		harness.Expect(w.T, w.Run(upgradeOf("w-1", "v1.14.1")), api.Done)
		w.assertBack(1, "v1.14.1", "w-1")
	},
	"the jump is not supported": func(w talosWorld) {
		w.Talos.SetTraits("w-1", talos.Traits{Version: "v1.10.9"})
		w.assertRefused(upgradeOf("w-1", newTalos), api.UpgradeRefused, "too far", "v1.11")
		w.editNode("w-2", func(n *corev1.Node) { n.Status.NodeInfo.KubeletVersion = "v1.31.4" })
		w.assertRefused(upgradeOf("w-2", "v1.14.0"), api.UpgradeRefused, "kubelet is v1.31.4")
		w.Talos.SetTraits("cp-2", talos.Traits{Version: "v1.14.0"})
		w.assertRefused(upgradeOf("cp-2", oldTalos), api.UpgradeRefused, "etcd 3.6")
	},
}

func TestMaintenanceSituations(t *testing.T) {
	t.Parallel()
	for name, situation := range maintenanceSituations {
		t.Run(name, func(t *testing.T) { situation(newTalosWorld(t)) })
	}
}

func TestMaintainRestartsTheSystemJobsThatNomadForgets(t *testing.T) {
	w := newClustersWorld(t)
	w.Nomad.Configure(func(s *nomad.Settings) { s.Version = "1.11.2" })
	harness.Expect(t, w.Run(rebootOf("n-1")), api.Done)
	assert.ElementsMatch(t, []string{"n-1", "n-2"}, w.nomad.Running(nomad.Plugin))
	assert.Equal(t, []string{"n-2"}, w.volume().Attached)
}
