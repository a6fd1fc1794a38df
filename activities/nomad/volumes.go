package nomad

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/api"
)

// VolumeRef tells a volume from a later one of the same ID.
type VolumeRef struct {
	ID          string `json:"id"`
	ExternalID  string `json:"external_id"`
	Plugin      string `json:"plugin"`
	CreateIndex uint64 `json:"create_index"`
}

func refOf(v *nomadapi.CSIVolume) VolumeRef {
	return VolumeRef{ID: v.ID, ExternalID: v.ExternalID, Plugin: v.PluginID, CreateIndex: v.CreateIndex}
}

// holder is one claim on a volume.
type holder struct {
	allocID string
	// alloc is nil once the allocation has been purged. The claim is no less real.
	alloc *nomadapi.AllocationListStub
	// nodeStatus is "" when it is not known.
	nodeStatus string
}

// holdersOf goes by the keys of the claim maps, which outlast everything else that Nomad shows.
func holdersOf(v *nomadapi.CSIVolume, nodeStatus map[string]string) []holder {
	var holders []holder
	for _, id := range distinct(slices.AppendSeq(slices.Collect(maps.Keys(v.ReadAllocs)), maps.Keys(v.WriteAllocs))) {
		h := holder{allocID: id}
		if at := slices.IndexFunc(v.Allocations, func(a *nomadapi.AllocationListStub) bool { return a.ID == id }); at >= 0 {
			h.alloc = v.Allocations[at]
			h.nodeStatus = nodeStatus[h.alloc.NodeID]
		}
		holders = append(holders, h)
	}
	return holders
}

func (h holder) running() bool {
	return h.alloc != nil && meantToRun(h.alloc.DesiredStatus, h.alloc.ClientStatus)
}

// absence is "down" or "disconnected" for a holder whose node is, and else "".
func (h holder) absence() string {
	switch {
	case h.alloc == nil:
		return ""
	case h.nodeStatus == nomadapi.NodeStatusDown || h.nodeStatus == "" && h.alloc.ClientStatus == nomadapi.AllocClientStatusLost:
		return nomadapi.NodeStatusDown
	case h.nodeStatus == nomadapi.NodeStatusDisconnected || h.nodeStatus == "" && h.alloc.ClientStatus == nomadapi.AllocClientStatusUnknown:
		return nomadapi.NodeStatusDisconnected
	}
	return ""
}

// who names the holder in words that stay the same while it runs.
func (h holder) who() string {
	if h.alloc == nil {
		return fmt.Sprintf("allocation %.8s of a purged job", h.allocID)
	}
	return fmt.Sprintf("job %s on %s", h.alloc.JobID, h.alloc.NodeName)
}

func (h holder) String() string {
	switch {
	case h.alloc == nil:
		return h.who() + " (Nomad no longer shows its node)"
	case h.absence() == nomadapi.NodeStatusDown:
		return h.who() + " (the node is down; Nomad takes up to 10 minutes to free the claim, and the task may still be writing)"
	case h.absence() == nomadapi.NodeStatusDisconnected:
		return h.who() + " (the node is disconnected; it must return or go down first, and the task may still be writing)"
	case h.running():
		return fmt.Sprintf("%s (allocation %.8s, %s)", h.who(), h.allocID, h.alloc.ClientStatus)
	case isFinal(h.alloc.ClientStatus):
		return fmt.Sprintf("%s (allocation %.8s, unmounting)", h.who(), h.allocID)
	}
	return fmt.Sprintf("%s (allocation %.8s, stopping)", h.who(), h.allocID)
}

// claim is a holder with its volume.
type claim struct {
	holder
	volume *nomadapi.CSIVolume
}

func (c claim) String() string {
	return qualified(c.volume.Namespace, c.volume.ID) + " is held by " + c.holder.String()
}

