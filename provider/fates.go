package provider

import (
	"context"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
)

// fates says of each machine and cluster whether this plan destroys it. OpenTofu starts a provider for each plan.
type fates struct{ destroyed sync.Map }

// refusesClash fails a plan in which one resource destroys what another keeps, as after a rename with no moved block,
// or a taint with create_before_destroy. The second would take the machine over as it is, while the first erases it.
func (f *fates) refusesClash(ctx context.Context, kind, nameAttribute string, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) bool {
	get := request.State.GetAttribute
	if request.State.Raw.IsNull() {
		get = request.Plan.GetAttribute
	}
	var name types.String
	if response.Diagnostics.Append(get(ctx, path.Root(nameAttribute), &name)...); name.ValueString() == "" {
		return response.Diagnostics.HasError()
	}
	subject, destroyed := kind+" "+name.ValueString(), request.Plan.Raw.IsNull()
	if first, _ := f.destroyed.LoadOrStore(strings.ToLower(subject), destroyed); first == destroyed {
		return false
	}
	return failed(&response.Diagnostics, api.Errorf(api.RequestRejected, "this plan both destroys and keeps %s", subject).
		WithHint("if you have renamed the resource, write a moved block; if two resources have it, `tofu state rm` one; "+
			"if a taint has left a deposed object, `tofu state rm` the resource, and an apply takes it over again"))
}
