package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
)

// cluster is the configuration, plan or state of a slipway_talos_cluster.
type cluster struct {
	Name         types.String `tfsdk:"name"`
	Nodes        types.Map    `tfsdk:"nodes"`
	TalosVersion types.String `tfsdk:"talos_version"`

	ScaleUp            types.Object `tfsdk:"scale_up"`
	ScaleDown          types.Object `tfsdk:"scale_down"`
	Upgrade            types.Object `tfsdk:"upgrade"`
	Destroy            types.Object `tfsdk:"destroy"`
	DeletionProtection types.Bool   `tfsdk:"deletion_protection"`

	Members types.Map  `tfsdk:"members"`
	Drift   types.List `tfsdk:"drift"`
	Plan    types.List `tfsdk:"plan"`
}

// imported is true from an import until the first apply, which gives deletion_protection its default. Null protects too.
func (c *cluster) imported() bool { return c.DeletionProtection.IsNull() }

// node is an entry of `nodes`.
type node struct {
	Address types.String `tfsdk:"address"`
	Config  types.String `tfsdk:"config"`
}

// member is what the cluster says of an entry of `nodes`.
type member struct {
	Name         string `tfsdk:"name"`
	Address      string `tfsdk:"address"`
	ControlPlane bool   `tfsdk:"control_plane"`
	State        string `tfsdk:"state"`
	Version      string `tfsdk:"version"`
}

var (
	nodeObject = schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
		"address": schema.StringAttribute{Required: true, Description: "The machine's IP address in maintenance mode, or the node's if it has joined."},
		"config": schema.StringAttribute{
			Required: true, Sensitive: true, WriteOnly: true, Description: "Its machine config. It is applied when the node joins, and never again.",
		},
	}}
	memberObject = schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
		"name":          schema.StringAttribute{Computed: true, Description: "The node's name."},
		"address":       schema.StringAttribute{Computed: true, Description: "The address that it has now."},
		"control_plane": schema.BoolAttribute{Computed: true, Description: "Whether it is a control plane."},
		"state":         schema.StringAttribute{Computed: true, Description: "As in `slipway machine list`; or absent, or unknown if the cluster does not answer."},
		"version":       schema.StringAttribute{Computed: true, Description: "The version of Talos that its kubelet reports."},
	}}
	memberTypes = memberObject.Type().(types.ObjectType).AttrTypes
)

func (clusterResource) Schema(_ context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	response.Schema = schema.Schema{
		Description: "The nodes of the connection's Talos cluster, which is bootstrapped already.",
		Attributes: map[string]schema.Attribute{
			"name": schema.StringAttribute{Required: true, Description: "The name that the cluster gives itself. A connection that leads to another is refused."},
			"nodes": schema.MapNestedAttribute{
				Required: true, NestedObject: nodeObject, Description: "The nodes, under any keys. A key that is added joins; one that is removed is drained and wiped.",
			},
			"talos_version": schema.StringAttribute{
				Optional: true, Description: "The version that every node must run, such as v1.13.10. A new one is a rolling upgrade.",
			},
			"scale_up":            optionsOf[*api.ScaleUpInput]("How nodes are added.", "nodes", "config"),
			"scale_down":          optionsOf[*api.ScaleDownInput]("How nodes are removed.", "nodes", "missing_ok"),
			"upgrade":             upgradeAttribute,
			"destroy":             optionsOf[*api.DestroyInput]("How a destroy wipes the cluster. It uses what was last applied.", "confirm", "nodes", "missing_ok"),
			"deletion_protection": protectionAttribute,
			"members":             schema.MapNestedAttribute{Computed: true, NestedObject: memberObject, Description: "What the cluster says of each key of `nodes`."},
			"drift":               driftAttribute,
			"plan":                planAttribute,
		},
	}
}

// entriesOf reads a map of objects. It is empty if the map is null.
func entriesOf[Entry node | member](ctx context.Context, value types.Map, diags *diag.Diagnostics) map[string]Entry {
	entries := map[string]Entry{}
	if !value.IsNull() {
		diags.Append(value.ElementsAs(ctx, &entries, false)...)
	}
	return entries
}

func mapOf[Entry node | member](ctx context.Context, object schema.NestedAttributeObject, entries map[string]Entry, diags *diag.Diagnostics) types.Map {
	value, problems := types.MapValueFrom(ctx, object.Type(), entries)
	diags.Append(problems...)
	return value
}
