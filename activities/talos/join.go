package talos

import (
	"context"
	"errors"
	"strings"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that add a machine.
var (
	// Apply sends a machine config to a machine in maintenance mode, unless it has this run's by now.
	Apply = task.Change(Tasks, "TalosApplyConfig", "Apply the machine config", (*Client).apply)
	// AwaitJoined waits until a machine has booted into the cluster, and is a healthy voter if it is a control plane.
	AwaitJoined = task.Wait(Tasks, "TalosAwaitJoined", (*Client).awaitJoined)
	// AwaitReady waits until a machine calls itself running and ready.
	AwaitReady = task.Wait(Tasks, "TalosAwaitReady", (*Client).awaitReady)
)

// ApplyRequest is the input of Apply, which fails with MachineUnreachable only if it has sent nothing.
type ApplyRequest struct {
	Target
	Config    api.Secret `json:"config"`
	ClusterID string     `json:"joins"`
	// Intent is what the plan read; a named secret can change in between.
	Intent Intent `json:"intent"`
	// Applied is true when an earlier call of this step succeeded.
	Applied bool `json:"applied,omitempty"`
}

// sameHardware stops a join when another machine answers at the address.
func (t Target) sameHardware(now Machine) error {
	if same, known := t.Compare(now.Hardware); known && !same {
		return t.errMismatch(now)
	}
	return nil
}

// find looks for a joiner, first where its config may have moved it.
func (c *Client) find(ctx context.Context, t Target) Machine {
	for _, address := range t.Static {
		m := c.lookByEveryRoute(ctx, t.Via, address)
		if same, _ := t.Compare(m.Hardware); same && m.State == Configured {
			return m
		}
	}
	m := c.look(ctx, t.Address)
	if len(t.Static) > 0 && t.sameHardware(m) != nil {
		// DHCP may give the address away as soon as the joiner has left it.
		return Machine{Address: strings.Join(t.Static, " or "), State: Silent, Why: m.Describe()}
	}
	return m
}

func (c *Client) apply(ctx context.Context, in ApplyRequest) (task.None, error) {
	config, intent, err := c.readConfig(ctx, api.Joiner{Address: in.Address, Config: in.Config}, in.ClusterID)
	if err != nil {
		return task.None{}, err
	}
	if !in.Intent.matches(intent) {
		return task.None{}, api.Errorf(api.ChangedMeanwhile, "the machine config of %s has another hostname, type, image, disk or address than was planned", in.Address)
	}
	now, sent := c.look(ctx, in.Address), in.Applied || task.MayHaveSent(ctx, "config")
	if sent && now.State != Maintenance {
		// The maintenance API closes once it has a config, so an earlier one may be at work. AwaitJoined will tell.
		return task.None{}, nil
	}
	switch err := in.sameHardware(now); {
	case err != nil && sent && len(in.Static) > 0:
		return task.None{}, nil
	case err != nil:
		return task.None{}, err
	case now.State == Configured:
		return task.None{}, api.Errorf(api.ChangedMeanwhile, "someone else has given the machine a config: %s", now.Describe()).WithHint("start a new run, which plans for what is there now")
	case now.State != Maintenance:
		return task.None{}, c.errAbsent(ctx, in.Target, now)
	}
	warnings, err := c.sendConfig(ctx, in.Target, config, false)
	for _, warning := range warnings {
		task.Warn(ctx, "%s: %s", in.Address, warning)
	}
	return task.None{}, task.Sent(ctx, "config", err)
}

// sendConfig checks the hardware once more, on the connection that is about to carry the cluster's secrets.
func (c *Client) sendConfig(ctx context.Context, t Target, config string, dryRun bool) (warnings []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, task.TimingOf(ctx).Request)
	defer cancel()
	talos, err := c.open(ctx, route{endpoint: t.Address, insecure: true})
	if err != nil {
		return nil, task.Again(err)
	}
	defer func() { _ = talos.Close() }()
	now, err := describeUnconfigured(ctx, talos)
	if err != nil || now.State != Maintenance {
		return nil, task.Again(errors.New(t.Address + " has just left maintenance mode"))
	}
	now.Address = t.Address
	if err := t.sameHardware(now); err != nil {
		return nil, err
	}
	reply, err := talos.ApplyConfiguration(ctx, &machineapi.ApplyConfigurationRequest{Data: []byte(config), Mode: machineapi.ApplyConfigurationRequest_AUTO, DryRun: dryRun})
	for _, message := range reply.GetMessages() {
		warnings = append(warnings, message.GetWarnings()...)
	}
	return warnings, classify(err, "take its machine config", t.Address)
}

func (c *Client) awaitJoined(ctx context.Context, t Target) (now Machine, err error) {
	err = task.Poll(ctx, func() (string, error) {
		now = c.find(ctx, t)
		switch err := t.sameHardware(now); {
		case err != nil || now.State != Configured:
			return now.Describe(), err
		case now.Nodename == "":
			return now.Name() + " has no node name yet", nil
		case !now.ControlPlane:
			return "", nil
		}
		e, _, err := c.health(ctx, t.Via)
		switch member, _ := e.MemberOf(now); {
		case member == nil:
			return now.Name() + " is no etcd member yet; its etcd service is " + now.EtcdService, err
		case member.Learner:
			return now.Name() + " is an etcd learner (" + member.ID + ") that has not been promoted", nil
		case !member.Healthy:
			return now.Name() + " is an etcd voter, but not healthy: " + member.Why, nil
		default:
			return "", nil
		}
	})
	return now, err
}

func (c *Client) awaitReady(ctx context.Context, t Target) (task.None, error) {
	return task.None{}, task.Poll(ctx, func() (string, error) {
		now := c.find(ctx, t)
		switch condition, err := t.conditionOf(now); {
		case condition != intact || now.Stage != stageRunning:
			return now.Describe(), err
		case len(now.Unmet) > 0:
			return now.Name() + " is not ready: " + strings.Join(now.Unmet, "; "), nil
		default:
			return "", nil
		}
	})
}

// Ready reports whether a machine is running, with every condition met.
func (m Machine) Ready() bool { return m.Stage == stageRunning && len(m.Unmet) == 0 }
