package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Enroll adds a machine to MAAS and commissions it, or leaves no trace of it.
var Enroll = run.Define(run.Spec[*api.EnrollInput, api.EnrollOutput]{
	Systems: []string{maas.System},
	// MAAS's own 30 minutes limit only silence, so a live commissioning may take longer.
	Timeout: 2 * time.Hour,
	New:     func(in *api.EnrollInput, out *api.EnrollOutput) run.Operation { return &enroll{in: in, out: out} },
})

type enroll struct {
	in  *api.EnrollInput
	out *api.EnrollOutput
	machine
}

func (e *enroll) Locks(r *run.Run) ([]run.Lock, error) {
	// If the approved machine is no longer the one with this MAC, the plan is refused.
	target, planned := r.ApprovedTarget()
	var err error
	if !planned {
		target.SystemID, err = run.Do(r, maas.FindByMAC, e.in.PXEMACAddress)
	}
	return append(machineLocks(e.in.Hostname, target.SystemID), maasLock("mac", string(e.in.PXEMACAddress))), err
}

func (e *enroll) Plan(r *run.Run) ([]run.Step, error) {
	found, err := run.Do(r, maas.PlanEnrollment, *e.in)
	if err != nil {
		return nil, err
	}
	if err := requireClosed(r, found.LeftBy); err != nil {
		return nil, err
	}
	// A row that a run of the same name and MAC has just made is no danger, as long as nothing is done to it.
	if found.Start != maas.StartEnrolled || e.in.Layout != nil || found.Deploy || len(e.in.Tags) > 0 {
		if err := r.RequireLocked(machineLocks(e.in.Hostname, found.Row.SystemID)...); err != nil {
			return nil, err
		}
	}
	e.Row = found.Row
	target := e.Target()
	if found.Start != maas.StartEnrolled {
		target.Status, target.Serial = "", "" // a machine that is enlisting itself changes both
	}
	r.Bind(target)
	if e.HasOtherSerial(e.in.Serial) {
		return nil, e.errOtherSerial()
	}
	*e.out = api.EnrollOutput{Hostname: e.in.Hostname, SystemID: e.SystemID, Adopted: found.Start == maas.StartAdopted}
	e.saveEvidence(r, &e.out.Evidence)

	var steps []run.Step
	markedBy := found.LeftBy
	switch found.Start {
	case maas.StartFresh:
		steps, markedBy = append(steps, e.create()), r.Owner()
	case maas.StartAdopted, maas.StartLeftover:
		steps = append(steps, e.takeOver(found))
	case maas.StartEnrolled:
		e.out.Status, e.out.Hostname = e.StatusName, e.Hostname
	}
	if found.Start != maas.StartEnrolled {
		if e.in.PowerType != api.PowerManual {
			steps = append(steps, e.testBMC(e.in.Hostname, e.mustBeOff(r, found)))
		}
		steps = append(steps, e.reportingStatus(e.commission(found.Start)))
		if e.in.Serial != "" {
			steps = append(steps, e.checkSerial())
		}
	}
	steps = append(steps, e.tag()...)
	configuring, err := e.configure(r, found)
	if err != nil {
		return nil, err
	}
	steps = append(steps, configuring...)
	if found.Deploy {
		steps = append(steps, e.reportingStatus(e.deploy(e.in.Hostname, *e.in.Deploy)))
	}
	if markedBy != (task.Owner{}) {
		steps = append(steps, e.unmark(markedBy))
	}
	if e.in.KeepOnFailure {
		steps = run.HoldOnFailure(steps)
	}
	return steps, nil
}

// mustBeOff guards against a slip that would restart a machine in service, in settings that are easy to
// confuse or that the plan cannot compare with those of other machines: a VM's name, or a BMC's DNS name.
// A row is on for a reason if it is enlisting itself, or an earlier run started it.
func (e *enroll) mustBeOff(r *run.Run, found maas.Enrollment) bool {
	ownAddress := e.in.PowerType == api.PowerIPMI || e.in.PowerType == api.PowerAMT
	idle := found.Start == maas.StartFresh
	if r.Since(run.SecondEdition) {
		ownAddress = ownAddress && e.in.PowerParameters.Target().IsIP()
		idle = idle || found.Start == maas.StartAdopted && !found.Row.Status.In(maas.Commissioning, maas.Testing)
	}
	return idle && !ownAddress && !e.in.AllowPoweredOn
}

