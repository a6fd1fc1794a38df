package talos

import (
	"context"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/client"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that restart a machine.
var (
	// PlanRestart reads what a machine runs and what an upgrade would give it.
	PlanRestart = task.Read(Tasks, "TalosPlanRestart", "See what the machine runs", (*Client).planRestart)
	// Reboot ends the target's boot, unless that has ended or is ending. Its success proves nothing.
	Reboot = task.Change(Tasks, "TalosReboot", "Reboot the machine", (*Client).reboot)
	// AwaitBoot waits until the target's installation is running and ready.
	AwaitBoot = task.Wait(Tasks, "TalosAwaitBoot", (*Client).awaitBoot)
)

const stageRebooting = "rebooting"

// Restart is a machine, and the version or image that it is to have, if another.
type Restart struct {
	Target
	Upgrade string `json:"upgrade,omitempty"`
}

// RestartPlan is the result of PlanRestart.
type RestartPlan struct {
	Running Release `json:"running"`
	// Pending is true if a reboot would change its config.
	Pending bool `json:"pending,omitempty"`
	// The rest is set for an upgrade. Image is for people.
	Wanted Release `json:"wanted,omitzero"`
	Image  string  `json:"image,omitempty"`
	// Custom is true if nothing says which extensions the image has.
	Custom bool `json:"custom,omitempty"`
}

// Arrived reports whether a release is the wanted one.
func (p RestartPlan) Arrived(now Release) bool {
	return now.Version == p.Wanted.Version && (p.Custom || now.Schematic == p.Wanted.Schematic)
}

// Stages reports whether the running version installs without rebooting.
func (p RestartPlan) Stages() bool { return minorOf(p.Running.Version) >= 13 }

func (c *Client) planRestart(ctx context.Context, in Restart) (plan RestartPlan, err error) {
	if err := c.requireAdmin(); err != nil {
		return plan, err
	}
	b, err := probe(ctx, c, in.route(), readBuild)
	if err != nil {
		return plan, classify(err, "say what it runs", in.Name())
	}
	plan.Running, plan.Pending = b.release(), b.pending
	if in.Upgrade == "" {
		return plan, nil
	}
	image, err := b.installerFor(in.Upgrade)
	if err == nil {
		plan.Wanted, plan.Image, plan.Custom = *releaseOf(image), showImage(image), !namesItsContent(image)
	}
	return plan, err
}

func (c *Client) reboot(ctx context.Context, t Target) (task.None, error) {
	condition, err := c.act(ctx, t, func(ctx context.Context, talos *client.Client, now Machine) error {
		switch {
		case now.BootID != t.BootID || now.Stage == stageRebooting:
			return nil // another call would cut the reboot short, and start one more
		case !now.Settled():
			return task.Again(api.Errorf(api.MachineBusy, "%s is %s, and would ignore a reboot", t.Name(), now.Stage))
		}
		// Without kexec, so that new firmware takes effect, and a boot entry that the firmware cannot start shows now.
		return task.Sent(ctx, "reboot", classify(talos.Reboot(ctx, client.WithPowerCycle), "reboot", t.Name()))
	})
	switch {
	case condition == unknown && task.MayHaveSent(ctx, "reboot") && !task.IsFinal(err):
		return task.None{}, nil // it may be on its way down, which AwaitBoot will tell
	case err == nil && condition != intact:
		return task.None{}, api.Errorf(api.ChangedMeanwhile, "%s is being reset by someone else, or has been", t.Name())
	default:
		return task.None{}, err
	}
}

// Booting is the input of AwaitBoot. The target is known by its MachineID, so that it may have been dead at the time of the plan.
type Booting struct {
	Target
	// NotBoot, if set, is the boot that must have ended.
	NotBoot string `json:"not_boot,omitempty"`
	// Settles, if set, is how many settle times that boot may run on before the wait ends with it.
	Settles int `json:"settles,omitempty"`
}

// Booted is the result of AwaitBoot.
type Booted struct {
	Machine
	Running Release `json:"running"`
}

func (c *Client) awaitBoot(ctx context.Context, in Booting) (booted Booted, err error) {
	since := time.Now()
	err = task.Poll(ctx, func() (string, error) {
		now := c.look(ctx, in.Address)
		booted.Machine = now
		if now.State != Configured || !now.Settled() {
			since = time.Now()
		}
		switch {
		case now.State == Maintenance:
			return "", api.Errorf(api.NotBack, "%s has come back in maintenance mode, without its config", in.Name()).
				WithHint("its data may still be there: look at its disks and its boot order before you give it a config")
		case now.State != Configured:
			return now.Describe(), nil
		case now.MachineID != in.MachineID:
			return "", in.errMismatch(now)
		case now.BootID == in.NotBoot && in.Settles > 0 && time.Since(since) > time.Duration(in.Settles)*task.TimingOf(ctx).Settle:
			return "", nil
		case now.BootID == in.NotBoot:
			return in.Name() + " has not gone down yet, and is " + now.Stage, nil
		case !now.Ready():
			return strings.Join(append([]string{in.Name() + " is " + now.Stage}, now.Unmet...), "; "), nil
		}
		b, err := probe(ctx, c, now.route(), readBuild)
		booted.Running = b.release()
		return "", classify(err, "say what it runs", in.Name())
	})
	return booted, err
}
