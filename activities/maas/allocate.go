package maas

import (
	"context"
	"net/http"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// GiveBack releases a machine that this installation has allocated and done nothing with.
var GiveBack = task.Change(Tasks, "MAASGiveBack", "Give the machine back", (*Client).giveBack)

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

func (c *Client) giveBack(ctx context.Context, systemID string) (task.None, error) {
	m, err := c.read(ctx, systemID)
	if m == nil || !m.Status.In(Allocated, Releasing) {
		return task.None{}, err
	}
	if m.Status == Allocated {
		if ours, err := c.allocatedByUs(ctx, systemID); !ours {
			return task.None{}, err
		}
		switch forced, err := c.siteErases(ctx); {
		case err != nil:
			return task.None{}, err
		case forced:
			return task.None{}, api.Errorf(api.MachineInUse, "%s is allocated, and this site erases every machine that is released", m.Hostname).
				WithHint("if its disks may be erased, release it in MAAS and retry; or abandon the run to keep it allocated")
		}
		if _, err := c.send(ctx, http.MethodPost, at("machines", systemID).do("release").with("comment", task.ScopeOf(ctx).Owner.Mark())); err != nil {
			return task.None{}, againOnConflict(err)
		}
	}
	if m, err = c.read(ctx, systemID); m != nil && m.Status.In(Allocated, Releasing) {
		return task.None{}, task.Again(api.Errorf(api.RequestRejected, "%s is still %s after it was released", m.Hostname, m.StatusName))
	}
	return task.None{}, err
}

// againOnConflict is for a call that a status refused: an earlier attempt has just landed, or someone else acted. The next look tells which.
func againOnConflict(err error) error {
	if _, conflict := answered(err, http.StatusConflict); conflict && task.IsFinal(err) {
		return task.Again(err)
	}
	return err
}
