package nomad

import (
	"context"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
)

// Running names the allocations of a client that have not ended, and the volumes that are claimed there.
func (c *Client) Running(ctx context.Context, ref NodeRef) (allocations, volumes []string, err error) {
	node, _, err := c.readNode(ctx, ref.ID)
	if err != nil || node == nil {
		return nil, nil, err
	}
	allocs, _, err := c.nodeAllocations(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	for _, a := range allocs {
		if !isFinal(a.ClientStatus) {
			allocations = append(allocations, label(a))
		}
	}
	claims, err := c.claimFinder().on(ctx, node)
	for _, held := range claims {
		if held.alloc != nil {
			volumes = append(volumes, qualified(held.volume.Namespace, held.volume.ID))
		}
	}
	return allocations, distinct(volumes), err
}

// StaleClaim is a claim on a volume that no running allocation has.
type StaleClaim struct {
	Namespace, Volume string
	// NodeID is empty once the allocation has been purged.
	NodeID   string
	NodeDown bool
	// Description says who holds the volume.
	Description string
}

// StaleClaims lists those of every namespace. An allocation that has just ended gets the settle time to unmount.
func (c *Client) StaleClaims(ctx context.Context) (stale []StaleClaim, err error) {
	stubs, err := read(ctx, c, "the volumes", nomadapi.AllNamespacesNamespace, c.api.CSIVolumes().List)
	if err != nil {
		return nil, err
	}
	for _, stub := range stubs {
		if stub.CurrentReaders+stub.CurrentWriters == 0 {
			continue
		}
		v, _, err := c.readVolume(ctx, stub.Namespace, stub.ID)
		if err != nil {
			return nil, err
		}
		if v == nil {
			continue
		}
		for _, h := range holdersOf(v, nil) {
			found := StaleClaim{Namespace: v.Namespace, Volume: v.ID, NodeDown: h.absence() == nomadapi.NodeStatusDown, Description: claim{h, v}.String()}
			if h.alloc != nil {
				found.NodeID = h.alloc.NodeID
			}
			if h.alloc == nil || found.NodeDown || isFinal(h.alloc.ClientStatus) && time.Since(time.Unix(0, h.alloc.ModifyTime)) > task.TimingOf(ctx).Settle {
				stale = append(stale, found)
			}
		}
	}
	return stale, nil
}
