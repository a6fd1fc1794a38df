package testsuite_test

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

var byStatefulSet = kube.ControlledBy("StatefulSet")

func (w talosWorld) holdDrain(node string) {
	w.Kube.Put(kube.Pod("db-"+node, "db", node, byStatefulSet), kube.Budget("db", 9))
}

// onceEvicted makes something happen at the first call after an eviction.
func (w talosWorld) onceEvicted(happen func()) {
	once := sync.OnceFunc(happen)
	w.Tap.Decide(func(wire.Call) wire.Fate {
		if len(w.Kube.Evictions()) > 0 {
			once()
		}
		return wire.Deliver
	})
}

func TestScaleDownNamesWhatHoldsADrain(t *testing.T) {
	uncounted, second := kube.Budget("db", 0), kube.Budget("db", 0)
	uncounted.Annotations, second.Name = map[string]string{kube.UncountedAnnotation: ""}, "all"
	db, terminating := kube.Pod("db-0", "db", "cp-3", byStatefulSet), kube.Pod("db-0", "db", "cp-3", byStatefulSet)
	terminating.Finalizers, terminating.DeletionTimestamp = []string{"example.com/backup"}, new(metav1.Now())

	for said, objects := range map[string][]kube.Object{
		"pod default/db-0 is held by a budget (The disruption budget db needs 1 healthy pods and has 1 currently)": {db, kube.Budget("db", 1)},
		"pod default/db-0 is held by a budget (The disruption budget db is still being processed by the server)":   {db, uncounted},
		"pod default/db-0 cannot be evicted while more than one disruption budget covers it (all and db)":          {db, kube.Budget("db", 0), second},
		"pod default/db-0 is Terminating (finalizers: example.com/backup)":                                         {terminating},
		"volume pv-data is still attached": kube.AttachedVolume("data", "cp-3"),
	} {
		t.Run(said, func(t *testing.T) {
			w := newTalosWorld(t)
			w.Kube.Put(objects...)
			report := w.Run(scaleDownBriefly("cp-3"))
			harness.Expect(t, report, api.RolledBack, api.TimedOut)
			assert.Equal(t, "gave up waiting for cp-3 to drain: "+said, report.Error.Message)
			w.assertServing("cp-3")
			assert.Empty(t, w.Kube.Evictions())
		})
	}
}

func TestScaleDownDrainsWithinBudgetsAndWaitsForVolumes(t *testing.T) {
	w := newTalosWorld(t)
	replica := kube.ControlledBy("ReplicaSet")
	w.Kube.Put(kube.Pod("db-a", "db", "w-1", replica, kube.Mounting("data")), kube.Pod("db-b", "db", "w-1", replica), kube.Budget("db", 1))
	w.Kube.Put(kube.Pod("agent", "agent", "w-1", kube.ControlledBy("DaemonSet"), kube.Mounting("cache")))
	w.Kube.Put(slices.Concat(kube.AttachedVolume("data", "w-1"), kube.AttachedVolume("cache", "w-1"))...)
	attachment := kube.AttachedVolume("data", "w-1")[2]
	attachment.SetFinalizers([]string{"a driver that is slow"})
	w.Kube.Put(attachment)

	run := w.Start(scaleDownOf("w-1"))
	harness.Eventually(t, "the pods are gone", func() bool {
		return kube.Get[*corev1.Pod](w.Kube, "default", "db-a") == nil && kube.Get[*corev1.Pod](w.Kube, "default", "db-b") == nil
	})
	run.UntilWaitingFor("w-1 to drain")
	assert.Zero(t, w.Talos.Machine("w-1").Resets)
	w.Kube.Delete(attachment)

	report := run.Wait()
	harness.Expect(t, report, api.Done)
	w.assertRemoved("w-1")
	run.Record("drained-within-a-budget")
	assert.ElementsMatch(t, []string{"default/db-a", "default/db-b", "default/web-a"}, w.Kube.Evictions())
	assert.ElementsMatch(t, w.Kube.Evictions(), clusterOutput(t, report).Nodes[0].Evicted)
}

func volumeOn(nodes ...string) *corev1.PersistentVolume {
	local := kube.AttachedVolume("data", nodes[0])[1].(*corev1.PersistentVolume)
	local.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: nodes}},
	}}}}
	return local
}

func TestScaleDownKeepsAVolumesLastNodeWhileAnotherRunTakesTheOther(t *testing.T) {
	w := newTalosWorld(t)
	w.Kube.Put(volumeOn("w-2", "w-3"))
	theirs := w.node("w-3")
	theirs.Spec.Unschedulable = true
	metav1.SetMetaDataAnnotation(&theirs.ObjectMeta, "slipway.dev/cordoned-by", "another run")
	w.before("KubeCordon", func() { w.Kube.Put(theirs) })
	harness.Expect(t, w.Run(scaleDownOf("w-2")), api.RolledBack, api.VolumeLoss)
	w.assertServing("w-2")
}

