package nomad

import (
	"context"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/internal/topology"
)

// The activities that tell whether a machine has become a working client.
var (
	// FindJoined looks once. Its result is empty if the machine has not joined.
	FindJoined = task.Read(Tasks, "NomadFindJoined", "Look for the machine among the clients", func(c *Client, ctx context.Context, in Joiner) (topology.Joined, error) {
		joined, _, err := c.lookForJoined(ctx, in)
		return joined, err
	})
	// AwaitJoined waits until it has.
	AwaitJoined = task.Wait(Tasks, "NomadAwaitJoined", func(c *Client, ctx context.Context, in Joiner) (joined topology.Joined, err error) {
		err = task.Poll(ctx, func() (seen string, err error) {
			joined, seen, err = c.lookForJoined(ctx, in)
			return seen, err
		})
		return joined, err
	})
)

// Joiner is the machine to look for.
type Joiner struct {
	Machine identity.Marks `json:"machine,omitzero"`
}

func (c *Client) lookForJoined(ctx context.Context, in Joiner) (_ topology.Joined, seen string, _ error) {
	hosts, err := c.listHosts(ctx, HostQuery{Like: in.Machine})
	if err != nil {
		return topology.Joined{}, "", err
	}
	var candidates []topology.Candidate
	for _, h := range hosts {
		candidates = append(candidates, topology.Candidate{
			Node: h.Node(), Ready: h.Status == nomadapi.NodeStatusReady, State: h.Status, OutOfService: !h.Eligible,
		})
	}
	joined, seen := topology.FindJoined(in.Machine, candidates)
	return joined, seen, nil
}
