package kube

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/reach"
)

// The activities on Nodes.
var (
	// Survey lists the Nodes, if need be through the given control planes. A cluster that cannot is no error, but has Trouble.
	Survey = task.Read(Tasks, "KubeSurvey", "List the Kubernetes Nodes", (*Client).survey)
	// DeleteNode deletes the Node of the target's installation. It returns true once that is gone.
	DeleteNode = task.Change(Tasks, "KubeDeleteNode", "Delete the Node", (*Client).deleteNode)
	// AwaitDeleted waits out a Node's finalizers.
	AwaitDeleted = task.Wait(Tasks, "KubeAwaitDeleted", (*Client).awaitDeleted)
	// AwaitSilent waits until Kubernetes no longer hears from a Node's kubelet.
	AwaitSilent = task.Wait(Tasks, "KubeAwaitSilent", (*Client).awaitSilent)
	// AwaitReady waits until the target's installation has a Node that is Ready.
	AwaitReady = task.Wait(Tasks, "KubeAwaitReady", (*Client).awaitReady)
)

// CordonAnnotation names the run that cordoned a Node.
const CordonAnnotation = "slipway.dev/cordoned-by"

const (
	nodesPath         = "/api/v1/nodes"
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	// talosCordon makes Talos lift a cordon early in its next boot, whoever has set that.
	talosCordon = "talos.dev/cordoned"
)

// Node is what identifies a Kubernetes Node.
type Node struct {
	Name string `json:"name"`
	UID  string `json:"uid,omitempty"`
	// MachineID changes when another installation adopts the Node, which its UID does not.
	MachineID    string   `json:"machine_id,omitempty"`
	SystemUUID   string   `json:"system_uuid,omitempty"`
	Addresses    []string `json:"addresses,omitempty"`
	ControlPlane bool     `json:"control_plane,omitempty"`
	Ready        bool     `json:"ready,omitempty"`
	Cordoned     bool     `json:"cordoned,omitempty"`
	// Plain is true for a Node that runs another system than Talos.
	Plain bool `json:"plain,omitempty"`
	// Talos is the version that its kubelet last reported, such as v1.13.9.
	Talos string `json:"talos,omitempty"`
	// Tainted is true when a taint keeps ordinary pods off the Node.
	Tainted bool `json:"tainted,omitempty"`
	// CSIDrivers are the CSI node plugins that have registered with its kubelet.
	CSIDrivers []string `json:"csi_drivers,omitempty"`
}

// Cluster is the result of Survey.
type Cluster struct {
	Nodes []Node `json:"nodes"`
	// Trouble says why there is no list.
	Trouble *api.Error `json:"trouble,omitempty"`
}

// Target is a Node as the plan found it. Without a UID, the plan found none of that name.
type Target struct {
	Node
	// Via lists the control planes that stay.
	Via []string `json:"via,omitempty"`
}

func readiness(node *corev1.Node) corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i >= 0 {
		return node.Status.Conditions[i]
	}
	return corev1.NodeCondition{Status: corev1.ConditionUnknown}
}

// csiDrivers reads the kubelet's copy of the CSINode object, which needs no right beyond Nodes.
func csiDrivers(node *corev1.Node) []string {
	var ids map[string]string
	_ = json.Unmarshal([]byte(node.Annotations["csi.volume.kubernetes.io/nodeid"]), &ids) // absent without a driver
	return slices.Sorted(maps.Keys(ids))
}

func (c *Client) survey(ctx context.Context, via []string) (Cluster, error) {
	nodes, err := list[corev1.Node](ctx, c.via(via), nodesPath, "")
	// A plan is told of an outage that lasts, and decides what it means. A step waits it out.
	if inStep := task.ScopeOf(ctx).Patience.Failures > 0; err != nil && !task.IsFinal(err) && (inStep || task.Attempt(ctx) == 1) {
		return Cluster{}, err
	}
	found := Cluster{Trouble: task.Report(ctx, err)}
	for _, node := range nodes {
		found.Nodes = append(found.Nodes, describe(&node))
	}
	return found, ctx.Err()
}

