package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
)

var protectionAttribute = schema.BoolAttribute{
	Optional: true, Computed: true, Default: booldefault.StaticBool(true),
	Description: "Refuse to destroy the resource. It is on until an apply has turned it off.",
}

func requireUnprotected(protection types.Bool, name string) error {
	if protection.Equal(types.BoolValue(false)) {
		return nil
	}
	return api.Errorf(api.RequestRejected, "%s has deletion_protection on", name).
		WithHint("to erase it, apply deletion_protection = false first; to only stop managing it, use a removed block or `tofu state rm`")
}

// planDestroy shows the steps as a warning, which is all of a destroy that OpenTofu prints.
func (s *site) planDestroy(ctx context.Context, name string, in api.Input, response *resource.ModifyPlanResponse) {
	diags := &response.Diagnostics
	p, err := s.plan(ctx, diags, in)
	if failed(diags, err) {
		return
	}
	for _, planned := range p {
		diags.AddWarning("Destroying "+name+" runs "+planned.Run, indent(planned.Steps))
	}
	destroyPlan.write(ctx, response.Private, p, diags)
}

// refusesReplacement fails the plan of -replace, which asks twice: for the resource as it is, and then as for a create.
// A tainted one is asked about only as a create, and is stopped by destroy.
func refusesReplacement(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) bool {
	diags := &response.Diagnostics
	if !request.State.Raw.IsNull() {
		exists.write(ctx, response.Private, true, diags)
		destroyPlan.write(ctx, response.Private, nil, diags) // a destroy that failed has left its own
	} else if exists.read(ctx, request.Private, diags) {
		failed(diags, api.Errorf(api.RequestRejected, "this resource is never replaced, since that would erase it").
			WithHint("to install a machine again, raise its reinstall; to replace a node, give the new one a key of its own"))
	}
	return diags.HasError()
}

// destroy runs what planDestroy has shown. The first half of a replacement has had no such plan, and so erases nothing.
func (s *site) destroy(ctx context.Context, in api.Input, request resource.DeleteRequest, diags *diag.Diagnostics) {
	if approved := destroyPlan.read(ctx, request.Private, diags); !diags.HasError() {
		_, err := s.apply(ctx, diags, in, approved)
		failed(diags, err)
	}
}

// isBeingDestroyed is true while the run of an interrupted destroy is open. `tofu destroy` makes
// an ordinary plan first, which must then not fail on what that run has done so far.
func (s *site) isBeingDestroyed(ctx context.Context, in api.Input, diags *diag.Diagnostics) bool {
	latest, err := s.latest(ctx, in)
	if failed(diags, err) || latest == nil || !latest.Open {
		return false
	}
	diags.AddWarning("Run "+latest.ID+" is destroying this resource", "`tofu destroy` carries on with it. No other change can be planned until it has ended.")
	return true
}
