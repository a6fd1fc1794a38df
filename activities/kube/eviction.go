package kube

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-dev/slipway/internal/text"
)

// evictPod returns what holds a pod, or "" if it is evicted or gone.
func (s *session) evictPod(ctx context.Context, pod Pod, query url.Values) (hold string, err error) {
	eviction := policyv1.Eviction{
		TypeMeta:   metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: metav1.NewPreconditionDeleteOptions(pod.UID),
	}
	_, err = send(ctx, s, request{method: http.MethodPost, path: "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name + "/eviction", query: query}, eviction)
	budget, byBudget := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	switch {
	case err == nil || isGone(err, pod.Name) || isGone(err, pod.Namespace) || apierrors.IsConflict(err) && strings.Contains(err.Error(), "UID in the precondition"):
		return "", nil
	case byBudget:
		return "is held by a budget (" + strings.TrimSuffix(budget.Message, ".") + ")", nil
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return "waits for its namespace to be deleted", nil
	case strings.Contains(err.Error(), "more than one PodDisruptionBudget"):
		return "cannot be evicted while more than one disruption budget covers it" + s.budgetsOf(ctx, pod), nil
	case codeOf(err) == http.StatusTooManyRequests || codeOf(err) == http.StatusInternalServerError:
		// A webhook's "not yet", such as KubeVirt's while it migrates, or one that is down. Other pods may not be under it.
		return "is held (" + text.Clip(text.Line(err.Error()), 200) + ")", nil
	default:
		return "", classify(err, "evict pod "+pod.String())
	}
}

// budgetsOf names the budgets that cover a pod, which the server's error does not. It is "" if they cannot be read.
func (s *session) budgetsOf(ctx context.Context, pod Pod) string {
	budgets, unlisted := list[policyv1.PodDisruptionBudget](ctx, s, "/apis/policy/v1/namespaces/"+pod.Namespace+"/poddisruptionbudgets", "")
	pods, unread := list[corev1.Pod](ctx, s, "/api/v1/namespaces/"+pod.Namespace+"/pods", "metadata.name="+pod.Name)
	if unlisted != nil || unread != nil || len(pods) == 0 {
		return ""
	}
	var names []string
	for _, budget := range budgets {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(pods[0].Labels)) {
			names = append(names, budget.Name)
		}
	}
	return " (" + strings.Join(names, " and ") + ")"
}
