package provider

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/worker/inventory"
)

func (r clusterResource) ModifyPlan(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	if refusesReplacement(ctx, request, response) || r.site.fates.refusesClash(ctx, "cluster", "name", request, response) || isSettled(ctx, request) {
		return
	}
	diags := &response.Diagnostics
	var state, planned, config *cluster
	diags.Append(request.State.Get(ctx, &state)...)
	diags.Append(request.Plan.Get(ctx, &planned)...)
	if diags.Append(request.Config.Get(ctx, &config)...); diags.HasError() {
		return
	}
	if planned == nil {
		if in, err := r.destruction(ctx, state, diags); !failed(diags, err) {
			r.site.planDestroy(ctx, "cluster "+state.Name.ValueString(), in, response)
		}
		return
	}
	planned.Drift, planned.Members = noTexts, types.MapUnknown(memberObject.Type())
	switch {
	case request.Config.Raw.IsFullyKnown():
		c := changeOf(ctx, state, config, diags)
		p, err := r.plan(ctx, state, c, diags)
		failed(diags, err)
		planned.Plan, planned.Members = p.value(ctx, diags), c.plannedMembers(ctx, diags)
	case state != nil && mayRemove(state, config):
		failed(diags, errUnseen("a change of nodes that may remove one"))
	case r.mayUpgrade(ctx, state, config):
		failed(diags, errUnseen("an upgrade"))
	default:
		planned.Plan = leaveToApply(diags)
	}
	diags.Append(response.Plan.Set(ctx, planned)...)
}

func mayRemove(state, config *cluster) bool {
	wanted := config.Nodes.Elements()
	return slices.ContainsFunc(slices.Collect(maps.Keys(state.Nodes.Elements())), func(key string) bool { return wanted[key] == nil })
}

// mayUpgrade is false only if the apply is sure to make no roll. A create has no state to tell that by, and so asks the cluster.
func (r clusterResource) mayUpgrade(ctx context.Context, state, config *cluster) bool {
	switch {
	case config.TalosVersion.IsNull():
		return false
	case state != nil:
		return !config.TalosVersion.Equal(state.TalosVersion) || !state.Drift.IsNull()
	case config.TalosVersion.IsUnknown() || config.Name.IsUnknown():
		return true
	}
	found, err := r.survey(ctx, config.Name)
	return err != nil || slices.ContainsFunc(found, func(m inventory.Member) bool { return member{Version: m.Version}.runsOtherThan(config.TalosVersion) })
}

// plannedMembers leaves open only those that the change touches. An unknown map would read as the removal of every node.
func (c clusterChange) plannedMembers(ctx context.Context, diags *diag.Diagnostics) types.Map {
	known, members := mapOf(ctx, memberObject, c.members, diags).Elements(), map[string]attr.Value{}
	for key := range c.wanted {
		switch m, had := c.members[key]; {
		case !had || m.isOut():
			members[key] = types.ObjectUnknown(memberTypes)
		case m.runsOtherThan(c.config.TalosVersion) || !c.config.TalosVersion.IsNull() && m.mayBeInHand():
			// Its name and address stay known, so that an upgrade changes nothing that depends on them.
			attributes := known[key].(types.Object).Attributes()
			attributes["state"], attributes["version"] = types.StringUnknown(), types.StringUnknown()
			members[key] = types.ObjectValueMust(memberTypes, attributes)
		default:
			members[key] = known[key]
		}
	}
	return types.MapValueMust(memberObject.Type(), members)
}

func (r clusterResource) plan(ctx context.Context, state *cluster, c clusterChange, diags *diag.Diagnostics) (plan, error) {
	// Made now, so that a slip in its options does not wait for the destroy.
	if _, err := r.teardown(c.config, nil); err != nil || diags.HasError() {
		return nil, err
	}
	requests, err := r.scaling(c)
	if err != nil {
		return nil, err
	}
	if state != nil && !state.Drift.IsNull() {
		// The refresh has warned of a silent cluster, and the apply fails on it.
		if slices.ContainsFunc(slices.Collect(maps.Values(c.members)), func(m member) bool { return m.State == unknown }) {
			return nil, nil
		}
		if in, err := r.destruction(ctx, state, diags); err == nil && r.site.isBeingDestroyed(ctx, in, diags) {
			return nil, nil
		}
	}
	if _, err := r.survey(ctx, c.config.Name); err != nil {
		return nil, err
	}
	switch roll, open, err := r.upgrade(ctx, c); {
	case err != nil:
		return nil, err
	case roll == nil:
		return r.site.plan(ctx, diags, requests...)
	case open:
		// The node that it has in hand would fail any other plan.
		return r.site.plan(ctx, diags, roll)
	default:
		p, err := r.site.plan(ctx, diags, append(requests, roll)...)
		if len(p) > 1 && p.hashOf(roll) != "" {
			return nil, errUpgradeWithNodes
		}
		return p, err
	}
}
