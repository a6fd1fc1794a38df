package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Approve lets a run go ahead, if the plan that it waits with has this hash.
func (r *Run) Approve(ctx context.Context, planHash string) error {
	return r.order(ctx, api.UpdateApprove, planHash)
}

// Retry makes a stuck run try again, or the stuck machines of a fleet.
func (r *Run) Retry(ctx context.Context) error { return r.order(ctx, api.UpdateRetry, "") }

// Abandon ends a stuck run with its leftovers in place, or declines a plan.
// That starts no step, so it also works without the run's connections.
func (r *Run) Abandon(ctx context.Context) error { return r.order(ctx, api.UpdateAbandon, "") }

// Pause makes a fleet start no more machines. It moves nothing that was standing still.
func (r *Run) Pause(ctx context.Context) error { return r.order(ctx, api.UpdatePause, "") }

// Proceed ends a fleet's pause, or the hold of a node.
func (r *Run) Proceed(ctx context.Context) error { return r.order(ctx, api.UpdateProceed, "") }

// Prepare checks an update that the caller is about to send, and gives the run as much of a worker as that needs.
func (r *Run) Prepare(ctx context.Context, update string) error {
	if err := r.checkOrder(ctx, update); err != nil {
		return err
	}
	switch s := r.status; {
	case update == api.UpdatePause, update == api.UpdateAbandon && !s.IsFleet():
		return r.ensureWorker(OrdersOnly)
	case update == api.UpdateAbandon && (s.Outcome == api.Stuck || s.AwaitsApproval()):
		// A fleet passes the order on through activities, which need none of its connections.
		return r.ensureWorker(AllWork)
	default:
		return r.Resume(ctx)
	}
}

// Cancel makes a run stop and undo its work. Wait for it to see how that goes.
func (r *Run) Cancel(ctx context.Context) error {
	if err := r.checkOrder(ctx, api.OrderCancel); err != nil {
		return err
	}
	if err := r.CheckSystems(); err != nil {
		return err
	}
	// The cancellation is recorded before the run has a worker, which would otherwise begin the next step.
	if err := r.cancelMachines(ctx); err != nil {
		return err
	}
	if err := r.RequestCancel(ctx); err != nil {
		return err
	}
	if failure := api.AsError(r.ensureWorker(AllWork)); failure != nil {
		// The failure's own type could pass for a refusal that has changed nothing.
		return api.Errorf(api.Internal, "the cancellation of %s is recorded, but nothing is undone yet: %s", r.id, failure.Message).WithHint("%s", failure.Hint)
	}
	if r.status.Outcome != api.Stuck {
		return nil
	}
	// A query is answered only once the run has seen the cancellation, and so knows whether it stays stuck.
	_, err := r.client.temporal.QueryWorkflow(ctx, r.id, r.runID, api.QueryReport)
	return err
}

// RequestCancel only records a cancellation, for a run that has a worker. Any goroutine may call it, even after the run's end.
func (r *Run) RequestCancel(ctx context.Context) error { return r.client.cancel(ctx, r.id, r.runID) }

func (c *Client) cancel(ctx context.Context, id, runID string) error {
	if err := c.temporal.CancelWorkflow(ctx, id, runID); !isNotFound(err) {
		return err
	}
	return nil
}

