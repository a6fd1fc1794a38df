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

// targetCondition says whether a machine is still as the plan found it, or how far its wipe has come.
type targetCondition int

const (
	unknown targetCondition = iota
	intact
	resetting
	wiped
)

// conditionOf compares what answers now with the plan. Anything but the same machine stops the run.
func (t Target) conditionOf(now Machine) (targetCondition, error) {
	sameHardware, known := t.Compare(now.Hardware)
	mayBeSame := sameHardware || !known
	sameInstallation := now.State == Configured && now.NodeID == t.NodeID && mayBeSame
	switch {
	case now.State == Silent || now.State == Foreign:
		return unknown, nil
	case now.State == Maintenance && mayBeSame:
		return wiped, nil
	case sameInstallation && now.Stage == stageResetting:
		return resetting, nil
	case sameInstallation:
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
		// The activity is retried, since a machine that goes down between two connections looks the same.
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
	condition, err := t.conditionOf(now)
	if err == nil && condition == unknown {
		err = c.errAbsent(ctx, t, now)
	}
	if condition == intact && now.Settled() && t.Setup != nil {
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
	now := c.lookByEveryRoute(ctx, t.Via, t.Address)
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
func (c *Client) act(ctx context.Context, t Target, call func(context.Context, *client.Client, Machine) error) (targetCondition, error) {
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
	now.Address = t.Address
	if failed != nil {
		now = c.look(ctx, t.Address)
	}
	switch condition, err := t.conditionOf(now); {
	case err != nil:
		return unknown, err
	case condition == unknown || condition == intact && failed != nil:
		return unknown, c.errAbsent(ctx, t, now)
	case condition == intact:
		return intact, call(ctx, talos, now)
	default:
		return condition, nil
	}
}
