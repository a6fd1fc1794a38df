package nomad

import (
	"cmp"
	"context"
	"slices"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/api"
)

// pluginWatch checks, from one poll of a wait to the next, that a claim was freed
// by a plugin that was there throughout. A node that comes back from an absence
// restarts its plugin, and Nomad frees the claim although the unmount failed.
type pluginWatch struct {
	client *Client
	// last are the claims of the poll before.
	last []claim
	// first maps a holder and its plugin to that plugin's allocation on the holder's node, as first seen.
	first map[[2]string]string
}

func (c *Client) pluginWatch() *pluginWatch {
	return &pluginWatch{client: c, first: map[[2]string]string{}}
}

// check takes the claims that there are now, and fails if the plugin of one is unhealthy or was restarted.
func (w *pluginWatch) check(ctx context.Context, claims []claim) error {
	found, nodeStatus := plugins{}, map[string]string{}
	for _, c := range slices.Concat(claims, w.last) {
		if c.alloc == nil {
			continue
		}
		id := c.volume.PluginID
		if err := cmp.Or(w.client.readNodeStatus(ctx, nodeStatus, c.volume), w.client.readPlugin(ctx, found, id)); err != nil {
			return err
		}
		c.nodeStatus = nodeStatus[c.alloc.NodeID]
		if err := checkPlugin(c.volume, found[id], []holder{c.holder}); err != nil {
			return err
		}
		key, instance := [2]string{c.allocID, id}, cmp.Or(found[id].Nodes[c.alloc.NodeID], &nomadapi.CSIInfo{}).AllocID
		if _, known := w.first[key]; !known {
			w.first[key] = instance
		}
		if c.absence() == "" && w.first[key] != instance {
			return api.Errorf(api.PluginUnhealthy, "CSI plugin %s was restarted on %s while volume %s was mounted there, so the unmount may have failed", id, c.alloc.NodeName, c.volume.ID).
				WithHint("give the plugin a minute to try the unmount again, then run again")
		}
	}
	w.last = claims
	return nil
}
