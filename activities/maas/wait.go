package maas

import (
	"context"

	"github.com/slipway-dev/slipway/activities/task"
)

// awaitLeaving waits until a machine is in none of the statuses, and returns it.
func (c *Client) awaitLeaving(ctx context.Context, systemID string, statuses ...Status) (m machine, err error) {
	err = task.Poll(ctx, func() (string, error) {
		if m, err = c.mustRead(ctx, systemID); err != nil || !m.Status.In(statuses...) {
			return "", err
		}
		return m.Hostname + " is in status " + m.StatusName, nil
	})
	return m, err
}
