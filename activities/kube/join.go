package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/internal/topology"
)

// The activities that tell whether a machine has become a working Node. Kubernetes knows no MACs, so its hardware UUID decides.
var (
	// FindJoined looks once. Its result is empty if the machine has not joined.
	FindJoined = task.Read(Tasks, "KubeFindJoined", "Look for the machine among the Nodes", func(c *Client, ctx context.Context, machine identity.Marks) (topology.Joined, error) {
		joined, _, err := c.lookForJoined(ctx, machine)
		return joined, err
	})
	// AwaitJoined waits until it has.
	AwaitJoined = task.Wait(Tasks, "KubeAwaitJoined", func(c *Client, ctx context.Context, machine identity.Marks) (joined topology.Joined, err error) {
		err = task.Poll(ctx, func() (seen string, err error) {
			joined, seen, err = c.lookForJoined(ctx, machine)
			return seen, err
		})
		return joined, err
	})
)

func (c *Client) lookForJoined(ctx context.Context, machine identity.Marks) (_ topology.Joined, seen string, _ error) {
	nodes, err := list[corev1.Node](ctx, c.via(nil), nodesPath, "")
	if err != nil {
		return topology.Joined{}, "", err
	}
	candidates := make([]topology.Candidate, len(nodes))
	for i, node := range nodes {
		ready := readiness(&node)
		candidates[i] = topology.Candidate{
			Node:  &topology.Node{Marks: identity.Marks{Name: node.Name, UUID: node.Status.NodeInfo.SystemUUID}},
			Ready: ready.Status == corev1.ConditionTrue, State: "not Ready: " + ready.Message, OutOfService: node.Spec.Unschedulable,
		}
	}
	joined, seen := topology.FindJoined(machine, candidates)
	return joined, seen, nil
}