// requireClosed makes sure that a marked row is a leftover. A real run knows by its locks; a dry run has none.
func requireClosed(r *run.Run, owner task.Owner) error {
	if owner == (task.Owner{}) {
		return nil
	}
	open, err := run.Do(r, runs.IsOpen, owner)
	if open {
		return api.Errorf(api.ResourceBusy, "the machine is being enrolled by run %s", owner.ID).WithHint("see that run with `slipway status`")
	}
	return err
}

func (e *enroll) wanted() maas.NewMachine {
	in := e.in
	return maas.NewMachine{MAC: in.PXEMACAddress, Power: in.PowerParameters, Identity: maas.Identity{
		Hostname: in.Hostname, Architecture: in.Architecture, Zone: in.Zone, Pool: in.Pool, Domain: in.Domain, PowerType: in.PowerType,
	}}
}

func (e *enroll) details() []string {
	var details run.Details
	power := e.in.PowerParameters
	details.Add("PXE MAC", string(e.in.PXEMACAddress))
	details.Add("power", strings.TrimSpace(string(e.in.PowerType)+" "+cmp.Or(power.Address, power.QueryURI)))
	details.Add("architecture", e.in.Architecture)
	details.Add("zone", e.in.Zone)
	details.Add("pool", e.in.Pool)
	details.Add("domain", e.in.Domain)
	return details
}

func (e *enroll) create() run.Step {
	return run.Step{
		Name: "create-machine", Summary: "Add " + e.in.Hostname + " to MAAS", Details: e.details(),
		Leftover: fmt.Sprintf("MAAS may have a row for %s (MAC %s) with this run's marker", e.in.Hostname, e.in.PXEMACAddress),
		Do: func(r *run.Run) error {
			e.added = cmp.Or(e.added, r.Now())
			switch err := e.see(run.Do(r, maas.Create, e.wanted())); {
			case api.IsType(err, api.MachineConflict):
				return run.Untouched(err)
			case err != nil:
				return err
			}
			e.out.SystemID = e.SystemID
			r.SetLeftover(fmt.Sprintf("MAAS has a row for %s (%s) with this run's marker", e.Hostname, e.SystemID))
			return nil
		},
		Undo: func(r *run.Run) error {
			return run.Call(maas.DeleteOwn, maas.OwnRow{MAC: e.in.PXEMACAddress, SystemID: e.SystemID})(r)
		},
	}
}

// takeOver corrects a row that this run did not create. Its undo restores the row, and never deletes it.
func (e *enroll) takeOver(found maas.Enrollment) run.Step {
	summary := fmt.Sprintf("Adopt %s (%s) as %s", found.Row.Hostname, e.SystemID, e.in.Hostname)
	if found.Start == maas.StartLeftover {
		summary = fmt.Sprintf("Carry on with %s (%s), left by run %s", found.Row.Hostname, e.SystemID, found.LeftBy.ID)
	}
	var saved *maas.SavedSettings
	return run.Step{
		Name: "adopt-machine", Summary: summary, Details: e.details(),
		Do: func(r *run.Run) error {
			// A machine that is enlisting itself rewrites its own power settings.
			if err := e.see(run.Wait(r, maas.AwaitQuiet, "the commissioning that is under way to end", e.SystemID)); err != nil {
				return err
			}
			if saved == nil {
				settings, err := run.Do(r, maas.SaveSettings, e.SystemID)
				if err != nil {
					return err
				}
				saved = &settings
				r.SetLeftover(fmt.Sprintf("%s, which was named %s, may have this run's name and power settings", e.SystemID, saved.Hostname))
			}
			return e.see(run.Do(r, maas.Correct, maas.Correction{SystemID: e.SystemID, NewMachine: e.wanted()}))
		},
		Undo: func(r *run.Run) error {
			if saved == nil {
				return nil
			}
			return run.Call(maas.RestoreSettings, *saved)(r)
		},
	}
}

