package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that take a Node out of service, and put it back.
var (
	// Cordon marks a Node unschedulable in this run's name, unless someone else has already.
	Cordon = task.Change(Tasks, "KubeCordon", "Cordon the Node", (*Client).cordon)
	// Uncordon lifts this run's own cordon, and no other, and gives up its turn at the storage.
	Uncordon = task.Change(Tasks, "KubeUncordon", "Lift the cordon", (*Client).uncordon)
	// Return lifts the cordon of any run of this installation. The caller must hold the node's lock.
	Return = task.Change(Tasks, "KubeReturn", "Lift the cordon", (*Client).giveBack)
)

// nodePatch names the UID and the version, so that one which arrives late changes nothing.
type nodePatch struct {
	Metadata struct {
		UID             string             `json:"uid"`
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable *bool `json:"unschedulable,omitempty"`
	} `json:"spec,omitzero"`
}

// setAnnotations sets a Node's annotations, or removes those that are nil. The cordon goes with CordonAnnotation.
// It returns the Node as it was stored, which a webhook may have changed.
func (s *session) setAnnotations(ctx context.Context, node *corev1.Node, annotations map[string]*string) (*corev1.Node, error) {
	var patch nodePatch
	patch.Metadata.UID, patch.Metadata.ResourceVersion, patch.Metadata.Annotations = string(node.UID), node.ResourceVersion, annotations
	if mark, changes := annotations[CordonAnnotation]; changes {
		patch.Spec.Unschedulable = new(mark != nil)
	}
	stored := new(corev1.Node)
	reply, err := send(ctx, s, request{method: http.MethodPatch, path: nodesPath + "/" + node.Name}, patch)
	if err == nil {
		err = json.Unmarshal(reply, stored)
	}
	return stored, classify(err, "change Node "+node.Name)
}

func (c *Client) cordon(ctx context.Context, t Target) (task.None, error) {
	s := c.via(t.Via)
	node, err := s.own(ctx, t)
	if node == nil {
		return task.None{}, err
	}
	changes := map[string]*string{}
	if !node.Spec.Unschedulable {
		changes[CordonAnnotation] = new(task.ScopeOf(ctx).Owner.Mark())
	}
	if metav1.HasAnnotation(node.ObjectMeta, talosCordon) {
		changes[talosCordon] = nil
	}
	if len(changes) > 0 {
		_, err = s.setAnnotations(ctx, node, changes)
	}
	return task.None{}, err
}

func (c *Client) uncordon(ctx context.Context, t Target) (task.None, error) {
	s := c.via(t.Via)
	node, err := s.node(ctx, t.Name)
	if err != nil || node == nil {
		return task.None{}, err
	}
	return task.None{}, s.lift(ctx, node, func(mark string) bool { return mark == task.ScopeOf(ctx).Owner.Mark() })
}

// lift removes the cordon and the turn at the storage, each if its mark is one that may be lifted.
func (s *session) lift(ctx context.Context, node *corev1.Node, mayLift func(mark string) bool) error {
	own := map[string]*string{}
	for _, name := range []string{CordonAnnotation, TurnAnnotation} {
		if mayLift(node.Annotations[name]) {
			own[name] = nil
		}
	}
	if len(own) == 0 {
		return nil
	}
	stored, err := s.setAnnotations(ctx, node, own)
	if _, lifts := own[CordonAnnotation]; err != nil || !lifts || !stored.Spec.Unschedulable {
		return err
	}
	// Without the annotation, a retry would take the cordon for someone else's.
	if _, err := s.setAnnotations(ctx, stored, map[string]*string{CordonAnnotation: new(node.Annotations[CordonAnnotation])}); err != nil {
		return err
	}
	return api.Errorf(api.RequestRejected, "Kubernetes took the change, but Node %s is still cordoned", node.Name).
		WithHint("check whether an admission webhook undoes changes to the Node")
}

// cordonOwner returns the run that has cordoned a Node, if one has.
func cordonOwner(node *corev1.Node) task.Owner {
	// `kubectl uncordon` leaves the annotation behind, so a later cordon is told from ours by who wrote the field.
	byOther := slices.ContainsFunc(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != userAgent && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), `"f:unschedulable"`)
	})
	if !node.Spec.Unschedulable || byOther {
		return task.Owner{}
	}
	owner, _ := task.FindMark(node.Annotations[CordonAnnotation])
	return owner
}

func (c *Client) giveBack(ctx context.Context, t Target) (task.None, error) {
	s := c.via(t.Via)
	node, err := s.present(ctx, t)
	switch {
	case err != nil:
		return task.None{}, err
	case node.Spec.Unschedulable && cordonOwner(node).Installation != task.ScopeOf(ctx).Owner.Installation:
		return task.None{}, api.Errorf(api.ChangedMeanwhile, "someone else has cordoned Node %s since", t.Name).
			WithHint("find out why; `kubectl uncordon %s` lifts that", t.Name)
	default:
		return task.None{}, s.lift(ctx, node, func(mark string) bool { return mark != "" })
	}
}
