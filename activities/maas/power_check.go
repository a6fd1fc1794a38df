package maas

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// addressing is the power parameters that say which machine is switched. It holds no password.
type addressing struct {
	Address      stringList `json:"power_address,omitempty"`
	NodeID       stringList `json:"node_id,omitempty"`
	ID           stringList `json:"power_id,omitempty"`
	Project      stringList `json:"project,omitempty"`
	InstanceName stringList `json:"instance_name,omitempty"`
}

func (a addressing) target() api.PowerTarget {
	return api.PowerParameters{
		Address: a.Address.first(), NodeID: a.NodeID.first(),
		ID: a.ID.first(), Project: a.Project.first(), InstanceName: a.InstanceName.first(),
	}.Target()
}

func (v powerValues) target() api.PowerTarget {
	return addressing{v["power_address"], v["node_id"], v["power_id"], v["project"], v["instance_name"]}.target()
}

// siteTargets is what the power parameters of every machine switch, by system ID. It is worked out once, for all who share the reply.
type siteTargets []siteTarget

type siteTarget struct {
	systemID string
	target   api.PowerTarget
}

func (s *siteTargets) UnmarshalJSON(data []byte) error {
	var site map[string]addressing
	err := json.Unmarshal(data, &site)
	for _, id := range slices.Sorted(maps.Keys(site)) {
		*s = append(*s, siteTarget{id, site[id].target()})
	}
	return err
}

// requireOwnBMC refuses power settings that switch another machine. MAAS accepts
// them unless the account is the same too, and commissioning would restart that machine.
func (c *Client) requireOwnBMC(ctx context.Context, target api.PowerTarget, ownID string) error {
	if target.Address == "" {
		return nil
	}
	return census(ctx, c, at("machines").do("power_parameters"), func(site siteTargets) error {
		for _, other := range site {
			if other.systemID == ownID || !target.Overlaps(other.target) {
				continue
			}
			switch holder, err := c.read(ctx, other.systemID); {
			case err != nil:
				return err
			case holder != nil:
				return api.Errorf(api.BMCConflict, "the BMC %s belongs to %s, which commissioning would restart", target, holder.Label()).
					WithHint("check power_parameters; if that record is an old one of this machine, decommission it first")
			}
		}
		return nil
	})
}

// requirePowerChoices checks the parameters that MAAS takes from a list, and that it can drive the power type.
func (c *Client) requirePowerChoices(ctx context.Context, kind api.PowerType, power powerValues) error {
	type driver struct {
		Name   api.PowerType `json:"name"`
		Fields []struct {
			Name string `json:"name"`
			// Choices are pairs of a value and its label.
			Choices []stringList `json:"choices"`
		} `json:"fields"`
	}
	if kind == api.PowerManual {
		return nil
	}
	return lookup(ctx, c, at("rackcontrollers").do("describe_power_types"), func(drivers []driver) error {
		i := slices.IndexFunc(drivers, func(d driver) bool { return d.Name == kind })
		if i < 0 {
			return api.Errorf(api.NotFound, "MAAS has no driver for power type %s", kind).WithHint("check that a rack controller is connected")
		}
		for _, field := range drivers[i].Fields {
			var choices []string
			for _, choice := range field.Choices {
				choices = append(choices, choice.first())
			}
			for _, value := range power[field.Name] {
				if len(choices) > 0 && !slices.Contains(choices, value) {
					choices = slices.DeleteFunc(choices, func(choice string) bool { return choice == "" })
					return api.Errorf(api.InvalidInput, "power_parameters.%s: MAAS does not take %q; choose from %s", field.Name, text.Clip(value, 60), strings.Join(choices, ", "))
				}
			}
		}
		return nil
	})
}
