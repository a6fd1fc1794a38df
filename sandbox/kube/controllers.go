package kube

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// UncountedAnnotation keeps the controller from ever writing the status of a budget that has it.
const UncountedAnnotation = "sandbox.slipway.dev/uncounted"

func covers(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return err == nil && budget.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels))
}

// countBudgets is the disruption controller.
func (s *Server) countBudgets() {
	for _, budget := range all[*policyv1.PodDisruptionBudget](s) {
		if metav1.HasAnnotation(budget.ObjectMeta, UncountedAnnotation) {
			continue
		}
		status := policyv1.PodDisruptionBudgetStatus{ObservedGeneration: budget.Generation}
		for _, pod := range all[*corev1.Pod](s) {
			if covers(budget, pod) && pod.DeletionTimestamp == nil {
				status.ExpectedPods++
				if isReady(pod) {
					status.CurrentHealthy++
				}
			}
		}
		scaled := func(value *intstr.IntOrString) int32 {
			n, _ := intstr.GetScaledValueFromIntOrPercent(value, int(status.ExpectedPods), true) // a bad value counts as 0
			return int32(n)
		}
		if status.DesiredHealthy = scaled(budget.Spec.MinAvailable); budget.Spec.MaxUnavailable != nil {
			status.DesiredHealthy = status.ExpectedPods - scaled(budget.Spec.MaxUnavailable)
		}
		status.DisruptionsAllowed = max(status.CurrentHealthy-status.DesiredHealthy, 0)
		budget.Status = status
	}
}

// deletePod starts a pod's termination, and has its controller replace it.
func (s *Server) deletePod(pod *corev1.Pod, options *metav1.DeleteOptions) {
	if pod.DeletionTimestamp == nil {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(time.Now().Add(30*time.Second))), new(int64(30))
		s.put(pod)
		s.replace(pod)
		s.stopPod(pod)
	}
	atOnce := options != nil && options.GracePeriodSeconds != nil && *options.GracePeriodSeconds == 0
	if len(pod.Finalizers) == 0 && (atOnce || finished(pod) || pod.Spec.NodeName == "") {
		s.dropPod(pod)
	}
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// replace is the ReplicaSet controller.
func (s *Server) replace(old *corev1.Pod) {
	owner := metav1.GetControllerOf(old)
	if owner == nil || owner.Kind != "ReplicaSet" || s.options.NoControllers {
		return
	}
	pod := &corev1.Pod{Spec: *old.Spec.DeepCopy(), Status: corev1.PodStatus{Phase: corev1.PodPending}, ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprintf("%s-%d", owner.Name, s.version), Namespace: old.Namespace, Labels: old.Labels, OwnerReferences: old.OwnerReferences,
	}}
	pod.Spec.NodeName = ""
	s.put(pod)
	s.unscheduled = append(s.unscheduled, pod)
	s.schedule()
}

// schedule gives the pods that wait another try.
func (s *Server) schedule() {
	s.unscheduled = slices.DeleteFunc(s.unscheduled, func(pod *corev1.Pod) bool {
		pod, ok := current(s, pod)
		return !ok || s.place(pod)
	})
}

func (s *Server) place(pod *corev1.Pod) (placed bool) {
	load := map[string]int{}
	for _, other := range all[*corev1.Pod](s) {
		load[other.Spec.NodeName]++
	}
	tolerant := slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return t.Key == corev1.TaintNodeUnschedulable || t.Key == "" && t.Operator == corev1.TolerationOpExists
	})
	for _, node := range all[*corev1.Node](s) {
		selected := labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(node.Labels))
		fits := s.kubelets[node.Name] && selected && (tolerant || !node.Spec.Unschedulable) && !metav1.HasLabel(node.ObjectMeta, controlPlaneLabel)
		if fits && (pod.Spec.NodeName == "" || load[node.Name] < load[pod.Spec.NodeName]) {
			pod.Spec.NodeName = node.Name
		}
	}
	if pod.Spec.NodeName != "" {
		s.startPod(pod)
	}
	return pod.Spec.NodeName != ""
}

// restoreDaemons is the DaemonSet controller, for a Node that had been deleted.
func (s *Server) restoreDaemons(node string) {
	for _, old := range s.daemons[node] {
		s.startPod(&corev1.Pod{Spec: old.Spec, Status: corev1.PodStatus{Phase: corev1.PodPending}, ObjectMeta: metav1.ObjectMeta{
			Name: old.Name, Namespace: old.Namespace, Labels: old.Labels, OwnerReferences: old.OwnerReferences,
		}})
	}
	delete(s.daemons, node)
}

func (s *Server) startPod(pod *corev1.Pod) {
	s.put(pod)
	s.later(func() {
		if pod, ok := current(s, pod); ok && s.kubelets[pod.Spec.NodeName] {
			pod.Status.Phase = corev1.PodRunning
			setReady(pod, true)
			s.put(pod)
			for _, volume := range s.volumesOf(pod) {
				s.put(attachment(volume, pod.Spec.NodeName))
			}
		}
	})
}

func (s *Server) volumesOf(pod *corev1.Pod) []string {
	var volumes []string
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			if claim, ok := find[*corev1.PersistentVolumeClaim](s, pod.Namespace, source.ClaimName); ok {
				volumes = append(volumes, claim.Spec.VolumeName)
			}
		}
	}
	return volumes
}

// dropPod removes a pod. Its volumes detach a phase later, unless a finalizer stands for a driver that hangs.
func (s *Server) dropPod(pod *corev1.Pod) {
	s.drop(pod)
	s.later(func() {
		for _, volume := range s.volumesOf(pod) {
			inUse := slices.ContainsFunc(s.podsOn(pod.Spec.NodeName), func(other *corev1.Pod) bool { return slices.Contains(s.volumesOf(other), volume) })
			attached, ok := find[*storagev1.VolumeAttachment](s, "", attachment(volume, pod.Spec.NodeName).Name)
			if ok && !inUse && len(attached.Finalizers) == 0 {
				s.drop(attached)
			}
		}
	})
}

// collectPods is the sweep that removes the pods of a deleted Node.
func (s *Server) collectPods(node string) {
	s.later(func() {
		if _, back := find[*corev1.Node](s, "", node); !back {
			for _, pod := range s.podsOn(node) {
				if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" {
					s.daemons[node] = append(s.daemons[node], pod)
				}
				s.deletePod(pod, &metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
			}
		}
	})
}
