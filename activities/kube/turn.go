package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/internal/text"
)

// AwaitStorage waits until no other Node has the turn and the stores are healthy, and then gives the target the
// turn. It ends with the Node, or with Uncordon. The caller must hold a lock, so that two do not take it at once.
var AwaitStorage = task.Wait(Tasks, "KubeAwaitStorage", (*Client).awaitStorage)

// TurnAnnotation names the run that is taking a Node's disks from the stores. It counts while the Node is cordoned.
const TurnAnnotation = "slipway.dev/storage-turn"

// StorageRequest is the input of AwaitStorage.
type StorageRequest struct {
	Target
	// Degraded waits only for the turn.
	Degraded bool `json:"degraded,omitempty"`
}

func (c *Client) awaitStorage(ctx context.Context, in StorageRequest) (task.None, error) {
	// stale has each Ceph cluster's first check that was seen with the turn free. It may be from before the last node went.
	stale := map[string]string{}
	return task.None{}, task.Poll(ctx, func() (string, error) {
		s := c.via(in.Via)
		if exists, err := s.cordoned(ctx, in.Target); !exists {
			return "", err
		}
		nodes, err := list[corev1.Node](ctx, s, nodesPath, "")
		if err != nil {
			return "", err
		}
		for _, node := range nodes {
			if node.Name != in.Name && node.Spec.Unschedulable && node.Annotations[TurnAnnotation] != "" {
				clear(stale)
				return "another run is taking " + node.Name + " out, as its annotation " + TurnAnnotation + " says", nil
			}
		}
		if !in.Degraded {
			if problems, err := s.storeProblems(ctx, nodes, stale); err != nil || len(problems) > 0 {
				return text.Few(problems, 5), err
			}
		}
		node, err := s.own(ctx, in.Target)
		if node != nil {
			_, err = s.setAnnotations(ctx, node, map[string]*string{TurnAnnotation: new(task.ScopeOf(ctx).Owner.Mark())})
		}
		return "", err
	})
}

// storeProblems also counts a Ceph cluster that has had no check since the one in stale. That needs no clocks to agree.
func (s *session) storeProblems(ctx context.Context, nodes []corev1.Node, stale map[string]string) ([]string, error) {
	found, err := s.stores(ctx)
	if err != nil {
		return nil, err
	}
	problems := found.problems(nodes)
	for _, cluster := range found.ceph {
		id, checked := cluster.Namespace+"/"+cluster.Name, cluster.Status.Ceph.LastChecked
		if _, seen := stale[id]; !seen {
			stale[id] = checked
		}
		if stale[id] == checked {
			problems = append(problems, "Ceph cluster "+cluster.Name+" has yet to be checked again")
		}
	}
	return problems, nil
}
