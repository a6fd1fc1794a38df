package maas

import (
	"context"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// PlanUpdate compares a machine with what is asked, and checks each new value against the site.
var PlanUpdate = task.Read(Tasks, "MAASPlanUpdate", "Compare the machine with the request", (*Client).planUpdate)

// UpdateRequest is the input of PlanUpdate.
type UpdateRequest struct {
	Input api.UpdateInput `json:"input"`
	Seen  Row             `json:"seen"`
	// JustSeen spares a machine with nothing to do a second read.
	JustSeen bool `json:"just_seen,omitempty"`
}

// UpdatePlan is the result of PlanUpdate.
type UpdatePlan struct {
	Row      Row             `json:"row"`
	Settings []SettingChange `json:"settings,omitempty"`
	// Power is nil if the power settings are as asked.
	Power *PowerPlan `json:"power,omitempty"`
}

// WantedBy returns the plain settings that an input asks for.
func WantedBy(in api.UpdateInput) Wanted {
	return Wanted{Hostname: in.NewHostname, Domain: in.Domain, Zone: in.Zone, Pool: in.Pool, MinKernel: in.MinHWEKernel}
}

func (r Row) hasTagsOf(in api.UpdateInput) bool {
	has := func(tag string) bool { return slices.Contains(r.Tags, tag) }
	return !slices.ContainsFunc(in.RemoveTags, has) && !slices.ContainsFunc(in.Tags, func(tag string) bool { return !has(tag) })
}

func (c *Client) planUpdate(ctx context.Context, request UpdateRequest) (plan UpdatePlan, err error) {
	in := request.Input
	plan.Row = request.Seen
	if err := c.requireSpelling(ctx, plan.Row, in); err != nil {
		return plan, err
	}
	var stored powerValues
	if in.NamesPower() {
		if stored, err = c.readPower(ctx, plan.Row.SystemID); err != nil {
			return plan, err
		}
	}
	samePower, err := hasPower(ctx, plan.Row, stored, in.PowerType, in.PowerParameters)
	if err != nil || request.JustSeen && samePower && len(plan.Row.Diff(WantedBy(in))) == 0 && plan.Row.hasTagsOf(in) {
		return plan, err
	}

	m, err := c.mustRead(ctx, plan.Row.SystemID)
	if err != nil {
		return plan, err
	}
	plan.Row, plan.Settings = m.Row, m.Diff(WantedBy(in))
	if samePower, err = hasPower(ctx, m.Row, stored, in.PowerType, in.PowerParameters); err != nil {
		return plan, err
	}
	switch onlyTags := samePower && len(plan.Settings) == 0; {
	case onlyTags && m.hasTagsOf(in):
		return plan, nil
	case m.Locked && !onlyTags:
		return plan, api.Errorf(api.MachineInUse, "%s is locked, so MAAS changes only its tags", m.Label()).WithHint("unlock it in MAAS first")
	}
	if err := c.checkUpdate(ctx, in, m.Row); err != nil || samePower {
		return plan, err
	}
	plan.Power, _, err = c.planPower(ctx, m, stored, in.PowerType, in.PowerParameters)
	return plan, err
}

func (c *Client) checkUpdate(ctx context.Context, in api.UpdateInput, m Row) error {
	if err := c.requirePlace(ctx, in.Zone, in.Pool); err != nil {
		return err
	}
	if err := c.requireName(ctx, "domain", "domains", in.Domain); err != nil {
		return err
	}
	if err := c.requireManualTags(ctx, slices.Concat(in.Tags, in.RemoveTags)); err != nil {
		return err
	}
	if in.MinHWEKernel != "" {
		known := func(images []image) error { return requireMinKernel("min_hwe_kernel", in.MinHWEKernel, images) }
		if err := lookup(ctx, c, at("boot-resources"), known); err != nil {
			return err
		}
	}
	if in.NewHostname == "" || in.NewHostname == m.Hostname {
		return nil
	}
	return c.requireFreeName(ctx, in.NewHostname, m.SystemID)
}

// requireFreeName also refuses another machine's name in another case, which MAAS would take.
func (c *Client) requireFreeName(ctx context.Context, hostname, ownID string) error {
	holders, err := listNamed[*machine](ctx, c, hostname)
	if err == nil && len(holders) == 0 {
		holders, err = listIn[*machine](ctx, c, "nodes", "hostname", slices.Compact([]string{hostname, strings.ToLower(hostname)}))
	}
	for _, holder := range holders {
		if holder.SystemID != ownID {
			return api.Errorf(api.MachineConflict, "hostname %s belongs to %s", hostname, holder.Label()).
				WithHint("choose another new_hostname, or rename that node first")
		}
	}
	return err
}
