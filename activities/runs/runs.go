// Package runs asks Temporal itself about other runs and their locks.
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
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/memo"
)

// System is the name of the connection that every worker has to its own Temporal.
const System = "temporal"

// Tasks are this package's activities.
var Tasks = task.NewSet[*Client](System)

// The activities.
var (
	// FindHolder returns who holds a lock, or nobody. It ends a lock whose holder has closed.
	FindHolder = task.Read(Tasks, "FindLockHolder", "Find who holds the lock", (*Client).findHolder)
	// AwaitLock waits until FindHolder would return nobody.
	AwaitLock = task.Wait(Tasks, "AwaitLock", (*Client).awaitLock)
	// AwaitTurn is AwaitLock that also ends when the holder is stuck.
	AwaitTurn = task.Wait(Tasks, "AwaitTurn", (*Client).awaitTurn)
	// IsOpen reports whether the run that left a mark is still open.
	IsOpen = task.Read(Tasks, "IsRunOpen", "Check the run that left the mark", (*Client).isOpen)
)

// Client is a worker's connection to its own Temporal namespace.
type Client struct {
	Temporal client.Client
}

// Pin is empty: a worker cannot get a task from another Temporal than its own.
func (c *Client) Pin() string { return "" }

// Check asks the server for its health.
func (c *Client) Check(ctx context.Context) (string, error) {
	_, err := c.Temporal.CheckHealth(ctx, nil)
	return "serving", err
}

// Holder is the run that holds a lock. Its ID is empty when none does.
type Holder struct {
	ID    string `json:"id,omitempty"`
	Stuck bool   `json:"stuck,omitempty"`
}

func (c *Client) findHolder(ctx context.Context, lockID string) (Holder, error) {
	lock, err := c.open(ctx, lockID, "")
	if lock == nil {
		return Holder{}, err
	}
	parent := lock.GetParentExecution()
	if parent == nil {
		// Someone started a workflow under the lock's ID. It is not ours to end.
		return Holder{ID: lockID}, nil
	}
	holder, err := c.open(ctx, parent.GetWorkflowId(), parent.GetRunId())
	if err != nil {
		return Holder{}, err
	}
	if holder != nil {
		return Holder{ID: parent.GetWorkflowId(), Stuck: memo.Read(holder.GetMemo()).Outcome == api.Stuck}, nil
	}
	// By run ID, so that a lock which someone has taken since is safe.
	err = c.Temporal.TerminateWorkflow(ctx, lockID, lock.GetExecution().GetRunId(), "its holder has closed")
	if _, gone := errors.AsType[*serviceerror.NotFound](err); err != nil && !gone {
		return Holder{}, fmt.Errorf("end lock %s: %w", lockID, err)
	}
	return Holder{}, nil
}

func (c *Client) awaitLock(ctx context.Context, lockID string) (task.None, error) {
	return task.None{}, c.awaitHolder(ctx, lockID, false)
}

func (c *Client) awaitTurn(ctx context.Context, lockID string) (task.None, error) {
	return task.None{}, c.awaitHolder(ctx, lockID, true)
}

func (c *Client) awaitHolder(ctx context.Context, lockID string, orStuck bool) error {
	return task.Poll(ctx, func() (string, error) {
		holder, err := c.findHolder(ctx, lockID)
		if holder.ID == "" || holder.Stuck && orStuck {
			return "", err
		}
		return "held by " + holder.ID, nil
	})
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

// open describes a workflow if it is running.
func (c *Client) open(ctx context.Context, id, runID string) (*workflowpb.WorkflowExecutionInfo, error) {
	described, err := c.Temporal.DescribeWorkflowExecution(ctx, id, runID)
	if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look up run %s: %w", id, err)
	}
	if info := described.GetWorkflowExecutionInfo(); info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return info, nil
	}
	return nil, nil
}
