package kube

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Pod makes a ready pod in the default namespace, labelled app=APP. Without changes it has no controller.
func Pod(name, app, node string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault, Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: app, Image: app}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Name: app, ContainerID: "containerd://" + name}}},
	}
	setReady(pod, true)
	for _, change := range changes {
		change(pod)
	}
	return pod
}

// ControlledBy gives a pod a controller of that kind, such as ReplicaSet or DaemonSet.
func ControlledBy(kind string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		app := pod.Labels["app"]
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: app, UID: types.UID(app), Controller: new(true)}}
	}
}

// Mounting gives a pod the claim of that name.
func Mounting(claim string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
	}
}

// Budget makes a disruption budget, named after the app whose pods it covers.
func Budget(app string, minAvailable int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: app, Namespace: metav1.NamespaceDefault},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt32(minAvailable)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
		},
	}
}

// AttachedVolume makes a claim, its volume "pv-CLAIM", and that volume's attachment to a node.
func AttachedVolume(claim, node string) []Object {
	volume := "pv-" + claim
	return []Object{
		&corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: claim, Namespace: metav1.NamespaceDefault}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: volume},
		},
		&corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: volume},
			Spec:       corev1.PersistentVolumeSpec{ClaimRef: &corev1.ObjectReference{Namespace: metav1.NamespaceDefault, Name: claim}},
		},
		attachment(volume, node),
	}
}

func attachment(volume, node string) *storagev1.VolumeAttachment {
	return &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: "csi-" + volume + "-" + node},
		Spec:       storagev1.VolumeAttachmentSpec{Attacher: "csi.example", NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume}},
		Status:     storagev1.VolumeAttachmentStatus{Attached: true},
	}
}

func setReady(pod *corev1.Pod, ready bool) {
	status := corev1.ConditionFalse
	if ready {
		status = corev1.ConditionTrue
	}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status}}
}

func isReady(pod *corev1.Pod) bool {
	return len(pod.Status.Conditions) > 0 && pod.Status.Conditions[0].Type == corev1.PodReady && pod.Status.Conditions[0].Status == corev1.ConditionTrue
}
