package machine

import (
	"cmp"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

func (m *Machine) testBMC(power api.PowerType, mustBeOff bool) []run.Step {
	if power == api.PowerManual {
		return nil
	}
	name := m.Name()
	return []run.Step{{
		Name: "test-bmc", Summary: "Check that MAAS can reach the BMC of " + name,
		Resolve: func(r *run.Run) error {
			state, err := run.Do(r, maas.TestBMC, m.SystemID)
			if state == maas.On && mustBeOff {
				return api.Errorf(api.MachineInUse, "the machine that the power settings of %s point at is on, and commissioning would restart it", name).
					WithHint("check that they are not another machine's; then power it off, or pass --allow-powered-on (allow_powered_on: true)")
			}
			m.foundOn = state == maas.On
			if m.foundOn {
				r.Warn("%s was powered on; commissioning restarts it", name)
			}
			return err
		},
	}}
}

// commissioning is one commissioning of a machine, with its undo.
type commissioning struct {
	machine *Machine
	request maas.CommissionRequest
	// first is the request as it was before any retry, which is what the undo compares with.
	first *maas.CommissionRequest
	// failed is true when the last try is over, so that a retry starts another.
	failed bool
}

func (c *commissioning) do(r *run.Run) error {
	m := c.machine
	if c.failed {
		if err := m.setRow(run.Do(r, maas.Read, m.SystemID)); err != nil {
			return err
		}
	}
	if c.first == nil || c.failed {
		c.request.SystemID, c.request.Before = m.SystemID, m.Results
	}
	if c.first == nil {
		c.first = new(c.request)
	}
	c.request.Added, m.added = m.added, time.Time{}
	_, err := run.Do(r, maas.Commission, c.request)
	if err == nil {
		what := m.Hostname + " to finish commissioning"
		if m.PowerType == api.PowerManual {
			what = "someone to power on " + m.Hostname + ", and for it to finish commissioning"
		}
		err = m.setRow(run.Wait(r, maas.AwaitCommissioned, what, m.SystemID))
	}
	c.failed = api.IsType(err, api.CommissioningFailed) || api.IsType(err, api.BMCUnreachable)
	return err
}

func (c *commissioning) undo(r *run.Run, wasOn bool) error {
	if c.first == nil {
		return nil
	}
	c.first.WasOn = wasOn
	return run.Call(maas.StopCommissioning, *c.first)(r)
}

func commissioningDetails(options api.Commissioning) []string {
	var details run.Details
	list := func(label string, names []string) {
		if names != nil {
			details.Add(label, cmp.Or(strings.Join(names, ", "), "none"))
		}
	}
	list("scripts", options.Scripts)
	list("tests", options.Tests)
	if options.SkipBMCConfig {
		details.Add("BMC configuration", "skipped")
	}
	return details
}
