package provider

import (
	"context"
	"encoding/json"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
)

// machineResource is slipway_machine.
type machineResource struct{ site *site }

func (machineResource) Metadata(_ context.Context, _ resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = "slipway_machine"
}

// Create sets no state with an error. That would taint the resource, and the next apply would erase the machine.
func (r machineResource) Create(ctx context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	diags := &response.Diagnostics
	var planned, config machine
	diags.Append(request.Plan.Get(ctx, &planned)...)
	if diags.Append(request.Config.Get(ctx, &config)...); diags.HasError() {
		return
	}
	approved := planOf(ctx, planned.Plan, diags)
	in, err := r.enrollment(&config)
	if failed(diags, err) {
		return
	}
	report, err := r.site.apply(ctx, diags, in, approved)
	var enrolled api.EnrollOutput
	if failed(diags, err) || failed(diags, json.Unmarshal(report.Output, &enrolled)) {
		return
	}
	planned.ID = types.StringValue(enrolled.SystemID)
	if r.settle(ctx, &planned, response.Private, diags); !diags.HasError() {
		diags.Append(response.State.Set(ctx, &planned)...)
	}
}

func (r machineResource) Update(ctx context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	diags := &response.Diagnostics
	var c machineChange
	diags.Append(request.State.Get(ctx, &c.state)...)
	diags.Append(request.Plan.Get(ctx, &c.planned)...)
	diags.Append(request.Config.Get(ctx, &c.config)...)
	if c.applied = applied.read(ctx, request.Private, diags); diags.HasError() {
		return
	}
	approved := planOf(ctx, c.planned.Plan, diags)
	requests, err := r.requests(ctx, c)
	if failed(diags, err) {
		return
	}
	for _, in := range requests {
		if _, err := r.site.apply(ctx, diags, in, approved); failed(diags, err) {
			return
		}
	}
	if r.settle(ctx, c.planned, response.Private, diags); !diags.HasError() {
		diags.Append(response.State.Set(ctx, c.planned)...)
	}
}

// settle fills in what only MAAS knows. It outlasts Ctrl-C, since the work is done by now.
func (r machineResource) settle(ctx context.Context, planned *machine, private privateState, diags *diag.Diagnostics) {
	seen, err := r.sight(context.WithoutCancel(ctx), planned.ID, &machine{})
	if failed(diags, err) {
		return
	}
	applied.write(ctx, private, time.Now(), diags)
	lastSeenIn.write(ctx, private, seen.MAAS, diags)
	settle(&planned.Serial, types.StringValue(seen.Serial()))
	settle(&planned.Zone, types.StringValue(seen.Zone.Name))
	settle(&planned.Pool, types.StringValue(seen.Pool.Name))
	settle(&planned.Domain, types.StringValue(seen.Domain.Name))
	settle(&planned.Status, types.StringValue(seen.StatusName))
	settle(&planned.Addresses, listOf(seen.Addresses))
}

func (r machineResource) Delete(ctx context.Context, request resource.DeleteRequest, response *resource.DeleteResponse) {
	diags := &response.Diagnostics
	var state machine
	if diags.Append(request.State.Get(ctx, &state)...); diags.HasError() {
		return
	}
	if in, err := r.destruction(&state); !failed(diags, err) {
		r.site.destroy(ctx, in, request, diags)
	}
}

func (r machineResource) destruction(state *machine) (api.Input, error) {
	if err := requireUnprotected(state.DeletionProtection, state.Hostname.ValueString()); err != nil {
		return nil, err
	}
	return r.decommission(state, state.ID)
}