// order sends an update, and waits until the run has taken it.
func (r *Run) order(ctx context.Context, name, planHash string) error {
	if err := r.Prepare(ctx, name); err != nil {
		return err
	}
	if err := r.awaitWorker(ctx, name); err != nil {
		return err
	}
	// An Approval reads as an Order too.
	order := api.Approval{PlanHash: planHash, By: r.client.options.User, NotAfter: time.Now().Add(api.OrderLife)}
	// A run may take an order in its last moment, and needs a little longer to say so.
	ctx, stop := context.WithTimeout(ctx, 2*api.OrderLife)
	defer stop()
	handle, err := r.client.temporal.UpdateWorkflow(ctx, sdkclient.UpdateWorkflowOptions{
		WorkflowID: r.id, RunID: r.runID, UpdateName: name, Args: []any{order}, WaitForStage: sdkclient.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = handle.Get(ctx, nil)
	}
	switch refusal, refused := errors.AsType[*temporal.ApplicationError](err); {
	case err == nil:
		return nil
	case refused:
		return api.Errorf(api.RequestRejected, "cannot %s %s: %s", name, r.id, refusal.Message())
	case isNotFound(err):
		return api.Errorf(api.RequestRejected, "cannot %s %s: it has ended", name, r.id)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%s %s: the run has not answered, and will not take the order now; see `slipway status`: %w", name, r.id, ctx.Err())
	default:
		return fmt.Errorf("%s %s: %w", name, r.id, err)
	}
}

// awaitWorker keeps an order back while nobody would take it. Temporal would keep it for whichever worker comes next.
func (r *Run) awaitWorker(ctx context.Context, name string) error {
	for giveUp := time.Now().Add(api.OrderLife); r.stopWorker == nil; time.Sleep(watchInterval) {
		if found, err := r.client.hasWorker(ctx, r.status.Queue); found || err != nil {
			return err
		}
		if r.status.Fleet != "" && r.status.Queue != api.TaskQueue {
			return nil // one machine is worked on from a queue of its own
		}
		if time.Now().After(giveUp) {
			return api.Errorf(api.InvalidSettings, "cannot %s %s: no worker is on task queue %s", name, r.id, r.status.Queue).
				WithHint("start `slipway serve`, and give the order again")
		}
	}
	return nil
}

func (r *Run) checkOrder(ctx context.Context, name string) error {
	if err := r.Refresh(ctx); err != nil {
		return err
	}
	return r.status.CheckOrder(name)
}

// CheckOrder returns why the run would turn down an order, such as api.UpdateRetry, or nil.
// The run checks too, but needs a worker for that, which would move it on meanwhile.
func (s Status) CheckOrder(name string) error {
	cannot := func(kind api.ErrorType, why string) *api.Error {
		return api.Errorf(kind, "cannot %s %s: %s", name, s.ID, why)
	}
	endsHold := name == api.UpdateProceed && s.Open && s.Waiting != nil && s.Waiting.Proceed
	needsFleet := name == api.UpdatePause || name == api.UpdateProceed && !endsHold
	needsStuck := name == api.UpdateRetry || name == api.UpdateAbandon && !s.AwaitsApproval()
	switch {
	case needsFleet && s.Fleet != "":
		return cannot(api.InvalidInput, "it is one machine of a fleet").
			WithHint("`slipway %s %s` is for the whole fleet", name, text.Shell(s.Fleet))
	case needsFleet && name == api.UpdateProceed && s.Workflow == api.MaintainNode:
		return cannot(api.RequestRejected, "it is not holding its node").WithHint("see `slipway status %s`", text.Shell(s.ID))
	case needsFleet && !s.IsFleet():
		return cannot(api.InvalidInput, "it is not a fleet")
	case !s.Open:
		return cannot(api.RequestRejected, "it has ended").WithHint("see how with `slipway status %s`", text.Shell(s.ID))
	case needsStuck && !s.hasStuckWork():
		return cannot(api.RequestRejected, "the run is not stuck").
			WithHint("`slipway resume %s` carries on with it; to stop it and undo its work, cancel it", text.Shell(s.ID))
	case name == api.UpdateApprove && !s.AwaitsApproval():
		return api.Errorf(api.RequestRejected, "%s is not waiting for approval", s.ID)
	default:
		return nil
	}
}

func (s Status) hasStuckWork() bool {
	var fleet api.FleetOutput
	_ = json.Unmarshal(s.Output, &fleet) // any other run has no counts
	return s.Outcome == api.Stuck || fleet.Counts[api.Stuck] > 0
}
