package runs

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/memo"
	"github.com/slipway-dev/slipway/internal/text"
)

// Follow passes an order on to a machine's run, and waits until the run is closed or stuck.
var Follow = task.Wait(Tasks, "FollowMachine", (*Client).follow)

// Order is what a person tells a fleet, and the fleet its machines.
type Order string

// The orders.
const (
	Retry   Order = api.UpdateRetry
	Abandon Order = api.UpdateAbandon
	Cancel  Order = api.OrderCancel
	// Pause and Proceed are for the fleet alone.
	Pause   Order = api.UpdatePause
	Proceed Order = api.UpdateProceed
)

// Following is the input of Follow.
type Following struct {
	ID    string `json:"id"`
	Order Order  `json:"order,omitempty"`
	// OrderID makes a repeated retry count once.
	OrderID string `json:"order_id,omitempty"`
}

// Ending is the part of a machine's report that its fleet keeps.
type Ending struct {
	Outcome api.Outcome `json:"outcome"`
	Error   *api.Error  `json:"error,omitempty"`
	// Warning is the first, if there is one.
	Warning string `json:"warning,omitempty"`
}

// EndingOf cuts a report down. A dry run that found nothing to do counts as unchanged.
func EndingOf(report api.Report) Ending {
	ending := Ending{Outcome: report.Outcome}
	if report.Outcome == api.Planned && len(report.Steps) == 0 {
		ending.Outcome = api.Unchanged
	}
	if report.Error != nil {
		ending.Error = new(*report.Error)
		ending.Error.Message = text.Clip(ending.Error.Message, 600)
	}
	if len(report.Warnings) > 0 {
		ending.Warning = text.Clip(report.Warnings[0], 300)
	}
	return ending
}

// ReportIn finds the report in the error of a run that did not end well.
func ReportIn(err error) (report api.Report, found bool) {
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok && failed.HasDetails() {
		found = failed.Details(&report) == nil
	} else if cancelled, ok := errors.AsType[*temporal.CanceledError](err); ok && cancelled.HasDetails() {
		found = cancelled.Details(&report) == nil
	}
	return report, found
}

// Result waits for a run to close and returns its report, however it ended.
func Result(ctx context.Context, run client.WorkflowRun) (api.Report, error) {
	var report api.Report
	err := run.Get(ctx, &report)
	if detail, found := ReportIn(err); found {
		return detail, nil
	}
	if err != nil {
		return report, fmt.Errorf("get the report of run %s: %w", run.GetID(), err)
	}
	return report, nil
}

// Terminated is the error of a run that Temporal ended, in the way that it names.
func Terminated(how string) *api.Error {
	return api.Errorf(api.RunTerminated, "Temporal ended the run (%s), so nothing was undone", how).
		WithHint("start it again: a new run carries on from what is there")
}

// MemoOf reads a run's memo. A run that closed without ending itself has an error but no outcome.
func MemoOf(info *workflowpb.WorkflowExecutionInfo) (mirror api.Memo, open bool) {
	mirror = memo.Read(info.GetMemo())
	open = info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
	if !open && (mirror.Outcome == "" || mirror.Outcome == api.Stuck) {
		mirror.Outcome, mirror.Waiting, mirror.Error = "", nil, Terminated(strings.ToLower(info.GetStatus().String()))
	}
	return mirror, open
}

// recheck is how long Follow relies on a stuck run to say so by itself.
const recheck = 30 * time.Second

func (c *Client) follow(ctx context.Context, in Following) (Ending, error) {
	if err := c.order(ctx, in); err != nil {
		return Ending{}, fmt.Errorf("%s %s: %w", in.Order, in.ID, err)
	}
	for {
		described, err := c.Temporal.DescribeWorkflowExecution(ctx, in.ID, "")
		if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
			return Ending{Outcome: api.Abandoned, Error: Terminated("deleted")}, nil
		}
		if err != nil {
			return Ending{}, fmt.Errorf("look up run %s: %w", in.ID, err)
		}
		switch mirror, open := MemoOf(described.GetWorkflowExecutionInfo()); {
		case !open && mirror.Outcome == "":
			return Ending{Outcome: api.Abandoned, Error: mirror.Error}, nil
		case !open || mirror.Outcome == api.Stuck:
			return EndingOf(mirror.Report("", in.ID)), nil
		}
		waiting, stop := context.WithTimeout(ctx, recheck)
		// A long poll for the closing event. However it ends, the next look tells.
		c.Temporal.GetWorkflowHistory(waiting, in.ID, "", true, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT).HasNext()
		stop()
	}
}

// order returns once the run has taken the order, or cannot: it has ended, or someone else came first.
func (c *Client) order(ctx context.Context, in Following) (err error) {
	switch in.Order {
	case Cancel:
		if err = c.Temporal.CancelWorkflow(ctx, in.ID, ""); err == nil {
			// A query is answered only once the run has seen the cancellation, and so knows whether it stays stuck.
			_, err = c.Temporal.QueryWorkflow(ctx, in.ID, "", api.QueryReport)
		}
	case Retry, Abandon:
		var handle client.WorkflowUpdateHandle
		if handle, err = c.Temporal.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
			WorkflowID: in.ID, UpdateID: in.OrderID, UpdateName: string(in.Order), WaitForStage: client.WorkflowUpdateStageCompleted,
			Args: []any{api.Order{By: api.ItsFleet}},
		}); err == nil {
			err = handle.Get(ctx, nil)
		}
	}
	_, ended := errors.AsType[*serviceerror.NotFound](err)
	_, refused := errors.AsType[*temporal.ApplicationError](err)
	_, unanswered := errors.AsType[*serviceerror.QueryFailed](err)
	if ended || refused || unanswered {
		return nil
	}
	return err
}
