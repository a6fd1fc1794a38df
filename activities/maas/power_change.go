package maas

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that change the power settings that MAAS stores. Neither reaches the BMC.
var (
	// ChangePower makes the planned change to the settings that were saved.
	ChangePower = task.Change(Tasks, "MAASChangePower", "Change the power settings", (*Client).changePower)
	// RevertPower puts the saved settings back, unless someone else has changed them since.
	RevertPower = task.Change(Tasks, "MAASRevertPower", "Put the earlier power settings back", (*Client).revertPower)
)

// PowerChange is the input of ChangePower and RevertPower.
type PowerChange struct {
	Saved      SavedSettings       `json:"saved"`
	Type       api.PowerType       `json:"type,omitempty"`
	Parameters api.PowerParameters `json:"parameters,omitzero"`
	Planned    PowerPlan           `json:"planned"`
}

// powerWrite names any write of the settings, after which they are the step's own whatever MAAS has made of them.
const powerWrite = "power"

// powerProgress is how far a PowerChange has come.
type powerProgress struct {
	saved, stored powerValues
	// At most one of these is true, unless there was nothing to change.
	asSaved, detached, asWanted bool
}

func (c *Client) readProgress(ctx context.Context, in PowerChange, m machine) (p powerProgress, err error) {
	if p.saved, err = in.Saved.reveal(ctx); err != nil {
		return p, err
	}
	if p.stored, err = c.readPower(ctx, m.SystemID); err != nil {
		return p, err
	}
	p.asSaved = m.PowerType == in.Saved.PowerType && len(p.stored.differing(p.saved))+len(p.saved.differing(p.stored)) == 0
	p.detached = in.Planned.Detach && m.PowerType == api.PowerManual
	p.asWanted, err = hasPower(ctx, m.Row, p.stored, cmp.Or(in.Type, in.Saved.PowerType), in.Parameters)
	return p, err
}

func (c *Client) changePower(ctx context.Context, in PowerChange) (task.None, error) {
	m, err := c.mustRead(ctx, in.Saved.SystemID)
	if err != nil {
		return task.None{}, err
	}
	p, err := c.readProgress(ctx, in, m)
	switch {
	case err != nil || p.asWanted:
		return task.None{}, err
	case m.Locked:
		return task.None{}, errTaken(m.Row, "change its power settings")
	}
	m.PowerType = in.Saved.PowerType
	plan, values, err := c.planPower(ctx, m, p.saved, in.Type, in.Parameters)
	if err != nil {
		return task.None{}, err
	}
	asPlanned := slices.Equal(plan.Changes, in.Planned.Changes) && slices.Equal(plan.SharedWith, in.Planned.SharedWith) && plan.Detach == in.Planned.Detach
	if !asPlanned || !p.asSaved && !p.detached {
		return task.None{}, api.Errorf(api.ChangedMeanwhile, "someone has changed the power settings of %s, or of a machine that shares its BMC, since the plan", m.Hostname).
			WithHint("run this again for a new plan")
	}
	if plan.Detach && !p.detached {
		if _, err := c.detachBMC(ctx, m.SystemID); err != nil {
			return task.None{}, err
		}
	}
	_, err = put[Row](ctx, c, at("machines", m.SystemID).withPower(cmp.Or(in.Type, m.PowerType), values))
	if err = task.Sent(ctx, powerWrite, err); err != nil {
		return task.None{}, c.explainConflict(ctx, err, m.Hostname)
	}
	if m, err = c.mustRead(ctx, m.SystemID); err == nil {
		p, err = c.readProgress(ctx, in, m)
	}
	if err == nil && !p.asWanted {
		err = api.Errorf(api.RequestRejected, "MAAS took the power settings of %s, but has stored others", m.Hostname).
			WithHint("compare them with `maas PROFILE machine power-parameters %s`", m.SystemID)
	}
	return task.None{}, err
}

func (c *Client) revertPower(ctx context.Context, in PowerChange) (task.None, error) {
	m, err := c.read(ctx, in.Saved.SystemID)
	if m == nil {
		return task.None{}, err
	}
	p, err := c.readProgress(ctx, in, *m)
	switch {
	case err != nil || p.asSaved:
		return task.None{}, err
	case !p.asWanted && !p.detached && !task.MayHaveSent(ctx, powerWrite):
		task.Warn(ctx, "the power settings of %s are left as someone else has set them", m.Hostname)
		return task.None{}, nil
	}
	// MAAS merges, so a parameter that the change has added must be blanked.
	values := powerValues{}
	if in.Planned.Detach || m.PowerType != in.Saved.PowerType && m.PowerType != api.PowerManual {
		_, err = c.detachBMC(ctx, m.SystemID)
	} else {
		for name := range p.stored {
			values[name] = stringList{""}
		}
	}
	maps.Copy(values, p.saved)
	if err = task.Sent(ctx, powerWrite, err); err != nil {
		return task.None{}, err
	}
	// What was found need not have been valid.
	restore := at("machines", m.SystemID).withPower(in.Saved.PowerType, values).with("power_parameters_skip_check", "true")
	if _, err := put[Row](ctx, c, restore); err != nil {
		return task.None{}, err
	}
	// A failed query leaves the power state as "error". The old settings may not work either, which is why they were to be changed.
	_, _ = c.queryPower(ctx, m.SystemID)
	return task.None{}, nil
}