func describe(node *corev1.Node) Node {
	described := Node{
		Name: node.Name, UID: string(node.UID), MachineID: node.Status.NodeInfo.MachineID, SystemUUID: node.Status.NodeInfo.SystemUUID,
		ControlPlane: metav1.HasLabel(node.ObjectMeta, controlPlaneLabel),
		Ready:        readiness(node).Status == corev1.ConditionTrue, Cordoned: node.Spec.Unschedulable,
		Tainted:    slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }),
		CSIDrivers: csiDrivers(node),
		Plain:      node.Status.NodeInfo.OSImage != "" && !strings.Contains(node.Status.NodeInfo.OSImage, "Talos"),
	}
	if version, isTalos := strings.CutPrefix(node.Status.NodeInfo.OSImage, "Talos ("); isTalos {
		described.Talos = strings.TrimSuffix(version, ")")
	}
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			if address.Type == kind {
				described.Addresses = append(described.Addresses, reach.Canonical(address.Address))
			}
		}
	}
	return described
}

// node returns the Node of that name, or nil.
func (s *session) node(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := get[corev1.Node](ctx, s, nodesPath+"/"+name, nil)
	if isGone(err, name) {
		return nil, nil
	}
	return node, classify(err, "read Node "+name)
}

// own returns the Node of the target's installation, or nil. A kubelet that
// restarts registers again under a new UID, so the machine ID is what counts.
func (s *session) own(ctx context.Context, t Target) (*corev1.Node, error) {
	node, err := s.node(ctx, t.Name)
	if node == nil || err != nil {
		return nil, err
	}
	if id := node.Status.NodeInfo.MachineID; id != t.MachineID || id == "" && string(node.UID) != t.UID {
		return nil, api.Errorf(api.IdentityMismatch, "the Node %s now belongs to another machine: its machine ID is %q, not %q", t.Name, id, t.MachineID).
			WithHint("slipway leaves that Node alone; find out which machine has taken the name")
	}
	return node, nil
}

// present is own for a Node that must still be there.
func (s *session) present(ctx context.Context, t Target) (*corev1.Node, error) {
	node, err := s.own(ctx, t)
	if node == nil && err == nil {
		err = api.Errorf(api.ChangedMeanwhile, "Node %s has been deleted by someone else", t.Name).WithHint("a kubelet registers it again when it restarts")
	}
	return node, err
}

func (c *Client) deleteNode(ctx context.Context, t Target) (gone bool, err error) {
	s := c.via(t.Via)
	node, err := s.own(ctx, t)
	if node == nil || node.DeletionTimestamp != nil {
		return node == nil, err
	}
	// The version must match too, because a Node that is adopted keeps its UID.
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &node.UID, ResourceVersion: &node.ResourceVersion}}
	if _, err = send(ctx, s, request{method: http.MethodDelete, path: nodesPath + "/" + t.Name}, options); isGone(err, t.Name) {
		return true, nil
	}
	return len(node.Finalizers) == 0, classify(err, "delete Node "+t.Name)
}

func (c *Client) awaitDeleted(ctx context.Context, t Target) (task.None, error) {
	return task.None{}, task.Poll(ctx, func() (string, error) {
		node, err := c.via(t.Via).own(ctx, t)
		if node == nil {
			return "", err
		}
		return "Node " + t.Name + " is held by the finalizers " + strings.Join(node.Finalizers, ", "), nil
	})
}

func (c *Client) awaitSilent(ctx context.Context, t Target) (task.None, error) {
	return task.None{}, task.Poll(ctx, func() (string, error) {
		node, err := c.via(t.Via).own(ctx, t)
		if node == nil || readiness(node).Status == corev1.ConditionUnknown {
			return "", err
		}
		return "its kubelet still reports to Kubernetes", nil
	})
}

func (c *Client) awaitReady(ctx context.Context, t Target) (task.None, error) {
	return task.None{}, task.Poll(ctx, func() (string, error) {
		switch node, err := c.via(t.Via).node(ctx, t.Name); {
		case err != nil || node == nil:
			return "there is no Node " + t.Name + " yet", err
		case node.Status.NodeInfo.MachineID != t.MachineID:
			return "Node " + t.Name + " is still another installation's", nil
		case readiness(node).Status != corev1.ConditionTrue:
			return "Node " + t.Name + " is not Ready: " + readiness(node).Message, nil
		default:
			return "", nil
		}
	})
}
