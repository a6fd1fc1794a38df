package testsuite_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func mountingHost(path string, readOnly bool) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		name := fmt.Sprint("host-", len(pod.Spec.Volumes))
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}})
		pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name, ReadOnly: readOnly})
	}
}

func losingVolumes(nodes ...string) *api.ScaleDownInput {
	return &api.ScaleDownInput{Nodes: nodes, ScaleDownOptions: api.ScaleDownOptions{AllowVolumeLoss: true}}
}

func detailsOfPlan(report api.Report) (details []string) {
	for _, step := range report.Steps {
		details = append(details, step.Details...)
	}
	return details
}

func TestScaleDownGivesVolumesUpByName(t *testing.T) {
	w := newTalosWorld(t)
	lost := []string{
		"path /var/db (written by StatefulSet default/db)", "path /var/out (written by Job default/export)",
		"volume pv-manual of claim default/manual", "Longhorn volume alone",
	}
	for i := range 12 {
		volume := volumeOn("w-1")
		volume.Name = fmt.Sprint("pv-", i)
		w.Kube.Put(volume)
		lost = append(lost, "volume "+volume.Name+" of claim default/data")
	}
	manual := kube.AttachedVolume("manual", "w-1")[:2]
	manual[1].(*corev1.PersistentVolume).Spec.HostPath = &corev1.HostPathVolumeSource{Path: "/var/manual"}
	finished := kube.Pod("export-1", "export", "w-1", kube.ControlledBy("Job"), mountingHost("/var/out", false))
	finished.Status.Phase = corev1.PodSucceeded
	w.Kube.Put(append(manual, finished,
		kube.Pod("db-0", "db", "w-1", byStatefulSet, kube.Mounting("manual"), mountingHost("/var/db/", false), mountingHost("/var/log", true), mountingHost("/run/x.sock", false)),
		kube.Pod("agent", "agent", "w-1", kube.ControlledBy("DaemonSet"), mountingHost("/var/agent", false)))...)
	w.Kube.Put(kube.LonghornVolume("alone", "detached", "unknown", "w-1", "a-node-that-has-gone")...)
	w.Kube.Put(kube.LonghornVolume("copied", "detached", "unknown", "w-1", "w-2")...)

	in := scaleDownOf("w-1")
	in.AllowLocalData = true
	w.assertRefused(in, api.VolumeLoss, append(lost, "allow_volume_loss")...)

	report := w.RunAndRecord("volumes-given-up", losingVolumes("w-1"))
	harness.Expect(t, report, api.Done)
	w.assertRemoved("w-1")
	var listed []string
	for _, detail := range detailsOfPlan(report) {
		if name, ok := strings.CutPrefix(detail, "lost for good: "); ok {
			listed = append(listed, name)
		}
	}
	assert.ElementsMatch(t, lost, listed)
}

func TestScaleDownKeepsWhatAppearsAfterThePlan(t *testing.T) {
	for name, late := range map[string]kube.Object{
		"volume pv-data": volumeOn("cp-3"),
		"path /var/new":  kube.Pod("late", "late", "cp-3", byStatefulSet, mountingHost("/var/new", false)),
	} {
		for _, moment := range []string{"KubeCordon", "TalosSnapshot"} {
			t.Run(name+" at "+moment, func(t *testing.T) {
				w := newTalosWorld(t)
				w.Kube.Put(kube.Pod("db-0", "db", "cp-3", byStatefulSet, mountingHost("/var/db", false)))
				w.before(moment, func() { w.Kube.Put(late) })
				report := w.Run(losingVolumes("cp-3"))
				harness.Expect(t, report, api.RolledBack, api.VolumeLoss)
				assert.Contains(t, report.Error.Message, name)
				w.assertServing("cp-3")
			})
		}
	}
}

func TestScaleDownRefusesAPlanTooLongToStore(t *testing.T) {
	w := newTalosWorld(t)
	for i := range 600 {
		volume := volumeOn("w-1")
		volume.Name = fmt.Sprint(strings.Repeat("v", 240), i)
		w.Kube.Put(volume)
	}
	w.assertRefused(losingVolumes("w-1", "w-2"), api.RequestRejected, "fewer nodes")
}
