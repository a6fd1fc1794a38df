package provider

import (
	"context"
	"maps"
	"reflect"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
)

// machine is the configuration, plan or state of a slipway_machine.
type machine struct {
	Hostname      types.String `tfsdk:"hostname"`
	PXEMACAddress types.String `tfsdk:"pxe_mac_address"`
	Serial        types.String `tfsdk:"serial"`
	Architecture  types.String `tfsdk:"architecture"`
	Zone          types.String `tfsdk:"zone"`
	Pool          types.String `tfsdk:"pool"`
	Domain        types.String `tfsdk:"domain"`
	Tags          types.Set    `tfsdk:"tags"`

	PowerType           types.String `tfsdk:"power_type"`
	PowerParameters     types.Map    `tfsdk:"power_parameters"`
	PowerSecrets        types.Map    `tfsdk:"power_secrets"`
	PowerSecretsVersion types.Int64  `tfsdk:"power_secrets_version"`

	Commissioning types.Object `tfsdk:"commissioning"`
	Layout        types.String `tfsdk:"layout"`
	Deploy        types.Object `tfsdk:"deploy"`
	Join          types.Object `tfsdk:"join"`
	Reinstall     types.Int64  `tfsdk:"reinstall"`

	Adopt           types.Bool `tfsdk:"adopt"`
	AllowPoweredOn  types.Bool `tfsdk:"allow_powered_on"`
	KeepOnFailure   types.Bool `tfsdk:"keep_on_failure"`
	AllowNamesake   types.Bool `tfsdk:"allow_namesake"`
	AllowNodeRename types.Bool `tfsdk:"allow_node_rename"`

	DeletionProtection types.Bool   `tfsdk:"deletion_protection"`
	Decommission       types.Object `tfsdk:"decommission"`

	ID        types.String `tfsdk:"id"`
	Status    types.String `tfsdk:"status"`
	Addresses types.List   `tfsdk:"addresses"`
	Drift     types.List   `tfsdk:"drift"`
	Plan      types.List   `tfsdk:"plan"`
}

// imported is true from an import until the first apply: power_type is required, and no refresh sets it.
func (m *machine) imported() bool { return m.PowerType.IsNull() }

// isDeployed is false for a machine that is not in the state yet.
func (m *machine) isDeployed() bool { return m != nil && m.Status.ValueString() == "Deployed" }

var driftAttribute = schema.ListAttribute{
	Computed: true, ElementType: types.StringType, Description: "What the last refresh found amiss that no other attribute shows. The next apply mends it.",
}

var noTexts = types.ListNull(types.StringType)

func (machineResource) Schema(_ context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	enroll, update := attributesOf(reflect.TypeFor[api.EnrollInput]()), attributesOf(reflect.TypeFor[api.UpdateInput]())
	attributes := map[string]schema.Attribute{"allow_node_rename": update["allow_node_rename"]}
	for _, name := range []string{"pxe_mac_address", "architecture", "commissioning", "deploy", "join", "adopt", "allow_powered_on", "keep_on_failure", "allow_namesake"} {
		attributes[name] = enroll[name]
	}
	for _, name := range []string{"serial", "zone", "pool", "domain"} {
		attributes[name] = schema.StringAttribute{Optional: true, Computed: true, Description: enroll[name].GetDescription()}
	}
	for _, name := range []string{"hostname", "power_type"} {
		attributes[name] = schema.StringAttribute{Required: true, Description: enroll[name].GetDescription()}
	}
	maps.Copy(attributes, map[string]schema.Attribute{
		"tags": schema.SetAttribute{
			Optional: true, ElementType: types.StringType, Description: "Tags that it must have. One that leaves this set is taken off; any others are left alone.",
		},
		"power_parameters": schema.MapAttribute{
			Optional: true, ElementType: types.StringType, Description: "The power parameters that are no secret, under MAAS's names, such as `power_address`.",
		},
		"power_secrets": schema.MapAttribute{
			Optional: true, Sensitive: true, WriteOnly: true, ElementType: types.StringType, Description: "The other power parameters, such as `power_pass`.",
		},
		"power_secrets_version": schema.Int64Attribute{
			Optional: true, Description: "Change it to have MAAS store the power settings again: OpenTofu cannot see a change of `power_secrets`.",
		},
		"layout": schema.StringAttribute{Optional: true, Description: "The network and storage configuration, as YAML or JSON text."},
		"reinstall": schema.Int64Attribute{
			Optional: true, Description: "Raise it, from 0 if it is not set, to release the machine and deploy it again. That destroys the system on it. It cannot be lowered.",
		},
		"deletion_protection": protectionAttribute,
		"decommission": optionsOf[*api.DecommissionInput](
			"How a destroy decommissions it. A destroy uses what was last applied.", "machine", "expect", "missing_ok", "keep_system_jobs"),
		"id":        schema.StringAttribute{Computed: true, Description: "Its system ID in MAAS."},
		"status":    schema.StringAttribute{Computed: true, Description: "Its status in MAAS."},
		"addresses": schema.ListAttribute{Computed: true, ElementType: types.StringType, Description: "The IP addresses that MAAS has given it."},
		"drift":     driftAttribute,
		"plan":      planAttribute,
	})
	response.Schema = schema.Schema{Description: "A machine in MAAS, from its enrollment to its decommission.", Attributes: attributes}
}
