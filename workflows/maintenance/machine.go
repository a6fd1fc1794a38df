package maintenance

import (
	"cmp"
	"slices"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/evacuation"
	"github.com/slipway-dev/slipway/workflows/machine"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/run"
)

// proveMachine makes sure that the machine is the node, and no other.
func (v *Visit) proveMachine(r *run.Run) (evacuation.Nodes, error) {
	if v.noMachine != nil {
		return evacuation.Nodes{}, v.noMachine
	}
	return evacuation.FindOnly(r, &v.machine, v.before, v.in.Evacuation(), v.in.MAASMachine != "", v.in.AllowUncheckedErase)
}

func (v *Visit) planPowerCycle(r *run.Run) (run.Step, error) {
	if _, err := v.proveMachine(r); err != nil {
		return run.Step{}, err
	}
	cycle, err := v.machine.PlanPowerCycle(r)
	r.BindNode(v.before.Name, v.before.Installation)
	if err != nil {
		return run.Step{}, err
	}
	// A system that hangs would not shut down.
	cycle.Hard = v.before.Down
	summary := "Shut " + v.before.Name + " down and power it on through MAAS, and wait until it is back"
	if cycle.Hard {
		summary = "Cut the power of " + v.before.Name + ", which is down, power it on through MAAS, and wait until it is back"
	}
	return run.Step{Name: "reboot", Summary: summary, Details: []string{"machine: " + v.machine.Label()}, Do: func(r *run.Run) error {
		if !v.out.Worked {
			v.out.BootBefore = v.node.Facts().BootID
			if err := v.powerCycle(r, cycle); err != nil {
				return err
			}
			v.out.Worked = true
		}
		return v.node.AwaitBack(r, true, v.limit())
	}}, nil
}

func (v *Visit) powerCycle(r *run.Run, cycle *machine.PowerCycle) error {
	if err := cycle.Off(r); err != nil {
		return err
	}
	if !cycle.WasStarted() && v.ranOn == nil {
		if err := v.node.AwaitDown(r); api.IsType(err, api.TimedOut) {
			v.ranOn = api.Errorf(api.IdentityMismatch, "node %s ran on while the BMC of %s said that it was off, so that BMC switches another machine", v.before.Name, v.machine.Hostname).
				WithHint("that machine has been powered on again. Abandon the run, use `slipway node return`, and correct the power settings in MAAS")
		} else if err != nil {
			return err
		}
	}
	return cmp.Or(cycle.On(r), v.ranOn)
}

// planReinstall is an evacuation and then a deployment, with the old node's record removed while the machine is off.
func (v *Visit) planReinstall(r *run.Run) (Work, error) {
	if v.before.Talos {
		return Work{}, api.Errorf(api.UpgradeRefused, "%s runs Talos, which slipway does not install through MAAS", v.before.Name).
			WithHint("use upgrade; or `slipway cluster scale-down` and `scale-up`, or `cluster replace`")
	}
	nodes, err := v.proveMachine(r)
	if err != nil {
		return Work{}, err
	}
	v.out.Machine = &api.DeployOutput{}
	deployment, err := v.machine.PlanDeployment(r, &api.DeployInput{Deploy: *v.in.Reinstall, Reinstall: true}, v.out.Machine)
	r.BindNode(v.before.Name, v.before.Installation)
	if err != nil {
		return Work{}, err
	}
	if err := v.requireUserData(r); err != nil {
		return Work{}, err
	}
	if _, err := deployment.PlanLayout(r); err != nil {
		return Work{}, err
	}
	evacuate, err := nodes.PlanEvacuation(r, deployment.Found(), true, &v.out.Evacuated)
	if err != nil {
		return Work{}, err
	}
	wanted := &api.Join{System: v.before.System, Connection: r.Connection(), Timeout: api.Duration(v.limit())}
	join, err := find.PlanJoin(r, &v.machine, wanted, true, &v.out.Machine.Node)
	if err != nil {
		return Work{}, err
	}
	if v.before.Closed && !v.closedByUs(r) {
		return Work{}, v.errClosedByOther().WithHint("the new node would join in service; if that is fine, first run `%s`", v.before.Reopen)
	}
	return Work{Drain: slices.Concat(evacuate.Drain, evacuate.BeforeEraseChecks, evacuate.LeaveClusters), replaces: true, Steps: slices.Concat(
		run.GuardFirstChange(evacuate.RequireStillOut, deployment.Release()),
		run.AfterLast(evacuate.Purge, func() { v.out.BootID = "" }),
		run.AfterLast(deployment.Deploy(), func() { v.out.Worked = true }),
		run.AfterLast(join.Await(), func() { v.out.Returned = true }),
	)}, nil
}

// requireUserData keeps a reinstall from leaving out what made the machine a node. It is not reused, since its join token may have run out.
func (v *Visit) requireUserData(r *run.Run) error {
	if !v.in.Reinstall.UserData.IsZero() || v.machine.Status != maas.Deployed {
		return nil
	}
	had, err := run.Do(r, maas.HasUserData, v.machine.SystemID)
	if had {
		return api.Errorf(api.InvalidInput, "reinstall.user_data: %s was deployed with user data, and would probably not join without", v.machine.Hostname).
			WithHint("give it with --user-data FILE; an image that joins by itself can have one with only `#cloud-config`")
	}
	return err
}

func (v *Visit) successor() *api.JoinedNode {
	if v.out.Machine == nil {
		return nil
	}
	return v.out.Machine.Node
}
