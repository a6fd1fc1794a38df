package runs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"go.temporal.io/api/serviceerror"

	"github.com/slipway-dev/slipway/api"
)

// MemoProgress holds an api.FleetOutput, without its failures, in the memo of a fleet's window.
const MemoProgress = "progress"

// WindowID is the workflow ID of a fleet's window.
func WindowID(fleetRunID string) string { return "fleet-window/" + fleetRunID }

// Fleet is a fleet as Temporal has it stored.
type Fleet struct {
	ID string
	// RunID is that from before any reset, which the IDs of its window and its machines hold.
	RunID  string
	Output api.FleetOutput
}

// MachineRunID is the workflow ID that a row's run has, if it was started.
func (f Fleet) MachineRunID(name string) string {
	return api.FleetMachineRunID(f.Output.Pages.Action, name, f.RunID)
}

// ReadFleet finds where a fleet's rows and plans are. report is as much as is known of it.
func (c *Client) ReadFleet(ctx context.Context, report api.Report, runID string) (Fleet, error) {
	first, err := c.Started(ctx, report.ID, runID)
	if err != nil {
		return Fleet{}, fmt.Errorf("read run %s: %w", report.ID, err)
	}
	fleet := Fleet{ID: report.ID, RunID: first.GetOriginalExecutionRunId()}
	if err := json.Unmarshal(report.Output, &fleet.Output); err != nil {
		return fleet, err
	}
	if fleet.Output.Pages.Count == 0 {
		// It is under way, was terminated or reset, or has not begun and has no window either.
		_ = json.Unmarshal(c.WindowProgress(ctx, fleet.RunID), &fleet.Output)
	}
	return fleet, nil
}

// WindowProgress returns the api.FleetOutput in the memo of a fleet's window, or nil.
func (c *Client) WindowProgress(ctx context.Context, fleetRunID string) []byte {
	described, _ := c.Temporal.DescribeWorkflowExecution(ctx, WindowID(fleetRunID), "") // there may be none
	return described.GetWorkflowExecutionInfo().GetMemo().GetFields()[MemoProgress].GetData()
}

// PlannedRows returns every row of a fleet. One that has no stored plans gave each row a run, so all count as planned.
func (c *Client) PlannedRows(ctx context.Context, fleet Fleet) (rows []PlannedRow, err error) {
	for n := range fleet.Output.Pages.Count {
		if fleet.Output.Plans != "" {
			plans, err := c.loadPlans(ctx, fleet.Output.Plans, n)
			if err != nil {
				return nil, err
			}
			rows = append(rows, plans...)
			continue
		}
		page, err := c.Load(ctx, fleet.Output.Pages.ID(n))
		if err != nil {
			return nil, err
		}
		for _, member := range page.NamedRows() {
			rows = append(rows, PlannedRow{Name: member.Name, Line: member.Line, Outcome: api.Planned, Goal: GoalOf(member.Input)})
		}
	}
	return rows, nil
}

// OutcomeOf returns the outcome of the latest run with an ID, or "" if there is none or it has none.
func (c *Client) OutcomeOf(ctx context.Context, id string) (api.Outcome, error) {
	described, err := c.Temporal.DescribeWorkflowExecution(ctx, id, "")
	if _, none := errors.AsType[*serviceerror.NotFound](err); none {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("look up run %s: %w", id, err)
	}
	mirror, _ := MemoOf(described.GetWorkflowExecutionInfo())
	return mirror.Outcome, nil
}
