package kube

import (
	"context"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/internal/text"
)

// AwaitBack waits until a Node that has been worked on is Ready by a word that is not stale, and its agents run. It returns the boot ID.
var AwaitBack = task.Wait(Tasks, "KubeAwaitBack", (*Client).awaitBack)

// Comeback is the input of AwaitBack. Ready outlives a kubelet by 50 s, so it counts only
// beside one of Boot and NotBoot, or else once the kubelet has renewed its lease.
type Comeback struct {
	Target
	// Boot is the ID that the machine itself gives, and NotBoot the one that must have ended.
	Boot    string `json:"boot,omitempty"`
	NotBoot string `json:"not_boot,omitempty"`
	// BootBefore is the boot that Before describes.
	BootBefore string `json:"boot_before,omitempty"`
	Before     Health `json:"before"`
}

// CheckLease makes sure that the kubeconfig may read the Node's lease.
var CheckLease = task.Read(Tasks, "KubeCheckLease", "Read the Node's lease", func(c *Client, ctx context.Context, t Target) (task.None, error) {
	_, err := c.via(t.Via).leaseRenewed(ctx, t.Name)
	return task.None{}, err
})

func (s *session) leaseRenewed(ctx context.Context, name string) (time.Time, error) {
	lease, err := get[coordinationv1.Lease](ctx, s, "/apis/coordination.k8s.io/v1/namespaces/"+corev1.NamespaceNodeLease+"/leases/"+name, nil)
	switch {
	case isGone(err, name) || err == nil && lease.Spec.RenewTime == nil:
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, classify(err, "read the lease of Node "+name)
	default:
		return lease.Spec.RenewTime.Time, nil
	}
}

func (c *Client) awaitBack(ctx context.Context, in Comeback) (boot string, err error) {
	var first *time.Time
	err = task.Poll(ctx, func() (string, error) {
		s := c.via(in.Via)
		node, err := s.own(ctx, in.Target)
		if node == nil {
			return "there is no Node " + in.Name, err
		}
		switch boot = node.Status.NodeInfo.BootID; {
		case in.Boot != "" && boot != in.Boot || in.NotBoot != "" && boot == in.NotBoot:
			return "Node " + in.Name + " still has the status of its last boot", nil
		case readiness(node).Status != corev1.ConditionTrue:
			return "Node " + in.Name + " is not Ready: " + readiness(node).Message, nil
		case in.Boot == "" && in.NotBoot == "":
			renewed, err := s.leaseRenewed(ctx, in.Name)
			if first == nil && err == nil {
				first = &renewed
			}
			if err != nil || renewed.Equal(*first) {
				return "its kubelet has yet to renew its lease", err
			}
		}
		absent, err := s.absentAgents(ctx, node, in.Before, boot != in.BootBefore)
		return text.Few(absent, 5), err
	})
	return boot, err
}

// absentAgents lists the DaemonSets and CSI drivers that the Node had and has not. After
// a reboot a pod keeps its old status for a while, which its old containers give away.
func (s *session) absentAgents(ctx context.Context, node *corev1.Node, before Health, rebooted bool) (absent []string, err error) {
	pods, err := s.pods(ctx, node.Name)
	now := readyDaemons(pods)
	for _, name := range slices.Sorted(maps.Keys(before.Daemons)) {
		containers, ready := now[name]
		stale := rebooted && slices.ContainsFunc(containers, func(id string) bool { return slices.Contains(before.Daemons[name], id) })
		if !ready || stale {
			absent = append(absent, name+" has no ready pod there")
		}
	}
	for _, driver := range before.Drivers {
		if !slices.Contains(csiDrivers(node), driver) {
			absent = append(absent, "CSI driver "+driver+" has not registered")
		}
	}
	return absent, err
}
