package machine

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Enrollment builds the steps that give a machine its row in MAAS and commission it.
type Enrollment struct {
	machine *Machine
	in      *api.EnrollInput
	out     *api.EnrollOutput
	found   maas.Enrollment
}

// PlanEnrollment finds out what MAAS has of the machine, and starts the report.
func (m *Machine) PlanEnrollment(r *run.Run, in *api.EnrollInput, out *api.EnrollOutput) (*Enrollment, error) {
	found, err := run.Do(r, maas.PlanEnrollment, *in)
	if err != nil {
		return nil, err
	}
	if err := requireClosed(r, found.LeftBy); err != nil {
		return nil, err
	}
	e := &Enrollment{machine: m, in: in, out: out, found: found}
	// A row that a run of the same name and MAC has just made is no danger, as long as nothing is done to it.
	if !e.Enrolled() || in.Layout != nil || found.Deploy || len(in.Tags) > 0 {
		if err := r.RequireLocked(Locks(in.Hostname, found.Row.SystemID)...); err != nil {
			return nil, err
		}
	}
	m.Row, m.newName = found.Row, in.Hostname
	m.report = func(row maas.Row) {
		out.Status, out.Addresses = row.StatusName, nil
		// Before a deployment, a machine has only the address that commissioning borrowed.
		if row.Status == maas.Deployed {
			out.Addresses = row.Addresses
		}
	}
	target := m.Target()
	if !e.Enrolled() {
		target.Status, target.Serial = "", "" // a machine that is enlisting itself changes both
	}
	r.Bind(target)
	r.Switches(found.Switches)
	if found.Unqueryable && e.mustBeOff(r) {
		return nil, api.Errorf(api.MachineInUse, "MAAS cannot ask a machine of power type %s whether it is on, and commissioning would restart it", in.PowerType).
			WithHint("check that the power settings are not another machine's; then pass --allow-powered-on (allow_powered_on: true)")
	}
	if m.HasOtherSerial(in.Serial) {
		return nil, e.errOtherSerial()
	}
	*out = api.EnrollOutput{Hostname: in.Hostname, SystemID: m.SystemID, Adopted: found.Start == maas.StartAdopted}
	if e.Enrolled() {
		out.Hostname = m.Hostname
		m.report(m.Row)
	}
	m.saveEvidence(r, &out.Evidence)
	return e, nil
}

// requireClosed makes sure that a marked row is a leftover. A real run knows by its locks; a dry run has none.
func requireClosed(r *run.Run, owner task.Owner) error {
	if owner == (task.Owner{}) {
		return nil
	}
	open, err := run.Do(r, runs.IsOpen, owner)
	if open {
		return api.Errorf(api.ResourceBusy, "the machine is being enrolled by run %s", owner.ID).
			WithHint("see that run with `slipway status %s`", text.Shell(owner.ID))
	}
	return err
}

// Enrolled is true if MAAS has the machine, commissioned, already.
func (e *Enrollment) Enrolled() bool { return e.found.Start == maas.StartEnrolled }

// ToDeploy returns what the input asks to have deployed, unless the machine runs it already.
func (e *Enrollment) ToDeploy() *api.Deploy {
	if !e.found.Deploy {
		return nil
	}
	return e.in.Deploy
}

// AddRow creates the machine's row, or takes over the one that is there.
func (e *Enrollment) AddRow() []run.Step {
	switch e.found.Start {
	case maas.StartFresh:
		return []run.Step{e.create()}
	case maas.StartAdopted, maas.StartLeftover:
		return []run.Step{e.takeOver()}
	default:
		return nil
	}
}

func (e *Enrollment) wanted() maas.NewMachine {
	in := e.in
	return maas.NewMachine{MAC: in.PXEMACAddress, Power: in.PowerParameters, Identity: maas.Identity{
		Hostname: in.Hostname, Architecture: in.Architecture, Zone: in.Zone, Pool: in.Pool, Domain: in.Domain, PowerType: in.PowerType,
	}}
}

func (e *Enrollment) details() []string {
	var details run.Details
	power := e.in.PowerParameters
	details.Add("PXE MAC", string(e.in.PXEMACAddress))
	details.Add("power", strings.TrimSpace(string(e.in.PowerType)+" "+cmp.Or(power.Address, power.QueryURI, power.OSAuthURL)))
	unit := []string{
		power.VMName, power.VMUUID, power.NovaID, power.NodeOutlet, power.OutletID, power.UUID,
		power.ServerName, power.LPAR, power.PartitionName, power.HWAddress, power.BladeID, power.SystemID,
	}
	details.Add("power unit", strings.Join(strings.Fields(strings.Join(unit, " ")), " "))
	details.Add("architecture", e.in.Architecture)
	details.Add("zone", e.in.Zone)
	details.Add("pool", e.in.Pool)
	details.Add("domain", e.in.Domain)
	return details
}

func (e *Enrollment) create() run.Step {
	m := e.machine
	return run.Step{
		Name: "create-machine", Summary: "Add " + e.in.Hostname + " to MAAS", Details: e.details(),
		Leftover: fmt.Sprintf("MAAS may have a row for %s (%s) with this run's marker", e.in.Hostname, e.in.KnownBy()),
		Do: func(r *run.Run) error {
			m.added = cmp.Or(m.added, r.Now())
			switch err := m.setRow(run.Do(r, maas.Create, e.wanted())); {
			case api.IsType(err, api.MachineConflict):
				return run.Untouched(err)
			case err != nil:
				return err
			}
			e.out.SystemID = m.SystemID
			r.SetLeftover(fmt.Sprintf("MAAS has a row for %s (%s) with this run's marker", m.Hostname, m.SystemID))
			return nil
		},
		Undo: run.CallWith(maas.DeleteOwn, func() maas.OwnRow {
			return maas.OwnRow{MAC: e.in.PXEMACAddress, Hostname: e.in.Hostname, SystemID: m.SystemID}
		}),
	}
}

