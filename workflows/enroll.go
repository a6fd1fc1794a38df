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

// Enroll adds a machine to MAAS and commissions it, or leaves no trace of it.
var Enroll = run.Define(run.Spec[*api.EnrollInput, api.EnrollOutput]{
	Systems: []string{maas.System},
	Searches: func(in *api.EnrollInput) []string {
		if in.Join == nil {
			return nil
		}
		return find.Systems
	},
	// MAAS's own 30 minutes limit only silence, so a live commissioning may take longer.
	Timeout: 2 * time.Hour,
	New:     func(in *api.EnrollInput, out *api.EnrollOutput) run.Operation { return &enroll{in: in, out: out} },
})

type enroll struct {
	in      *api.EnrollInput
	out     *api.EnrollOutput
	machine machine.Machine
}

func (e *enroll) Locks(r *run.Run) (locks []run.Lock, err error) {
	// If the approved machine is no longer the one with this MAC, the plan is refused.
	target, planned := r.ApprovedTarget()
	hardware := machine.Lock("mac", string(e.in.PXEMACAddress))
	if e.in.PXEMACAddress == "" {
		hardware = machine.Lock("bmc", e.in.PowerParameters.Target().Address)
	}
	switch {
	case planned:
	case e.in.PXEMACAddress == "":
		target.SystemID, err = run.Do(r, maas.FindByBMC, *e.in)
	default:
		target.SystemID, err = run.Do(r, maas.FindByMAC, e.in.PXEMACAddress)
	}
	return append(machine.Locks(e.in.Hostname, target.SystemID), hardware), err
}

func (e *enroll) Plan(r *run.Run) ([]run.Step, error) {
	enrollment, err := e.machine.PlanEnrollment(r, e.in, e.out)
	if err != nil {
		return nil, err
	}
	applyLayout, err := e.planLayout(r, enrollment)
	if err != nil {
		return nil, err
	}
	join, err := find.PlanJoin(r, &e.machine, e.in.Join, enrollment.ToDeploy() != nil, &e.out.Node)
	if err != nil {
		return nil, err
	}
	deploy, err := e.planDeploy(r, enrollment, join)
	if err != nil {
		return nil, err
	}
	steps := slices.Concat(
		enrollment.AddRow(),
		enrollment.TestBMC(r),
		enrollment.Commission(),
		enrollment.CheckSerial(),
		e.machine.Tag(e.in.Tags),
		applyLayout,
		deploy,
		enrollment.RemoveMarker(r),
		join.Await(),
	)
	if e.in.KeepOnFailure {
		steps = run.HoldOnFailure(steps)
	}
	return steps, nil
}

func (e *enroll) planLayout(r *run.Run, enrollment *machine.Enrollment) ([]run.Step, error) {
	request := maas.LayoutRequest{Layout: e.in.Layout, Deploy: enrollment.ToDeploy() != nil}
	request.InMemory = request.Deploy && e.in.Deploy.Ephemeral
	if enrollment.Enrolled() && (request.Layout != nil || request.Deploy) {
		request.ReportOnly = e.in.DryRun
		return e.machine.ApplyLayout(r, request, &e.out.Changes)
	}
	return e.machine.ApplyLayoutLater(&request, &e.out.Changes), nil
}

// planDeploy refuses to deploy, for a join, hardware that is a node already: that node would pass for the new one.
func (e *enroll) planDeploy(r *run.Run, enrollment *machine.Enrollment, join *find.Join) ([]run.Step, error) {
	steps := e.machine.Deploy(enrollment.ToDeploy(), nil)
	mayJoin := func(r *run.Run) error {
		if err := evacuation.RequireNoNode(r, &e.machine, e.in.AllowNamesake); err != nil {
			return err
		}
		return join.RequireProvable(r)
	}
	switch {
	case e.in.Join == nil || len(steps) == 0:
		return steps, nil
	case enrollment.Enrolled():
		return steps, mayJoin(r)
	default:
		return run.GuardFirstChange(mayJoin, steps), nil // only commissioning tells what the hardware is
	}
}
