package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// CheckRemoval checks the kubeconfig's rights, and that no node would take with it what the request does not allow.
var CheckRemoval = task.Read(Tasks, "KubeCheckRemoval", "Check for unmanaged pods and local data", (*Client).checkRemoval)

// Consent is what a request allows to be lost.
type Consent struct {
	UnmanagedPods bool `json:"unmanaged_pods,omitempty"`
	LocalData     bool `json:"local_data,omitempty"`
}

// RemovalRequest is the input of CheckRemoval.
type RemovalRequest struct {
	// Nodes are checked. Leaving are all that go, since a volume may be tied to several.
	Nodes   []string `json:"nodes"`
	Leaving []string `json:"leaving"`
	Consent Consent  `json:"consent"`
	Via     []string `json:"via,omitempty"`
	// OnlyShared leaves out what each node would lose if it went alone.
	OnlyShared bool `json:"only_shared,omitempty"`
}

// Losses are what no controller brings back.
type Losses struct {
	UnmanagedPods []string `json:"unmanaged_pods,omitempty"`
	LocalData     []string `json:"local_data,omitempty"`
}

// stays reports whether a pod belongs to its node, so that evicting it would only have it made again there.
func stays(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) || owner != nil && owner.Kind == "DaemonSet"
}

func podName(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// PodLosses lists what evicting a node's pods would destroy.
func PodLosses(pods []corev1.Pod) (losses Losses) {
	for _, pod := range pods {
		if stays(&pod) || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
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

// StrandedVolumes lists the volumes in use that a node can reach and no node that stays can.
func StrandedVolumes(volumes []corev1.PersistentVolume, nodes []corev1.Node, node string, leaving []string) (stranded []string) {
	// A node that another run has cordoned is on its way out too.
	remains := func(n corev1.Node) bool {
		return !slices.Contains(leaving, n.Name) && (!n.Spec.Unschedulable || n.Annotations[CordonAnnotation] == "")
	}
	for _, volume := range volumes {
		claim, affinity := volume.Spec.ClaimRef, volume.Spec.NodeAffinity
		if claim == nil || affinity == nil || affinity.Required == nil {
			continue
		}
		reaches := func(n corev1.Node) bool {
			return slices.ContainsFunc(affinity.Required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
				return meets(n.Labels, term.MatchExpressions) && meets(labels.Set{"metadata.name": n.Name}, term.MatchFields)
			})
		}
		if slices.ContainsFunc(nodes, func(n corev1.Node) bool { return n.Name == node && reaches(n) }) &&
			!slices.ContainsFunc(nodes, func(n corev1.Node) bool { return remains(n) && reaches(n) }) {
			stranded = append(stranded, "volume "+volume.Name+" of claim "+claim.Namespace+"/"+claim.Name)
		}
	}
	return stranded
}

var operators = map[corev1.NodeSelectorOperator]selection.Operator{
	corev1.NodeSelectorOpExists: selection.Exists, corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
	corev1.NodeSelectorOpGt: selection.GreaterThan, corev1.NodeSelectorOpLt: selection.LessThan,
}

func meets(set labels.Set, requirements []corev1.NodeSelectorRequirement) bool {
	return !slices.ContainsFunc(requirements, func(r corev1.NodeSelectorRequirement) bool {
		// By hand, because a node's name may be too long for a label's value.
		if listed := set.Has(r.Key) && slices.Contains(r.Values, set[r.Key]); r.Operator == corev1.NodeSelectorOpIn || r.Operator == corev1.NodeSelectorOpNotIn {
			return listed != (r.Operator == corev1.NodeSelectorOpIn)
		}
		requirement, err := labels.NewRequirement(r.Key, operators[r.Operator], r.Values)
		return err != nil || !requirement.Matches(set)
	})
}

// Allow refuses the losses that a request has not allowed.
func (c Consent) Allow(node string, losses Losses) error {
	var refusals, flags []string
	kind := api.LocalData
	if len(losses.UnmanagedPods) > 0 && !c.UnmanagedPods {
		kind, flags = api.UnmanagedPods, append(flags, "allow_unmanaged_pods")
		refusals = append(refusals, node+" runs pods that no controller would start again: "+text.Few(losses.UnmanagedPods, 5))
	}
	if len(losses.LocalData) > 0 && !c.LocalData {
		flags = append(flags, "allow_local_data")
		refusals = append(refusals, node+" holds data that exists nowhere else: "+text.Few(losses.LocalData, 5))
	}
	if len(refusals) == 0 {
		return nil
	}
	return api.Errorf(kind, "%s", strings.Join(refusals, "\n")).WithHint("move them first, or give them up with %s", strings.Join(flags, " and "))
}

func (s *session) pods(ctx context.Context, node string) ([]corev1.Pod, error) {
	return list[corev1.Pod](ctx, s, "/api/v1/pods", "spec.nodeName="+node)
}

func (c *Client) checkRemoval(ctx context.Context, in RemovalRequest) ([]Losses, error) {
	s := c.via(in.Via)
	nodes, err := list[corev1.Node](ctx, s, nodesPath, "")
	if err != nil {
		return nil, err
	}
	if err := s.requireRights(ctx); err != nil {
		return nil, err
	}
	volumes, err := list[corev1.PersistentVolume](ctx, s, "/api/v1/persistentvolumes", "")
	if err != nil {
		return nil, err
	}
	losses := make([]Losses, len(in.Nodes))
	for i, node := range in.Nodes {
		stranded := StrandedVolumes(volumes, nodes, node, in.Leaving)
		if in.OnlyShared {
			own := StrandedVolumes(volumes, nodes, node, []string{node})
			stranded = slices.DeleteFunc(stranded, func(volume string) bool { return slices.Contains(own, volume) })
		} else {
			pods, err := s.pods(ctx, node)
			if err != nil {
				return nil, err
			}
			losses[i] = PodLosses(pods)
		}
		losses[i].LocalData = append(losses[i].LocalData, stranded...)
		if err := in.Consent.Allow(node, losses[i]); err != nil {
			return nil, err
		}
	}
	return losses, nil
}

// requireRights finds out now what would otherwise fail after the wipe.
func (s *session) requireRights(ctx context.Context) error {
	var lacking []string
	for _, right := range []authorizationv1.ResourceAttributes{
		{Verb: "get", Resource: "nodes"}, {Verb: "patch", Resource: "nodes"}, {Verb: "delete", Resource: "nodes"},
		{Verb: "create", Resource: "pods", Subresource: "eviction"}, {Verb: "get", Resource: "persistentvolumeclaims"},
		{Verb: "list", Group: "storage.k8s.io", Resource: "volumeattachments"},
	} {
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
