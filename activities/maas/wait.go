package maas

import (
	"context"

	"github.com/slipway-dev/slipway/activities/task"
)

// awaitLeaving waits until a machine is in none of the statuses, and returns it.
func (c *Client) awaitLeaving(ctx context.Context, systemID string, statuses ...Status) (m machine, err error) {
	waiting, leave := c.watcher.join(systemID)
	defer leave()
	seen := false
	err = task.Poll(ctx, func() (string, error) {
		if seen {
			c.await(ctx, waiting)
		}
		m, err = c.mustRead(ctx, systemID)
		if seen = err == nil; !seen || !m.Status.In(statuses...) {
			return "", err
		}
		return m.Hostname + " is in status " + m.StatusName, nil
	})
	return m, err
}
