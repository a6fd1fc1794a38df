package maintenance

import (
	"slices"

	"github.com/slipway-dev/slipway/activities/checks"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node/talosnode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Work is what is done to a node, from its drain until it is back.
type Work struct {
	// Prepare comes while the node still serves.
	Prepare []run.Step
	Drain   []run.Step
	// Steps end with the proof that the node is back.
	Steps []run.Step
	// replaces is true if a new node takes its place, which joins in service.
	replaces bool
}

// Needed is false for a node that has been worked on already.
func (w Work) Needed() bool { return len(w.Steps) > 0 }

// PlanWork checks every guard of the work that the input asks for.
func (v *Visit) PlanWork(r *run.Run) (work Work, err error) {
	earlier := r.EarlierWork()
	if rebooted := v.in.Reboot && earlier.BootBefore != "" && earlier.BootBefore != v.before.BootID; v.in.Upgrade == "" && (earlier.Worked || rebooted) {
		r.Warn("an unfinished roll has done its %s, so it is only checked and put back in service; --again does it again", v.in.Work())
		v.out.Worked = true
		return work, nil
	}
	switch {
	case v.in.Reinstall != nil:
		return v.planReinstall(r)
	case v.in.Upgrade != "":
		work, err = v.planUpgrade(r)
	case v.in.Reboot:
		work.Steps, err = v.planReboot(r)
	case v.in.Task != "":
		work.Steps = v.task()
	default:
		work.Steps = v.hold()
	}
	if err != nil || !work.Needed() {
		return work, err
	}
	drain, err := v.node.TakeOut(r, v.in)
	work.Drain = slices.Concat(drain.Cordon, drain.Workloads, drain.SystemJobs)
	return work, err
}

// whileOut makes a step the point from which the run only goes forward. A node that is not back in time leaves it stuck.
func (v *Visit) whileOut(step run.Step) []run.Step {
	step.Forward, step.Leftover, step.Do = true, v.before.Name+" is out of service, and may be down", notBackIfLate(step.Do)
	return v.node.WhileOut(step)
}

func notBackIfLate(work run.Work) run.Work {
	return func(r *run.Run) error {
		err := work(r)
		if api.IsType(err, api.TimedOut) {
			return api.Errorf(api.NotBack, "%v", err).WithHint("look at its console; `retry` waits again, and repeats nothing")
		}
		return err
	}
}

func (v *Visit) awaitBack(r *run.Run) error { return v.node.AwaitBack(r, false, v.limit()) }

func (v *Visit) planUpgrade(r *run.Run) (Work, error) {
	talosNode, isTalos := v.node.(*talosnode.Service)
	if !isTalos {
		return Work{}, api.Errorf(api.UpgradeRefused, "%s does not run Talos", v.before.Name).WithHint("upgrade it with a task, or reinstall it")
	}
	upgrade, err := talosNode.PlanUpgrade(r, v.in, v.limit())
	if err != nil || !upgrade.Needed {
		return Work{}, err
	}
	return Work{Prepare: upgrade.Pull, Steps: append(upgrade.Snapshot, v.whileOut(upgrade.Install)...)}, nil
}

func (v *Visit) planReboot(r *run.Run) ([]run.Step, error) {
	plan := v.planPowerCycle
	if talosNode, isTalos := v.node.(*talosnode.Service); isTalos && talosNode.Answers() {
		plan = func(r *run.Run) (run.Step, error) { return talosNode.PlanReboot(r, v.limit()) }
	}
	step, err := plan(r)
	if err != nil {
		return nil, err
	}
	return v.whileOut(step), nil
}

func (v *Visit) task() []run.Step {
	return v.whileOut(run.Step{
		Name: "task", Summary: "Run the task " + v.in.Task + " for " + v.before.Name + ", and wait until the node is back",
		Do: func(r *run.Run) error {
			if !v.out.Worked {
				request := checks.NodeRequest{Name: v.in.Task, Facts: v.facts(r)}
				if _, err := run.Wait(r, checks.RunTask, "the task "+v.in.Task, request, run.Within(v.programs.TaskTimeout)); err != nil {
					return err
				}
				v.out.Worked = true
			}
			return v.awaitBack(r)
		},
	})
}

// hold can be cancelled until the proceed, which puts the node back as it is. Whoever says proceed says that the work is done.
func (v *Visit) hold() []run.Step {
	name := v.before.Name
	steps := v.node.WhileOut(run.Step{Name: "hold", Summary: "Hold " + name + ", drained, until `slipway proceed`", Do: func(r *run.Run) error {
		err := r.AwaitProceed()
		v.out.Worked = err == nil
		return err
	}})
	back := v.proveBack()
	back.Forward, back.Lock, back.Do, back.Guard = true, steps[len(steps)-1].Lock, notBackIfLate(v.awaitBack), nil
	return append(steps, back)
}

func (v *Visit) proveBack() run.Step {
	name := v.before.Name
	return run.Step{Name: "await-back", Summary: "Wait until " + name + " is back", Leftover: name + " is out of service, and may be down", Guard: v.awaitBack}
}

// facts are for the worker's programs.
func (v *Visit) facts(r *run.Run) api.MaintenanceFacts {
	facts := api.MaintenanceFacts{
		NodeFacts: api.NodeFacts{System: string(v.before.System), Connection: r.Connection(), Name: v.before.Name},
		Work:      v.in.Work(), Addresses: append([]string{}, v.before.Marks.Addresses...), ControlPlane: v.before.ControlPlane,
	}
	if v.before.System == api.Nomad {
		facts.ID = v.before.ID
	}
	if successor := v.successor(); successor != nil {
		facts.Name, facts.ID, facts.Addresses = successor.Name, successor.ID, append([]string{}, v.out.Machine.Addresses...)
	}
	return facts
}
