package runs

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// WasSpare reports whether a replacement has configured the machine at one of the addresses.
var WasSpare = task.Read(Tasks, "WasSpare", "Look for the run that configured the spare", (*Client).wasSpare)

// SpareSearch is the input of WasSpare.
type SpareSearch struct {
	Search
	Addresses []string `json:"addresses"`
	// Unfinished leaves out a replacement that has ended well, and all before it, which were about an earlier node of that name.
	Unfinished bool `json:"unfinished,omitempty"`
}

func (c *Client) wasSpare(ctx context.Context, in SpareSearch) (bool, error) {
	found, err := c.Search(ctx, in.Search)
	for _, run := range found {
		if in.Unfinished && run.Memo.Outcome == api.Done {
			return false, nil
		}
		if !run.Began("join") {
			continue
		}
		report, err := c.ReportOf(ctx, run)
		if err != nil {
			return false, err
		}
		var output api.ClusterOutput
		_ = json.Unmarshal(report.Output, &output) // a run that was terminated has none
		if slices.ContainsFunc(output.Nodes, func(n *api.ClusterNode) bool { return slices.Contains(in.Addresses, n.Address) }) {
			return true, nil
		}
	}
	return false, err
}
