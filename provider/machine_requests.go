package provider

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
)

// check refuses what no request would. It passes a value that is not known yet.
func (c machineChange) check() error {
	problems := c.config.checkPower()
	chosen := map[string]types.String{"domain": c.config.Domain, "pool": c.config.Pool, "serial": c.config.Serial, "zone": c.config.Zone}
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		// A request reads it as left out, and so it would differ from MAAS's value in every plan.
		if chosen[name].Equal(types.StringValue("")) {
			problems.Addf(name, "is empty; leave it out, or write null")
		}
	}
	switch count := c.config.Reinstall; {
	case count.IsUnknown():
	case count.ValueInt64() < 0:
		problems.Addf("reinstall", "is negative; it counts up from 0")
	case c.state != nil && !c.config.Deploy.IsNull() && count.ValueInt64() < c.state.Reinstall.ValueInt64():
		// After an older manifest has been applied, the newer one would read as a raise.
		problems.Addf("reinstall", "was %d, and going back to that would reinstall the machine; keep it at %[1]d", c.state.Reinstall.ValueInt64())
	}
	return problems.Err()
}

// checkPower keeps secrets out of the state. It needs only the names, which are known before the values.
func (m *machine) checkPower() (problems api.Problems) {
	for _, name := range slices.Sorted(maps.Keys(m.PowerParameters.Elements())) {
		if _, twice := m.PowerSecrets.Elements()[name]; twice {
			problems.Addf("power_parameters."+name, "is in power_secrets too; keep one")
		} else if !api.IsHarmlessPower(name) {
			problems.Addf("power_parameters."+name, "is not known to be harmless, and would be stored in the state; move it to power_secrets")
		}
	}
	return problems
}

// withPower adds the power settings. Only a configuration has the secrets.
func (m *machine) withPower(f fields) fields {
	f["power_type"], f["power_parameters"] = m.PowerType, m.PowerParameters
	for name, secret := range m.PowerSecrets.Elements() {
		f["power_parameters."+name] = secret
	}
	return f
}

// powerSettings are those that can be compared without the secrets.
type powerSettings struct {
	Type       api.PowerType       `json:"power_type"`
	Parameters api.PowerParameters `json:"power_parameters"`
}

func (powerSettings) Validate() api.Problems { return nil }

func (m *machine) power() (power powerSettings, err error) {
	err = fields{"power_type": m.PowerType, "power_parameters": m.PowerParameters}.decode(&power)
	return power, err
}

func (r machineResource) enrollment(config *machine) (*api.EnrollInput, error) {
	in := &api.EnrollInput{}
	return in, r.site.request(in, config.withPower(fields{
		"hostname": config.Hostname, "pxe_mac_address": config.PXEMACAddress, "serial": config.Serial, "architecture": config.Architecture,
		"zone": config.Zone, "pool": config.Pool, "domain": config.Domain, "tags": config.Tags,
		"commissioning": config.Commissioning, "layout": config.Layout, "deploy": config.Deploy, "join": config.Join,
		"adopt": config.Adopt, "allow_powered_on": config.AllowPoweredOn, "keep_on_failure": config.KeepOnFailure, "allow_namesake": config.AllowNamesake,
	}))
}

func (r machineResource) decommission(m *machine, systemID types.String) (*api.DecommissionInput, error) {
	in := &api.DecommissionInput{MissingOK: true}
	return in, r.site.request(in, fields{"machine": systemID}.with(m.Decommission))
}

// installation is the request for what is on the machine: a deployment, or else a layout. It is nil if there is neither.
func (r machineResource) installation(m *machine, systemID types.String, join types.Object) (api.Input, error) {
	switch {
	case !m.Deploy.IsNull():
		in := &api.DeployInput{}
		return in, r.site.request(in, fields{"machine": systemID, "deploy": m.Deploy, "layout": m.Layout, "join": join, "allow_namesake": m.AllowNamesake})
	case !m.Layout.IsNull():
		in := &api.ConfigureInput{}
		return in, r.site.request(in, fields{"machine": systemID, "layout": m.Layout})
	default:
		return nil, nil
	}
}

// machineChange is a machine that exists, and what it is to be. Only config has the write-only values.
type machineChange struct {
	state, planned, config *machine
	// applied is when the last apply ended. OpenTofu forgets it in a replacement that fails.
	applied time.Time
}

