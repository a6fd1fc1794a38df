package testsuite_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// afterLooks returns once a call has been made a few more times.
func (w talosWorld) afterLooks(name string) {
	w.T.Helper()
	since := len(w.Tap.Calls())
	harness.Eventually(w.T, name+" is called again and again", func() bool {
		return len(slices.DeleteFunc(w.Tap.Calls()[since:], func(call wire.Call) bool { return call.Name != name })) > 3
	})
}

func TestStorageThatIsNotHealthyHoldsANode(t *testing.T) {
	blocking := kube.Budget("rook-ceph-osd-host-w-2", 1)
	blocking.Namespace = "rook-ceph"
	for said, objects := range map[string][]kube.Object{
		"Longhorn volume data is degraded":                    kube.LonghornVolume("data", "attached", "degraded", "w-1", "w-2"),
		"Longhorn volume data is faulted":                     kube.LonghornVolume("data", "detached", "faulted"),
		"Longhorn volume data still counts a replica on w-9":  kube.LonghornVolume("data", "attached", "healthy", "w-1", "w-2", "w-9"),
		"Ceph cluster rook-ceph is HEALTH_WARN":               {kube.Ceph("HEALTH_WARN", "1")},
		"Ceph cluster rook-ceph has yet to be checked again":  {kube.Ceph("HEALTH_OK", "1")},
		"Rook still blocks drains with the budget rook-ceph-": {kube.Ceph("HEALTH_OK", "1"), blocking},
	} {
		t.Run(said, func(t *testing.T) {
			w := newTalosWorld(t)
			w.Kube.Put(objects...)
			report := w.Run(scaleDownBriefly("w-1"))
			harness.Expect(t, report, api.RolledBack, api.TimedOut)
			assert.Contains(t, report.Error.Message, said)
			w.assertServing("w-1")
			assert.Empty(t, w.Kube.Evictions())
		})
	}
	t.Run("unless that is allowed", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Kube.Put(kube.Ceph("HEALTH_WARN", "1"))
		in := scaleDownOf("w-1")
		in.AllowDegradedStorage = true
		harness.Expect(t, w.Run(in), api.Done)
		w.assertRemoved("w-1")
	})
}

func TestStorageThatMayNotBeReadIsNotTakenForAbsent(t *testing.T) {
	for _, forbidden := range []string{"longhorn.io", "volumes", "replicas", "ceph.rook.io", "cephclusters", "poddisruptionbudgets"} {
		t.Run(forbidden, func(t *testing.T) {
			w := newTalosWorld(t)
			w.Kube.Put(append(kube.LonghornVolume("data", "attached", "healthy", "w-2"), kube.Ceph("HEALTH_OK", "1"))...)
			w.Kube.Forbid(forbidden)
			w.assertRefused(scaleDownOf("w-1"), api.PermissionDenied, "examples/rbac.yaml")
		})
	}
}

func TestStorageHealsBetweenNodes(t *testing.T) {
	w := newTalosWorld(t)
	w.Kube.Put(kube.Ceph("HEALTH_OK", "0"))
	run := w.Start(scaleDownOf("w-1", "w-2"))
	check := func(node string) {
		harness.Eventually(t, node+" is drained", func() bool {
			w.Kube.Put(kube.Ceph("HEALTH_OK", fmt.Sprint(time.Now())))
			return w.node(node) == nil || len(w.node(node).Annotations) > 1
		})
	}
	check("w-1")
	harness.Eventually(t, "w-1 is gone", func() bool { return w.node("w-1") == nil })
	w.afterLooks("GET cephclusters")
	assert.Equal(t, []string{"default/web-a"}, w.Kube.Evictions(), "a check from before the wipe counts for nothing")
	check("w-2")
	harness.Expect(t, run.Wait(), api.Done)
	w.assertRemoved("w-1", "w-2")
	run.Record("storage-healed")
}

func TestStorageTurnIsGivenBackByAnUndo(t *testing.T) {
	w := newTalosWorld(t)
	w.Kube.Put(kube.LonghornVolume("data", "attached", "healthy", "w-1", "w-3")...)
	w.holdDrain("w-1")
	theirs := w.node("w-1")
	theirs.Spec.Unschedulable = true
	w.Kube.Put(theirs)
	first := w.Start(scaleDownOf("w-1"))
	first.UntilWaitingFor("w-1 to drain")
	second := w.Start(scaleDownOf("w-2"))
	second.UntilWaitingFor("storage")
	w.afterLooks("GET nodes")
	assert.NotContains(t, w.Kube.Evictions(), "default/web-b")
	first.Cancel()
	harness.Expect(t, first.Wait(), api.RolledBack, api.Cancelled)
	harness.Expect(t, second.Wait(), api.Done)
	assert.True(t, w.node("w-1").Spec.Unschedulable)
	assert.Empty(t, w.node("w-1").Annotations)
}

func TestStorageHealsBetweenTheMachinesOfAFleet(t *testing.T) {
	w := newClustersWorld(t)
	volume := kube.LonghornVolume("data", "attached", "healthy", "w-1", "w-2", "w-3")
	w.Kube.Put(volume...)
	fleet := w.Start(evacuatingFleet("w-1", "w-2"))
	harness.Eventually(t, "one is gone", func() bool { return w.node("w-1") == nil || w.node("w-2") == nil })
	w.afterLooks("GET replicas")
	assert.Equal(t, 1, w.Talos.Machine("w-1").Resets+w.Talos.Machine("w-2").Resets)
	w.Kube.Delete(volume[1])
	w.Kube.Delete(volume[2])
	harness.Expect(t, fleet.Wait(), api.Done)
	w.assertGone("w-1", "w-1", "w-2")
	w.assertGone("w-2", "w-1", "w-2")
}
