package maas

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// checkedPower is power settings that the site has a driver for, and would take.
type checkedPower struct {
	driver powerDriver
	values powerValues
}

func (p checkedPower) target() api.PowerTarget { return p.driver.target(p.values) }

// checkPower reveals a whole set of power settings, and reports all that is wrong with it.
func (c *Client) checkPower(ctx context.Context, kind api.PowerType, parameters api.PowerParameters) (checkedPower, error) {
	values, err := revealPower(ctx, kind, parameters)
	if err != nil {
		return checkedPower{}, err
	}
	driver, err := c.describePower(ctx, kind)
	if err != nil {
		return checkedPower{}, err
	}
	if exposed := driver.exposed(parameters); len(exposed) > 0 {
		for _, problem := range exposed {
			task.Hide(ctx, values[strings.TrimPrefix(problem.Field, "power_parameters.")]...)
		}
		return checkedPower{}, append(exposed, driver.problems(values)...).Err()
	}
	return checkedPower{driver, values}, driver.check(values)
}

// digestBMC stands for what a machine's power settings switch. It is a digest, since an address may have been given as a secret.
func (c *Client) digestBMC(ctx context.Context, m Row) (string, error) {
	if m.PowerType == "" || m.PowerType == api.PowerManual {
		return text.Digest(string(m.PowerType)), nil
	}
	driver, err := c.describePower(ctx, m.PowerType)
	if err != nil {
		return "", err
	}
	values, err := c.readPower(ctx, m.SystemID)
	return text.Digest(string(m.PowerType), driver.target(values).String()), err
}

// askBMC completes a plan with the machine's power state, and with which BMC that is.
func (c *Client) askBMC(ctx context.Context, plan *RetirementPlan) (err error) {
	// First, since a fleet's reads are gathered only while its rows keep in step.
	if plan.BMC, err = c.digestBMC(ctx, plan.Row); err == nil && plan.Row.PowerType != api.PowerManual {
		plan.Power, err = c.queryPower(ctx, plan.Row.SystemID)
	}
	return err
}

// siteTarget is what the power parameters of a machine in MAAS switch.
type siteTarget struct {
	systemID string
	target   api.PowerTarget
}

// machinesAt lists the machines whose power address is that of the values, whatever their unit.
func (c *Client) machinesAt(ctx context.Context, driver powerDriver, values powerValues) (found []siteTarget, err error) {
	err = c.judgeMachinesAt(ctx, driver, values, func(site []siteTarget) error {
		found = site
		return nil
	})
	return found, err
}

// judgeMachinesAt is machinesAt for a caller that may object, which is never left to rest on a kept reply.
func (c *Client) judgeMachinesAt(ctx context.Context, driver powerDriver, values powerValues, judge func([]siteTarget) error) error {
	address := driver.target(values).Address
	if address == "" {
		return judge(nil)
	}
	// The reply does not say whose type is which, so all are read as the driver's. Another type's machine then has no unit.
	byAddress := func(site map[string]powerValues) map[string][]siteTarget {
		targets := map[string][]siteTarget{}
		for _, id := range slices.Sorted(maps.Keys(site)) {
			target := driver.target(site[id])
			targets[target.Address] = append(targets[target.Address], siteTarget{id, target})
		}
		return targets
	}
	return censusAs(ctx, c, at("machines").do("power_parameters"), string(driver.Name), byAddress, func(site map[string][]siteTarget) error {
		return judge(slices.Clone(site[address]))
	})
}

// requireOwnBMC refuses power settings that switch another machine. MAAS accepts
// them unless the account is the same too, and commissioning would restart that machine.
func (c *Client) requireOwnBMC(ctx context.Context, power checkedPower, ownID string) error {
	target := power.target()
	return c.judgeMachinesAt(ctx, power.driver, power.values, func(site []siteTarget) error {
		for _, other := range site {
			if other.systemID == ownID || !target.Overlaps(other.target) {
				continue
			}
			switch holder, err := c.read(ctx, other.systemID); {
			case err != nil:
				return err
			case holder != nil:
				return api.Errorf(api.BMCConflict, "the BMC %s belongs to %s, which these settings would switch on and off", target, holder.Label()).
					WithHint("check power_parameters; if that record is an old one of this machine, decommission it first")
			}
		}
		return nil
	})
}

// machineOnBMC returns a machine that has a BMC's address, or nil. Of several, it prefers the one with the hostname.
func (c *Client) machineOnBMC(ctx context.Context, power checkedPower, hostname string) (found *machine, err error) {
	site, err := c.machinesAt(ctx, power.driver, power.values)
	for _, holder := range site {
		m, err := c.read(ctx, holder.systemID)
		if err != nil {
			return nil, err
		}
		if m != nil && (found == nil || strings.EqualFold(m.Hostname, hostname)) {
			found = m
		}
	}
	return found, err
}