func (e *enroll) commission(start maas.Start) run.Step {
	c := &commissioning{machine: &e.machine, request: maas.CommissionRequest{Options: e.in.Commissioning}}
	return run.Step{
		Name: "commission", Summary: "Commission " + e.in.Hostname, Details: commissioningDetails(e.in.Commissioning),
		Leftover: e.in.Hostname + " may be powered on",
		Do:       c.do,
		Undo: func(r *run.Run) error {
			e.out.Status = ""
			if start != maas.StartFresh {
				r.Warn("%s keeps whatever status and hardware details its commissioning gave it", e.SystemID)
			}
			// A leftover that is on was switched on by the run that left it.
			return c.undo(r, e.foundOn && start != maas.StartLeftover)
		},
	}
}

func (e *enroll) checkSerial() run.Step {
	return run.Step{
		Name: "check-serial", Summary: "Check that " + e.in.Hostname + " has the serial " + e.in.Serial,
		Guard: func(r *run.Run) error {
			if e.HasOtherSerial(e.in.Serial) {
				return e.errOtherSerial()
			}
			if e.Serial() == "" {
				r.Warn("commissioning found no serial of %s to compare with %s", e.in.Hostname, e.in.Serial)
			}
			return nil
		},
	}
}

func (e *enroll) errOtherSerial() error {
	return api.Errorf(api.IdentityMismatch, "the machine with MAC %s has the serial %s, not %s", e.in.PXEMACAddress, e.Serial(), e.in.Serial).
		WithHint("the MAC and the BMC are another machine's, or the serial is; check for rows that are crossed")
}

// reportingStatus has the status that a step brings the machine to put into the report.
func (e *enroll) reportingStatus(step run.Step) run.Step {
	do := step.Do
	step.Do = func(r *run.Run) error {
		err := do(r)
		switch {
		case err == nil:
			e.out.Status = e.StatusName
		case r.Since(run.SecondEdition):
			e.out.Status = "" // it is no longer what it was, and the error says what it is
		}
		return err
	}
	return step
}

func (e *enroll) configure(r *run.Run, found maas.Enrollment) ([]run.Step, error) {
	wanted := &configuration{
		machine: &e.machine, name: e.in.Hostname, changes: &e.out.Changes,
		request: maas.LayoutRequest{Layout: e.in.Layout, Deploy: found.Deploy},
	}
	switch {
	case found.Start == maas.StartEnrolled && (e.in.Layout != nil || found.Deploy):
		wanted.request.ReportOnly = e.in.DryRun
		return wanted.stepsNow(r)
	case e.in.Layout != nil:
		return wanted.stepsLater(e.in.Layout.HasNetwork(), e.in.Layout.HasStorage()), nil
	default:
		return nil, nil
	}
}

func (e *enroll) tag() []run.Step {
	missing := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(e.in.Tags))), func(tag string) bool { return slices.Contains(e.Tags, tag) })
	if len(missing) == 0 {
		return nil
	}
	list := strings.Join(missing, ", ")
	tagging := func() maas.Tagging { return maas.Tagging{SystemID: e.SystemID, Tags: missing} }
	return []run.Step{{
		Name: "tag", Summary: "Tag " + e.in.Hostname + " with " + list,
		Leftover: e.in.Hostname + " may have the tags " + list,
		Do:       func(r *run.Run) error { return run.Call(maas.Tag, tagging())(r) },
		Undo: func(r *run.Run) error {
			r.Warn("any of the tags %s that MAAS did not have stay defined, since another machine may use them", list)
			return run.Call(maas.Untag, tagging())(r)
		},
	}}
}

// unmark only goes forward: without its marker, no undo could prove that the row is this run's.
func (e *enroll) unmark(by task.Owner) run.Step {
	return run.Step{
		Name: "remove-marker", Summary: "Take the ownership marker off " + e.in.Hostname, Forward: true,
		Do: func(r *run.Run) error {
			return e.see(run.Do(r, maas.Unmark, maas.Marked{SystemID: e.SystemID, By: by}))
		},
	}
}
