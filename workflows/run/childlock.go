package run

import (
	"fmt"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// A run of the first edition holds each lock as a child workflow. This file is there so that such runs finish.

const (
	releaseSignal = "release"
	// releaseLimit bounds the wait for a child to close. One that does not is ended by the next run that wants it.
	releaseLimit = 30 * time.Second
)

// childLocks are the children of a claim, by lock ID.
type childLocks struct {
	children map[string]workflow.ChildWorkflowFuture
	// unchecked is true from a child's start until the lock table is known to have no other holder.
	unchecked bool
}

// holdLock is the lock: Temporal allows one open workflow for each ID. Its parent is its holder.
func holdLock(ctx workflow.Context) error {
	workflow.GetSignalChannel(ctx, releaseSignal).Receive(ctx, nil)
	return nil
}

// startChild is detached, because a cancelled run needs its locks for the undo.
func (r *Run) startChild(c *claim, id string) {
	if c.children == nil {
		c.children = map[string]workflow.ChildWorkflowFuture{}
	}
	c.unchecked = true
	c.children[id] = workflow.ExecuteChildWorkflow(workflow.WithChildOptions(r.detached().ctx, workflow.ChildWorkflowOptions{
		WorkflowID:        id,
		ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_TERMINATE,
		StaticSummary:     text.Markdown(text.Clip("Lock "+r.lockName(id), 90)),
	}), api.LockWorkflow)
}

func (r *Run) awaitChild(c *claim, id string) error {
	err := c.children[id].GetChildWorkflowExecution().Get(r.detached().ctx, nil)
	if err != nil {
		delete(c.children, id)
	}
	return err
}

// startChildrenAtOnce saves a fleet's machine a turn for each lock when all are free. If one is not, it gives the others back.
func (r *Run) startChildrenAtOnce() {
	if r.Since(SecondEdition) || !r.setup.supervised() {
		return
	}
	c, all := &r.locks, true
	for _, id := range c.ids {
		r.startChild(c, id)
	}
	for _, id := range c.ids {
		all = r.awaitChild(c, id) == nil && all
	}
	if !all {
		r.releaseChildren(c)
	}
}

// takeChildren starts those that are not running, in one order for every run.
func (r *Run) takeChildren(c *claim) (runs.Conflict, error) {
	for _, id := range c.ids {
		for c.children[id] == nil || c.children[id].IsReady() {
			r.startChild(c, id)
			err := r.awaitChild(c, id)
			if err == nil {
				break
			}
			if !temporal.IsWorkflowExecutionAlreadyStartedError(err) {
				return runs.Conflict{}, api.Errorf(api.Internal, "lock %s: %v", r.lockName(id), err)
			}
			if holder, err := Do(r, runs.FindHolder, id); err != nil || holder.ID != "" {
				return runs.Conflict{Lock: id, Holder: holder}, err
			}
		}
	}
	return r.yieldToTable(c)
}

// yieldToTable gives a child back if the lock table has another holder for it.
func (r *Run) yieldToTable(c *claim) (runs.Conflict, error) {
	if !c.unchecked {
		return runs.Conflict{}, nil
	}
	// A version for each time, since the answer to one that was replayed stands for the rest of the run.
	r.claims++
	if workflow.GetVersion(r.ctx, fmt.Sprintf("lock-table-%d", r.claims), workflow.DefaultVersion, 1) == 1 {
		held, err := Do(r.detached(), runs.Holders, c.ids)
		if err != nil {
			return runs.Conflict{}, err
		}
		for _, id := range c.ids {
			if holder, taken := held[id]; taken {
				r.releaseChildren(&claim{ids: []string{id}, childLocks: c.childLocks})
				return runs.Conflict{Lock: id, Holder: holder}, nil
			}
		}
	}
	c.unchecked = false
	return runs.Conflict{}, nil
}

// releaseChildren returns once they have closed.
func (r *Run) releaseChildren(claims ...*claim) {
	ctx, stop := workflow.NewDisconnectedContext(r.ctx)
	defer stop()
	var closing []workflow.Future
	for _, c := range claims {
		for _, id := range c.ids {
			if child := c.children[id]; child != nil && !child.IsReady() {
				child.SignalChildWorkflow(ctx, releaseSignal, nil)
				closing = append(closing, child)
			}
			delete(c.children, id)
		}
	}
	if len(closing) == 0 {
		return
	}
	options := workflow.AwaitOptions{Timeout: releaseLimit, TimerOptions: workflow.TimerOptions{Summary: "Release the locks"}}
	_, _ = workflow.AwaitWithOptions(ctx, options, func() bool {
		return !slices.ContainsFunc(closing, func(f workflow.Future) bool { return !f.IsReady() })
	})
}
