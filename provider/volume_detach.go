package provider

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/text"
)

// detachResource is slipway_volume_detach. It exists only in the state, and works only when it is destroyed.
type detachResource struct{ site *site }

type detach struct {
	Volumes   types.Set    `tfsdk:"volumes"`
	Namespace types.String `tfsdk:"namespace"`
}

func (detachResource) Metadata(_ context.Context, _ resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = "slipway_volume_detach"
}

func (detachResource) Schema(_ context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	response.Schema = schema.Schema{
		Description: "Stands between a Nomad job and its CSI volumes. Destroying it waits until they have detached, and deletes nothing.",
		Attributes: map[string]schema.Attribute{
			"volumes":   schema.SetAttribute{Required: true, ElementType: types.StringType, Description: "The Nomad IDs of the volumes."},
			"namespace": schema.StringAttribute{Optional: true, Description: "Their Nomad namespace. The default is the connection's, or else default."},
		},
	}
}

func (r detachResource) request(d *detach) (*api.DeleteVolumesInput, error) {
	in := &api.DeleteVolumesInput{DetachOnly: true, MissingOK: true}
	return in, r.site.request(in, fields{"volumes": d.Volumes, "namespace": d.Namespace})
}

// ModifyPlan makes no dry run of a destroy: the job is still running then, and would be a reason to refuse.
func (r detachResource) ModifyPlan(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	diags := &response.Diagnostics
	var state, planned *detach
	diags.Append(request.State.Get(ctx, &state)...)
	diags.Append(request.Plan.Get(ctx, &planned)...)
	switch {
	case diags.HasError():
	case planned == nil:
		diags.AddWarning("Destroying this waits for "+text.Few(textsOf(state.Volumes), 3)+" to detach", "It stops no job, and deletes nothing.")
	case request.Plan.Raw.IsFullyKnown():
		_, err := r.request(planned)
		failed(diags, err)
	}
}

func (r detachResource) Create(ctx context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	r.keep(ctx, request.Plan, &response.State, &response.Diagnostics)
}

func (detachResource) Read(context.Context, resource.ReadRequest, *resource.ReadResponse) {}

func (r detachResource) Update(ctx context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	r.keep(ctx, request.Plan, &response.State, &response.Diagnostics)
}

func (r detachResource) keep(ctx context.Context, plan tfsdk.Plan, state *tfsdk.State, diags *diag.Diagnostics) {
	var planned detach
	if diags.Append(plan.Get(ctx, &planned)...); !diags.HasError() && !failed(diags, r.requireVolumes(ctx, &planned)) {
		state.Raw = plan.Raw
	}
}

// requireVolumes catches a wrong ID or namespace, which a destroy would take for a volume that is gone, and so wait for nothing.
func (r detachResource) requireVolumes(ctx context.Context, planned *detach) error {
	in, err := r.request(planned)
	if err != nil {
		return err
	}
	look, err := r.site.look(ctx)
	if err != nil {
		return err
	}
	in.MissingOK = false
	_, err = look.Steps(in)
	switch failure := api.AsError(err); {
	case api.IsType(err, api.NotFound):
		return failure.WithHint("correct volumes or namespace; if this manifest makes the volume, refer to its resource")
	case failure != nil && slices.Contains(unanswered, failure.Type):
		return err
	default:
		return nil // a job may well be using it now
	}
}

func (r detachResource) Delete(ctx context.Context, request resource.DeleteRequest, response *resource.DeleteResponse) {
	var state detach
	if response.Diagnostics.Append(request.State.Get(ctx, &state)...); !response.Diagnostics.HasError() {
		failed(&response.Diagnostics, r.await(ctx, &state, &response.Diagnostics))
	}
}

func (r detachResource) await(ctx context.Context, state *detach, diags *diag.Diagnostics) error {
	in, err := r.request(state)
	if err != nil {
		return err
	}
	report, err := r.site.carryOut(ctx, in, client.StartOptions{}, anyPlan)
	warn(diags, "run "+report.ID, report.Warnings)
	return err
}
