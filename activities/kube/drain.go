package kube

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// The activities of a drain. They take turns, so that no pod is evicted after a cancellation.
var (
	// AwaitEvictable waits until a node's pods are gone and their volumes detached, or returns the pods that may be evicted now.
	AwaitEvictable = task.Wait(Tasks, "KubeAwaitEvictable", (*Client).awaitEvictable)
	// Evict evicts pods, and returns those that it was not allowed to after all.
	Evict = task.Change(Tasks, "KubeEvict", "Evict pods", (*Client).evict)
)

// Pod identifies a pod.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
}

func (p Pod) String() string { return p.Namespace + "/" + p.Name }

// DrainRequest is the input of AwaitEvictable and Evict.
type DrainRequest struct {
	Target
	Consent Consent `json:"consent"`
	// Pods are those to evict.
	Pods []Pod `json:"pods,omitempty"`
}

// cordoned makes sure that the Node is the target's and takes no new pods. It returns false if there is none.
func (s *session) cordoned(ctx context.Context, t Target) (bool, error) {
	node, err := s.own(ctx, t)
	if node != nil && !node.Spec.Unschedulable {
		return false, api.Errorf(api.ChangedMeanwhile, "Node %s is no longer cordoned: someone lifted the cordon, or its kubelet registered it again", t.Name).
			WithHint("if it is still to go, start a new run")
	}
	return node != nil, err
}

func (c *Client) awaitEvictable(ctx context.Context, in DrainRequest) (evictable []Pod, err error) {
	err = task.Poll(ctx, func() (seen string, err error) {
		s := c.via(in.Via)
		if exists, err := s.cordoned(ctx, in.Target); !exists {
			return "", err
		}
		pods, err := s.pods(ctx, in.Name)
		if err != nil {
			return "", err
		}
		// A pod may have arrived since the plan.
		if err := in.Consent.Allow(in.Name, PodLosses(pods)); err != nil {
			return "", err
		}
		var held []string
		if evictable, held, err = s.sortPods(ctx, pods); err != nil || len(evictable) > 0 {
			return "", err
		}
		if len(held) == 0 {
			held, err = s.attachedVolumes(ctx, in.Name, pods)
		}
		return text.Few(held, 5), err
	})
	return evictable, err
}

// sortPods tries each eviction as a dry run, which spends no budget, and says what holds the rest.
func (s *session) sortPods(ctx context.Context, pods []corev1.Pod) (evictable []Pod, held []string, err error) {
	var terminating []string
	for _, found := range pods {
		pod := Pod{Namespace: found.Namespace, Name: found.Name, UID: string(found.UID)}
		switch {
		case stays(&found):
		case found.DeletionTimestamp != nil && len(found.Finalizers) > 0:
			terminating = append(terminating, "pod "+pod.String()+" is Terminating (finalizers: "+strings.Join(found.Finalizers, " ")+")")
		case found.DeletionTimestamp != nil:
			terminating = append(terminating, "pod "+pod.String()+" is Terminating")
		default:
			switch hold, err := s.evictPod(ctx, pod, url.Values{"dryRun": {metav1.DryRunAll}}); {
			case err != nil:
				return nil, nil, err
			case hold != "":
				held = append(held, "pod "+pod.String()+" "+hold)
			default:
				evictable = append(evictable, pod)
			}
		}
	}
	return evictable, append(held, terminating...), nil
}

// evictPod returns what holds a pod, or "" if it is evicted or gone.
func (s *session) evictPod(ctx context.Context, pod Pod, query url.Values) (hold string, err error) {
	eviction := policyv1.Eviction{
		TypeMeta:   metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: metav1.NewPreconditionDeleteOptions(pod.UID),
	}
	_, err = send(ctx, s, request{method: http.MethodPost, path: "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name + "/eviction", query: query}, eviction)
	budget, byBudget := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	switch {
	case err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) && strings.Contains(err.Error(), "UID in the precondition"):
		return "", nil
	case byBudget:
		return "is held by a budget (" + strings.TrimSuffix(budget.Message, ".") + ")", nil
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return "waits for its namespace to be deleted", nil
	case strings.Contains(err.Error(), "more than one PodDisruptionBudget"):
		return "cannot be evicted while more than one disruption budget covers it" + s.budgetsOf(ctx, pod), nil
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

// attachedVolumes lists what is attached to a node, apart from the volumes of the pods that stay.
func (s *session) attachedVolumes(ctx context.Context, node string, staying []corev1.Pod) ([]string, error) {
	// The server cannot select these by node.
	attachments, err := list[storagev1.VolumeAttachment](ctx, s, "/apis/storage.k8s.io/v1/volumeattachments", "")
	attachments = slices.DeleteFunc(attachments, func(a storagev1.VolumeAttachment) bool { return a.Spec.NodeName != node })
	if len(attachments) == 0 {
		return nil, err
	}
	inUse, err := s.volumesOf(ctx, staying)
	var attached []string
	for _, attachment := range attachments {
		volume := attachment.Name
		if name := attachment.Spec.Source.PersistentVolumeName; name != nil {
			volume = *name
		}
		switch failure := attachment.Status.DetachError; {
		case slices.Contains(inUse, volume):
		case failure != nil:
			attached = append(attached, "volume "+volume+" is still attached ("+text.Clip(failure.Message, 200)+")")
		default:
			attached = append(attached, "volume "+volume+" is still attached")
		}
	}
	return attached, err
}

func (s *session) volumesOf(ctx context.Context, pods []corev1.Pod) (volumes []string, err error) {
	for _, pod := range pods {
		for _, volume := range pod.Spec.Volumes {
			name := pod.Name + "-" + volume.Name
			if volume.PersistentVolumeClaim != nil {
				name = volume.PersistentVolumeClaim.ClaimName
			} else if volume.Ephemeral == nil {
				continue
			}
			claim, err := get[corev1.PersistentVolumeClaim](ctx, s, "/api/v1/namespaces/"+pod.Namespace+"/persistentvolumeclaims/"+name, nil)
			if err == nil {
				volumes = append(volumes, claim.Spec.VolumeName)
			} else if !apierrors.IsNotFound(err) {
				return nil, classify(err, "read claim "+pod.Namespace+"/"+name)
			}
		}
	}
	return volumes, nil
}

func (c *Client) evict(ctx context.Context, in DrainRequest) (refused []Pod, err error) {
	s := c.via(in.Via)
	if exists, err := s.cordoned(ctx, in.Target); !exists {
		return in.Pods, err
	}
	for _, pod := range in.Pods {
		// Pods that share a budget all pass the dry run, though only some may go.
		if hold, err := s.evictPod(ctx, pod, nil); err != nil {
			return nil, err
		} else if hold != "" {
			refused = append(refused, pod)
		}
	}
	return refused, nil
}
