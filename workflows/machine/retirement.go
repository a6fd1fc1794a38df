package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Retirement builds the steps that take a machine out of MAAS.
type Retirement struct {
	// Found is what MAAS and the BMC told the plan.
	Found   maas.RetirementPlan
	machine *Machine
	request maas.Retirement
	out     *api.DecommissionOutput
	erased  bool
	wipes   []api.DeviceWipe
}

// PlanRetirement checks that the machine may go, and starts the report. It returns nil if the machine has just been deleted.
func (m *Machine) PlanRetirement(r *run.Run, request maas.Retirement, out *api.DecommissionOutput) (*Retirement, error) {
	request.SystemID = m.SystemID
	found, err := run.Do(r, maas.PlanDecommission, request)
	if err != nil || found.Row.SystemID == "" {
		return nil, err
	}
	if err := m.requireAsPlanned(r, found.Row); err != nil {
		return nil, err
	}
	m.bindBMC(r, found.BMC)
	*out = api.DecommissionOutput{
		SystemID: m.SystemID, Hostname: m.Hostname, Serials: m.Serials.Known(), MACs: found.MACs, Disks: found.Disks, EraseAsked: request.Erase,
	}
	m.saveEvidence(r, &out.Evidence)
	t := &Retirement{Found: found, machine: m, request: request, out: out}
	t.warn(r)
	return t, nil
}

// warn says where the machine will be left otherwise than a decommission usually leaves it.
func (t *Retirement) warn(r *run.Run) {
	name := t.machine.Hostname
	if t.request.RecordOnly {
		r.Warn("%s is neither erased nor powered off: it keeps its data, and if it runs, it runs on with addresses that MAAS may give to others", name)
		return
	}
	if !t.eraseWanted() {
		r.Warn("the disks of %s are not erased", name)
	}
	if t.machine.PowerType == api.PowerManual {
		r.Warn("%s has manual power, so slipway cannot confirm that it is off; if it boots without a record, it enlists itself again", name)
	}
}

func (t *Retirement) eraseWanted() bool {
	return t.request.Erase != api.EraseNone || t.Found.SiteErases
}

// Erases reports whether MAAS will erase the disks.
func (t *Retirement) Erases() bool { return t.Found.Release && t.eraseWanted() }

// Release releases the machine and erases its disks, after any release that is under way.
func (t *Retirement) Release() []run.Step {
	switch {
	case !t.Found.Release:
		return nil
	case t.machine.Status.In(maas.Releasing, maas.DiskErasing):
		return []run.Step{t.awaitIdle(), t.release()}
	default:
		return []run.Step{t.release()}
	}
}

func (t *Retirement) awaitIdle() run.Step {
	m := t.machine
	return run.Step{
		Name: "await-release", Summary: "Wait for the release of " + m.Hostname + " that is under way",
		Guard: func(r *run.Run) error {
			row, err := run.Wait(r, maas.AwaitIdle, "that release to end", m.SystemID)
			if err == nil && row.Status == maas.New {
				// It had not passed commissioning, so nothing can release it again.
				return api.Errorf(api.ChangedMeanwhile, "the release left %s in status New", m.Hostname).WithHint("start the run again")
			}
			return err
		},
	}
}

func (t *Retirement) release() run.Step {
	m, erase := t.machine, t.request.Erase
	summary := fmt.Sprintf("Release %s and erase its disks (%s)", m.Hostname, erase)
	details := run.Details{"status: " + m.StatusName}
	details.Add("owner", m.Owner)
	switch {
	case t.Found.SiteErases:
		summary = "Release " + m.Hostname + " and erase its disks"
		details = append(details, "this site erases every released machine, by its own method")
	case erase == api.EraseNone:
		summary = "Release " + m.Hostname
	}
	details.Add("release scripts", strings.Join(t.request.Scripts, ", "))
	if t.eraseWanted() {
		details = append(details, describeDisks(t.Found.Disks)...)
	}
	l := &release{machine: m, erase: erase, scripts: t.request.Scripts, siteErases: t.Found.SiteErases}
	return run.Step{
		Name: "release", Summary: summary, Details: details, Irreversible: true,
		Leftover: m.Hostname + " is still in MAAS, and its disks may still hold data",
		Resolve:  l.prepare,
		Do: func(r *run.Run) error {
			t.out.ReleaseStartedAt = cmp.Or(t.out.ReleaseStartedAt, r.Now())
			request, began := *l.request, r.Now()
			done, err := l.do(r)
			if err != nil {
				t.noteFailure(r, request, began, err)
				return err
			}
			t.out.EraseDone, t.out.ReleaseEndedAt = done.Erase, r.Now()
			t.erased, t.wipes = done.Erase != api.EraseNone && !done.Unproven, done.Wipes
			t.vouch(true)
			return nil
		},
		Undo: m.giveBack,
	}
}

