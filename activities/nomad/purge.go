package nomad

import (
	"context"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// checkDown is the rule that only a node that is down may be purged.
func checkDown(node NodeRef, status string) error {
	if status == nomadapi.NodeStatusDown {
		return nil
	}
	return api.Errorf(api.NodeAlive, "node %s is %s, and a live agent registers again after a purge", node.Name, status).
		WithHint("drain it without purge, stop its agent, and purge it once Nomad shows it down")
}

// checkPurge reports whether the node is still there. Nomad checks nothing, and
// never detaches the volumes of a node that was purged with claims.
func (c *Client) checkPurge(ctx context.Context, ref NodeRef) (exists bool, err error) {
	node, _, err := c.readNode(ctx, ref.ID)
	if err != nil || node == nil {
		return false, err
	}
	if err := checkDown(ref, node.Status); err != nil {
		return true, err
	}
	claims, err := c.claimFinder().on(ctx, node)
	if err == nil && len(claims) > 0 {
		err = api.Errorf(api.VolumeInUse, "node %s cannot be purged while %s", ref.Name, text.Few(describe(claims, claim.String), 3)).
			WithHint("run the command again; it waits for the volumes to detach")
	}
	return true, err
}

func (c *Client) purgeNode(ctx context.Context, ref NodeRef) (task.None, error) {
	if exists, err := c.checkPurge(ctx, ref); err != nil || !exists {
		return task.None{}, err
	}
	return task.None{}, classify("purge node "+ref.Name, c.write(ctx, "", func(w *nomadapi.WriteOptions) error {
		_, _, err := c.api.Nodes().Purge(ref.ID, (&nomadapi.QueryOptions{AuthToken: w.AuthToken, Headers: w.Headers}).WithContext(w.Context()))
		return err
	}))
}

// awaitStaysGone watches for a while, since a node that was only cut off registers again.
func (c *Client) awaitStaysGone(ctx context.Context, ref NodeRef) (task.None, error) {
	until := time.Now().Add(task.TimingOf(ctx).Settle)
	return task.None{}, task.Poll(ctx, func() (string, error) {
		over := time.Now().After(until)
		node, _, err := c.readNode(ctx, ref.ID)
		switch {
		case err != nil:
			return "", err
		case node != nil:
			return "", api.Errorf(api.NodeAlive, "node %s registered again after the purge, and is %s", ref.Name, node.SchedulingEligibility).
				WithHint("stop the Nomad agent on the node, and retry once Nomad shows the node down")
		case over:
			return "", nil
		}
		return "it has not come back", nil
	})
}
