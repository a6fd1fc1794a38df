package maas

import (
	"context"
	"encoding/base64"
	"net/http"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that switch a deployed machine off and on. MAAS has no one call for that.
var (
	// PlanPowerCycle takes a system ID, and makes sure that the machine would come back as it is.
	PlanPowerCycle = task.Read(Tasks, "MAASPlanPowerCycle", "Check the machine and its BMC", (*Client).planPowerCycle)
	// ShutDown asks a machine to switch itself off, or cuts its power.
	ShutDown = task.Change(Tasks, "MAASShutDown", "Power the machine off", (*Client).shutDown)
	// AwaitOff waits until its BMC says that it is off.
	AwaitOff = task.Wait(Tasks, "MAASAwaitOff", (*Client).awaitOff)
	// PowerOn starts a machine that is off, and keeps its user data.
	PowerOn = task.Change(Tasks, "MAASPowerOn", "Power the machine on", (*Client).powerOn)
)

func (c *Client) planPowerCycle(ctx context.Context, systemID string) (plan RetirementPlan, err error) {
	m, err := c.mustRead(ctx, systemID)
	if err != nil {
		return plan, err
	}
	plan.Row = m.Row
	switch {
	case m.Status != Deployed:
		return plan, errInUse(m.Row, "only a deployed machine is powered off and on")
	case m.Locked:
		return plan, errInUse(m.Row, "it is locked").WithHint("unlock it in MAAS first")
	case m.Ephemeral:
		return plan, errInUse(m.Row, "its system runs in memory, and would be lost").WithHint("use reinstall")
	case m.PowerType == api.PowerManual:
		return plan, api.Errorf(api.BMCUnreachable, "MAAS cannot switch %s, whose power type is manual", m.Hostname).WithHint("use hold, or a task")
	}
	if _, err := c.requireAdmin(ctx); err != nil {
		return plan, err
	}
	if err := c.requireNoVMHost(ctx, m.Row); err != nil {
		return plan, err
	}
	if _, err := c.storedUserData(ctx, systemID); err != nil {
		return plan, err
	}
	return plan, c.askBMC(ctx, &plan)
}

// Shutdown is the input of ShutDown.
type Shutdown struct {
	Row
	Hard bool `json:"hard,omitempty"`
}

// requireDeployment fails unless the machine still runs the system that the plan saw. MAAS would deploy an Allocated one at power_on.
func (c *Client) requireDeployment(ctx context.Context, seen Row) error {
	m, err := c.mustRead(ctx, seen.SystemID)
	if err == nil && (m.Status != Deployed || m.Installation != seen.Installation) {
		return errTaken(m.Row, "switched")
	}
	return err
}

func (c *Client) shutDown(ctx context.Context, in Shutdown) (task.None, error) {
	if err := c.requireDeployment(ctx, in.Row); err != nil {
		return task.None{}, err
	}
	state, err := c.queryPower(ctx, in.SystemID)
	if err != nil || state == Off {
		return task.None{}, err
	}
	mode := "soft"
	if in.Hard {
		mode = "hard"
	}
	_, err = c.send(ctx, http.MethodPost, at("machines", in.SystemID).do("power_off").with("stop_mode", mode))
	return task.None{}, err
}

func (c *Client) awaitOff(ctx context.Context, m Row) (task.None, error) {
	return task.None{}, task.Poll(ctx, func() (string, error) {
		if state, err := c.queryPower(ctx, m.SystemID); err != nil || state == Off {
			return "", err
		}
		return m.Hostname + " is still on", nil
	})
}

func (c *Client) powerOn(ctx context.Context, m Row) (task.None, error) {
	if err := c.requireDeployment(ctx, m); err != nil {
		return task.None{}, err
	}
	// Some drivers answer power_on with a power cycle if the machine is on.
	state, err := c.queryPower(ctx, m.SystemID)
	if err != nil || state == On {
		return task.None{}, err
	}
	// The call replaces the stored user data, even with none.
	userData, err := c.storedUserData(ctx, m.SystemID)
	if err != nil {
		return task.None{}, err
	}
	encoded := base64.StdEncoding.EncodeToString(userData)
	task.Hide(ctx, encoded)
	_, err = c.send(ctx, http.MethodPost, at("machines", m.SystemID).do("power_on").withAny("user_data", encoded))
	return task.None{}, err
}
