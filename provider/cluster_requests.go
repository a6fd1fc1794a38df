package provider

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/internal/text"
)

// clusterChange is a cluster as the state has it, and what it is to be. It goes by the state and not by
// the cluster, so that the apply after an interrupted one makes the same request, and finds its open run.
type clusterChange struct {
	config      *cluster
	had, wanted map[string]node
	members     map[string]member
	// version is the talos_version that was last applied.
	version types.String
	// imported is true while had is what an import found, and no manifest has listed.
	imported bool
}

// changeOf takes a nil state for a create. A node whose key is new but whose address is not is the same node.
func changeOf(ctx context.Context, state, config *cluster, diags *diag.Diagnostics) clusterChange {
	c := clusterChange{config: config, wanted: entriesOf[node](ctx, config.Nodes, diags), had: map[string]node{}, members: map[string]member{}}
	if state == nil {
		return c
	}
	c.version, c.imported = state.TalosVersion, state.imported()
	c.had, c.members = entriesOf[node](ctx, state.Nodes, diags), entriesOf[member](ctx, state.Members, diags)
	for _, old := range slices.Sorted(maps.Keys(c.had)) {
		for _, key := range slices.Sorted(maps.Keys(c.wanted)) {
			_, kept := c.wanted[old]
			if _, taken := c.had[key]; !kept && !taken && c.isAt(old, c.wanted[key]) {
				c.had[key], c.members[key] = c.had[old], c.members[old]
				delete(c.had, old)
				delete(c.members, old)
				break
			}
		}
	}
	return c
}

// isAt reports whether a wanted node has the address that a key's had when it joined, or has now.
func (c clusterChange) isAt(key string, wanted node) bool {
	address := reach.Canonical(wanted.Address.ValueString())
	return address == reach.Canonical(c.had[key].Address.ValueString()) || address == c.members[key].Address
}

// joining lists the keys of the nodes to add, and leaving those of the nodes to remove.
func (c clusterChange) joining() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.wanted)), func(key string) bool {
		_, had := c.had[key]
		return had && !c.members[key].isOut()
	})
}

func (c clusterChange) leaving() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.had)), func(key string) bool {
		_, wanted := c.wanted[key]
		return wanted
	})
}

// check refuses what could mean two things.
func (c clusterChange) check() error {
	var problems api.Problems
	if len(c.wanted) == 0 {
		problems.Addf("nodes", "is empty; to wipe the whole cluster, destroy the resource")
	}
	if unlisted := c.leaving(); c.imported && len(unlisted) > 0 {
		problems.Addf("nodes", "does not list %s, which the import found; list every node for the first apply, and then take out any that is to be wiped", text.Few(unlisted, 5))
	}
	keyAt := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(c.wanted)) {
		field, address := "nodes."+key+".address", reach.Canonical(c.wanted[key].Address.ValueString())
		switch _, had := c.had[key]; {
		case !reach.IsAddress(address):
			problems.Addf(field, "must be an IP address without a port, such as 192.0.2.7")
		case keyAt[address] != "":
			problems.Addf(field, "%s has %s too; keep one", keyAt[address], address)
		case had && c.members[key].State != absent && !c.isAt(key, c.wanted[key]):
			problems.Addf(field, "node %s is at %s; to replace it with the machine at %s, give that a new key", c.members[key].Name, c.members[key].Address, address)
		}
		keyAt[address] = key
	}
	return problems.Err()
}

// scaleUp is nil if no node joins.
func (r clusterResource) scaleUp(c clusterChange) (*api.ScaleUpInput, error) {
	in, uses := &api.ScaleUpInput{}, map[api.Secret]int{}
	for _, key := range c.joining() {
		joiner := api.Joiner{Address: c.wanted[key].Address.ValueString()}
		_ = joiner.Config.SetShorthand(c.wanted[key].Config.ValueString()) // never fails
		if joiner.Config.IsZero() {
			return nil, api.Errorf(api.InvalidInput, "nodes.%s.config: is empty; give the node's machine config", key)
		}
		if uses[joiner.Config]++; uses[joiner.Config] > uses[in.Config] {
			in.Config = joiner.Config
		}
		in.Nodes = append(in.Nodes, joiner)
	}
	if len(in.Nodes) == 0 {
		return nil, nil
	}
	// The commonest config is sent once, since a request holds only 512 KiB.
	for i := range in.Nodes {
		if in.Nodes[i].Config == in.Config {
			in.Nodes[i].Config = api.Secret{}
		}
	}
	return in, r.site.request(in, fields{}.with(c.config.ScaleUp))
}

// scaleDown is nil if no node leaves. It goes by names, since an address may have passed to another node.
func (r clusterResource) scaleDown(c clusterChange) (*api.ScaleDownInput, error) {
	in := &api.ScaleDownInput{MissingOK: true}
	for _, key := range c.leaving() {
		if name := c.members[key].Name; name != "" {
			in.Nodes = append(in.Nodes, name)
		}
	}
	if len(in.Nodes) == 0 {
		return nil, nil
	}
	return in, r.site.request(in, fields{}.with(c.config.ScaleDown))
}

// scaling adds before it removes, so that work has somewhere to go.
func (r clusterResource) scaling(c clusterChange) (requests []api.Input, err error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	up, err := r.scaleUp(c)
	if err != nil {
		return nil, err
	}
	if up != nil {
		requests = append(requests, up)
	}
	down, err := r.scaleDown(c)
	if down != nil {
		requests = append(requests, down)
	}
	return requests, err
}

// teardown gives the addresses too, for a cluster that is too far gone to list its machines.
func (r clusterResource) teardown(c *cluster, members map[string]member) (*api.DestroyInput, error) {
	in := &api.DestroyInput{MissingOK: true}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if len(in.Nodes) < api.MaxClusterNodes {
			in.Nodes = append(in.Nodes, members[key].Address)
		}
	}
	return in, r.site.request(in, fields{"confirm": c.Name}.with(c.Destroy))
}

func (r clusterResource) destruction(ctx context.Context, state *cluster, diags *diag.Diagnostics) (api.Input, error) {
	if err := requireUnprotected(state.DeletionProtection, "cluster "+state.Name.ValueString()); err != nil {
		return nil, err
	}
	return r.teardown(state, entriesOf[member](ctx, state.Members, diags))
}
