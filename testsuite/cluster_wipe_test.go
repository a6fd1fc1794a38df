package testsuite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func TestScaleDownResetsExactlyOnce(t *testing.T) {
	for name, prepare := range map[string]func(talosWorld){
		"the reply is lost":                func(w talosWorld) { w.Tap.Once("Reset", wire.LoseReply) },
		"the first reset never ran at all": func(w talosWorld) { w.Talos.SetFaults("w-1", talos.Faults{IgnoredResets: 1}) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newTalosWorld(t)
			prepare(w)
			harness.Expect(t, w.Run(scaleDownOf("w-1")), api.Done)
			w.assertRemoved("w-1")
			assert.Equal(t, 1, w.Talos.Machine("w-1").Resets)
		})
	}
}

func TestScaleDownNeverCallsAnUnconfirmedWipeDone(t *testing.T) {
	stuck := func(w talosWorld, in *api.ScaleDownInput, kind api.ErrorType) *harness.Run {
		run := w.Start(in)
		report := run.Wait()
		harness.Expect(w.T, report, api.Stuck, kind)
		assert.Equal(w.T, api.WipeUnconfirmed, clusterOutput(w.T, report).Nodes[0].Wipe)
		assert.NotNil(w.T, w.node(in.Nodes[0]))
		return run
	}
	t.Run("it returns unwiped", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Talos.SetFaults("cp-3", talos.Faults{WipeFails: true})
		run := stuck(w, scaleDownOf("cp-3"), api.WipeNotConfirmed)
		harness.Eventually(t, "cp-3 has rejoined", func() bool { return w.Talos.Machine("cp-3").Running })
		w.Talos.SetFaults("cp-3", talos.Faults{})
		harness.Expect(t, run.Retry(), api.Done)
		w.assertRemoved("cp-3")
	})
	t.Run("it never returns", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Talos.SetFaults("w-1", talos.Faults{LosesAddress: true})
		in := scaleDownOf("w-1")
		in.WipeTimeout = api.Duration(time.Second)
		harness.Expect(t, stuck(w, in, api.WipeNotConfirmed).Abandon(), api.Abandoned)
		harness.Expect(t, w.Run(scaleDownDead("w-1")), api.Done)
		assert.Nil(t, w.node("w-1"))
	})
	t.Run("it configures itself again", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Talos.SetFaults("w-1", talos.Faults{Reconfigures: true})
		stuck(w, scaleDownOf("w-1"), api.IdentityMismatch)
	})
	t.Run("other hardware answers in maintenance mode", func(t *testing.T) {
		w := newTalosWorld(t)
		w.takeOut("w-2")
		w.before("TalosAwaitWipe", func() { w.Talos.SwapAddresses("w-1", "w-2") })
		stuck(w, scaleDownOf("w-1"), api.IdentityMismatch)
	})
}

func TestScaleDownOfADeadNode(t *testing.T) {
	t.Run("does not wait for its pods", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Kube.Put(kube.Pod("db-0", "db", "w-1", kube.ControlledBy("StatefulSet")), kube.Budget("db", 1))
		w.Talos.PowerOff("w-1")
		harness.Expect(t, w.RunAndRecord("dead-done", scaleDownDead("w-1")), api.Done)
		assert.Nil(t, w.node("w-1"))
		// Discovery still lists it.
		again := scaleDownOf("w-1")
		again.MissingOK = true
		harness.Expect(t, w.Run(again), api.Unchanged)
	})
	t.Run("wipes one that answers after all", func(t *testing.T) {
		w := newTalosWorld(t)
		report := w.Run(scaleDownDead("w-1"))
		harness.Expect(t, report, api.Done)
		w.assertRemoved("w-1")
		assert.Equal(t, api.WipeConfirmed, clusterOutput(t, report).Nodes[0].Wipe)
	})
	t.Run("refuses one that a control plane can reach", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Talos.SetFaults("w-1", talos.Faults{Firewalled: true})
		w.assertRefused(scaleDownDead("w-1"), api.MachineUnreachable, "only through a control plane")
	})
	t.Run("refuses one whose kubelet reports", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Talos.PowerOff("w-1")
		w.Kube.StartKubelet(kube.Kubelet{Name: "w-1", Address: "198.19.250.11", MachineID: w.Talos.Machine("w-1").MachineID})
		in := scaleDownBriefly("w-1")
		in.AllowDead = true
		w.assertRefused(in, api.MachineNotDead)
	})
	t.Run("stops if it comes back", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Talos.PowerOff("cp-3")
		w.before("TalosLeave", func() {
			w.Talos.PowerOn("cp-3")
			harness.Eventually(t, "cp-3 is back", func() bool { return w.Talos.Machine("cp-3").Running })
		})
		harness.Expect(t, w.Run(scaleDownDead("cp-3")), api.RolledBack, api.MachineNotDead)
		w.assertServing("cp-3")
	})
}

