package machine

import (
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Update builds the steps that change what MAAS stores of a machine.
type Update struct {
	machine *Machine
	in      *api.UpdateInput
	out     *api.UpdateOutput
	found   maas.UpdatePlan
}

// PlanUpdate compares the machine with the input, and starts the report.
func (m *Machine) PlanUpdate(r *run.Run, in *api.UpdateInput, out *api.UpdateOutput) (*Update, error) {
	// A run that may have waited, for a lock or for a person, must look again.
	found, err := run.Do(r, maas.PlanUpdate, maas.UpdateRequest{Input: *in, Seen: m.Row, JustSeen: !m.planned && in.WaitForLock == 0})
	if err != nil {
		return nil, err
	}
	m.Row, m.planned = found.Row, true
	// An update is for a machine in any status, so its approval outlasts a change of that.
	r.Bind(api.Target{SystemID: m.SystemID, Hostname: m.Hostname, Serial: m.Serial()})
	*out = api.UpdateOutput{SystemID: m.SystemID, Hostname: m.Hostname}
	m.report = func(maas.Row) { out.Hostname = m.Hostname }
	if found.Power != nil {
		r.Switches(found.Power.Switches)
		out.Changes, out.SharedWith = found.Power.Changes, found.Power.SharedWith
	}
	for _, change := range found.Settings {
		out.Changes = append(out.Changes, change.String())
	}
	for _, tag := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(in.Tags, in.RemoveTags)))) {
		switch has, wanted := slices.Contains(m.Tags, tag), slices.Contains(in.Tags, tag); {
		case wanted && !has:
			out.Changes = append(out.Changes, "+ tag "+tag)
		case has && !wanted:
			out.Changes = append(out.Changes, "- tag "+tag)
		}
	}
	return &Update{machine: m, in: in, out: out, found: found}, nil
}

// Renames reports whether the machine's name in DNS changes.
func (u *Update) Renames() bool {
	return len(u.machine.Diff(maas.Wanted{Hostname: u.in.NewHostname, Domain: u.in.Domain})) > 0
}

// ChangeSettings changes the name, the domain, the zone, the pool and the oldest kernel.
func (u *Update) ChangeSettings() []run.Step { return u.machine.changeSettings(maas.WantedBy(*u.in)) }

// ChangePower stores the new power settings, and proves them by asking the BMC. If it does not answer, the old ones are put back.
func (u *Update) ChangePower() []run.Step {
	plan, m := u.found.Power, u.machine
	if plan == nil {
		return nil
	}
	details := run.Details(slices.Clone(plan.Changes))
	details.Add("the same BMC, and so the new password, also serves", strings.Join(plan.SharedWith, ", "))
	details = append(details, "this changes what MAAS stores, not the BMC itself")
	summary := "Change the power settings that MAAS has for " + m.Hostname
	if plan.Provable {
		summary += ", and check that it reaches the BMC with them"
	} else {
		details = append(details, "MAAS cannot query this power type, so nothing proves the settings")
	}
	change := maas.PowerChange{Type: u.in.PowerType, Parameters: u.in.PowerParameters, Planned: *plan}
	revert := run.CallWith(maas.RevertPower, func() maas.PowerChange { return change })
	reverted := false
	step := run.Step{
		Name: "change-power", Summary: summary, Details: details,
		Leftover: "MAAS may have this run's power settings for " + m.Hostname + ", or none",
		Resolve: func(r *run.Run) (err error) {
			if !r.StepStarted() {
				change.Saved, err = run.Do(r, maas.SaveSettings, m.SystemID)
			}
			return err
		},
		Do: func(r *run.Run) error {
			reverted = false
			if _, err := run.Do(r, maas.ChangePower, change); err != nil || !plan.Provable {
				return err
			}
			err := u.provePower(r)
			// At once, under the lock, or another machine of the chassis would save the wrong password as the one to go back to.
			reverted = api.IsType(err, api.BMCUnreachable) && revert(r) == nil
			return err
		},
		Undo: func(r *run.Run) error {
			u.out.PowerState = ""
			if reverted {
				return nil
			}
			return revert(r)
		},
	}
	if plan.Chassis != "" {
		step.Lock = run.Lock{System: maas.System, Kind: "chassis", Name: plan.Chassis}
	}
	return []run.Step{step}
}

func (u *Update) provePower(r *run.Run) error {
	state, err := run.Do(r, maas.TestBMC, u.machine.SystemID)
	if api.IsType(err, api.BMCUnreachable) {
		return api.AsError(err).WithHint("slipway changes only what MAAS stores: set a new password or address on the BMC first, then run this again")
	}
	if was := u.found.Power.StateBefore; err == nil && was != "" && was != state {
		r.Warn("the BMC at the new address says that %s is %s, and MAAS had it as %s; make sure that it is this machine's", u.machine.Hostname, state, was)
	}
	u.out.PowerState = string(state)
	return err
}
