package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/slipway-dev/slipway/api"
)

// A run of the first release holds each lock as a child workflow under the lock's ID.
// It starts the child and then reads the table; any other run writes to the table and
// then looks for the child. So of two that come at once, at least one sees the other.

// SitePrefix starts the part of a lock's ID that is a system's own name. The first release has no such locks.
const SitePrefix = "site:"

// childHolder returns who holds a lock as a child, and that child's run ID even if its holder has closed.
func (c *Client) childHolder(ctx context.Context, lockID string) (holder Holder, child string, err error) {
	if parts := strings.SplitN(lockID, "/", 3); strings.HasPrefix(parts[len(parts)-1], SitePrefix) {
		return Holder{}, "", nil
	}
	lock, err := c.open(ctx, lockID, "")
	if lock == nil {
		return Holder{}, "", err
	}
	parent := lock.GetParentExecution()
	if parent == nil {
		// Someone started a workflow under the lock's ID. It is not ours to end.
		return Holder{ID: lockID}, "", nil
	}
	info, err := c.describe(ctx, parent.GetWorkflowId(), parent.GetRunId())
	return holderIn(info), lock.GetExecution().GetRunId(), err
}

// findChildHolder also ends a child whose holder has closed, so that another can start under its ID.
func (c *Client) findChildHolder(ctx context.Context, lockID string) (Holder, error) {
	holder, child, err := c.childHolder(ctx, lockID)
	if err != nil || holder.ID != "" || child == "" {
		return holder, err
	}
	// By run ID, so that a lock which someone has taken since is safe.
	err = c.Temporal.TerminateWorkflow(ctx, lockID, child, "its holder has closed")
	if _, gone := errors.AsType[*serviceerror.NotFound](err); err != nil && !gone {
		return Holder{}, fmt.Errorf("end lock %s: %w", lockID, err)
	}
	return Holder{}, nil
}

// yieldToChildLocks adds to conflicts the granted claims of which a child holds a lock, and drops them.
// It leaves one whose holder was in the table before, and so may be at work.
func (c *Client) yieldToChildLocks(ctx context.Context, before table, claims []*claim, conflicts map[*claim]Conflict) error {
	var yielded change
	for _, own := range claims {
		for _, id := range own.Locks {
			if _, refused := conflicts[own]; refused {
				break
			}
			holder, _, err := c.childHolder(ctx, id)
			if err != nil {
				return err
			}
			if holder.ID == "" {
				continue
			}
			conflicts[own] = Conflict{Lock: id, Holder: holder}
			if before[id] == nil || !before[id].sameHolder(own) {
				yielded.Drop = append(yielded.Drop, own.Token)
			}
		}
	}
	if len(yielded.Drop) == 0 {
		return nil
	}
	return c.write(ctx, yielded)
}

// addChildLocks adds to held those of the locks that are another run's children. It asks Temporal's
// index, which is one call for any number, but may not yet show a child that has just started.
func (c *Client) addChildLocks(ctx context.Context, lockIDs []string, held map[string]Holder) error {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: "WorkflowType = '" + api.LockWorkflow + "' AND ExecutionStatus = 'Running'"}
	for {
		page, err := c.Temporal.ListWorkflow(ctx, request)
		if err != nil {
			return fmt.Errorf("list the locks: %w", err)
		}
		for _, lock := range page.GetExecutions() {
			id := lock.GetExecution().GetWorkflowId()
			if held[id].ID != "" || !slices.Contains(lockIDs, id) {
				continue
			}
			holder, _, err := c.childHolder(ctx, id)
			if err != nil {
				return err
			}
			if holder.ID != "" && holder.ID != caller(ctx).ID {
				held[id] = holder
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.GetNextPageToken()) == 0 {
			return nil
		}
	}
}
