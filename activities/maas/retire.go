package maas

import (
	"context"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that end a decommission. MAAS has no conditional write, so
// each takes the row as the run last saw it, and reads it again just before it acts.
var (
	// CheckUnchanged is that look alone, for a guard.
	CheckUnchanged = task.Read(Tasks, "MAASCheckUnchanged", "Check that nobody has touched the machine", func(c *Client, ctx context.Context, seen Row) (task.None, error) {
		_, err := c.readUnchanged(ctx, seen, "go on")
		return task.None{}, err
	})
	// PowerOff has the BMC confirm that a machine is off.
	PowerOff = task.Change(Tasks, "MAASPowerOff", "Power the machine off", (*Client).powerOffUnchanged)
	// Delete deletes a machine's record.
	Delete = task.Change(Tasks, "MAASDeleteMachine", "Delete the machine", (*Client).deleteUnchanged)
)

// readUnchanged returns nil for a machine that is gone.
func (c *Client) readUnchanged(ctx context.Context, seen Row, what string) (*machine, error) {
	m, err := c.read(ctx, seen.SystemID)
	switch {
	case m == nil:
		return nil, err
	case m.Locked || m.Status != seen.Status || m.Owner != seen.Owner || (m.VMHost == nil) != (seen.VMHost == nil):
		return nil, errTaken(m.Row, what)
	}
	if err := requireSameMachine(seen, m.Row, what); err != nil {
		return nil, err
	}
	return m, nil
}

// requireSameMachine refuses a machine that has been given another name or another life since it was seen.
func requireSameMachine(seen, now Row, what string) error {
	switch {
	case now.Hostname != seen.Hostname:
		return api.Errorf(api.ChangedMeanwhile, "someone has renamed %s to %s during the run, so slipway will not %s", seen.Hostname, now.Label(), what).
			WithHint("find out what the machine is used for now; if you still want to decommission it, start another run")
	case now.Results != seen.Results:
		return api.Errorf(api.ChangedMeanwhile, "someone has deployed or commissioned %s during the run, so slipway will not %s", now.Label(), what).
			WithHint("its disks may hold new data; if you still want to decommission it, start another run (if this one is stuck, `abandon` it first)")
	default:
		return nil
	}
}

// RequireSameMachine is that check for a plan that is made again: consent is for the machine as it first was.
func RequireSameMachine(seen, now Row) error { return requireSameMachine(seen, now, "go on") }

func (c *Client) powerOffUnchanged(ctx context.Context, seen Row) (task.None, error) {
	m, err := c.readUnchanged(ctx, seen, "power it off")
	if err != nil {
		return task.None{}, err
	}
	if m == nil {
		return task.None{}, api.Errorf(api.ChangedMeanwhile, "someone deleted %s from MAAS, so it cannot be confirmed that it is off", seen.Hostname)
	}
	return task.None{}, c.powerOff(ctx, m.Row)
}

func (c *Client) deleteUnchanged(ctx context.Context, seen Row) (task.None, error) {
	m, err := c.readUnchanged(ctx, seen, "delete it")
	if m == nil {
		return task.None{}, err
	}
	return task.None{}, c.deleteMachine(ctx, seen.SystemID)
}
