package fleet

import (
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/fleet/window"
	"github.com/slipway-dev/slipway/workflows/run"
)

func (f *fleet) runAgain() string {
	return "run the list again: the " + f.noun() + "s that are done are left alone"
}

// outOfSight is the leftover of a fleet that has lost its window.
func (f *fleet) outOfSight() []string {
	return []string{"any " + f.noun() + "s that were under way end by themselves; `slipway list --open` shows them"}
}

// Delegate slides the window over the machines, and again after each decision on those that are stuck.
func (f *fleet) Delegate(d run.Delegating) (api.Outcome, *api.Error) {
	s := &f.state
	if s.Total == 0 {
		return f.nothingToDo()
	}
	if f.in.DryRun && s.Plans != "" {
		f.out.Counts[api.Planned], f.out.NotStarted = s.Total, 0
		return api.Planned, nil
	}
	s.Timing, s.Indexed = d.Timing(), d.Indexed()
	for {
		if err := f.runWindow(d); err != nil {
			d.Leave(f.outOfSight())
			return api.Abandoned, err
		}
		f.out.FleetProgress, f.out.Failures = s.Progress(), append(s.Failures(), f.refusals...)
		f.markSteps(d, false)
		d.Leave(f.leftovers())
		for _, warning := range s.Warnings {
			d.Warn("%s", warning)
		}
		if len(s.Open) == 0 {
			return f.end(d)
		}
		order := d.WaitWhileStuck(f.failure(), !s.Cancelled)
		s.Stopped = order == runs.Abandon
		s.Give(order)
	}
}

// Halt cancels the window, whose ID outlasts a reset.
func (f *fleet) Halt(d run.Delegating) {
	ctx := d.Detached()
	_ = workflow.RequestCancelExternalWorkflow(ctx, window.ID(d.Owner().Run), "").Get(ctx, nil) // there may be none
	d.Leave(f.outOfSight())
}

func (f *fleet) nothingToDo() (api.Outcome, *api.Error) {
	if f.in.DryRun {
		return api.Planned, nil
	}
	return api.Unchanged, nil
}

// runWindow runs one window to its end, and passes on what people say meanwhile.
func (f *fleet) runWindow(d run.Delegating) *api.Error {
	if err := d.CheckNotReset(f); err != nil {
		return err
	}
	if d.Cancelled() {
		f.state.Give(runs.Cancel)
	}
	f.state.Paused = d.Paused()
	ctx, id, memo := d.Detached(), window.ID(d.Owner().Run), window.Inherited(d.Context())
	memo[api.MemoFleet] = d.Owner().ID
	child := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: id, Memo: memo, StaticSummary: "The machines", TypedSearchAttributes: runs.Hidden(),
		// A fleet that is terminated starts nothing more, and its machines undo their work.
		ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
	}), window.Workflow, f.state)
	f.out.FleetProgress, f.out.Failures = f.state.Progress(), nil

	order := f.relay(d, child)
	err := f.collect(d, child)
	if err != nil || order == "" || len(f.state.Open) == 0 {
		return err
	}
	f.state.Give(order)
	return f.runWindow(d)
}

// relay passes orders on to a window until it ends. It returns the one that came too late, for the next window.
func (f *fleet) relay(d run.Delegating, child workflow.ChildWorkflowFuture) runs.Order {
	ctx := d.Detached()
	progress := workflow.GetSignalChannel(ctx, window.ProgressSignal)
	// These are as the window has been told.
	cancelled, paused := f.state.Cancelled, f.state.Paused
	d.HoldPauseUntil(func() bool { return paused == d.Paused() })
	defer d.HoldPauseUntil(nil)
	untold := func() bool { return d.HasOrder() || d.Cancelled() && !cancelled || d.Paused() != paused }

	for steerable := false; !child.IsReady(); {
		f.markSteps(d, true)
		wait := api.Wait{For: "the " + f.noun() + "s' runs to end"}
		if paused {
			wait = api.Wait{For: "`slipway proceed " + text.Shell(d.Owner().ID) + "`; until then no other " + f.noun() + " starts", Proceed: true}
		}
		done := d.Working(wait, steerable)
		// An order could not reach a window that is not there yet.
		_ = child.GetChildWorkflowExecution().Get(ctx, nil)
		_ = workflow.Await(ctx, func() bool { return child.IsReady() || progress.Len() > 0 || untold() })
		done()
		for heard := (api.FleetProgress{}); progress.ReceiveAsync(&heard); heard = (api.FleetProgress{}) {
			f.out.FleetProgress, steerable = heard, heard.Counts[api.Stuck] > 0
		}
		// A pause goes first, so that a retry which came with it starts no other machine.
		if now := d.Paused(); now != paused {
			f.tell(d, map[bool]runs.Order{true: runs.Pause, false: runs.Proceed}[now])
			paused = now
		}
		order := d.Order()
		if d.Cancelled() && !cancelled {
			order, cancelled = runs.Cancel, true
		}
		if order != "" && !f.tell(d, order) {
			return order
		}
	}
	return ""
}

// tell returns false if the window has just ended.
func (f *fleet) tell(d run.Delegating, order runs.Order) bool {
	ctx := d.Detached()
	return workflow.SignalExternalWorkflow(ctx, window.ID(d.Owner().Run), "", window.OrderSignal, order).Get(ctx, nil) == nil
}

func (f *fleet) collect(d run.Delegating, child workflow.ChildWorkflowFuture) *api.Error {
	var state window.State
	err := child.Get(d.Detached(), &state)
	if err == nil {
		f.state, f.out.FleetProgress = state, state.Progress()
	}
	// After a reset, a window either cannot start or cancels itself.
	if err != nil || state.Cancelled && !d.Cancelled() {
		if reset := d.CheckNotReset(f); reset != nil {
			return reset
		}
	}
	if err != nil {
		return api.Errorf(api.RunTerminated, "the workflow that starts the fleet's %ss was ended from outside", f.noun()).
			WithHint("%s", f.runAgain())
	}
	return nil
}

// markSteps shows the progress as the states of the plan's steps.
func (f *fleet) markSteps(d run.Delegating, running bool) {
	if f.in.DryRun {
		f.markDryRun(d, running)
		return
	}
	p := f.out.FleetProgress
	canary, rest := api.StepDone, api.StepDone
	switch pastCanary := !f.canaryStep || f.state.Total-p.NotStarted > f.state.Canary; {
	case running && !pastCanary:
		canary, rest = api.StepRunning, api.StepPlanned
	case running:
		rest = api.StepRunning
	case !pastCanary:
		canary, rest = api.StepFailed, api.StepPlanned
	case f.state.Ended[api.Done]+f.state.Ended[api.Unchanged] < f.state.Total:
		rest = api.StepFailed
	}
	if f.canaryStep {
		d.SetStates(canary, rest)
	} else {
		d.SetStates(rest)
	}
}
