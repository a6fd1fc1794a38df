package maas

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that commission a machine.
var (
	// Commission starts one commissioning, however often it is repeated.
	Commission = task.Change(Tasks, "MAASCommission", "Start commissioning", (*Client).commission)
	// AwaitCommissioned waits until commissioning and its tests have passed.
	AwaitCommissioned = task.Wait(Tasks, "MAASAwaitCommissioned", (*Client).awaitCommissioned)
	// StopCommissioning aborts what Commission started, and powers the machine off.
	StopCommissioning = task.Change(Tasks, "MAASStopCommissioning", "Stop commissioning and power off", (*Client).stopCommissioning)
)

// CommissionRequest is the input of Commission and StopCommissioning.
type CommissionRequest struct {
	SystemID string            `json:"system_id"`
	Options  api.Commissioning `json:"options,omitzero"`
	// Before is what the machine had before the request. Other results mean that MAAS took it.
	Before Results `json:"before"`
	// Again is true to commission a machine that is already Ready.
	Again bool `json:"again,omitempty"`
	// WasOn is true if the run found the machine on, so that it is not the run's to power off.
	WasOn bool `json:"was_on,omitempty"`
	// Added is when the run began to add the row, if it did.
	Added time.Time `json:"added,omitzero"`
}

// tooSoonForReady is less than any machine takes to boot and be commissioned.
const tooSoonForReady = 20 * time.Second

// lookBeforeCommissioning spares a fleet the read of a row that it has only just added. That row
// cannot be Ready yet, and MAAS itself refuses one that is being commissioned, after which the next attempt looks.
func (c *Client) lookBeforeCommissioning(ctx context.Context, in CommissionRequest) (m machine, err error) {
	if task.ScopeOf(ctx).InFleet && task.Attempt(ctx) == 1 && time.Since(in.Added) < tooSoonForReady {
		m.Status, m.Results = New, in.Before
		return m, nil
	}
	return c.mustRead(ctx, in.SystemID)
}

// commissioned reports whether a machine's latest commissioning has brought it to Ready. One that was Ready
// is so again after an abort or a failed power-on, and MAAS's summary of its scripts leaves aborted ones out.
func (c *Client) commissioned(ctx context.Context, m machine) (bool, error) {
	if m.Status != Ready || m.Commissioning == 0 {
		return m.Status == Ready, nil
	}
	set, err := get[scriptSet](ctx, c, at("nodes", m.SystemID, "results", strconv.Itoa(m.Commissioning)))
	for _, result := range set.Results {
		if slices.Contains([]int{scriptPending, scriptRunning, scriptAborted}, result.Status) {
			return false, err
		}
	}
	return err == nil, err
}

// RequireRecommissionable refuses a machine that MAAS would not commission again, or that someone is using.
func RequireRecommissionable(m Row) error {
	switch {
	case m.Status == FailedTesting:
		return api.Errorf(api.MachineInUse, "MAAS will not commission %s from its status", m.Label()).
			WithHint("in MAAS, override the failed tests or run them again first")
	case m.Locked || m.hidesDeployment() || !m.Status.In(New, FailedCommissioning, Ready, Broken):
		return errInUse(m, "commissioning would wipe its configuration and restart it")
	default:
		return nil
	}
}

func (c *Client) commission(ctx context.Context, in CommissionRequest) (task.None, error) {
	m, err := c.lookBeforeCommissioning(ctx, in)
	if err != nil {
		return task.None{}, err
	}
	sent := m.Results != in.Before
	commissioned, err := c.commissioned(ctx, m)
	if err != nil {
		return task.None{}, err
	}
	if in.Options.Tests != nil && len(in.Options.Tests) == 0 {
		in.Options.Tests = []string{"none"}
	}
	if in.Options.Scripts != nil && len(in.Options.Scripts) == 0 {
		// MAAS takes no "none" here. Naming a script that runs anyway keeps the site's own out.
		in.Options.Scripts = []string{"maas-lshw"}
	}
	start := at("machines", in.SystemID).withAny("testing_scripts", strings.Join(in.Options.Tests, ","))
	switch {
	case m.Status.In(Commissioning, Testing), sent && m.Status.In(FailedCommissioning, FailedTesting), commissioned && (sent || !in.Again):
		return task.None{}, nil
	case m.Locked || m.hidesDeployment() || !m.Unfinished() && !m.Status.In(Ready, Broken):
		return task.None{}, errTaken(m.Row, "commission it")
	case m.Status == FailedTesting && slices.Contains(in.Options.Tests, "none"):
		start = at("machines", in.SystemID).do("override_failed_testing")
	case m.Status == FailedTesting:
		// MAAS will not commission from here, and only the tests are still owed.
		start = start.do("test")
	default:
		start = start.do("commission").withAny("commissioning_scripts", strings.Join(in.Options.Scripts, ",")).
			with("skip_bmc_config", strconv.FormatBool(in.Options.SkipBMCConfig))
	}
	_, err = c.send(ctx, http.MethodPost, start)
	if a, ok := answered(err, http.StatusBadRequest); ok && strings.Contains(a.words, "current state") {
		// An earlier attempt has just landed, or someone else acted. The next look tells which.
		return task.None{}, task.Again(err)
	}
	return task.None{}, err
}

