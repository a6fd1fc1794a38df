package talos

import (
	"cmp"
	"context"
	"slices"
	"time"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that wipe a machine.
var (
	// Reset asks a target to wipe what its Setup lists, and to reboot or power off. Its success proves nothing.
	Reset = task.Change(Tasks, "TalosReset", "Reset the machine", (*Client).reset)
	// AwaitWipe waits until the same hardware answers in maintenance mode and shows its data gone, or
	// has stayed silent after it was told to power off. It returns false if the reset never started.
	AwaitWipe = task.Wait(Tasks, "TalosAwaitWipe", (*Client).awaitWipe)
)

// ResetRequest is the input of Reset, which fails with MachineUnreachable only if it has sent nothing.
type ResetRequest struct {
	Target
	// EvenIfMember resets a control plane whatever etcd says, to destroy the cluster.
	EvenIfMember bool `json:"even_if_member,omitempty"`
}

// ResetResult is what Reset found.
type ResetResult struct {
	// Rejoined is true when nothing was sent, because the machine is an etcd member again.
	Rejoined bool `json:"rejoined,omitempty"`
	// BootID is that of the boot which got the request, if this attempt sent it.
	BootID string `json:"boot_id,omitempty"`
}

func (c *Client) reset(ctx context.Context, in ResetRequest) (result ResetResult, err error) {
	condition, err := c.act(ctx, in.Target, func(ctx context.Context, talos *client.Client, now Machine) error {
		if !now.Settled() {
			return task.Again(api.Errorf(api.MachineBusy, "%s is %s, and would ignore a reset", in.Name(), now.Stage))
		}
		if now.ControlPlane && !in.EvenIfMember {
			if result.Rejoined, err = c.hasRejoined(ctx, in.Target, now); err != nil || result.Rejoined {
				return err
			}
		}
		devices, err := in.confirmSetup(ctx, talos, now)
		if err != nil {
			return err
		}
		result.BootID = now.BootID
		// The reset is not graceful: Talos would drain the node and leave etcd again, without our checks.
		request := &machineapi.ResetRequest{Reboot: !in.PowerOff, Mode: machineapi.ResetRequest_SYSTEM_DISK, UserDisksToWipe: devices}
		if len(devices) > 0 {
			request.Mode = machineapi.ResetRequest_ALL
		}
		for _, label := range in.Labels() {
			request.SystemPartitionsToWipe = append(request.SystemPartitionsToWipe, &machineapi.ResetPartitionSpec{Label: label, Wipe: true})
		}
		return task.Sent(ctx, "reset", classify(talos.ResetGeneric(ctx, request), "reset", in.Name()))
	})
	if condition == unknown && task.MayHaveSent(ctx, "reset") && api.IsType(err, api.MachineUnreachable) {
		// The API ends before the wipe, so an earlier attempt may be at work. AwaitWipe will tell.
		return result, nil
	}
	return result, err
}

// Labels lists the partitions that a reset names. It is never empty, which would erase the bootloader too.
func (t Target) Labels() []string {
	if t.Setup == nil || len(t.Setup.Partitions) == 0 {
		return slices.Clone(dataPartitions[:2])
	}
	return slices.Concat(t.Setup.Partitions, t.Setup.UserVolumes)
}

// hasRejoined finds a machine that rebooted after it left: with no data, it joins again under a new ID.
func (c *Client) hasRejoined(ctx context.Context, t Target, now Machine) (bool, error) {
	e, _, err := c.members(ctx, t.Via)
	if err != nil {
		return false, err
	}
	if member, err := e.MemberOf(now); member != nil || err != nil {
		return member != nil, err
	}
	if now.EtcdService == "Preparing" || now.BootID != t.BootID && now.Stage == stageBooting && now.EtcdService != "Finished" {
		// Wiped a moment after its promotion, it could take the quorum with it.
		return false, task.Again(api.Errorf(api.MachineBusy, "%s has rebooted, and is about to join etcd again", t.Name()).
			WithHint("retry once it has; the run then removes it again"))
	}
	return false, nil
}

// offSettles is how many settle times a machine must stay silent to count as off. One whose wipe fails reboots instead.
const offSettles = 6

// WipeRequest is the input of AwaitWipe.
type WipeRequest struct {
	Target
	// ResetBoot is the boot that got the reset.
	ResetBoot string `json:"reset_boot"`
}

func (c *Client) awaitWipe(ctx context.Context, in WipeRequest) (done bool, err error) {
	began := time.Now()
	heard := began
	err = task.Poll(ctx, func() (string, error) {
		now := c.look(ctx, in.Address)
		if now.State != Silent {
			heard = time.Now()
		}
		_, provable := in.Compare(now.Hardware)
		switch condition, err := in.conditionOf(now); {
		case err != nil:
			return "", err
		case condition == wiped && provable:
			unseen, err := c.proveWipe(ctx, in.Target, now)
			done = unseen == "" && err == nil
			return unseen, err
		case in.PowerOff && time.Since(heard) > offSettles*task.TimingOf(ctx).Settle:
			err := c.outageAround(ctx, in.Target)
			if done = err == nil; !done {
				heard = time.Now()
			}
			return "", err
		case condition != intact || !now.Settled():
			return now.Describe(), nil
		case now.BootID != in.ResetBoot:
			return "", api.Errorf(api.WipeNotConfirmed, "%s came back from its reset with its configuration, so it was not wiped", in.Name()).
				WithHint("read its log with `talosctl dmesg`; a retry resets it again")
		case time.Since(began) < task.TimingOf(ctx).Settle:
			return in.Name() + " has not begun its reset", nil
		default:
			return "", nil
		}
	})
	if api.IsType(err, api.TimedOut) {
		return false, api.Errorf(api.WipeNotConfirmed, "the wipe of %s is not confirmed: %v", in.Name(), err).
			WithHint("the machine may be slow, or may have lost a static address: retry to wait longer, or abandon the run, power the machine off, and remove it with allow_dead")
	}
	return done, err
}

// proveWipe reads the disks of a machine in maintenance mode. It says why they prove nothing yet, if they do not.
func (c *Client) proveWipe(ctx context.Context, t Target, now Machine) (string, error) {
	s, err := probe(ctx, c, now.route(), func(ctx context.Context, talos *client.Client) (storage, error) {
		r := &reader{ctx: ctx, talos: talos}
		s := readStorage(r)
		return s, r.err
	})
	if err != nil {
		return "", classify(err, "describe its disks", t.Name())
	}
	switch left, unseen := s.remains(*cmp.Or(t.Setup, &Setup{})); {
	case len(left) > 0:
		return "", ErrNotWiped(t.Name(), t.Address, left)
	case unseen != "":
		return t.Name() + " is in maintenance mode, but " + unseen, nil
	default:
		return "", nil
	}
}
