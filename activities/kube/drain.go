package kube

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// The activities of a drain.
var (
	// Drain evicts the request's pods and waits until they are gone. It returns the node's other pods that
	// are to be evicted; if there are none, it waits for the volumes to detach. The pods are in the request
	// so that an attempt after a lost one does not evict their replacements.
	Drain = task.Wait(Tasks, "KubeDrain", (*Client).drain)
	// ListEvicted returns those of the request's pods that are gone or going, after a Drain that was cut short.
	ListEvicted = task.Read(Tasks, "KubeListEvicted", "See which pods were evicted", (*Client).listEvicted)
)

// Pod identifies a pod.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
	// Controller is what would start it again, such as "ReplicaSet default/web".
	Controller string `json:"controller,omitempty"`
}

func (p Pod) String() string { return p.Namespace + "/" + p.Name }

func identify(pod *corev1.Pod) Pod {
	controller := "pod " + podName(pod)
	if owner := metav1.GetControllerOf(pod); owner != nil {
		controller = owner.Kind + " " + pod.Namespace + "/" + owner.Name
	}
	return Pod{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID), Controller: controller}
}

// DrainRequest is the input of a drain's activities.
type DrainRequest struct {
	Target
	Consent Consent `json:"consent"`
	// Pods are those to evict.
	Pods []Pod `json:"pods,omitempty"`
	// Evicted are the controllers that have had their pods evicted. One that puts a pod back would do so for ever.
	Evicted []string `json:"evicted,omitempty"`
	// Stays is true for a node that comes back, and so keeps its volumes.
	Stays bool `json:"stays,omitempty"`
	// Last leaves any further pods where they are.
	Last bool `json:"last,omitempty"`
}

// cordoned makes sure that the Node is the target's and takes no new pods. It returns false if there is none.
func (s *session) cordoned(ctx context.Context, t Target) (bool, error) {
	node, err := s.own(ctx, t)
	if node != nil && !node.Spec.Unschedulable {
		return false, api.Errorf(api.ChangedMeanwhile, "Node %s is no longer cordoned: someone lifted the cordon, or its kubelet registered it again", t.Name).
			WithHint("if you still want to take the node out, start a new run")
	}
	return node != nil, err
}

func (c *Client) drain(ctx context.Context, in DrainRequest) (next []Pod, err error) {
	var left []string
	err = task.Poll(ctx, func() (seen string, err error) {
		next, left = nil, nil
		s := c.via(in.Via)
		if exists, err := s.cordoned(ctx, in.Target); !exists {
			return "", err
		}
		pods, err := s.pods(ctx, in.Name)
		if err != nil {
			return "", err
		}
		// A pod may have arrived since the plan.
		losses := PodLosses(pods)
		losses.Volumes = hostPaths(pods)
		if err := in.Consent.Allow(in.Name, losses); err != nil {
			return "", err
		}
		var due []Pod
		due, next, left = in.sort(pods)
		held, err := s.evictEach(ctx, due)
		if len(held) > 0 || len(next) == 0 {
			held = append(held, terminating(pods)...)
		}
		if err == nil && len(held)+len(next) == 0 {
			held, err = s.attachedVolumes(ctx, in.Name, pods)
		}
		if err != nil || len(held) > 0 || in.Stays {
			return text.Few(held, 5), err
		}
		// A drain can take hours, so a volume may have come to this node since the plan.
		holdings, err := s.holdings(ctx)
		if err != nil {
			return "", err
		}
		return "", in.Consent.Allow(in.Name, Losses{Volumes: holdings.lostWith(in.Name, []string{in.Name}, pods)})
	})
	if len(left) > 0 && len(next) == 0 {
		task.Warn(ctx, "pods came back to %s in spite of its cordon, and are not evicted again but stop with it: those of %s", in.Name, text.Few(left, 10))
	}
	return next, err
}

// sort divides a node's running pods into those to evict now, those to evict next, and the controllers of those to leave.
func (in DrainRequest) sort(pods []corev1.Pod) (due, next []Pod, left []string) {
	for _, found := range pods {
		switch pod := identify(&found); {
		case belongsToNode(&found) || found.DeletionTimestamp != nil:
		case slices.ContainsFunc(in.Pods, func(p Pod) bool { return p.UID == pod.UID }):
			due = append(due, pod)
		case !in.Last && !slices.Contains(in.Evicted, pod.Controller):
			next = append(next, pod)
		case !slices.Contains(left, pod.Controller):
			left = append(left, pod.Controller)
		}
	}
	return due, next, left
}

// evictEach sends every eviction, and says for each pod why it may still be there.
func (s *session) evictEach(ctx context.Context, pods []Pod) ([]string, error) {
	var held, going []string
	for _, pod := range pods {
		switch hold, err := s.evictPod(ctx, pod, nil); {
		case err != nil:
			return nil, err
		case hold != "":
			held = append(held, "pod "+pod.String()+" "+hold)
		default:
			going = append(going, "pod "+pod.String()+" is Terminating")
		}
	}
	return append(held, going...), nil
}

func terminating(pods []corev1.Pod) (held []string) {
	for _, pod := range pods {
		switch {
		case belongsToNode(&pod) || pod.DeletionTimestamp == nil:
		case len(pod.Finalizers) > 0:
			held = append(held, "pod "+podName(&pod)+" is Terminating (finalizers: "+strings.Join(pod.Finalizers, " ")+")")
		default:
			held = append(held, "pod "+podName(&pod)+" is Terminating")
		}
	}
	return held
}

func (c *Client) listEvicted(ctx context.Context, in DrainRequest) ([]Pod, error) {
	pods, err := c.via(in.Via).pods(ctx, in.Name)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(in.Pods, func(pod Pod) bool {
		return slices.ContainsFunc(pods, func(p corev1.Pod) bool { return string(p.UID) == pod.UID && p.DeletionTimestamp == nil })
	}), nil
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

// claimsOf names the claims that a pod mounts.
func claimsOf(pod *corev1.Pod) (claims []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			claims = append(claims, pod.Name+"-"+volume.Name)
		}
	}
	return claims
}

func (s *session) volumesOf(ctx context.Context, pods []corev1.Pod) (volumes []string, err error) {
	for _, pod := range pods {
		for _, name := range claimsOf(&pod) {
			claim, err := get[corev1.PersistentVolumeClaim](ctx, s, "/api/v1/namespaces/"+pod.Namespace+"/persistentvolumeclaims/"+name, nil)
			if err == nil {
				volumes = append(volumes, claim.Spec.VolumeName)
			} else if !isGone(err, name) {
				return nil, classify(err, "read claim "+pod.Namespace+"/"+name)
			}
		}
	}
	return volumes, nil
}
