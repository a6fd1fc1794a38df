package provider

import (
	"context"
	"encoding/json"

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

// destroyKey is where a destroy's plan is kept in the private state: it has no attributes to be in.
const destroyKey = "destroy"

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
	kept, err := json.Marshal(p)
	if !failed(diags, err) {
		diags.Append(response.Private.SetKey(ctx, destroyKey, kept)...)
	}
}

// destroy runs what planDestroy has shown. The first half of a replacement has had no such plan, and so erases nothing.
func (s *site) destroy(ctx context.Context, in api.Input, request resource.DeleteRequest, diags *diag.Diagnostics) {
	var approved plan
	kept, problems := request.Private.GetKey(ctx, destroyKey)
	if diags.Append(problems...); len(kept) > 0 && failed(diags, json.Unmarshal(kept, &approved)) {
		return
	}
	_, err := s.apply(ctx, diags, in, approved)
	failed(diags, err)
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
