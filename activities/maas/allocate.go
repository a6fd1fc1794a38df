package maas

import (
	"context"
	"net/http"

	"github.com/slipway-dev/slipway/activities/task"
)

// agent marks an allocation. It names the installation but not the run, because
// MAAS only filters by it: a later run must be able to ask for it. Locks keep two runs of one installation apart.
func agent(ctx context.Context) string { return "slipway:" + task.ScopeOf(ctx).Owner.Installation }

// allocate takes exactly this machine. Without a system ID MAAS would pick any, or compose a VM.
func (c *Client) allocate(ctx context.Context, systemID string) error {
	_, err := c.send(ctx, http.MethodPost, at("machines").do("allocate").
		with("system_id", systemID).with("agent_name", agent(ctx)).with("comment", task.ScopeOf(ctx).Owner.Mark()))
	return againOnConflict(err)
}

// allocatedByUs reports whether this installation holds the machine.
func (c *Client) allocatedByUs(ctx context.Context, systemID string) (bool, error) {
	rows, err := get[[]Row](ctx, c, at("machines").with("id", systemID).with("agent_name", agent(ctx)))
	return len(rows) > 0, err
}

// againOnConflict is for a call that a status refused: an earlier attempt has just landed, or someone else acted. The next look tells which.
func againOnConflict(err error) error {
	if _, conflict := answered(err, http.StatusConflict); conflict && task.IsFinal(err) {
		return task.Again(err)
	}
	return err
}
