package provider

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/worker/inventory"
)

// The states of a member that no node has.
const (
	absent  = "absent"
	unknown = "unknown"
)

// isOut is true for a member that has to join again.
func (m member) isOut() bool { return m.State == absent || m.State == string(topology.Wiped) }

// roster is the nodes that a cluster has now.
type roster []inventory.Member

// survey refuses any cluster but the named one, since node names and addresses repeat from one cluster to the next.
func (r clusterResource) survey(ctx context.Context, name types.String) (roster, error) {
	look, err := r.site.look(ctx)
	if err != nil {
		return nil, err
	}
	found, members, err := look.Talos()
	if err == nil && found != name.ValueString() {
		err = api.Errorf(api.ClusterMismatch, "name: is %s, but the talosconfig leads to cluster %q", name, found).
			WithHint("check TALOSCONFIG and the provider's connection")
	}
	return members, err
}

// members finds each node by the name that it was last known by, or else by its address.
func (r roster) members(nodes map[string]node, known map[string]member) map[string]member {
	members := map[string]member{}
	for key, n := range nodes {
		m := member{Name: known[key].Name, Address: reach.Canonical(n.Address.ValueString()), State: absent}
		i := slices.IndexFunc(r, func(found inventory.Member) bool {
			return found.Name == m.Name || m.Name == "" && slices.Contains(found.Addresses, m.Address)
		})
		if i >= 0 {
			m.Name, m.ControlPlane, m.State, m.Version = r[i].Name, r[i].ControlPlane, string(r[i].State), r[i].Version
			if len(r[i].Addresses) > 0 && !slices.Contains(r[i].Addresses, m.Address) {
				m.Address = r[i].Addresses[0]
			}
		}
		members[key] = m
	}
	return members
}

// Read does not fail on a cluster that is silent, or an interrupted destroy could never be planned again.
func (r clusterResource) Read(ctx context.Context, request resource.ReadRequest, response *resource.ReadResponse) {
	diags := &response.Diagnostics
	var state cluster
	if diags.Append(request.State.Get(ctx, &state)...); diags.HasError() {
		return
	}
	nodes, members := entriesOf[node](ctx, state.Nodes, diags), entriesOf[member](ctx, state.Members, diags)
	found, err := r.survey(ctx, state.Name)
	imported := state.Nodes.IsNull()
	var drift []string
	switch failure := api.AsError(err); {
	case failure == nil:
		for _, m := range found {
			if imported && len(m.Addresses) > 0 {
				nodes[m.Name] = node{Address: types.StringValue(m.Addresses[0])}
			}
		}
		members = found.members(nodes, members)
		if drift, err = r.upgradeDrift(ctx, &state, members); failed(diags, err) {
			return
		}
		drift = append(driftOf(members), drift...)
	case imported || failure.Outcome() == api.Invalid || failure.Type == api.ClusterMismatch:
		failed(diags, err)
		return
	default:
		drift = []string{"the cluster does not answer"}
		diags.AddWarning("Cluster "+state.Name.ValueString()+" does not answer", failure.Message+"\nUntil it does, only its destruction can be applied.")
		for key, m := range members {
			m.State = unknown
			members[key] = m
		}
	}
	state.Nodes, state.Members = mapOf(ctx, nodeObject, nodes, diags), mapOf(ctx, memberObject, members, diags)
	if state.Drift, state.Plan = noTexts, noPlan; len(drift) > 0 {
		state.Drift = listOf(drift)
	}
	diags.Append(response.State.Set(ctx, &state)...)
}

// driftOf leaves out a node that is only unwell: no apply would mend it.
func driftOf(members map[string]member) (drift []string) {
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if m := members[key]; m.isOut() {
			drift = append(drift, fmt.Sprintf("%s is %s", key, m.State))
		}
	}
	return drift
}

// ImportState takes the cluster's name. Each node gets its own name as its key.
func (clusterResource) ImportState(ctx context.Context, request resource.ImportStateRequest, response *resource.ImportStateResponse) {
	resource.ImportStatePassthroughID(ctx, path.Root("name"), request, response)
}