// maxFailedErases bounds the output, which the memo of a stuck run holds.
const maxFailedErases = 20

// noteFailure keeps a failed release for the receipt, with what the wipe script said of each disk.
func (t *Retirement) noteFailure(r *run.Run, request maas.ReleaseRequest, began time.Time, err error) {
	kept := t.out.FailedErases[max(len(t.out.FailedErases)-maxFailedErases+1, 0):]
	t.out.FailedErases = append(kept, api.FailedErase{StartedAt: began, EndedAt: r.Now(), Cause: text.Clip(err.Error(), 600)})
	t.out.Wipes = nil
	if api.IsType(err, api.EraseFailed) && r.LeavesReceipt() {
		t.out.Wipes, _ = run.Do(r, maas.ReadWipes, request) // without them, each disk is unconfirmed
	}
}

// vouch puts the erase into the output, or withdraws it.
func (t *Retirement) vouch(holds bool) {
	t.out.Erased, t.out.Wipes = t.erased && holds, slices.Clone(t.wipes)
	for i, wipe := range t.out.Wipes {
		if !holds && wipe.Result == api.DiskErased {
			t.out.Wipes[i] = api.DeviceWipe{Name: wipe.Name, Result: api.DiskUnconfirmed, Note: "it was erased, but someone may have used the machine since"}
		}
	}
}

// ifUnchanged runs an activity that first checks the row. The receipt does not vouch for disks that someone may have used since.
func (t *Retirement) ifUnchanged(r *run.Run, activity task.Def[maas.Row, task.None]) error {
	_, err := run.Do(r, activity, t.machine.Row)
	if err == nil || api.IsType(err, api.ChangedMeanwhile) {
		t.vouch(err == nil)
	}
	return err
}

// RequireUnchanged fails if someone has taken, renamed or locked the machine since the run last saw it.
func (t *Retirement) RequireUnchanged(r *run.Run) error { return t.ifUnchanged(r, maas.CheckUnchanged) }

// PowerOff has the BMC confirm that the machine is off, if there is a BMC to ask.
func (t *Retirement) PowerOff() []run.Step {
	t.out.PoweredOff = t.Found.Power == maas.Off && !t.Found.Release && t.request.KeepRecord
	if t.Found.Power == "" || t.out.PoweredOff {
		return nil
	}
	return []run.Step{{
		Name: "power-off", Summary: "Make sure that " + t.machine.Hostname + " is powered off", Forward: true,
		Guard: t.RequireUnchanged,
		Do: func(r *run.Run) error {
			err := t.ifUnchanged(r, maas.PowerOff)
			if err == nil {
				t.out.PoweredOff, t.out.PoweredOffAt = true, r.Now()
			}
			return err
		},
	}}
}

// DeleteRecord deletes the machine from MAAS, unless its record is to be kept.
func (t *Retirement) DeleteRecord() []run.Step {
	if t.request.KeepRecord {
		return nil
	}
	return []run.Step{{
		Name: "delete-record", Summary: fmt.Sprintf("Delete %s (%s) from MAAS", t.machine.Hostname, t.machine.SystemID), Irreversible: true,
		Guard: t.RequireUnchanged,
		Do: func(r *run.Run) error {
			err := t.ifUnchanged(r, maas.Delete)
			if err == nil {
				t.out.RecordDeleted, t.out.RecordDeletedAt = true, r.Now()
			}
			return untouchedIfTurnedDown(r, err)
		},
	}}
}
