package workflows

import (
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/evacuation"
	"github.com/slipway-dev/slipway/workflows/machine"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Deploy installs an operating system on an enrolled machine, or installs it again.
var Deploy = run.Define(run.Spec[*api.DeployInput, api.DeployOutput]{
	Systems:  []string{maas.System},
	Searches: func(*api.DeployInput) []string { return find.Systems },
	Timeout:  2 * time.Hour,
	New:      func(in *api.DeployInput, out *api.DeployOutput) run.Operation { return &deploy{in: in, out: out} },
})

type deploy struct {
	in      *api.DeployInput
	out     *api.DeployOutput
	machine machine.Machine
}

func (d *deploy) Locks(r *run.Run) ([]run.Lock, error) {
	return d.machine.Find(r, d.in.Machine, d.in.Expect)
}

func (d *deploy) Plan(r *run.Run) ([]run.Step, error) {
	deployment, err := d.machine.PlanDeployment(r, d.in, d.out)
	if err != nil {
		return nil, err
	}
	if deployment.Needed() {
		if err := evacuation.RequireNoNode(r, &d.machine, d.in.AllowNamesake); err != nil {
			return nil, err
		}
	}
	applyLayout, err := deployment.PlanLayout(r)
	if err != nil {
		return nil, err
	}
	join, err := find.PlanJoin(r, &d.machine, d.in.Join, deployment.Needed(), &d.out.Node)
	if err != nil {
		return nil, err
	}
	return run.GuardFirstChange(deployment.RequireUnchanged, slices.Concat(
		deployment.Release(),
		applyLayout,
		deployment.Deploy(),
		join.Await(),
	)), nil
}
