package maas

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that take over a row which this run did not create.
var (
	// AwaitQuiet waits out a commissioning that this run did not start.
	AwaitQuiet = task.Wait(Tasks, "MAASAwaitQuiet", (*Client).awaitQuiet)
	// SaveSettings reads what Correct will overwrite. It is a step of its own, so that a retry cannot save its own work.
	SaveSettings = task.Read(Tasks, "MAASSaveSettings", "Save the machine's name and power settings", (*Client).saveSettings)
	// Correct gives a row the wanted name, place and power settings.
	Correct = task.Change(Tasks, "MAASCorrectMachine", "Correct the name and power settings", (*Client).correct)
	// RestoreSettings puts back what SaveSettings read.
	RestoreSettings = task.Change(Tasks, "MAASRestoreSettings", "Restore the name and power settings", (*Client).restoreSettings)
)

func (c *Client) awaitQuiet(ctx context.Context, systemID string) (Row, error) {
	m, err := c.awaitLeaving(ctx, systemID, Commissioning, Testing)
	return m.Row, err
}

// SavedSettings are a row's settings as they were found.
type SavedSettings struct {
	SystemID string `json:"system_id"`
	Identity
	// Power is all the power parameters, sealed as one.
	Power api.Secret `json:"power"`
}

func (c *Client) saveSettings(ctx context.Context, systemID string) (SavedSettings, error) {
	m, err := c.mustRead(ctx, systemID)
	if err != nil {
		return SavedSettings{}, err
	}
	power, err := c.readPower(ctx, systemID)
	if err != nil {
		return SavedSettings{}, err
	}
	plain, err := json.Marshal(power)
	if err != nil {
		return SavedSettings{}, fmt.Errorf("save the power parameters: %w", err)
	}
	sealed, err := task.Seal(ctx, string(plain))
	return SavedSettings{SystemID: systemID, Power: sealed, Identity: Identity{
		Hostname: m.Hostname, Architecture: m.Architecture, PowerType: m.PowerType,
		Zone: m.Zone.Name, Pool: m.Pool.Name, Domain: m.Domain.Name,
	}}, err
}

func (s SavedSettings) reveal(ctx context.Context) (power powerValues, _ error) {
	plain, err := task.Reveal(ctx, s.Power)
	if err != nil {
		return nil, err
	}
	if json.Unmarshal([]byte(plain), &power) != nil {
		return nil, api.Errorf(api.Internal, "the saved power parameters of %s cannot be read", s.Hostname)
	}
	power.hide(ctx)
	return power, nil
}

// Correction is the input of Correct.
type Correction struct {
	SystemID string `json:"system_id"`
	NewMachine
}

func (c *Client) correct(ctx context.Context, in Correction) (Row, error) {
	power, err := revealPower(ctx, in.PowerType, in.Power)
	if err != nil {
		return Row{}, err
	}
	m, err := c.mustRead(ctx, in.SystemID)
	if err != nil {
		return Row{}, err
	}
	return c.rewrite(ctx, m, at("machines", in.SystemID), in.Identity, power)
}

func (c *Client) restoreSettings(ctx context.Context, saved SavedSettings) (task.None, error) {
	power, err := saved.reveal(ctx)
	if err != nil {
		return task.None{}, err
	}
	m, err := c.read(ctx, saved.SystemID)
	if m == nil {
		return task.None{}, err
	}
	// What was found need not have been valid.
	row, err := c.rewrite(ctx, *m, at("machines", saved.SystemID).with("power_parameters_skip_check", "true"), saved.Identity, power)
	if err == nil && (row.Hostname != saved.Hostname || row.PowerType != saved.PowerType) {
		err = task.Again(api.Errorf(api.RequestRejected, "MAAS has not given %s its name and power type back", row.Label()))
	}
	return task.None{}, err
}

// rewrite sets a row's identity and replaces its power settings, without touching a machine that shares its BMC.
func (c *Client) rewrite(ctx context.Context, found machine, update request, id Identity, power powerValues) (Row, error) {
	m := found.Row
	if m.Locked || !m.Unfinished() && m.Status != Ready {
		return m, errTaken(m, "change its name or power settings")
	}
	stored, err := c.readPower(ctx, m.SystemID)
	if err != nil {
		return m, err
	}
	update = update.withIdentity(id)
	if m.PowerType != id.PowerType || len(stored.differing(power)) > 0 {
		// MAAS lets a row with no NIC have no type but ipmi, whose BMC is never shared.
		onlyIPMI := m.PowerType == api.PowerIPMI && len(found.particulars().MACs) == 0
		if m.PowerType != "" && m.PowerType != api.PowerManual && !onlyIPMI {
			if _, err := c.detachBMC(ctx, m.SystemID); err != nil {
				return m, err
			}
		}
		update = update.withPower(id.PowerType, power)
	}
	row, err := put[Row](ctx, c, update)
	return row, c.explainConflict(ctx, err, id.Hostname)
}
