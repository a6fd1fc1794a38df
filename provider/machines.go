package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/worker/inventory"
)

// machinesSource is the data source slipway_machines.
type machinesSource struct{ site *site }

type listing struct {
	Zones     []string        `tfsdk:"zones"`
	Pools     []string        `tfsdk:"pools"`
	Tags      []string        `tfsdk:"tags"`
	Statuses  []string        `tfsdk:"statuses"`
	Systems   []string        `tfsdk:"systems"`
	Clusters  []string        `tfsdk:"clusters"`
	Machines  []listedMachine `tfsdk:"machines"`
	Unmatched []listedNode    `tfsdk:"unmatched"`
	Unchecked []listedNode    `tfsdk:"unchecked"`
}

type listedMachine struct {
	Hostname   string       `tfsdk:"hostname"`
	SystemID   string       `tfsdk:"system_id"`
	Connection string       `tfsdk:"connection"`
	Status     string       `tfsdk:"status"`
	PowerState string       `tfsdk:"power_state"`
	Serial     string       `tfsdk:"serial"`
	Zone       string       `tfsdk:"zone"`
	Pool       string       `tfsdk:"pool"`
	Domain     string       `tfsdk:"domain"`
	Tags       []string     `tfsdk:"tags"`
	OS         string       `tfsdk:"os"`
	Addresses  []string     `tfsdk:"addresses"`
	Nodes      []listedNode `tfsdk:"nodes"`
}

type listedNode struct {
	System       string `tfsdk:"system"`
	Connection   string `tfsdk:"connection"`
	Cluster      string `tfsdk:"cluster"`
	Name         string `tfsdk:"name"`
	ID           string `tfsdk:"id"`
	State        string `tfsdk:"state"`
	ControlPlane bool   `tfsdk:"control_plane"`
	Match        string `tfsdk:"match"`
	Evidence     string `tfsdk:"evidence"`
}

func (machinesSource) Metadata(_ context.Context, _ datasource.MetadataRequest, response *datasource.MetadataResponse) {
	response.TypeName = "slipway_machines"
}

func (machinesSource) Schema(_ context.Context, _ datasource.SchemaRequest, response *datasource.SchemaResponse) {
	word := func(about string) schema.Attribute { return schema.StringAttribute{Computed: true, Description: about} }
	words := func(about string) schema.Attribute {
		return schema.ListAttribute{Computed: true, ElementType: types.StringType, Description: about}
	}
	filter := func(about string) schema.Attribute {
		return schema.ListAttribute{Optional: true, ElementType: types.StringType, Description: about}
	}
	objects := func(about string, attributes map[string]schema.Attribute) schema.Attribute {
		return schema.ListNestedAttribute{Computed: true, Description: about, NestedObject: schema.NestedAttributeObject{Attributes: attributes}}
	}
	node := map[string]schema.Attribute{
		"system": word("nomad, talos or kubernetes."), "connection": word("The cluster's connection."), "cluster": word("A Talos cluster's name."),
		"name": word("The node's name."), "id": word("A Nomad client's ID."), "state": word("Such as ready, cordoned or down."),
		"control_plane": schema.BoolAttribute{Computed: true, Description: "Whether it is a control plane."},
		"match":         word("How sure it is that the node is the machine: proven, doubtful or earlier."), "evidence": word("What that rests on."),
	}
	response.Schema = schema.Schema{
		Description: "What `slipway machine list` gives, from every connection. It fails if a system cannot be asked.",
		Attributes: map[string]schema.Attribute{
			"zones": filter("Keep the machines in one of these zones."), "pools": filter("Keep the machines in one of these pools."),
			"tags": filter("Keep the machines that have all these tags."), "statuses": filter("Keep the machines that have one of these statuses."),
			"systems":  filter("Keep the nodes of nomad, talos or kubernetes."),
			"clusters": filter("Keep the nodes of these clusters, each by its connection or its Talos name."),
			"machines": objects("The machines, by connection and hostname.", map[string]schema.Attribute{
				"hostname": word("Its short name."), "system_id": word("Its system ID."), "connection": word("The connection of its MAAS."),
				"status": word("Its status in MAAS."), "power_state": word("What MAAS last heard from its BMC."), "serial": word("Its serial."),
				"zone": word("Its zone."), "pool": word("Its pool."), "domain": word("Its domain."), "tags": words("Its tags."),
				"os": word("The system that is deployed on it."), "addresses": words("Its IP addresses."), "nodes": objects("The nodes that it is.", node),
			}),
			"unmatched": objects("The nodes that no machine is, shaped like `machines.nodes`.", node),
			"unchecked": objects("The nodes that there is no MAAS to look for in, shaped like `machines.nodes`.", node),
		},
	}
}

func (s machinesSource) Read(ctx context.Context, request datasource.ReadRequest, response *datasource.ReadResponse) {
	diags := &response.Diagnostics
	var l listing
	diags.Append(request.Config.Get(ctx, &l)...)
	reader, err := s.site.reader()
	if failed(diags, err) {
		return
	}
	found, err := reader.List(ctx, inventory.Filter{Zones: l.Zones, Pools: l.Pools, Tags: l.Tags, Statuses: l.Statuses, Systems: l.Systems, Clusters: l.Clusters})
	// A list that lacks machines would have a for_each destroy what it has made for them.
	if failed(diags, err) || failed(diags, found.Incomplete()) {
		return
	}
	l.Machines, l.Unmatched, l.Unchecked = make([]listedMachine, len(found.Machines)), listedNodes(found.Unmatched), listedNodes(found.Unchecked)
	for i, m := range found.Machines {
		l.Machines[i] = listedMachine{
			Hostname: m.Hostname, SystemID: m.SystemID, Connection: m.Connection, Status: m.Status, PowerState: m.PowerState, Serial: m.Serial,
			Zone: m.Zone, Pool: m.Pool, Domain: m.Domain, Tags: orEmpty(m.Tags), OS: m.OS, Addresses: orEmpty(m.Addresses), Nodes: listedNodes(m.Nodes),
		}
	}
	diags.Append(response.State.Set(ctx, &l)...)
}

// orEmpty keeps a list from being null, on which length and contains fail.
func orEmpty(texts []string) []string { return append([]string{}, texts...) }

func listedNodes(nodes []inventory.Node) []listedNode {
	listed := make([]listedNode, len(nodes))
	for i, n := range nodes {
		listed[i] = listedNode{
			System: n.System, Connection: n.Connection, Cluster: n.Cluster, Name: n.Name, ID: n.ID,
			State: string(n.State), ControlPlane: n.ControlPlane, Match: string(n.Match), Evidence: n.Evidence,
		}
	}
	return listed
}