func TestScaleDownNeedsConsentToLoseAnything(t *testing.T) {
	w := newTalosWorld(t)
	scratch := kube.Pod("cache-0", "cache", "w-1", byStatefulSet)
	scratch.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	w.Kube.Put(kube.Pod("debug", "debug", "w-1"), scratch, volumeOn("w-2", "w-3"))

	w.assertRefused(scaleDownOf("w-2", "w-3"), api.VolumeLoss, "volume pv-data of claim default/data")
	w.assertRefused(scaleDownOf("w-1", "w-2", "w-3"), api.UnmanagedPods, "default/debug", "volume pv-data", "and allow_volume_loss")
	in := scaleDownOf("w-1", "w-2")
	w.assertRefused(in, api.UnmanagedPods, "default/debug", "allow_unmanaged_pods and allow_local_data")
	in.AllowUnmanagedPods = true
	w.assertRefused(in, api.LocalData, "the emptyDir of pod default/cache-0")
	in.AllowLocalData = true
	report := w.Run(in)
	harness.Expect(t, report, api.Done)
	assert.Equal(t, []string{"lost for good with w-1: default/debug, the emptyDir of pod default/cache-0"}, report.Warnings)
}

func TestScaleDownSeesPodsThatArriveLate(t *testing.T) {
	t.Run("and evicts them", func(t *testing.T) {
		w := newTalosWorld(t)
		w.before("TalosSnapshot", func() { w.Kube.Put(kube.Pod("late", "late", "cp-3", byStatefulSet)) })
		harness.Expect(t, w.Run(scaleDownOf("cp-3")), api.Done)
		assert.Equal(t, []string{"default/late"}, w.Kube.Evictions())
	})
	t.Run("unless they would be lost", func(t *testing.T) {
		w := newTalosWorld(t)
		w.onceEvicted(func() { w.Kube.Put(kube.Pod("late", "late", "w-1")) })
		report := w.Run(scaleDownOf("w-1"))
		harness.Expect(t, report, api.RolledBack, api.UnmanagedPods)
		assert.Equal(t, []string{"pods that were evicted from w-1 do not move back: default/web-a"}, report.Warnings)
		w.assertServing("w-1")
	})
}

func TestScaleDownCancelled(t *testing.T) {
	t.Run("lifts only its own cordon", func(t *testing.T) {
		w := newTalosWorld(t)
		w.holdDrain("w-1")
		w.holdDrain("w-2")
		theirs := w.node("w-2")
		theirs.Spec.Unschedulable = true
		w.Kube.Put(theirs)
		run := w.Start(scaleDownOf("w-1", "w-2"))
		run.UntilWaitingFor("to drain")
		run.Cancel()
		harness.Expect(t, run.Wait(), api.RolledBack, api.Cancelled)
		w.assertServing("w-1")
		assert.True(t, w.node("w-2").Spec.Unschedulable)
	})
	t.Run("finishes the node that is wiped, and spares the next", func(t *testing.T) {
		w := newTalosWorld(t)
		runs := make(chan *harness.Run, 1)
		w.before("KubeDeleteNode", func() { (<-runs).Cancel() })
		in := scaleDownOf("w-1", "w-2")
		in.Parallel = 1
		run := w.Start(in)
		runs <- run
		harness.Expect(t, run.Wait(), api.Partial, api.Cancelled)
		w.assertRemoved("w-1")
		w.assertServing("w-2")
		run.Record("cancelled-after-one-wipe")
	})
	t.Run("finishes the node that has left, and spares the next", func(t *testing.T) {
		w := newTalosWorld(t)
		runs := make(chan *harness.Run, 1)
		w.before("TalosAwaitLeft", func() { (<-runs).Cancel() })
		run := w.Start(scaleDownOf("cp-2", "cp-3"))
		runs <- run
		harness.Expect(t, run.Wait(), api.Partial, api.Cancelled)
		w.assertRemoved("cp-2")
		w.assertServing("cp-3")
		run.Record("cancelled-after-one-left-etcd")
	})
}

func TestScaleDownTakesWorkersSideBySide(t *testing.T) {
	t.Run("within the limit", func(t *testing.T) {
		w := newTalosWorld(t)
		var wiping atomic.Int32
		proceed := make(chan struct{})
		around(w.World, "TalosAwaitWipe", func(run func()) {
			wiping.Add(1)
			<-proceed
			run()
		})
		in := scaleDownOf("w-1", "w-2", "w-3")
		in.Parallel = 2
		run := w.Start(in)
		harness.Eventually(t, "two are being wiped at once", func() bool { return wiping.Load() == 2 })
		assert.NotContains(t, w.Kube.Evictions(), "default/web-c")
		close(proceed)
		harness.Expect(t, run.Wait(), api.Done)
		w.assertRemoved("w-1", "w-2", "w-3")
		run.Record("parallel-done")
	})
	t.Run("and one's failure stops another's wait", func(t *testing.T) {
		w := newTalosWorld(t)
		w.holdDrain("w-1")
		w.before("TalosReset", func() { w.Talos.SwapAddresses("w-2", "w-3") })
		report := w.RunAndRecord("parallel-rolled-back", scaleDownOf("w-1", "w-2"))
		harness.Expect(t, report, api.RolledBack, api.IdentityMismatch)
		w.assertServing("w-1", "w-2", "w-3")
	})
	t.Run("and a cancel finishes only the one that is reset", func(t *testing.T) {
		w := newTalosWorld(t)
		w.holdDrain("w-1")
		runs := make(chan *harness.Run, 1)
		w.before("TalosAwaitWipe", func() { (<-runs).Cancel() })
		run := w.Start(scaleDownOf("w-1", "w-2"))
		runs <- run
		harness.Expect(t, run.Wait(), api.Partial, api.Cancelled)
		w.assertRemoved("w-2")
		w.assertServing("w-1")
		run.Record("parallel-cancelled")
	})
}
