// Package machine builds the steps that workflows take on a MAAS machine. A builder returns no step where there is nothing to do.
package machine

import (
	"cmp"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Machine is the machine that a run works on. Its steps read it when they run, so they see what earlier ones have done.
type Machine struct {
	// Row is the latest that the run has seen. It is empty until the machine has been added.
	maas.Row
	// report, if set, hears what a step has made of the machine. After a failure it gets an empty row.
	report func(maas.Row)
	// newName is the hostname that the run gives it, if it gives one.
	newName string
	// planned is true once Row is the machine that a plan was made for.
	planned bool
	// foundOn is true if the BMC said "on" before the run had told it anything.
	foundOn bool
	// added is when the run began to add the row, until it is first commissioned.
	added time.Time
}

// Name is how the plan calls the machine.
func (m *Machine) Name() string { return cmp.Or(m.newName, m.Hostname) }

// Commissioned reports whether MAAS knows the machine's hardware.
func (m *Machine) Commissioned() bool { return m.SystemID != "" && !m.Unfinished() }

// requireAsPlanned keeps the row that a plan has read. Consent is for the machine as the first plan found it.
func (m *Machine) requireAsPlanned(r *run.Run, row maas.Row) error {
	if m.planned && r.Since(run.SecondEdition) {
		if err := maas.RequireSameMachine(m.Row, row); err != nil {
			return err
		}
	}
	m.Row, m.planned = row, true
	r.Bind(m.Target())
	return nil
}

// bindBMC has an approval cover which server MAAS will switch.
func (m *Machine) bindBMC(r *run.Run, digest string) {
	target := m.Target()
	target.BMC = digest
	r.Bind(target)
}

// Lock names a resource of MAAS.
func Lock(kind, name string) run.Lock {
	return run.Lock{System: maas.System, Site: maas.Site, Kind: kind, Name: name}
}

// Locks names a machine by all that is known of it. A machine without a row has no
// system ID, and one that is being renamed has two hostnames, so no one name would do.
func Locks(hostname, systemID string) []run.Lock {
	locks := []run.Lock{Lock("hostname", strings.ToLower(hostname))}
	if systemID != "" {
		locks = append(locks, Lock("machine", systemID))
	}
	return locks
}

// Find resolves the name that an input gives a machine, and returns its locks.
func (m *Machine) Find(r *run.Run, name string, expected api.Expected) ([]run.Lock, error) {
	var err error
	if expected == (api.Expected{}) {
		err = m.setRow(run.Do(r, maas.FindMachine, name))
	} else {
		err = m.setRow(run.Do(r, maas.FindExpected, maas.Expectation{Name: name, Expected: expected}))
	}
	r.Bind(m.Target())
	return Locks(m.Hostname, m.SystemID), err
}

// setRow keeps the row that an activity returned, if it succeeded.
func (m *Machine) setRow(row maas.Row, err error) error {
	if err == nil {
		m.Row = row
	}
	return err
}

// reportStatus notes the status after a step that changes it, and passes the step's error on.
func (m *Machine) reportStatus(r *run.Run, err error) error {
	switch {
	case m.report == nil:
	case err == nil:
		m.report(m.Row)
	case r.Since(run.SecondEdition):
		m.report(maas.Row{}) // it is no longer what it was, and the error says what it is
	}
	return err
}

// saveEvidence has MAAS's account of any failure put into the report before the undo.
func (m *Machine) saveEvidence(r *run.Run, into *api.Evidence) {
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

// untouchedIfTurnedDown keeps a plain refusal by MAAS on this side of the point of no return.
func untouchedIfTurnedDown(r *run.Run, err error) error {
	turnedDown := api.IsType(err, api.RequestRejected) || api.IsType(err, api.PermissionDenied)
	if turnedDown && r.Since(run.SecondEdition) {
		return run.Untouched(err)
	}
	return err
}

// giveBack is the undo of a deployment or an erase that MAAS turned down, and for which the run had allocated the machine.
func (m *Machine) giveBack(r *run.Run) error {
	if m.Status != maas.Ready {
		return nil
	}
	r.SetLeftover(m.Hostname + " is allocated; its disks are as they were")
	return run.Call(maas.GiveBack, m.SystemID)(r)
}
