package testsuite_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func scaleDownWithin(limit time.Duration, nodes ...string) *api.ScaleDownInput {
	return &api.ScaleDownInput{Nodes: nodes, Options: api.Options{Timeout: api.Duration(limit)}}
}

func TestDrainEvictsAPodThatToleratesTheCordonOnce(t *testing.T) {
	w := newTalosWorld(t)
	w.Kube.Put(kube.Pod("sticky", "sticky", "w-1", kube.ControlledBy("ReplicaSet"), func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "w-1"}
	}))
	loseFirstAttempt(w.World, "KubeDrain")
	report := w.RunAndRecord("pod-came-back", scaleDownOf("w-1"))
	harness.Expect(t, report, api.Done)
	w.assertRemoved("w-1")
	assert.ElementsMatch(t, []string{"default/sticky", "default/web-a"}, w.Kube.Evictions())
	assert.Contains(t, warningsOfCluster(report), "ReplicaSet default/sticky")
}

func TestDrainUnderAnEvictionWebhook(t *testing.T) {
	machine := func(mode string) *corev1.Pod {
		pod := kube.Pod("a-vm", "vm", "w-1", kube.ControlledBy("VirtualMachineInstance"))
		pod.Annotations = map[string]string{kube.VirtualMachineAnnotation: mode}
		return pod
	}
	t.Run("sends the real eviction", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Kube.Put(machine(kube.Migratable))
		harness.Expect(t, w.Run(scaleDownWithin(20*time.Second, "w-1")), api.Done)
		w.assertRemoved("w-1")
	})
	t.Run("holds only that pod", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Kube.Put(machine("pinned"))
		report := w.Run(scaleDownBriefly("w-1"))
		harness.Expect(t, report, api.RolledBack, api.TimedOut)
		assert.Contains(t, report.Error.Message, "pod default/a-vm is held (admission webhook")
		assert.Equal(t, []string{"default/web-a"}, w.Kube.Evictions())
		assert.Equal(t, w.Kube.Evictions(), clusterOutput(t, report).Nodes[0].Evicted)
		w.assertServing("w-1")
	})
}

func TestDrainCancelledSaysWhatItEvicted(t *testing.T) {
	w := newTalosWorld(t)
	w.holdDrain("w-1")
	run := w.Start(scaleDownOf("w-1"))
	harness.Eventually(t, "a pod is evicted", func() bool { return len(w.Kube.Evictions()) > 0 })
	run.Cancel()
	report := run.Wait()
	harness.Expect(t, report, api.RolledBack, api.Cancelled)
	assert.Equal(t, []string{"pods that were evicted from w-1 do not move back: default/web-a"}, report.Warnings)
	w.assertServing("w-1")
	run.Record("cancelled-in-a-drain")
}

// Temporal terminates a run at 51,200 events. Half of that is left for outages and retries.
func TestDrainAddsFewEventsHoweverManyTurnsItTakes(t *testing.T) {
	w := newTalosWorld(t)
	const pods = 30
	for i := range pods {
		w.Kube.Put(kube.Pod(fmt.Sprint("db-", i), "db", "cp-3", kube.ControlledBy("ReplicaSet")))
	}
	w.Kube.Put(kube.Budget("db", pods-1))
	run := w.Start(scaleDownOf("cp-3"))
	harness.Expect(t, run.Wait(), api.Done)
	assert.Len(t, w.Kube.Evictions(), pods)
	assert.Less(t, len(run.History().GetEvents())*api.MaxClusterNodes, 51200/2)
}
