package maas

import (
	"cmp"
	"context"
	"slices"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// Pick lists the machines of a zone, a pool or some tags, by hostname.
var Pick = task.Read(Tasks, "MAASPickMachines", "List the machines", (*Client).pick)

// pickLimit keeps a result within a payload. MAAS has no paging, so each part costs the whole list.
const pickLimit = 16 * api.PageRows

// Picking is the input of Pick.
type Picking struct {
	api.Selection
	// After is the last hostname of the part before.
	After string `json:"after,omitempty"`
}

// Picks is the result of Pick.
type Picks struct {
	Machines []api.Picked `json:"machines"`
	More     bool         `json:"more,omitempty"`
}

func (c *Client) pick(ctx context.Context, in Picking) (Picks, error) {
	// A misspelt name would otherwise pass for a fleet with nothing left to do.
	if err := c.requirePlace(ctx, in.Zone, in.Pool); err != nil {
		return Picks{}, err
	}
	for _, tag := range in.Tags {
		if err := c.requireName(ctx, "tag", "tags", tag); err != nil {
			return Picks{}, err
		}
	}
	list := at("machines").withAny("zone", in.Zone).withAny("pool", in.Pool)
	if len(in.Tags) > 0 {
		list = list.with("tags", in.Tags...)
	}
	rows, err := get[[]Row](ctx, c, list)
	var picks Picks
	for _, row := range rows {
		// Checked again here: a filter that MAAS ignored would pick the whole site.
		matches := cmp.Or(in.Zone, row.Zone.Name) == row.Zone.Name && cmp.Or(in.Pool, row.Pool.Name) == row.Pool.Name &&
			!slices.ContainsFunc(in.Tags, func(tag string) bool { return !slices.Contains(row.Tags, tag) })
		if matches && row.Hostname > in.After {
			picks.Machines = append(picks.Machines, api.Picked{SystemID: row.SystemID, Hostname: row.Hostname})
		}
	}
	slices.SortFunc(picks.Machines, func(a, b api.Picked) int { return cmp.Compare(a.Hostname, b.Hostname) })
	if picks.More = len(picks.Machines) > pickLimit; picks.More {
		picks.Machines = picks.Machines[:pickLimit]
	}
	return picks, err
}
