package workflows

import (
	"slices"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/evacuation"
	"github.com/slipway-dev/slipway/workflows/machine"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Decommission takes a machine out of its clusters, releases it, erases it, powers it off and deletes its record.
var Decommission = run.Define(run.Spec[*api.DecommissionInput, api.DecommissionOutput]{
	Systems:  []string{maas.System},
	Searches: func(*api.DecommissionInput) []string { return find.Systems },
	Timeout:  api.DefaultDecommissionTimeout,
	Receipt:  func(*api.DecommissionInput) bool { return true },
	New: func(in *api.DecommissionInput, out *api.DecommissionOutput) run.Operation {
		return &decommission{in: in, out: out}
	},
})

type decommission struct {
	in      *api.DecommissionInput
	out     *api.DecommissionOutput
	machine machine.Machine
	// locked are the machine's nodes that the run has locks for.
	locked evacuation.Nodes
}

func (d *decommission) Locks(r *run.Run) ([]run.Lock, error) {
	locks, err := d.machine.Find(r, d.in.Machine, d.in.Expect)
	if api.IsType(err, api.NotFound) {
		return nil, d.missing(r, err)
	}
	if err != nil || !d.in.Evacuate.On() {
		return locks, err
	}
	d.locked, err = evacuation.FindNodes(r, &d.machine, d.in)
	return append(locks, d.locked.Locks()...), err
}

func (d *decommission) Plan(r *run.Run) ([]run.Step, error) {
	steps, err := d.steps(r)
	if err == nil && len(steps) == 0 {
		d.out.Receipt = "this run did nothing; " + d.seeReceipt()
	}
	return steps, err
}

func (d *decommission) seeReceipt() string {
	return "`slipway receipt " + d.in.Machine + "` shows any earlier decommission"
}

func (d *decommission) steps(r *run.Run) ([]run.Step, error) {
	if d.machine.SystemID == "" {
		return nil, nil
	}
	nodes, err := evacuation.FindNodes(r, &d.machine, d.in)
	if err != nil {
		return nil, err
	}
	if err := nodes.RequireAmong(d.locked); err != nil {
		return nil, err
	}
	retire, err := d.machine.PlanRetirement(r, maas.Retirement{
		Erase: d.in.Erasure(), KeepRecord: d.in.KeepRecord, RecordOnly: d.in.RecordOnly, Scripts: d.in.ReleaseScripts,
		// A node needs no consent: what it is deployed for is known, and is being taken off it.
		AllowDeployed: d.in.AllowDeployed || nodes.Any(),
	}, d.out)
	if err != nil {
		return nil, err
	}
	if retire == nil {
		return nil, d.missing(r, api.Errorf(api.NotFound, "%s has just been deleted from MAAS", d.machine.Hostname))
	}
	evacuate, err := nodes.PlanEvacuation(r, retire.Found, retire.Erases(), &d.out.Evacuated)
	if err != nil {
		return nil, err
	}

	return slices.Concat(
		evacuate.Drain,
		evacuate.BeforeEraseChecks,
		// A drain can take hours, in which someone may lock the machine in MAAS.
		run.GuardPointOfNoReturn(retire.RequireUnchanged, evacuate.LeaveClusters),
		// A node that someone has put back in service must not be erased.
		run.GuardFirstChange(evacuate.RequireStillOut, slices.Concat(
			retire.Release(),
			retire.PowerOff(),
			evacuate.Purge,
			retire.DeleteRecord(),
		)),
	), nil
}

func (d *decommission) missing(r *run.Run, err error) error {
	if !d.in.MissingOK {
		return api.AsError(err).WithHint("if it may be gone already, pass --missing-ok (missing_ok: true); %s", d.seeReceipt())
	}
	if r.Since(run.SecondEdition) {
		r.Warn("%v", err) // a slip in a name looks the same
	}
	return nil
}
