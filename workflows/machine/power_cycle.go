package machine

import (
	"time"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// shutdownLimit is how long a system gets to switch itself off.
const shutdownLimit = 10 * time.Minute

// PowerCycle switches a deployed machine off and on, once, however often its parts are tried again.
type PowerCycle struct {
	machine *Machine
	// Hard cuts the power, where otherwise the system is asked to shut down.
	Hard    bool
	off, on bool
}

// PlanPowerCycle makes sure that the machine would come back as it is.
func (m *Machine) PlanPowerCycle(r *run.Run) (*PowerCycle, error) {
	found, err := run.Do(r, maas.PlanPowerCycle, m.SystemID)
	if err != nil {
		return nil, err
	}
	if err := m.requireAsPlanned(r, found.Row); err != nil {
		return nil, err
	}
	m.bindBMC(r, found.BMC)
	return &PowerCycle{machine: m}, nil
}

// Off returns once the BMC has said that the machine is off.
func (c *PowerCycle) Off(r *run.Run) error {
	m := c.machine
	if c.off {
		return nil
	}
	if _, err := run.Do(r, maas.ShutDown, maas.Shutdown{Row: m.Row, Hard: c.Hard}); err != nil {
		return untouchedIfTurnedDown(r, err)
	}
	_, err := run.Wait(r, maas.AwaitOff, m.Hostname+" to switch off", m.Row, run.Within(shutdownLimit))
	if c.off = err == nil; api.IsType(err, api.TimedOut) {
		c.Hard = true
		return api.Errorf(api.NotBack, "%v", err).WithHint("`retry` cuts its power")
	}
	return err
}

// WasStarted reports whether On has been called, and so the machine may be on again.
func (c *PowerCycle) WasStarted() bool { return c.on }

// On starts the machine, unless it is on.
func (c *PowerCycle) On(r *run.Run) error {
	c.on = true
	return run.Call(maas.PowerOn, c.machine.Row)(r)
}