func (c *Client) awaitCommissioned(ctx context.Context, systemID string) (Row, error) {
	m, err := c.awaitLeaving(ctx, systemID, Commissioning, Testing)
	commissioned := false
	if err == nil {
		commissioned, err = c.commissioned(ctx, m)
	}
	switch {
	case api.IsType(err, api.TimedOut) && m.Status == Commissioning && c.neverBooted(ctx, m):
		return m.Row, api.Errorf(api.TimedOut, "%v, and has not booted from the network", err).WithHint("%s", suspectPXE(m))
	case err != nil || commissioned:
		return m.Row, err
	case m.Status == FailedCommissioning && c.neverBooted(ctx, m):
		return m.Row, api.Errorf(api.CommissioningFailed, "%s ended in status %s: it never booted from the network", m.Hostname, m.StatusName).
			WithHint("%s", suspectPXE(m))
	case m.Status.In(FailedCommissioning, FailedTesting):
		return m.Row, api.Errorf(api.CommissioningFailed, "%s ended in status %s: %s", m.Hostname, m.StatusName, c.reason(ctx, m)).
			WithHint("the report's output has MAAS's events and the failed scripts")
	case m.Status.In(New, Ready):
		return m.Row, api.Errorf(api.CommissioningFailed, "%s went back to %s, because someone aborted commissioning or it could not be powered on: %s",
			m.Hostname, m.StatusName, c.reason(ctx, m))
	default:
		return m.Row, errTaken(m.Row, "go on")
	}
}

func suspectPXE(m machine) string {
	var macs []string
	for _, mac := range m.particulars().MACs {
		macs = append(macs, string(mac))
	}
	if len(macs) == 0 {
		return "check that the machine boots from the network, and that MAAS does not know its MAC under another name; or give pxe_mac_address"
	}
	return "check the PXE MAC first: MAAS waited for " + strings.Join(macs, " or ") +
		"; then that NIC's cable and VLAN, the boot order, and that the BMC is this machine's"
}

func (c *Client) stopCommissioning(ctx context.Context, in CommissionRequest) (task.None, error) {
	m, err := c.read(ctx, in.SystemID)
	switch {
	case m == nil || m.Results == in.Before:
		return task.None{}, err
	case m.Locked || !m.Unfinished() && m.Status != Ready:
		return task.None{}, errTaken(m.Row, "power it off")
	}
	if in.WasOn {
		return task.None{}, c.stopWithoutPowerOff(ctx, *m)
	}
	// MAAS puts the status back when it cannot power the machine on.
	neverRan := m.Status == New && m.PowerState != string(On)
	if m.Status.In(Commissioning, Testing) {
		if err := c.abort(ctx, in.SystemID, Commissioning, Testing); err != nil {
			return task.None{}, err
		}
	}
	if m.PowerType == api.PowerManual {
		task.Warn(ctx, "%s has manual power: if it is on, switch it off, or it will enlist itself again", m.Hostname)
		return task.None{}, nil
	}
	err = c.powerOff(ctx, m.Row)
	if api.IsType(err, api.BMCUnreachable) {
		if driver, unknown := c.describePower(ctx, m.PowerType); unknown == nil && !driver.Queryable {
			task.Warn(ctx, "MAAS cannot confirm that %s is off; if it is on, it will enlist itself", m.Hostname)
			_, err = c.send(ctx, http.MethodPost, at("machines", m.SystemID).do("power_off"))
		}
	}
	if neverRan && api.IsType(err, api.BMCUnreachable) && task.IsFinal(err) {
		task.Warn(ctx, "MAAS could not power %s on, and cannot confirm that it is off; if it is on, it will enlist itself", m.Hostname)
		return task.None{}, nil
	}
	return task.None{}, err
}

// stopWithoutPowerOff aborts, which powers off too, only a machine that has shown itself
// to be the one that the run restarted. Any other may be someone's, behind a mistyped address.
func (c *Client) stopWithoutPowerOff(ctx context.Context, m machine) error {
	if m.Status.In(Commissioning, Testing) {
		switch booted, err := c.booted(ctx, m.SystemID); {
		case err != nil:
			return err
		case booted:
			return c.abort(ctx, m.SystemID, Commissioning, Testing)
		}
	}
	task.Warn(ctx, "the machine behind the BMC of %s was on before this run restarted it, so it was not powered off", m.Hostname)
	return nil
}

// abort ends what a machine is doing, and confirms that it has left the statuses.
func (c *Client) abort(ctx context.Context, systemID string, statuses ...Status) error {
	_, err := c.send(ctx, http.MethodPost, at("machines", systemID).do("abort"))
	if a, ended := answered(err, http.StatusConflict); err != nil && (!ended || a.busy) {
		return err
	}
	// The reply still shows the old status.
	m, err := c.read(ctx, systemID)
	if m != nil && m.Status.In(statuses...) {
		return task.Again(api.Errorf(api.RequestRejected, "%s is still in status %s after it was aborted", m.Hostname, m.StatusName))
	}
	return err
}
