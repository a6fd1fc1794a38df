package runs

import (
	"context"
	"encoding/json"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// FindSavedLayout returns the layout that an unfinished re-commission saved, unless the machine has been configured since.
var FindSavedLayout = task.Read(Tasks, "FindSavedLayout", "Look for a layout that an earlier run saved", (*Client).findSavedLayout)

// SavedLayoutSearch is the input of FindSavedLayout.
type SavedLayoutSearch struct {
	Search
	SystemID string `json:"system_id"`
}

// SavedLayout is the result of FindSavedLayout. It is zero if there is none.
type SavedLayout struct {
	Layout *api.Layout `json:"layout,omitempty"`
	// By is the ID of the run that saved it.
	By string `json:"by,omitempty"`
	// Restoring is true if that run had begun to put a layout back.
	Restoring bool `json:"restoring,omitempty"`
}

func (c *Client) findSavedLayout(ctx context.Context, in SavedLayoutSearch) (SavedLayout, error) {
	found, err := c.Search(ctx, in.Search)
	for _, run := range found {
		if outcome := run.Memo.Outcome; run.Open || outcome != api.Done && outcome != api.Abandoned && outcome != "" {
			continue
		}
		report, err := c.ReportOf(ctx, run)
		if err != nil {
			return SavedLayout{}, err
		}
		var output api.ConfigureOutput
		if json.Unmarshal(report.Output, &output) != nil || output.SystemID != in.SystemID {
			continue
		}
		if report.Outcome == api.Done {
			return SavedLayout{}, nil
		}
		if output.SavedLayout != nil {
			return SavedLayout{Layout: output.SavedLayout, By: run.ID(), Restoring: run.Began("configure-")}, nil
		}
	}
	return SavedLayout{}, err
}
