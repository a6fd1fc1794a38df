package kube

import (
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// VirtualMachineAnnotation puts a pod under KubeVirt's eviction webhook. With the value Migratable,
// a real eviction starts a migration that ends the pod; with any other, the pod stays.
const (
	VirtualMachineAnnotation = "sandbox.slipway.dev/virtual-machine"
	Migratable               = "migratable"
)

// admitEviction is that webhook. It answers 429 with no cause, to a dry run too.
func (s *Server) admitEviction(pod *corev1.Pod, dryRun bool) error {
	mode, guarded := pod.Annotations[VirtualMachineAnnotation]
	if !guarded {
		return nil
	}
	if mode == Migratable && !dryRun {
		s.later(func() {
			if pod, ok := current(s, pod); ok {
				s.deletePod(pod, nil)
			}
		})
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusTooManyRequests,
		Message: fmt.Sprintf(`admission webhook "virt-launcher-eviction-interceptor.kubevirt.io" denied the request: Eviction triggered evacuation of VMI "%s/%s"`,
			pod.Namespace, pod.Name),
	}}
}

// PinCordons has a mutating webhook keep every cordoned Node so, or stop doing that. A patch still succeeds.
func (s *Server) PinCordons(pinned bool) {
	defer s.lock()()
	s.cordonsPinned = pinned
}

func (s *Server) mutate(old, changed Object) {
	if node, ok := old.(*corev1.Node); ok && s.cordonsPinned && node.Spec.Unschedulable {
		changed.(*corev1.Node).Spec.Unschedulable = true
	}
}