// reinstalls is false just after an import, where the number only says what to count from.
func (c machineChange) reinstalls() bool {
	return !c.state.imported() && c.config.Reinstall.ValueInt64() > c.state.Reinstall.ValueInt64()
}

// requests are those that make the change, in order.
func (r machineResource) requests(ctx context.Context, c machineChange) ([]api.Input, error) {
	requests, err := r.candidates(ctx, c)
	if err != nil || !c.state.imported() {
		return requests, err
	}
	// After an import every attribute is new, and a site's move would cost three runs a machine to find nothing to do.
	look, err := r.site.look(ctx)
	return slices.DeleteFunc(requests, func(in api.Input) bool { return err == nil && look.IsTrue(in) }), err
}

// candidates has a request for each attribute that has changed or drifted. One that is only kept for later needs none.
func (r machineResource) candidates(ctx context.Context, c machineChange) (requests []api.Input, err error) {
	update, err := r.update(ctx, c)
	if err != nil {
		return nil, err
	}
	if update != nil {
		requests = append(requests, update)
	}
	if c.reinstalls() && c.config.Deploy.IsNull() {
		return nil, api.Errorf(api.InvalidInput, "reinstall: needs deploy, which says what to install")
	}
	same := c.planned.Deploy.Equal(c.state.Deploy) && c.planned.Layout.Equal(c.state.Layout) && c.planned.Join.Equal(c.state.Join)
	if same && !c.reinstalls() && c.state.Drift.IsNull() {
		return requests, nil
	}
	in, err := r.installation(c.config, c.state.ID, c.config.Join)
	if in == nil || err != nil {
		return requests, err
	}
	if deploy, deploys := in.(*api.DeployInput); deploys && c.reinstalls() {
		deploy.Reinstall = true
		// `slipway approve`, `resume` or `retry` may have finished the run that an earlier apply began. Once is enough.
		latest, err := r.site.latest(ctx, deploy)
		if err != nil {
			return nil, err
		}
		deploy.Reinstall = c.applied.IsZero() || latest == nil || latest.Open || latest.Outcome != api.Done || latest.Started.Before(c.applied)
	}
	return append(requests, in), nil
}

// update is the request for what MAAS stores of the machine, or nil.
func (r machineResource) update(ctx context.Context, c machineChange) (*api.UpdateInput, error) {
	state, config := c.state, c.config
	seen, err := r.sight(ctx, state.ID, config)
	if err != nil {
		return nil, err
	}
	if wanted := config.Architecture.ValueString(); wanted != "" && !strings.HasPrefix(seen.Architecture+"/", wanted+"/") {
		return nil, api.Errorf(api.InvalidInput, "architecture: %s is %s, which only a new enrollment changes", seen.Hostname, seen.Architecture).
			WithHint("write that, or leave architecture out")
	}
	// Commissioning gives MAAS an account of its own on a BMC, which the manifest's must not replace unasked.
	samePower := config.PowerType.Equal(state.PowerType) && config.PowerParameters.Equal(state.PowerParameters) &&
		config.PowerSecretsVersion.Equal(state.PowerSecretsVersion)
	newPower := len(seen.PowerDrift) > 0 || !state.imported() && !samePower
	differs := func(wanted, was types.String) bool { return !wanted.IsNull() && !wanted.Equal(was) }
	if !newPower && config.Tags.Equal(state.Tags) && !differs(config.Hostname, state.Hostname) &&
		!differs(config.Zone, state.Zone) && !differs(config.Pool, state.Pool) && !differs(config.Domain, state.Domain) &&
		!differs(config.Serial, state.Serial) && !differs(config.PXEMACAddress, state.PXEMACAddress) {
		return nil, nil
	}
	dropped := slices.DeleteFunc(textsOf(state.Tags), func(tag string) bool { return slices.Contains(textsOf(config.Tags), tag) })
	asked := fields{
		"machine": state.ID, "expect.serial": config.Serial, "expect.mac": config.PXEMACAddress, "new_hostname": config.Hostname,
		"zone": config.Zone, "pool": config.Pool, "domain": config.Domain, "tags": config.Tags, "remove_tags": setOf(dropped),
		"allow_node_rename": config.AllowNodeRename,
	}
	if newPower {
		asked = config.withPower(asked)
	}
	in := &api.UpdateInput{}
	return in, r.site.request(in, asked)
}
