package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// CheckRemoval checks the kubeconfig's rights, and that no node would take with it what the request does not allow.
var CheckRemoval = task.Read(Tasks, "KubeCheckRemoval", "Check for unmanaged pods and local data", (*Client).checkRemoval)

// Consent is what a request allows to be lost.
type Consent struct {
	UnmanagedPods bool `json:"unmanaged_pods,omitempty"`
	LocalData     bool `json:"local_data,omitempty"`
	// Volumes is nil in a run of the first edition, whose LocalData covers persistent volumes, and which knows no others.
	Volumes *VolumeConsent `json:"volumes,omitempty"`
}

// VolumeConsent says which volumes may be lost.
type VolumeConsent struct {
	// Any is for a plan, which goes on to name them.
	Any bool `json:"any,omitempty"`
	// Planned is true after the plan, and Names are then those that it named.
	Planned bool     `json:"planned,omitempty"`
	Names   []string `json:"names,omitempty"`
}

// maxListed bounds a plan's list of losses. The list is never cut, and a history, which has a limit in bytes, holds it many times.
const maxListed = 128 << 10

// RemovalRequest is the input of CheckRemoval.
type RemovalRequest struct {
	// Nodes are checked. Leaving are all that go, since a volume may be tied to several.
	Nodes   []string `json:"nodes"`
	Leaving []string `json:"leaving"`
	Consent Consent  `json:"consent"`
	Via     []string `json:"via,omitempty"`
	// OnlyShared leaves out what each node would lose if it went alone.
	OnlyShared bool `json:"only_shared,omitempty"`
	// OnlyVolumes leaves out unmanaged pods and emptyDirs.
	OnlyVolumes bool `json:"only_volumes,omitempty"`
	// Stays is true for nodes that come back. They lose no volume, and nothing needs the right to delete them.
	Stays bool `json:"stays,omitempty"`
}

// Losses are what no controller brings back.
type Losses struct {
	UnmanagedPods []string `json:"unmanaged_pods,omitempty"`
	LocalData     []string `json:"local_data,omitempty"`
	Volumes       []Volume `json:"volumes,omitempty"`
	// Stores are those, of Longhorn and Rook, that may lose a copy with the node.
	Stores []string `json:"stores,omitempty"`
}

// belongsToNode is true for a static pod or a DaemonSet's, which would only be made again there if it were evicted.
func belongsToNode(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) || owner != nil && owner.Kind == "DaemonSet"
}

func podName(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// PodLosses lists what evicting a node's pods would destroy.
func PodLosses(pods []corev1.Pod) (losses Losses) {
	for _, pod := range pods {
		finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if belongsToNode(&pod) || pod.DeletionTimestamp != nil || finished {
			continue
		}
		if metav1.GetControllerOf(&pod) == nil {
			losses.UnmanagedPods = append(losses.UnmanagedPods, podName(&pod))
		}
		if slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }) {
			losses.LocalData = append(losses.LocalData, "the emptyDir of pod "+podName(&pod))
		}
	}
	return losses
}

// refusal gathers the losses of every node, so that nobody passes a flag knowing only the first node's.
type refusal struct {
	kind         api.ErrorType
	lines, flags []string
}

func (r refusal) err() error {
	if len(r.lines) == 0 {
		return nil
	}
	return api.Errorf(r.kind, "%s", strings.Join(r.lines, "\n")).WithHint("move them first, or give them up with %s", strings.Join(r.flags, " and "))
}

// Allow refuses the losses that a request has not allowed, and names each.
func (c Consent) Allow(node string, losses Losses) error {
	var r refusal
	r.add(c, node, losses)
	return r.err()
}

func (r *refusal) add(c Consent, node string, losses Losses) {
	refuse := func(as api.ErrorType, flag, why string, names []string) {
		if len(names) == 0 {
			return
		}
		r.kind, r.lines = cmp.Or(r.kind, as), append(r.lines, node+" "+why+": "+strings.Join(names, ", "))
		if !slices.Contains(r.flags, flag) {
			r.flags = append(r.flags, flag)
		}
	}
	if !c.UnmanagedPods {
		refuse(api.UnmanagedPods, "allow_unmanaged_pods", "runs pods that no controller would start again", losses.UnmanagedPods)
	}
	if !c.LocalData {
		refuse(api.LocalData, "allow_local_data", "holds data that exists nowhere else", losses.LocalData)
	}
	if consent := c.Volumes; consent != nil && !consent.Any {
		var kept []string
		for _, volume := range losses.Volumes {
			if !slices.Contains(consent.Names, volume.Name) {
				kept = append(kept, volume.String())
			}
		}
		if consent.Planned {
			refuse(api.VolumeLoss, "allow_volume_loss in a new run", "holds volumes that the plan did not name", kept)
		} else {
			refuse(api.VolumeLoss, "allow_volume_loss", "holds volumes that no node that stays has", kept)
		}
	}
}