func TestScaleDownFinishesWhatWasBegunByHand(t *testing.T) {
	for name, begin := range map[string]func(talosWorld){
		"wiped":                   func(w talosWorld) { w.Talos.Wipe("cp-3") },
		"its member is removed":   func(w talosWorld) { w.dropMember("cp-3") },
		"its Node is deleted":     func(w talosWorld) { w.Kube.Delete(w.node("cp-3")) },
		"only its member is left": func(w talosWorld) { w.Talos.Wipe("cp-3"); w.Kube.Delete(w.node("cp-3")) },
		"only its disk is left":   func(w talosWorld) { w.dropMember("cp-3"); w.Kube.Delete(w.node("cp-3")); w.Talos.DisableDiscovery() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newTalosWorld(t)
			begin(w)
			in := scaleDownOf("198.19.250.3")
			harness.Expect(t, w.Run(in), api.Done)
			w.assertRemoved("cp-3")
			in.MissingOK = true
			harness.Expect(t, w.Run(in), api.Unchanged)
		})
	}
}

func TestScaleDownStopsAtAReusedAddress(t *testing.T) {
	t.Run("in the plan", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Talos.SwapAddresses("w-1", "w-2")
		w.assertRefused(scaleDownDead("w-1"), api.IdentityMismatch, "198.19.250.11 is w-2")
		w.Talos.JoinAnotherCluster("w-3")
		w.assertRefused(scaleDownDead("w-3"), api.IdentityMismatch, "neither as a node of this cluster")
	})
	t.Run("by a worker, of a member that is still listed", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Etcd.AddStale("w-1", "198.19.250.11", true)
		w.assertRefused(scaleDownOf("w-1"), api.IdentityMismatch, "remove-member")
	})
	t.Run("at the last moment", func(t *testing.T) {
		w := newTalosWorld(t)
		w.before("TalosReset", func() { w.Talos.SwapAddresses("w-1", "w-2") })
		harness.Expect(t, w.Run(scaleDownOf("w-1")), api.RolledBack, api.IdentityMismatch)
		w.assertServing("w-1", "w-2")
	})
}

func TestScaleDownDeletesOnlyItsOwnNode(t *testing.T) {
	adopt := func(w talosWorld) func() {
		return func() { w.Kube.StartKubelet(kube.Kubelet{Name: "w-1", Address: "198.19.250.11", MachineID: "another"}) }
	}
	t.Run("adopted during the drain", func(t *testing.T) {
		w := newTalosWorld(t)
		w.before("KubeDrain", adopt(w))
		report := w.Run(scaleDownOf("w-1"))
		harness.Expect(t, report, api.RolledBack, api.IdentityMismatch)
		w.assertServing("w-1")
		assert.Empty(t, w.Kube.Evictions())
		assert.Empty(t, clusterOutput(t, report).Nodes[0].Evicted)
	})
	t.Run("adopted as the delete is on its way", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Tap.Decide(func(call wire.Call) wire.Fate {
			if call.Name == "DELETE nodes/{name}" {
				adopt(w)()
			}
			return wire.Deliver
		})
		harness.Expect(t, w.Run(scaleDownOf("w-1")), api.Stuck, api.IdentityMismatch)
		assert.NotNil(t, w.node("w-1"))
	})
	t.Run("registered again by the same machine", func(t *testing.T) {
		w := newTalosWorld(t)
		again := w.node("w-1")
		again.UID = ""
		w.before("KubeDeleteNode", func() { w.Kube.Put(again) })
		harness.Expect(t, w.Run(scaleDownOf("w-1")), api.Done)
		w.assertRemoved("w-1")
	})
	t.Run("held by a finalizer", func(t *testing.T) {
		w := newTalosWorld(t)
		held := w.node("w-1")
		held.Finalizers = []string{"example.com/hold"}
		w.Kube.Put(held)
		run := w.Start(scaleDownOf("w-1"))
		run.UntilWaitingFor("Node w-1 to go")
		w.Kube.Delete(held)
		harness.Expect(t, run.Wait(), api.Done)
		run.Record("held-by-finalizer")
	})
}

func TestScaleDownChecksItsConfigs(t *testing.T) {
	t.Run("for two clusters", func(t *testing.T) {
		w, other := newTalosWorld(t), harness.New(t, "talos")
		w.Env["KUBECONFIG"], w.Env["SLIPWAY_KUBE_ADDRESS_MAP"] = other.Env["KUBECONFIG"], other.Env["SLIPWAY_KUBE_ADDRESS_MAP"]
		w.assertRefused(scaleDownDead("w-1"), api.ClusterMismatch)
		w.assertRefused(&api.DestroyInput{Confirm: "sandbox"}, api.ClusterMismatch)
		require.Empty(t, other.Writes(0))
	})
	t.Run("a Talos role that cannot reset", func(t *testing.T) {
		w := newTalosWorld(t)
		w.useFile("TALOSCONFIG", w.Talos.Talosconfig("os:operator"))
		w.assertRefused(scaleDownOf("w-1"), api.PermissionDenied, "os:admin")
	})
	t.Run("a Kubernetes user who can only read", func(t *testing.T) {
		w := newTalosWorld(t)
		w.useFile("KUBECONFIG", w.Kube.ViewerKubeconfig(w.APIServers["cp-1"]))
		w.assertRefused(scaleDownOf("w-1"), api.PermissionDenied, "delete nodes")
	})
	t.Run("a name in another domain", func(t *testing.T) {
		w := newTalosWorld(t)
		in := scaleDownOf("w-1.staging.example.com")
		in.MissingOK = true
		w.assertRefused(in, api.IdentityMismatch, "name it w-1")
	})
	t.Run("a misspelt node", func(t *testing.T) {
		newTalosWorld(t).assertRefused(scaleDownOf("w-1", "w2"), api.NotFound, "nearest names are w-2", "missing_ok")
	})
}
