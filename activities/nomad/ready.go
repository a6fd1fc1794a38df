package nomad

import (
	"context"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// AwaitReady waits until Nomad hears from a client, and gives it work.
var AwaitReady = task.Wait(Tasks, "NomadAwaitReady", (*Client).awaitReady)

func (c *Client) awaitReady(ctx context.Context, ref NodeRef) (task.None, error) {
	return task.None{}, watch(ctx, func() (string, blocker, error) {
		switch node, changed, err := c.readNode(ctx, ref.ID); {
		case err != nil:
			return "", nil, err
		case node == nil:
			return "", nil, api.Errorf(api.ChangedMeanwhile, "Nomad no longer has node %s", ref.Name)
		case node.Status != nomadapi.NodeStatusReady:
			return "node " + ref.Name + " is " + node.Status, changed, nil
		case !isEligible(node):
			return "node " + ref.Name + " is ineligible", changed, nil
		default:
			return "", nil, nil
		}
	})
}
