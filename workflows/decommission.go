package workflows

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Decommission takes a machine out of its clusters, releases it, erases it, powers it off and deletes its record.
var Decommission = run.Define(run.Spec[*api.DecommissionInput, api.DecommissionOutput]{
	Systems:  []string{maas.System},
	Searches: func(*api.DecommissionInput) []string { return schedulers },
	Timeout:  api.DefaultDecommissionTimeout,
	New: func(in *api.DecommissionInput, out *api.DecommissionOutput) run.Operation {
		return &decommission{in: in, out: out}
	},
})

type decommission struct {
	in  *api.DecommissionInput
	out *api.DecommissionOutput
	machine
	// locked are the keys of the machine's nodes that the run has locks for.
	locked []string
	// planned is true once Row is the machine that a plan was made for.
	planned bool
	erased  bool
}

func (d *decommission) Locks(r *run.Run) ([]run.Lock, error) {
	locks, err := d.find(r, d.in.Machine, d.in.Expect)
	if api.IsType(err, api.NotFound) {
		return nil, d.missing(r, err)
	}
	if err != nil || !d.in.Evacuate.On() {
		return locks, err
	}
	e, err := d.search(r)
	d.locked = e.keys()
	return append(locks, e.locks()...), err
}

func (d *decommission) missing(r *run.Run, err error) error {
	if d.in.MissingOK {
		if r.Since(run.SecondEdition) {
			r.Warn("%v", err) // a slip in a name looks the same
		}
		return nil
	}
	return api.AsError(err).WithHint("if it may be gone already, pass --missing-ok (missing_ok: true)")
}

func (d *decommission) Plan(r *run.Run) ([]run.Step, error) {
	if d.SystemID == "" {
		return nil, nil
	}
	e, err := d.search(r)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(e.nodes, func(n sighting) bool { return !slices.Contains(d.locked, n.key()) }); i >= 0 {
		return nil, api.Errorf(api.ChangedMeanwhile, "%s has become %s since the run began", d.Hostname, e.nodes[i]).WithHint("start the run again")
	}
	erase := d.in.Erasure()
	found, err := run.Do(r, maas.PlanDecommission, maas.Retirement{
		SystemID: d.SystemID, Erase: erase, KeepRecord: d.in.KeepRecord, RecordOnly: d.in.RecordOnly,
		// What a node is deployed for is known, and is being taken off it.
		AllowDeployed: d.in.AllowDeployed || len(e.nodes) > 0,
	})
	if err != nil {
		return nil, err
	}
	if found.Row.SystemID == "" {
		return nil, d.missing(r, api.Errorf(api.NotFound, "%s has just been deleted from MAAS", d.Hostname))
	}
	if d.planned && r.Since(run.SecondEdition) {
		if err := maas.RequireSameMachine(d.Row, found.Row); err != nil {
			return nil, err
		}
	}
	d.Row, d.planned = found.Row, true
	r.Bind(d.Target())
	*d.out = api.DecommissionOutput{SystemID: d.SystemID, Hostname: d.Hostname, MACs: found.MACs, Disks: found.Disks, EraseAsked: erase}
	d.saveEvidence(r, &d.out.Evidence)
	d.warn(r, found)
	if err := e.plan(r, found); err != nil {
		return nil, err
	}

	var steps []run.Step
	if found.Release {
		if d.Status.In(maas.Releasing, maas.DiskErasing) {
			steps = append(steps, d.awaitIdle())
		}
		steps = append(steps, d.release(found))
	}
	if d.out.PoweredOff = found.Power == maas.Off && !found.Release && d.in.KeepRecord; found.Power != "" && !d.out.PoweredOff {
		steps = append(steps, d.powerOff())
	}
	steps = append(steps, e.purges...)
	if !d.in.KeepRecord {
		steps = append(steps, d.deleteRecord())
	}
	e.guard(steps)
	return append(e.leaving, steps...), nil
}

