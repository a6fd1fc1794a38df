package evacuation

import (
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows/run"
)

func alive(f topology.Finding) bool { return f.Node.Alive }

// fence makes sure that a dead node is off before its work is given up. One that is only cut off would otherwise
// go on writing to volumes that others now hold. It returns a step that checks that, or one that cuts the power.
func (n Nodes) fence(r *run.Run, power maas.PowerState) (check, cut []run.Step, err error) {
	live, dead := n.found.Where(alive), n.found.Where(func(f topology.Finding) bool { return !alive(f) })
	name := n.machine.Hostname
	switch {
	case n.Any() && power == maas.Off:
		check = []run.Step{{Name: "confirm-off", Summary: "Check that " + name + " is still powered off", Guard: n.requireOff}}
	case len(dead) == 0:
	case len(live) > 0:
		err = api.Errorf(api.MachineNotDead, "%s does not answer, but the machine lives on as %s", dead[0].Node, live[0].Node).
			WithHint("bring the first back, or remove it with its own command; then run this again")
	case !n.in.Evacuate.AllowDead && power == maas.On:
		err = api.Errorf(api.MachineUnreachable, "%s does not answer, although %s is powered on, so it cannot be drained", dead[0].Node, name).
			WithHint("bring it back; or pass --allow-dead (evacuate.allow_dead) to cut its power with whatever still runs on it")
	case !n.in.Evacuate.AllowDead:
		err = api.Errorf(api.MachineUnreachable, "%s does not answer, and there is no BMC to power it off with", dead[0].Node).
			WithHint("make sure that it is powered off, and pass --allow-dead (evacuate.allow_dead)")
	case power == "":
		r.Warn("nothing confirms that %s is off; if it still runs, it may write to volumes that are given to other nodes", name)
	default:
		cut = []run.Step{{
			Name: "cut-power", Summary: "Power off " + name + ", which does not answer, with whatever still runs on it", Irreversible: true,
			Guard: n.requireStillDead,
			Do:    run.Call(maas.PowerOff, n.machine.Row),
		}}
	}
	return check, cut, err
}

func (n Nodes) requireOff(r *run.Run) error {
	state, err := run.Do(r, maas.TestBMC, n.machine.SystemID)
	if state == maas.On {
		return api.Errorf(api.MachineNotDead, "someone has powered %s on since the plan", n.machine.Hostname).
			WithHint("start a new run once it is up")
	}
	return err
}

func (n Nodes) requireStillDead(r *run.Run) error {
	now, err := FindNodes(r, n.machine, n.in)
	if live := now.found.Where(alive); err == nil && len(live) > 0 && !r.StepStarted() {
		return api.Errorf(api.MachineNotDead, "%s answers again", live[0].Node).WithHint("start a new run, which drains it")
	}
	return err
}