func (s *session) pods(ctx context.Context, node string) ([]corev1.Pod, error) {
	return list[corev1.Pod](ctx, s, "/api/v1/pods", "spec.nodeName="+node)
}

func (c *Client) checkRemoval(ctx context.Context, in RemovalRequest) ([]Losses, error) {
	s := c.via(in.Via)
	read := s.holdings
	if in.Consent.Volumes == nil {
		read = s.persistentVolumes
	} else if in.Stays {
		read = func(ctx context.Context) (h holdings, err error) {
			h.stores, err = s.stores(ctx)
			return h, err
		}
	}
	h, err := read(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.requireRights(ctx, in.Stays); err != nil {
		return nil, err
	}
	var refused refusal
	all, size := make([]Losses, len(in.Nodes)), 0
	for i, node := range in.Nodes {
		var pods []corev1.Pod
		if !in.OnlyShared {
			if pods, err = s.pods(ctx, node); err != nil {
				return nil, err
			}
		}
		all[i] = in.losses(h, node, pods)
		if size += all[i].size(); size > maxListed && in.Consent.Volumes != nil {
			return nil, api.Errorf(api.RequestRejected, "the list of what would be lost passes %d KiB at %s, which is more than one run can keep", maxListed>>10, node).
				WithHint("name fewer nodes in a run, or move the data first")
		}
		refused.add(in.Consent, node, all[i])
	}
	if err := refused.err(); err != nil {
		return nil, err
	}
	return all, nil
}

func (in RemovalRequest) losses(h holdings, node string, pods []corev1.Pod) (losses Losses) {
	if !in.OnlyVolumes {
		losses = PodLosses(pods)
	}
	if in.Stays {
		losses.Stores = h.names()
		return losses
	}
	if in.Consent.Volumes == nil {
		pods = nil
	}
	volumes := h.lostWith(node, in.Leaving, pods)
	if in.OnlyShared {
		own := h.lostWith(node, []string{node}, nil)
		volumes = slices.DeleteFunc(volumes, func(v Volume) bool { return slices.ContainsFunc(own, func(o Volume) bool { return o.Name == v.Name }) })
	}
	if in.Consent.Volumes != nil {
		losses.Volumes, losses.Stores = volumes, h.names()
		return losses
	}
	for _, volume := range volumes {
		losses.LocalData = append(losses.LocalData, volume.Name)
	}
	return losses
}

func (l Losses) size() (bytes int) {
	for _, volume := range l.Volumes {
		bytes += len(volume.String())
	}
	return bytes + len(strings.Join(slices.Concat(l.UnmanagedPods, l.LocalData), ", "))
}

// requireRights finds out now what would otherwise fail after the wipe.
func (s *session) requireRights(ctx context.Context, stays bool) error {
	var lacking []string
	for _, right := range []authorizationv1.ResourceAttributes{
		{Verb: "get", Resource: "nodes"}, {Verb: "patch", Resource: "nodes"}, {Verb: "delete", Resource: "nodes"},
		{Verb: "create", Resource: "pods", Subresource: "eviction"}, {Verb: "get", Resource: "persistentvolumeclaims"},
		{Verb: "list", Group: "storage.k8s.io", Resource: "volumeattachments"},
	} {
		if stays && right.Verb == "delete" {
			continue
		}
		review := authorizationv1.SelfSubjectAccessReview{
			TypeMeta: metav1.TypeMeta{APIVersion: "authorization.k8s.io/v1", Kind: "SelfSubjectAccessReview"},
			Spec:     authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right},
		}
		reply, err := send(ctx, s, request{method: http.MethodPost, path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"}, review)
		if err == nil {
			err = json.Unmarshal(reply, &review)
		}
		if err != nil {
			return classify(err, "review the kubeconfig's rights")
		}
		if !review.Status.Allowed {
			lacking = append(lacking, right.Verb+" "+strings.TrimSuffix(right.Resource+"/"+right.Subresource, "/"))
		}
	}
	if len(lacking) > 0 {
		return api.Errorf(api.PermissionDenied, "the kubeconfig may not %s", strings.Join(lacking, ", ")).WithHint(rbacHint)
	}
	return nil
}
