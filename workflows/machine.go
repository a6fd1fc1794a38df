package workflows

import (
	"cmp"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// machine is the MAAS machine that a run has in hand, with the steps that several workflows take on one.
type machine struct {
	// Row is the latest that the run has seen. Before a create it has only the hostname.
	maas.Row
	// foundOn is true if the BMC said "on" before the run had told it anything.
	foundOn bool
	// added is when the run began to add the row, until it is first commissioned.
	added time.Time
}

func maasLock(kind, name string) run.Lock {
	return run.Lock{System: maas.System, Site: maas.Site, Kind: kind, Name: name}
}

// machineLocks names a machine by all that is known of it. A machine without a
// row has no system ID, and one that is being renamed has two hostnames, so no one name would do.
func machineLocks(hostname, systemID string) []run.Lock {
	locks := []run.Lock{maasLock("hostname", strings.ToLower(hostname))}
	if systemID != "" {
		locks = append(locks, maasLock("machine", systemID))
	}
	return locks
}

// find resolves the name that an input gives a machine, and returns its locks.
func (m *machine) find(r *run.Run, name string, expected api.Expected) ([]run.Lock, error) {
	var err error
	if expected == (api.Expected{}) {
		err = m.see(run.Do(r, maas.FindMachine, name))
	} else {
		err = m.see(run.Do(r, maas.FindExpected, maas.Expectation{Name: name, Expected: expected}))
	}
	r.Bind(m.Target())
	return machineLocks(m.Hostname, m.SystemID), err
}

// see keeps the row that an activity returned, if it succeeded.
func (m *machine) see(row maas.Row, err error) error {
	if err == nil {
		m.Row = row
	}
	return err
}

// saveEvidence has MAAS's account of any failure put into the report before the undo.
func (m *machine) saveEvidence(r *run.Run, into *api.Evidence) {
	r.OnFailure(func(r *run.Run) {
		if m.SystemID == "" {
			return
		}
		evidence, err := run.Do(r, maas.CollectEvidence, m.SystemID)
		if err != nil {
			r.Warn("MAAS's events and script results could not be saved: %v", err)
			return
		}
		*into = evidence
	}, func() { *into = api.Evidence{} })
}

func (m *machine) testBMC(hostname string, mustBeOff bool) run.Step {
	return run.Step{
		Name: "test-bmc", Summary: "Check that MAAS can reach the BMC of " + hostname,
		Guard: func(r *run.Run) error {
			state, err := run.Do(r, maas.TestBMC, m.SystemID)
			if state == maas.On && mustBeOff {
				return api.Errorf(api.MachineInUse, "the machine that the power settings of %s point at is on, and commissioning would restart it", hostname).
					WithHint("check that they are not another machine's; then power it off, or pass --allow-powered-on (allow_powered_on: true)")
			}
			if m.foundOn = state == maas.On; m.foundOn {
				r.Warn("%s was powered on; commissioning restarts it", hostname)
			}
			return err
		},
	}
}

// untouchedIfTurnedDown keeps a plain refusal by MAAS on this side of the point of no return.
func untouchedIfTurnedDown(r *run.Run, err error) error {
	if r.Since(run.SecondEdition) && (api.IsType(err, api.RequestRejected) || api.IsType(err, api.PermissionDenied)) {
		return run.Untouched(err)
	}
	return err
}

// giveBack is the undo of a deployment or an erase that MAAS turned down, and for which the run had allocated the machine.
func (m *machine) giveBack(r *run.Run) error {
	if m.Status != maas.Ready {
		return nil
	}
	r.SetLeftover(m.Hostname + " is allocated; its disks are as they were")
	return run.Call(maas.GiveBack, m.SystemID)(r)
}

// commissioning is one commissioning of a machine, with its undo.
type commissioning struct {
	*machine
	request maas.CommissionRequest
	// first is the request as it was before any retry, which is what the undo compares with.
	first *maas.CommissionRequest
	// failed is true when the last try is over, so that a retry starts another.
	failed bool
}

func (c *commissioning) do(r *run.Run) error {
	if c.failed {
		if err := c.see(run.Do(r, maas.Read, c.SystemID)); err != nil {
			return err
		}
	}
	if c.first == nil || c.failed {
		c.request.SystemID, c.request.Before = c.SystemID, c.Results
	}
	if c.first == nil {
		c.first = new(c.request)
	}
	c.request.Added, c.added = c.added, time.Time{}
	_, err := run.Do(r, maas.Commission, c.request)
	if err == nil {
		what := c.Hostname + " to finish commissioning"
		if c.PowerType == api.PowerManual {
			what = "someone to power on " + c.Hostname + ", and for it to finish commissioning"
		}
		err = c.see(run.Wait(r, maas.AwaitCommissioned, what, c.SystemID))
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
