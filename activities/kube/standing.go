package kube

import (
	"context"
	"net/url"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/budget"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/internal/text"
)

// The activities that say which Nodes are in service.
var (
	// Locate reads one Node, by its name or address. There being none is a NotFound error.
	Locate = task.Read(Tasks, "KubeLocate", "Find the Node", (*Client).locate)
	// Census lists the Nodes as a disruption budget counts them.
	Census = task.Read(Tasks, "KubeCensus", "See which Nodes are in service", (*Client).census)
)

// Locating is the input of Locate.
type Locating struct {
	Name string   `json:"name"`
	Via  []string `json:"via,omitempty"`
}

// Standing is a Node, and whether it is in service. Its Via has all the control planes, and the Node itself last.
type Standing struct {
	Target
	Domain  string `json:"domain,omitempty"`
	BootID  string `json:"boot_id,omitempty"`
	Kubelet string `json:"kubelet,omitempty"`
	// CordonedBy is zero unless the cordon is a run's.
	CordonedBy task.Owner `json:"cordoned_by,omitzero"`
	// Empty is true if it has no pod that a drain would evict.
	Empty bool `json:"empty,omitempty"`
}

// Counted is the Node as a disruption budget counts it.
func (s Standing) Counted() budget.Node {
	return budget.Node{ID: s.Name, Name: s.Name, Domain: s.Domain, ControlPlane: s.ControlPlane, Down: !s.Ready, Closed: s.Cordoned}
}

func standingOf(node *corev1.Node) Standing {
	return Standing{
		Target: Target{Node: describe(node)}, Domain: node.Labels[corev1.LabelTopologyZone], CordonedBy: cordonOwner(node),
		BootID: node.Status.NodeInfo.BootID, Kubelet: node.Status.NodeInfo.KubeletVersion,
	}
}

// nodeName is all that may go into a path.
var nodeName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*$`)

func (s *session) nodeNamed(ctx context.Context, name string) (*corev1.Node, error) {
	if lower := strings.ToLower(name); nodeName.MatchString(lower) {
		if node, err := s.node(ctx, lower); node != nil || err != nil {
			return node, err
		}
	}
	all, err := list[corev1.Node](ctx, s, nodesPath, "")
	var names []string
	for _, node := range all {
		names = append(names, node.Name)
	}
	switch there := slices.DeleteFunc(all, func(n corev1.Node) bool { return !slices.Contains(describe(&n).Addresses, reach.Canonical(name)) }); {
	case err != nil:
		return nil, err
	case len(there) == 0:
		return nil, api.Errorf(api.NotFound, "there is no Kubernetes Node %q", name).WithHint("%s", text.SuggestNode(name, names))
	case len(there) > 1:
		return nil, api.Errorf(api.AmbiguousNode, "%s could mean %s or %s", name, there[0].Name, there[1].Name).WithHint("give the node's name")
	default:
		return &there[0], nil
	}
}

func (c *Client) locate(ctx context.Context, in Locating) (Standing, error) {
	s := c.via(in.Via)
	node, err := s.nodeNamed(ctx, in.Name)
	if err != nil {
		return Standing{}, err
	}
	found := standingOf(node)
	controlPlanes, err := listBy[corev1.Node](ctx, s, nodesPath, url.Values{"labelSelector": {controlPlaneLabel}})
	if err != nil {
		return found, err
	}
	for _, other := range controlPlanes {
		if other.Name != node.Name {
			found.Via = append(found.Via, describe(&other).Addresses...)
		}
	}
	if found.ControlPlane {
		found.Via = append(found.Via, found.Addresses...)
	}
	pods, err := s.pods(ctx, node.Name)
	found.Empty = !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !belongsToNode(&pod) })
	return found, err
}

// Counting is the input of Census.
type Counting struct {
	Via []string `json:"via,omitempty"`
	// Selector, if set, picks Nodes by their labels. OnlyTalos leaves the others out.
	Selector  string `json:"selector,omitempty"`
	OnlyTalos bool   `json:"only_talos,omitempty"`
}

func (c *Client) census(ctx context.Context, in Counting) (counted []budget.Node, err error) {
	nodes, err := listBy[corev1.Node](ctx, c.via(in.Via), nodesPath, url.Values{"labelSelector": {in.Selector}})
	for _, node := range nodes {
		if found := standingOf(&node); !in.OnlyTalos || !found.Plain {
			counted = append(counted, found.Counted())
		}
	}
	return counted, err
}
