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
	// Apply sends a machine config to a machine in maintenance mode, unless it has one by now.
	Apply = task.Change(Tasks, "TalosApplyConfig", "Apply the machine config", (*Client).apply)
	// AwaitJoined waits until a machine has booted into the cluster, and is a healthy voter if it is a control plane.
	AwaitJoined = task.Wait(Tasks, "TalosAwaitJoined", (*Client).awaitJoined)
	// AwaitReady waits until a machine calls itself running and ready.
	AwaitReady = task.Wait(Tasks, "TalosAwaitReady", (*Client).awaitReady)
)

// ApplyRequest is the input of Apply.
type ApplyRequest struct {
	Target
	Config    api.Secret `json:"config"`
	ClusterID string     `json:"joins"`
	// Intent is what the plan read; a named secret can change in between.
	Intent Intent `json:"intent"`
}

// sameHardware stops a join when another machine answers at the address.
func (t Target) sameHardware(now Machine) error {
	if same, known := t.Compare(now.Hardware); known && !same {
		return t.errMismatch(now)
	}
	return nil
}

func (c *Client) apply(ctx context.Context, in ApplyRequest) (task.None, error) {
	config, intent, err := c.readConfig(ctx, api.Joiner{Address: in.Address, Config: in.Config}, in.ClusterID)
	if err != nil {
		return task.None{}, err
	}
	if intent != in.Intent {
		return task.None{}, api.Errorf(api.ChangedMeanwhile, "the machine config of %s has another hostname or type than was planned", in.Address)
	}
	now := c.look(ctx, in.Address)
	switch err := in.sameHardware(now); {
	case err != nil || now.State == Configured:
		return task.None{}, err
	case now.State == Silent && task.MayHaveSent(ctx, "config"):
		// The maintenance API closes once it has a config, so an earlier attempt may be at work.
		return task.None{}, nil
	case now.State != Maintenance:
		return task.None{}, in.errAbsent(now)
	}

	ctx, cancel := context.WithTimeout(ctx, task.TimingOf(ctx).Request)
	defer cancel()
	talos, err := c.open(ctx, route{endpoint: in.Address, insecure: true})
	if err != nil {
		return task.None{}, task.Again(err)
	}
	defer func() { _ = talos.Close() }()
	// Once more on this connection, which is about to carry the cluster's secrets.
	if now, err = describeUnconfigured(ctx, talos); err != nil || now.State != Maintenance {
		return task.None{}, task.Again(errors.New(in.Address + " has just left maintenance mode"))
	}
	if now.Address = in.Address; in.sameHardware(now) != nil {
		return task.None{}, in.sameHardware(now)
	}
	reply, err := talos.ApplyConfiguration(ctx, &machineapi.ApplyConfigurationRequest{Data: []byte(config), Mode: machineapi.ApplyConfigurationRequest_AUTO})
	for _, message := range reply.GetMessages() {
		for _, warning := range message.GetWarnings() {
			task.Warn(ctx, "%s: %s", in.Address, warning)
		}
	}
	return task.None{}, task.Sent(ctx, "config", classify(err, "take its machine config", in.Address))
}

func (c *Client) awaitJoined(ctx context.Context, t Target) (now Machine, err error) {
	err = task.Poll(ctx, func() (string, error) {
		now = c.look(ctx, t.Address)
		switch err := t.sameHardware(now); {
		case err != nil || now.State != Configured:
			return now.Sighting(), err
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
		now := c.look(ctx, t.Address)
		switch stands, err := t.judge(now); {
		case stands != intact || now.Stage != stageRunning:
			return now.Sighting(), err
		case len(now.Unmet) > 0:
			return now.Name() + " is not ready: " + strings.Join(now.Unmet, "; "), nil
		default:
			return "", nil
		}
	})
}

// Ready reports whether a machine is running, with every condition met.
func (m Machine) Ready() bool { return m.Stage == stageRunning && len(m.Unmet) == 0 }