// checkPlugin fails unless the plugin can unmount for these holders and detach.
// If the plugin is not there, Nomad frees a claim with no unmount and no detach.
func checkPlugin(v *nomadapi.CSIVolume, p *nomadapi.CSIPlugin, holders []holder) error {
	unhealthy := func(what string) error {
		return api.Errorf(api.PluginUnhealthy, "CSI plugin %s %s, so volume %s cannot be detached safely", v.PluginID, what, v.ID).
			WithHint("get the plugin healthy (`nomad plugin status`), then run again")
	}
	if p == nil {
		return unhealthy("is not running")
	}
	if v.ControllerRequired && len(controllersOf(p)) == 0 {
		return unhealthy("has no healthy controller")
	}
	for _, h := range holders {
		if h.alloc == nil || h.absence() != "" {
			continue
		}
		if info := p.Nodes[h.alloc.NodeID]; info == nil || !info.Healthy {
			return unhealthy("is not healthy on " + h.alloc.NodeName)
		}
	}
	return nil
}

// controllersOf returns the IDs of the nodes with a healthy controller.
func controllersOf(p *nomadapi.CSIPlugin) (nodes []string) {
	for _, id := range slices.Sorted(maps.Keys(p.Controllers)) {
		if p.Controllers[id].Healthy {
			nodes = append(nodes, id)
		}
	}
	return nodes
}

// abilitiesOf returns what a plugin's controllers can do. With no healthy one, that is nothing.
func abilitiesOf(p *nomadapi.CSIPlugin) nomadapi.CSIControllerInfo {
	if p != nil {
		for _, id := range controllersOf(p) {
			if info := p.Controllers[id].ControllerInfo; info != nil {
				return *info
			}
		}
	}
	return nomadapi.CSIControllerInfo{}
}

// readVolume escapes the ID, which Nomad's package does for a delete but not for a read.
func (c *Client) readVolume(ctx context.Context, namespace, id string) (*nomadapi.CSIVolume, blocker, error) {
	return readWatching(ctx, c, "volume "+id, namespace, byID(c.api.CSIVolumes().Info, url.PathEscape(id)))
}

// plugins holds the plugins that one look has read. One that does not exist is nil.
type plugins map[string]*nomadapi.CSIPlugin

func (c *Client) readPlugin(ctx context.Context, into plugins, id string) (err error) {
	if _, ok := into[id]; !ok {
		into[id], err = read(ctx, c, "CSI plugin "+id, "", byID(c.api.CSIPlugins().Info, url.PathEscape(id)))
	}
	return err
}

// listing is a plugin's own view: the nodes that each external ID is attached
// to. Plugins need not fill those in, so only a node that is named is evidence.
type listing map[string][]string

// readListing returns nil for a plugin that has none.
func (c *Client) readListing(ctx context.Context, namespace string, p *nomadapi.CSIPlugin) (listing, error) {
	if !abilitiesOf(p).SupportsListVolumes {
		return nil, nil
	}
	all := listing{}
	for token := ""; ; {
		page, err := read(ctx, c, "the volumes of CSI plugin "+p.ID, namespace, func(q *nomadapi.QueryOptions) (*nomadapi.CSIVolumeListExternalResponse, *nomadapi.QueryMeta, error) {
			q.NextToken = token
			return c.api.CSIVolumes().ListExternal(p.ID, q)
		})
		if err != nil || page == nil {
			return nil, err
		}
		for _, v := range page.Volumes {
			all[v.ExternalID] = v.PublishedExternalNodeIDs
		}
		if page.NextToken == "" || page.NextToken == token {
			return all, nil
		}
		token = page.NextToken
	}
}

// readNodeStatus adds the nodes of a volume's holders. They only explain a wait, so a token need not see them.
func (c *Client) readNodeStatus(ctx context.Context, into map[string]string, v *nomadapi.CSIVolume) error {
	for _, a := range v.Allocations {
		if _, ok := into[a.NodeID]; ok {
			continue
		}
		node, _, err := c.readNode(ctx, a.NodeID)
		switch {
		case api.IsType(err, api.PermissionDenied):
			into[a.NodeID] = ""
		case err != nil:
			return err
		case node == nil:
			into[a.NodeID] = nomadapi.NodeStatusDown
		default:
			into[a.NodeID] = node.Status
		}
	}
	return nil
}