// takeOver corrects a row that this run did not create. Its undo restores the row, and never deletes it.
func (e *Enrollment) takeOver() run.Step {
	m := e.machine
	summary := fmt.Sprintf("Adopt %s (%s) as %s", m.Hostname, m.SystemID, e.in.Hostname)
	if e.found.Start == maas.StartLeftover {
		summary = fmt.Sprintf("Carry on with %s (%s), left by run %s", m.Hostname, m.SystemID, e.found.LeftBy.ID)
	}
	var saved *maas.SavedSettings
	return run.Step{
		Name: "adopt-machine", Summary: summary, Details: e.details(),
		Do: func(r *run.Run) error {
			// A machine that is enlisting itself rewrites its own power settings.
			if err := m.setRow(run.Wait(r, maas.AwaitQuiet, "the commissioning that is under way to end", m.SystemID)); err != nil {
				return err
			}
			if saved == nil {
				settings, err := run.Do(r, maas.SaveSettings, m.SystemID)
				if err != nil {
					return err
				}
				saved = &settings
				r.SetLeftover(fmt.Sprintf("%s, which was named %s, may have this run's name and power settings", m.SystemID, saved.Hostname))
			}
			return m.setRow(run.Do(r, maas.Correct, maas.Correction{SystemID: m.SystemID, NewMachine: e.wanted()}))
		},
		Undo: func(r *run.Run) error {
			if saved == nil {
				return nil
			}
			return run.Call(maas.RestoreSettings, *saved)(r)
		},
	}
}

// TestBMC proves the power settings before a commissioning relies on them.
func (e *Enrollment) TestBMC(r *run.Run) []run.Step {
	if e.Enrolled() || e.found.Unqueryable {
		return nil
	}
	return e.machine.testBMC(e.in.PowerType, e.mustBeOff(r))
}

// mustBeOff guards against a slip that would restart a machine in service, in settings that are easy to
// confuse or that the plan cannot compare with those of other machines: a VM's name, or a BMC's DNS name.
// With no MAC to disagree with it, a wrong address would even enroll the machine that it reaches.
// A row is on for a reason if it is enlisting itself, or an earlier run started it.
func (e *Enrollment) mustBeOff(r *run.Run) bool {
	ownAddress := e.in.PowerType == api.PowerIPMI || e.in.PowerType == api.PowerAMT
	idle := e.found.Start == maas.StartFresh
	if r.Since(run.SecondEdition) {
		ownAddress = ownAddress && e.in.PowerParameters.Target().IsIP()
		idle = idle || e.found.Start == maas.StartAdopted && !e.found.Row.Status.In(maas.Commissioning, maas.Testing)
	}
	return idle && (!ownAddress || e.in.PXEMACAddress == "") && !e.in.AllowPoweredOn
}

// Commission has MAAS find and test the hardware.
func (e *Enrollment) Commission() []run.Step {
	if e.Enrolled() {
		return nil
	}
	m := e.machine
	c := &commissioning{machine: m, request: maas.CommissionRequest{Options: e.in.Commissioning}}
	return []run.Step{{
		Name: "commission", Summary: "Commission " + e.in.Hostname, Details: commissioningDetails(e.in.Commissioning),
		Leftover: e.in.Hostname + " may be powered on",
		Do:       func(r *run.Run) error { return m.reportStatus(r, c.do(r)) },
		Undo: func(r *run.Run) error {
			e.out.Status = ""
			if e.found.Start != maas.StartFresh {
				r.Warn("%s keeps whatever status and hardware details its commissioning gave it", m.SystemID)
			}
			// A leftover that is on was switched on by the run that left it.
			return c.undo(r, m.foundOn && e.found.Start != maas.StartLeftover)
		},
	}}
}

// CheckSerial compares the serial that commissioning has found with the input's.
func (e *Enrollment) CheckSerial() []run.Step {
	if e.Enrolled() || e.in.Serial == "" {
		return nil
	}
	return []run.Step{{
		Name: "check-serial", Summary: "Check that " + e.in.Hostname + " has the serial " + e.in.Serial,
		Guard: func(r *run.Run) error {
			if e.machine.HasOtherSerial(e.in.Serial) {
				return e.errOtherSerial()
			}
			if e.machine.Serial() == "" {
				r.Warn("commissioning found no serial of %s to compare with %s", e.in.Hostname, e.in.Serial)
			}
			return nil
		},
	}}
}

func (e *Enrollment) errOtherSerial() error {
	return api.Errorf(api.IdentityMismatch, "the machine with %s has the serial %s, not %s", e.in.KnownBy(), e.machine.Serial(), e.in.Serial).
		WithHint("the MAC and the BMC are another machine's, or the serial is; check for rows that are crossed")
}

// RemoveMarker only goes forward: without its marker, no undo could prove that the row is this run's.
func (e *Enrollment) RemoveMarker(r *run.Run) []run.Step {
	by := e.found.LeftBy
	if e.found.Start == maas.StartFresh {
		by = r.Owner()
	}
	if by == (task.Owner{}) {
		return nil
	}
	return []run.Step{{
		Name: "remove-marker", Summary: "Take the ownership marker off " + e.in.Hostname, Forward: true,
		Do: func(r *run.Run) error {
			return e.machine.setRow(run.Do(r, maas.Unmark, maas.Marked{SystemID: e.machine.SystemID, By: by}))
		},
	}}
}
