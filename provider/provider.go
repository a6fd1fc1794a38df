// Package provider is slipway as an OpenTofu provider. It turns a manifest into requests, shows their dry runs as
// the plan, and approves exactly those plans in the apply. Every guard, lock and undo is the workflows' own.
package provider

import (
	"context"
	"reflect"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	framework "github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
)

type slipway struct{ site *site }

func (slipway) Metadata(_ context.Context, _ framework.MetadataRequest, response *framework.MetadataResponse) {
	response.TypeName = "slipway"
}

func (slipway) Schema(_ context.Context, _ framework.SchemaRequest, response *framework.SchemaResponse) {
	response.Schema.Description = "What every run gets. The block may be left out."
	response.Schema.Attributes = map[string]schema.Attribute{}
	for name, option := range attributesOf(reflect.TypeFor[api.Options](), "dry_run", "require_approval", "expect_plan") {
		response.Schema.Attributes[name] = schema.StringAttribute{Optional: true, Description: option.GetDescription()}
	}
}

// Configure connects to nothing: it is called for every plan, and most need no engine.
func (p slipway) Configure(ctx context.Context, request framework.ConfigureRequest, response *framework.ConfigureResponse) {
	if !request.Config.Raw.IsFullyKnown() {
		response.Diagnostics.AddError("The provider's settings are not known yet", "Give connection, timeout and wait_for_lock values that are known in the plan.")
		return
	}
	var config types.Object
	if response.Diagnostics.Append(request.Config.Get(ctx, &config)...); response.Diagnostics.HasError() {
		return
	}
	var given settings
	failed(&response.Diagnostics, fields(config.Attributes()).decode(&given))
	p.site.options = given.Options
}

// settings are the provider block's, which every run gets.
type settings struct{ api.Options }

func (settings) Validate() api.Problems { return nil }

func (p slipway) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return machineResource(p) },
		func() resource.Resource { return clusterResource(p) },
		func() resource.Resource { return detachResource(p) },
	}
}

func (p slipway) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{func() datasource.DataSource { return machinesSource(p) }}
}
