package kube

import (
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// evict takes any pod, a DaemonSet's too. It spends the budget before it checks the precondition.
func (s *Server) evict(pod *corev1.Pod, options *metav1.DeleteOptions, dryRun bool) error {
	if err := s.admitEviction(pod, dryRun); err != nil {
		return err
	}
	if pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodPending && !finished(pod) {
		if err := s.spendBudget(pod, dryRun); err != nil {
			return err
		}
	}
	if err := checkPreconditions(pod, options); err != nil || dryRun {
		return err
	}
	if pod.DeletionTimestamp == nil {
		s.evictions = append(s.evictions, pod.Namespace+"/"+pod.Name)
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "EvictionByEvictionAPI", Message: "Eviction API: evicting",
		})
	}
	s.deletePod(pod, options)
	return nil
}

func (s *Server) spendBudget(pod *corev1.Pod, dryRun bool) error {
	budgets := slices.DeleteFunc(all[*policyv1.PodDisruptionBudget](s), func(b *policyv1.PodDisruptionBudget) bool { return !covers(b, pod) })
	if len(budgets) == 0 {
		return nil
	}
	if len(budgets) > 1 {
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
			Message: "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
		}}
	}
	budget, status := budgets[0], &budgets[0].Status
	always := budget.Spec.UnhealthyPodEvictionPolicy != nil && *budget.Spec.UnhealthyPodEvictionPolicy == policyv1.AlwaysAllow
	switch {
	case !isReady(pod) && (always || status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0):
	case status.ObservedGeneration < budget.Generation:
		return heldBy(10, "The disruption budget %s is still being processed by the server.", budget.Name)
	case status.DisruptionsAllowed == 0:
		return heldBy(0, "The disruption budget %s needs %d healthy pods and has %d currently", budget.Name, status.DesiredHealthy, status.CurrentHealthy)
	case !dryRun:
		status.DisruptionsAllowed--
		s.put(budget)
	}
	return nil
}

func heldBy(retryAfter int, format string, args ...any) error {
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", retryAfter)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: fmt.Sprintf(format, args...)}}
	return err
}

func checkPreconditions(o Object, options *metav1.DeleteOptions) error {
	if options == nil || options.Preconditions == nil {
		return nil
	}
	var problem string
	switch want := options.Preconditions; {
	case want.UID != nil && *want.UID != o.GetUID():
		problem = fmt.Sprintf("the UID in the precondition (%s) does not match the UID in record (%s). The object might have been deleted and then recreated",
			*want.UID, o.GetUID())
	case want.ResourceVersion != nil && *want.ResourceVersion != o.GetResourceVersion():
		problem = fmt.Sprintf("the ResourceVersion in the precondition (%s) does not match the ResourceVersion in record (%s). The object might have been modified",
			*want.ResourceVersion, o.GetResourceVersion())
	default:
		return nil
	}
	return apierrors.NewConflict(schema.GroupResource{Resource: kindOf(o).name()}, o.GetName(), fmt.Errorf("%s", problem))
}