// warn says where the machine will be left otherwise than a decommission usually leaves it.
func (d *decommission) warn(r *run.Run, found maas.RetirementPlan) {
	switch {
	case d.in.RecordOnly:
		r.Warn("%s is neither erased nor powered off: it keeps its data, and if it runs, it runs on with addresses that MAAS may give to others", d.Hostname)
		return
	case d.out.EraseAsked == api.EraseNone && !found.SiteErases:
		r.Warn("the disks of %s are not erased", d.Hostname)
	}
	if d.PowerType == api.PowerManual {
		r.Warn("%s has manual power, so slipway cannot confirm that it is off; if it boots without a record, it enlists itself again", d.Hostname)
	}
}

func (d *decommission) awaitIdle() run.Step {
	return run.Step{
		Name: "await-release", Summary: "Wait for the release of " + d.Hostname + " that is under way",
		Guard: func(r *run.Run) error {
			row, err := run.Wait(r, maas.AwaitIdle, "that release to end", d.SystemID)
			if err == nil && row.Status == maas.New {
				// It had not passed commissioning, so nothing can release it again.
				return api.Errorf(api.ChangedMeanwhile, "the release left %s in status New", d.Hostname).WithHint("start the run again")
			}
			return err
		},
	}
}

func (d *decommission) release(found maas.RetirementPlan) run.Step {
	erase := d.out.EraseAsked
	summary := fmt.Sprintf("Release %s and erase its disks (%s)", d.Hostname, erase)
	details := run.Details{"status: " + d.StatusName}
	details.Add("owner", d.Owner)
	switch {
	case found.SiteErases:
		summary = "Release " + d.Hostname + " and erase its disks"
		details = append(details, "this site erases every released machine, by its own method")
	case erase == api.EraseNone:
		summary = "Release " + d.Hostname
	}
	for _, disk := range found.Disks {
		if erase != api.EraseNone || found.SiteErases {
			details = append(details, fmt.Sprintf("disk %s: %s, %d GB", cmp.Or(disk.Serial, disk.Name), disk.Model, disk.Bytes/1e9))
		}
	}
	l := &release{machine: &d.machine, erase: erase, siteErases: found.SiteErases}
	return run.Step{
		Name: "release", Summary: summary, Details: details, Irreversible: true,
		Leftover: d.Hostname + " is still in MAAS, and its disks may still hold data",
		Guard:    l.prepare,
		Do: func(r *run.Run) error {
			d.out.ReleaseStartedAt = cmp.Or(d.out.ReleaseStartedAt, r.Now())
			done, err := l.do(r)
			if err == nil {
				d.out.EraseDone, d.out.ReleaseEndedAt = done.Erase, r.Now()
				d.erased = done.Erase != api.EraseNone && !done.Unproven
				d.out.Erased = d.erased
			}
			return err
		},
		Undo: d.giveBack,
	}
}

// ifUnchanged runs an activity that first checks the row. The receipt does not vouch for disks that someone may have used since.
func (d *decommission) ifUnchanged(r *run.Run, activity task.Def[maas.Row, task.None]) error {
	_, err := run.Do(r, activity, d.Row)
	if err == nil || api.IsType(err, api.ChangedMeanwhile) {
		d.out.Erased = d.erased && err == nil
	}
	return err
}

func (d *decommission) unchanged(r *run.Run) error { return d.ifUnchanged(r, maas.CheckUnchanged) }

func (d *decommission) powerOff() run.Step {
	return run.Step{
		Name: "power-off", Summary: "Make sure that " + d.Hostname + " is powered off", Forward: true,
		Guard: d.unchanged,
		Do: func(r *run.Run) error {
			err := d.ifUnchanged(r, maas.PowerOff)
			if err == nil {
				d.out.PoweredOff, d.out.PoweredOffAt = true, r.Now()
			}
			return err
		},
	}
}

const deleteRecordStep = "delete-record"

func (d *decommission) deleteRecord() run.Step {
	return run.Step{
		Name: deleteRecordStep, Summary: fmt.Sprintf("Delete %s (%s) from MAAS", d.Hostname, d.SystemID), Irreversible: true,
		Guard: d.unchanged,
		Do: func(r *run.Run) error {
			err := d.ifUnchanged(r, maas.Delete)
			if err == nil {
				d.out.RecordDeleted, d.out.RecordDeletedAt = true, r.Now()
			}
			return untouchedIfTurnedDown(r, err)
		},
	}
}
