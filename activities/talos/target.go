package talos

import (
	"cmp"
	"context"

	"github.com/siderolabs/talos/pkg/machinery/client"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// Verify checks that a target is still what the plan found, and returns it as it is now.
var Verify = task.Read(Tasks, "TalosVerify", "Check the machine's identity", (*Client).verify)

// Target is a machine as the plan found it. No Talos call takes a precondition,
// so each destructive one is preceded by a comparison with this.
type Target struct {
	Machine
	// Via lists the control planes that stay.
	Via []string `json:"via,omitempty"`
	// Static lists the addresses that a joiner's config may move it to.
	Static []string `json:"static,omitempty"`
	// PowerOff is true when a reset is not to end in a reboot.
	PowerOff bool `json:"power_off,omitempty"`
}

// progress is where a machine stands on its way out.
type progress int

const (
	unknown progress = iota
	intact
	resetting
	wiped
)

// judge compares a sighting with the plan. Anything but the same machine stops the run.
func (t Target) judge(now Machine) (progress, error) {
	sameHardware, known := t.Compare(now.Hardware)
	switch {
	case now.State == Silent || now.State == Foreign:
		return unknown, nil
	case now.State == Maintenance && (sameHardware || !known):
		return wiped, nil
	case now.State == Configured && now.NodeID == t.NodeID && (sameHardware || !known) && now.Stage == stageResetting:
		return resetting, nil
	case now.State == Configured && now.NodeID == t.NodeID && (sameHardware || !known):
		return intact, nil
	case sameHardware:
		return unknown, api.Errorf(api.IdentityMismatch, "%s was wiped and has been configured again, so it is a new node now", t.Name()).
			WithHint("stop whatever gives it a configuration, such as cloud user data, and start a new run")
	default:
		return unknown, t.errMismatch(now)
	}
}

func (t Target) errMismatch(now Machine) error {
	return api.Errorf(api.IdentityMismatch, "the address of %s now belongs to another machine: %s", t.Name(), now.Describe()).
		WithHint("find out where %s is, and start a new run", t.Name())
}

// outageAround is outage for the control planes that outlast a target. A destroy silences the last ones itself.
func (c *Client) outageAround(ctx context.Context, t Target) error {
	if len(t.Via) == 0 {
		return nil
	}
	return c.outage(ctx, t.Via)
}

// errAbsent is for a machine that must answer and does not.
func (c *Client) errAbsent(ctx context.Context, t Target, now Machine) error {
	if err := c.outageAround(ctx, t); err != nil {
		return err
	}
	if now.State == Foreign {
		// Asked again, since a machine that goes down between two connections looks the same.
		return task.Again(t.errMismatch(now))
	}
	return task.Again(api.Errorf(api.MachineUnreachable, "%s is out of reach: %s", t.Name(), now.Describe()).
		WithHint("bring it back; or power it off, and remove it in a new run with allow_dead"))
}

func (c *Client) verify(ctx context.Context, t Target) (Machine, error) {
	if t.State != Configured {
		return c.verifyGone(ctx, t)
	}
	now := c.look(ctx, t.Address)
	stands, err := t.judge(now)
	if err == nil && stands == unknown {
		err = c.errAbsent(ctx, t, now)
	}
	if stands == intact && now.Settled() && t.Setup != nil {
		_, err = probe(ctx, c, now.route(), func(ctx context.Context, talos *client.Client) ([]string, error) {
			return t.confirmSetup(ctx, talos, now)
		})
	}
	return now, err
}

// verifyGone makes sure that a machine which the plan found dead or wiped has not come back.
func (c *Client) verifyGone(ctx context.Context, t Target) (Machine, error) {
	if t.Address == "" {
		return t.Machine, nil
	}
	now := c.lookHard(ctx, t.Via, t.Address)
	if now.State == Silent {
		return now, cmp.Or(ctx.Err(), c.outage(ctx, t.Via))
	}
	if now.State == t.State {
		return now, ctx.Err()
	}
	return now, api.Errorf(api.MachineNotDead, "%s was taken for gone, but %s", t.Name(), now.Describe()).
		WithHint("start a new run, which plans for what is there now")
}

// act checks a target's identity and then calls it, over one connection. It
// calls only an intact target, and says where the target stood.
func (c *Client) act(ctx context.Context, t Target, call func(context.Context, *client.Client, Machine) error) (progress, error) {
	if err := c.limiter.Wait(ctx); err != nil {
		return unknown, task.Again(err)
	}
	ctx, cancel := context.WithTimeout(ctx, task.TimingOf(ctx).Request)
	defer cancel()
	talos, err := c.open(ctx, route{endpoint: t.Address})
	if err != nil {
		return unknown, c.errAbsent(ctx, t, Machine{Address: t.Address, Why: words(err)})
	}
	defer func() { _ = talos.Close() }()
	brief, stop := context.WithTimeout(ctx, probeTime(ctx))
	now, failed := describeConfigured(brief, talos)
	stop()
	if now.Address = t.Address; failed != nil {
		now = c.look(ctx, t.Address)
	}
	switch stands, err := t.judge(now); {
	case err != nil:
		return unknown, err
	case stands == unknown || stands == intact && failed != nil:
		return unknown, c.errAbsent(ctx, t, now)
	case stands == intact:
		return intact, call(ctx, talos, now)
	default:
		return stands, nil
	}
}
