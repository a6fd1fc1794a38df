package maas

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// PowerPlan is a change of a machine's power settings. It holds no secret.
type PowerPlan struct {
	Changes []string `json:"changes"`
	// SharedWith names the other machines of a chassis that a new secret reaches.
	SharedWith []string `json:"shared_with,omitempty"`
	// Chassis is the address that the machine will share with others, if it will.
	Chassis string `json:"chassis,omitempty"`
	// Detach is true if the machine must first be parted from its BMC record, or MAAS would move its chassis along.
	Detach bool `json:"detach,omitempty"`
	// Provable is true if MAAS can query the power type.
	Provable bool `json:"provable,omitempty"`
	// Switches is the new BMC, for a fleet to compare with those of its other rows. It may be made of sealed values, so no run has it.
	Switches api.PowerTarget `json:"switches,omitzero"`
	// StateBefore is what MAAS last heard of a machine that gets another BMC.
	StateBefore PowerState `json:"state_before,omitempty"`
}

func (l stringList) String() string { return strings.Join(slices.Sorted(slices.Values(l)), ",") }

// differing names the parameters that are not stored as wanted.
func (v powerValues) differing(wanted powerValues) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		// MAAS spends LXD's trust password on a certificate, and does not keep it.
		spent := name == "password" && v.first(name) == "" && v.first("certificate") != ""
		if v[name].String() != wanted[name].String() && !spent {
			names = append(names, name)
		}
	}
	return names
}

// hasPower reports whether a machine has the power type and the parameters, either of which may be empty.
func hasPower(ctx context.Context, m Row, stored powerValues, kind api.PowerType, parameters api.PowerParameters) (bool, error) {
	kind = cmp.Or(kind, m.PowerType)
	wanted, err := revealPower(ctx, kind, parameters)
	return kind == m.PowerType && len(stored.differing(wanted)) == 0, err
}

// merged is what MAAS makes of a change: it keeps each stored parameter that the type, even a new one, has too.
func (d powerDriver) merged(stored, wanted powerValues) powerValues {
	values := maps.Clone(wanted)
	for name, value := range stored {
		if _, given := wanted[name]; !given && d.takes(name) && len(value) > 0 {
			values[name] = value
		}
	}
	return values
}

// sameRecord reports whether MAAS would keep two machines' settings in one BMC record. Secrets do not tell records apart.
func (d powerDriver) sameRecord(a, b powerValues) bool {
	return !slices.ContainsFunc(d.Fields, func(f powerField) bool {
		differs := cmp.Or(a[f.Name].String(), f.Default.String()) != cmp.Or(b[f.Name].String(), f.Default.String())
		return differs && !d.isSecret(f.Name) && !d.perMachine(f.Name)
	})
}

// planPower checks a change of the stored settings, and returns it with the whole set that results.
func (c *Client) planPower(ctx context.Context, m machine, stored powerValues, kind api.PowerType, parameters api.PowerParameters) (*PowerPlan, powerValues, error) {
	kind = cmp.Or(kind, m.PowerType)
	if err := checkPowerChange(m.Row, kind, parameters); err != nil {
		return nil, nil, err
	}
	wanted, err := revealPower(ctx, kind, parameters)
	if err != nil {
		return nil, nil, err
	}
	driver, err := c.describePower(ctx, kind)
	if err != nil {
		return nil, nil, err
	}
	values := driver.merged(stored, wanted)
	if err := append(driver.exposed(parameters), driver.problems(values)...).Err(); err != nil {
		return nil, nil, err
	}
	plan := &PowerPlan{Changes: driver.diff(m.PowerType, stored, wanted), Provable: driver.Queryable}
	if kind != m.PowerType || driver.target(values) != driver.target(stored) {
		if state := PowerState(m.PowerState); state == On || state == Off {
			plan.StateBefore = state
		}
		if batchOf(ctx) != nil {
			plan.Switches = driver.target(values)
		}
		if err := c.requireOwnBMC(ctx, checkedPower{driver, values}, m.SystemID); err != nil {
			return nil, nil, err
		}
	}
	if !driver.Chassis {
		return plan, values, nil
	}
	moves := kind != m.PowerType || !driver.sameRecord(stored, values)
	plan.Detach = moves && kind == m.PowerType
	return plan, values, c.planSharing(ctx, plan, checkedPower{driver, values}, wanted, m.SystemID, moves)
}

func checkPowerChange(m Row, kind api.PowerType, parameters api.PowerParameters) error {
	switch {
	case m.VMHost != nil:
		return api.Errorf(api.MachineInUse, "%s is a VM of the registered host %s, whose power settings it uses", m.Label(), m.VMHost.Name).
			WithHint("change them on that VM host in MAAS")
	case kind == "":
		return api.Errorf(api.InvalidInput, "power_type: is required, since %s has none", m.Hostname)
	default:
		// Some checks of an input need the type, which it may have left to MAAS.
		return (&api.UpdateInput{Machine: m.SystemID, PowerType: kind, PowerParameters: parameters}).Validate().Err()
	}
}

func (d powerDriver) diff(kind api.PowerType, stored, wanted powerValues) (lines []string) {
	if kind != d.Name {
		lines = append(lines, SettingChange{"power_type", string(kind), string(d.Name)}.String())
	}
	for _, name := range stored.differing(wanted) {
		if d.isSecret(name) || isSecret(name) || name == "certificate" {
			lines = append(lines, "~ "+name+": (secret) -> (new secret)")
		} else {
			// A stored URL may have a password in it.
			was := text.Clip(api.URL(stored[name].String()).Public(), 200)
			lines = append(lines, SettingChange{name, was, text.Clip(wanted[name].String(), 200)}.String())
		}
	}
	return lines
}

// planSharing finds the machines whose BMC record this one will share. MAAS keeps one set of secrets for them all.
func (c *Client) planSharing(ctx context.Context, plan *PowerPlan, power checkedPower, wanted powerValues, ownID string, moves bool) error {
	site, err := c.machinesAt(ctx, power.driver, power.values)
	var ids []string
	for _, other := range site {
		ids = append(ids, other.systemID)
	}
	if err != nil || !slices.ContainsFunc(ids, func(id string) bool { return id != ownID }) {
		return err
	}
	all, err := get[map[string]powerValues](ctx, c, at("machines").do("power_parameters").with("id", ids...))
	if err != nil {
		return err
	}
	var reached []string
	for _, id := range ids {
		all[id].hide(ctx)
		if id == ownID || !power.driver.sameRecord(all[id], power.values) {
			continue
		}
		plan.Chassis = power.target().Address
		isShared := func(name string) bool { return power.driver.isSecret(name) && !power.driver.perMachine(name) }
		if slices.ContainsFunc(all[id].differing(wanted), isShared) {
			reached = append(reached, id)
		}
	}
	others, err := listBy[Row](ctx, c, "id", reached...)
	for _, other := range others {
		plan.SharedWith = append(plan.SharedWith, other.Hostname)
	}
	slices.Sort(plan.SharedWith)
	if err == nil && moves && len(others) > 0 {
		return api.Errorf(api.BMCConflict, "%s use the BMC at %s with another secret, which MAAS would keep in place of this one", text.Few(plan.SharedWith, 5), plan.Chassis).
			WithHint("leave the secret out, to use theirs; a second update can then change it for them all")
	}
	return err
}
