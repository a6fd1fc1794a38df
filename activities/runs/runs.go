// Package runs asks Temporal itself about other runs, and keeps their locks there.
package runs

import (
	"context"
	"errors"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"

	"github.com/slipway-dev/slipway/activities/task"
)

// System is the name of the connection that every worker has to its own Temporal.
const System = "temporal"

// Tasks are this package's activities.
var Tasks = task.NewSet[*Client](System).WithBriefReads()

// IsOpen reports whether the run that left a mark is still open.
var IsOpen = task.Read(Tasks, "IsRunOpen", "Check the run that left the mark", (*Client).isOpen)

// Client is a worker's connection to its own Temporal namespace.
type Client struct {
	Temporal client.Client
	log      logCache
}

// Pin is empty: a worker cannot get a task from another Temporal than its own.
func (c *Client) Pin() string { return "" }

// Check asks the server for its health.
func (c *Client) Check(ctx context.Context) (string, error) {
	_, err := c.Temporal.CheckHealth(ctx, nil)
	return "serving", err
}

func (c *Client) isOpen(ctx context.Context, owner task.Owner) (bool, error) {
	info, err := c.open(ctx, owner.ID, owner.Run)
	return info != nil, err
}

// Started returns how a workflow was started. An empty runID means the latest with that ID.
func (c *Client) Started(ctx context.Context, id, runID string) (*historypb.WorkflowExecutionStartedEventAttributes, error) {
	events := c.Temporal.GetWorkflowHistory(ctx, id, runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	events.HasNext()
	first, err := events.Next()
	return first.GetWorkflowExecutionStartedEventAttributes(), err
}

// describe returns nil if there is no such workflow.
func (c *Client) describe(ctx context.Context, id, runID string) (*workflowpb.WorkflowExecutionInfo, error) {
	described, err := c.Temporal.DescribeWorkflowExecution(ctx, id, runID)
	if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look up run %s: %w", id, err)
	}
	return described.GetWorkflowExecutionInfo(), nil
}

// open describes a workflow if it is running.
func (c *Client) open(ctx context.Context, id, runID string) (*workflowpb.WorkflowExecutionInfo, error) {
	info, err := c.describe(ctx, id, runID)
	if info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return nil, err
	}
	return info, nil
}
