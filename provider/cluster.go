package provider

import (
	"context"
	"encoding/json"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
)

// clusterResource is slipway_talos_cluster.
type clusterResource struct{ site *site }

func (clusterResource) Metadata(_ context.Context, _ resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = "slipway_talos_cluster"
}

// Create sets no state with an error. That would taint the resource, and the next apply would wipe the cluster.
func (r clusterResource) Create(ctx context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	diags := &response.Diagnostics
	var planned, config cluster
	diags.Append(request.Plan.Get(ctx, &planned)...)
	if diags.Append(request.Config.Get(ctx, &config)...); diags.HasError() {
		return
	}
	if !failed(diags, r.change(ctx, changeOf(ctx, nil, &config, diags), &planned, diags)) {
		diags.Append(response.State.Set(ctx, &planned)...)
	}
}

func (r clusterResource) Update(ctx context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	diags := &response.Diagnostics
	var state, planned, config cluster
	diags.Append(request.State.Get(ctx, &state)...)
	diags.Append(request.Plan.Get(ctx, &planned)...)
	if diags.Append(request.Config.Get(ctx, &config)...); diags.HasError() {
		return
	}
	c := changeOf(ctx, &state, &config, diags)
	if failed(diags, r.change(ctx, c, &planned, diags)) {
		// The nodes that have joined are the resource's from now on, even if the manifest is changed back.
		state.Nodes, state.Members = mapOf(ctx, nodeObject, c.had, diags), mapOf(ctx, memberObject, c.members, diags)
		planned = state
	}
	diags.Append(response.State.Set(ctx, &planned)...)
}

// change runs the plan, and fills in the members.
func (r clusterResource) change(ctx context.Context, c clusterChange, planned *cluster, diags *diag.Diagnostics) error {
	approved := planOf(ctx, planned.Plan, diags)
	requests, err := r.scaling(c)
	if err != nil || diags.HasError() {
		return err
	}
	if _, err := r.survey(ctx, planned.Name); err != nil {
		return err
	}
	roll, _, err := r.upgrade(ctx, c)
	if err != nil {
		return err
	}
	if roll != nil {
		requests = append([]api.Input{roll}, requests...)
	}
	for _, in := range requests {
		report, err := r.site.apply(ctx, diags, in, approved)
		if in.Workflow() == api.ScaleUpCluster && (err == nil || report.Outcome == api.Partial) {
			c.noteJoined(report)
		}
		if err != nil {
			return err
		}
	}
	found, err := r.survey(context.WithoutCancel(ctx), planned.Name)
	if err != nil {
		return err
	}
	now := found.members(c.wanted, c.members)
	planned.Members = settleMembers(planned.Members, mapOf(ctx, memberObject, now, diags))
	return requireVersion(now, planned.TalosVersion)
}

// settleMembers fills in what the plan has left open: a whole member, or some of its attributes.
func settleMembers(planned, found types.Map) types.Map {
	members, now := planned.Elements(), found.Elements()
	for key, m := range members {
		settle(&m, now[key])
		attributes := m.(types.Object).Attributes()
		for name, value := range now[key].(types.Object).Attributes() {
			if attributes[name].IsUnknown() {
				attributes[name] = value
			}
		}
		members[key] = types.ObjectValueMust(memberTypes, attributes)
	}
	return types.MapValueMust(memberObject.Type(), members)
}

// noteJoined reads a scale-up's report, whose nodes are in the order of the request.
func (c clusterChange) noteJoined(report api.Report) {
	var out api.ClusterOutput
	_ = json.Unmarshal(report.Output, &out) // without it, the nodes are found by their addresses
	for i, key := range c.joining() {
		if i < len(out.Nodes) && out.Nodes[i].State == api.ClusterNodeJoined {
			joined := out.Nodes[i]
			c.had[key] = node{Address: c.wanted[key].Address}
			c.members[key] = member{Name: joined.Name, Address: joined.Address, ControlPlane: joined.ControlPlane, State: unknown}
		}
	}
}

func (r clusterResource) Delete(ctx context.Context, request resource.DeleteRequest, response *resource.DeleteResponse) {
	diags := &response.Diagnostics
	var state cluster
	if diags.Append(request.State.Get(ctx, &state)...); diags.HasError() {
		return
	}
	if in, err := r.destruction(ctx, &state, diags); !failed(diags, err) {
		r.site.destroy(ctx, in, request, diags)
	}
}
