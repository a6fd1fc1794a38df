package nomad

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// NodeRef is a Nomad client.
type NodeRef struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// findNode returns a NotFound error when there is none.
func (c *Client) findNode(ctx context.Context, name string) (NodeRef, error) {
	nodes, err := read(ctx, c, "the nodes", "", c.api.Nodes().List)
	if err != nil {
		return NodeRef{}, err
	}
	ref, err := pickNode(name, nodes)
	if api.IsType(err, api.NotFound) {
		err = api.AsError(err).WithHint("%s (if it may be gone already, set missing_ok)", api.AsError(err).Hint)
	}
	return ref, err
}

// shortID is how much of an ID `nomad node status` prints.
const shortID = 8

// pickNode takes a name, an ID, or a start of an ID that is no shorter than that.
func pickNode(name string, nodes []*nomadapi.NodeListStub) (NodeRef, error) {
	matches := slices.DeleteFunc(slices.Clone(nodes), func(n *nomadapi.NodeListStub) bool {
		return n.Name != name && (len(name) < shortID || !strings.HasPrefix(n.ID, strings.ToLower(name)))
	})
	switch len(matches) {
	case 1:
		return NodeRef{ID: matches[0].ID, Name: matches[0].Name}, nil
	case 0:
		names := distinct(describe(nodes, func(n *nomadapi.NodeListStub) string { return n.Name }))
		return NodeRef{}, api.Errorf(api.NotFound, "there is no Nomad client %q", name).
			WithHint("%s", text.SuggestNode(name, names))
	}
	found := describe(matches, func(n *nomadapi.NodeListStub) string { return fmt.Sprintf("%s (%s, %s)", n.ID, n.Name, n.Status) })
	return NodeRef{}, api.Errorf(api.AmbiguousNode, "%q could be any of %s", name, text.Few(distinct(found), 5)).WithHint("give the node's whole ID")
}

func (c *Client) readNode(ctx context.Context, id string) (*nomadapi.Node, blocker, error) {
	return readWatching(ctx, c, "node "+id, "", byID(c.api.Nodes().Info, url.PathEscape(id)))
}

// needNode is readNode for a node that must still be there.
func (c *Client) needNode(ctx context.Context, ref NodeRef) (*nomadapi.Node, blocker, error) {
	node, changed, err := c.readNode(ctx, ref.ID)
	if err == nil && node == nil {
		err = api.Errorf(api.ChangedMeanwhile, "node %s was purged by someone else during the run", ref.Name).
			WithHint("check with the storage's own tools that its volumes are detached")
	}
	return node, changed, err
}

func (c *Client) nodeAllocations(ctx context.Context, ref NodeRef) ([]*nomadapi.Allocation, blocker, error) {
	allocs, changed, err := readWatching(ctx, c, "the allocations of node "+ref.Name, "", byID(c.api.Nodes().Allocations, url.PathEscape(ref.ID)))
	slices.SortFunc(allocs, func(a, b *nomadapi.Allocation) int { return strings.Compare(label(a), label(b)) })
	return allocs, changed, err
}

func isSystem(a *nomadapi.Allocation) bool { return *a.Job.Type == nomadapi.JobTypeSystem }

func label(a *nomadapi.Allocation) string { return qualified(a.Namespace, a.Name) }

func qualified(namespace, name string) string {
	if namespace == nomadapi.DefaultNamespace {
		return name
	}
	return namespace + "/" + name
}

// claimFinder looks through every claimed volume. Nomad's own listing by node
// drops a volume as soon as its allocation ends, and never has per_alloc ones.
type claimFinder struct {
	client *Client
	// elsewhere has the index at which a volume was seen to be held only on other nodes.
	elsewhere map[[2]string]uint64
	// all and changed are from the latest look.
	all     []*nomadapi.CSIVolumeListStub
	changed blocker
}

func (c *Client) claimFinder() *claimFinder {
	return &claimFinder{client: c, elsewhere: map[[2]string]uint64{}}
}

// on returns the claims on a node, and those that may be because their allocation has been purged.
func (f *claimFinder) on(ctx context.Context, node *nomadapi.Node) (claims []claim, err error) {
	f.all, f.changed, err = readWatching(ctx, f.client, "the volumes", nomadapi.AllNamespacesNamespace, f.client.api.CSIVolumes().List)
	if err != nil {
		return nil, err
	}
	for _, stub := range f.all {
		key := [2]string{stub.Namespace, stub.ID}
		if stub.CurrentReaders+stub.CurrentWriters == 0 || f.elsewhere[key] == stub.ModifyIndex {
			continue
		}
		v, _, err := f.client.readVolume(ctx, stub.Namespace, stub.ID)
		if err != nil {
			return nil, err
		}
		if v == nil {
			continue
		}
		before := len(claims)
		for _, h := range holdersOf(v, map[string]string{node.ID: node.Status}) {
			if h.alloc == nil || h.alloc.NodeID == node.ID {
				claims = append(claims, claim{h, v})
			}
		}
		if len(claims) == before {
			f.elsewhere[key] = v.ModifyIndex
		}
	}
	slices.SortFunc(claims, func(a, b claim) int { return strings.Compare(a.String(), b.String()) })
	return claims, nil
}

// attached finds a registered volume, other than those of the claims, that a plugin still lists on the node.
func (f *claimFinder) attached(ctx context.Context, node *nomadapi.Node, kept []claim) (string, error) {
	found := plugins{}
	for id, info := range node.CSINodePlugins {
		if err := f.client.readPlugin(ctx, found, id); err != nil {
			return "", err
		}
		if info.NodeInfo == nil || !abilitiesOf(found[id]).SupportsListVolumesAttachedNodes {
			continue
		}
		listed, err := f.client.readListing(ctx, nomadapi.DefaultNamespace, found[id])
		if err != nil {
			return "", err
		}
		for _, v := range f.all {
			stays := slices.ContainsFunc(kept, func(c claim) bool { return c.volume.ExternalID == v.ExternalID })
			if v.PluginID == id && !stays && slices.Contains(listed[v.ExternalID], info.NodeInfo.ID) {
				return fmt.Sprintf("plugin %s still has %s attached to %s, with no claim", id, qualified(v.Namespace, v.ID), node.Name), nil
			}
		}
	}
	return "", nil
}
