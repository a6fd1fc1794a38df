package workflows

import (
	"fmt"
	"slices"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
	"github.com/slipway-dev/slipway/workflows/window"
)

// shownLeftovers is how many stuck machines a report names.
const shownLeftovers = 50

// outOfSight is the leftover of a fleet that has lost its window.
const outOfSight = "any machines that were under way end by themselves; `slipway list --open` shows them"

// Conduct slides the window over the machines, and again after each decision on those that are stuck.
func (f *fleet) Conduct(c run.Conducting) (api.Outcome, *api.Error) {
	s := &f.state
	if s.Total == 0 {
		return f.nothingToDo()
	}
	if s.Timing, s.Indexed = c.Timing(), c.Indexed(); f.in.DryRun {
		// Nothing is at risk, and one wants to hear of every machine.
		s.Parallel, s.Canary, s.MaxFailures = max(s.Parallel, api.DefaultParallel), 0, s.Total
	}
	for {
		if err := f.slide(c); err != nil {
			c.Leave([]string{outOfSight})
			return api.Abandoned, err
		}
		f.out.FleetProgress, f.out.Failures = s.Progress(), s.Failures()
		f.mark(c, false)
		c.Leave(f.leftovers())
		for _, warning := range s.Warnings {
			c.Warn("%s", warning)
		}
		if len(s.Open) == 0 {
			return f.end(c)
		}
		order := c.Stick(f.failure(), !s.Cancelled)
		s.Stopped = order == runs.Abandon
		s.Give(order)
	}
}

// Halt cancels the window, whose ID outlasts a reset.
func (f *fleet) Halt(c run.Conducting) {
	ctx := c.Detached()
	_ = workflow.RequestCancelExternalWorkflow(ctx, window.ID(c.Owner().Run), "").Get(ctx, nil) // there may be none
	c.Leave([]string{outOfSight})
}

func (f *fleet) nothingToDo() (api.Outcome, *api.Error) {
	if f.in.DryRun {
		return api.Planned, nil
	}
	return api.Unchanged, nil
}

// slide runs one window to its end, and passes on what people say meanwhile.
func (f *fleet) slide(c run.Conducting) *api.Error {
	if err := c.CheckNotReset(f); err != nil {
		return err
	}
	if c.Cancelled() {
		f.state.Give(runs.Cancel)
	}
	ctx, id, memo := c.Detached(), window.ID(c.Owner().Run), run.Inherited(c.Context())
	memo[api.MemoFleet] = c.Owner().ID
	child := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: id, Memo: memo, StaticSummary: "The machines", WorkflowExecutionTimeout: f.state.Limit(ctx),
		// A fleet that is terminated starts nothing more, and its machines undo their work.
		ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
	}), window.Workflow, f.state)
	f.out.FleetProgress, f.out.Failures = f.state.Progress(), nil

	progress, told := workflow.GetSignalChannel(ctx, window.ProgressSignal), f.state.Cancelled
	for steerable := false; !child.IsReady(); {
		f.mark(c, true)
		done := c.Working("the machines' runs to end", steerable)
		// An order could not reach a window that is not there yet.
		_ = child.GetChildWorkflowExecution().Get(ctx, nil)
		_ = workflow.Await(ctx, func() bool { return child.IsReady() || progress.Len() > 0 || c.HasOrder() || c.Cancelled() && !told })
		done()
		for heard := (api.FleetProgress{}); progress.ReceiveAsync(&heard); heard = (api.FleetProgress{}) {
			f.out.FleetProgress, steerable = heard, heard.Counts[api.Stuck] > 0
		}
		order := c.Order()
		if c.Cancelled() && !told {
			order, told = runs.Cancel, true
		}
		if order != "" && workflow.SignalExternalWorkflow(ctx, id, "", window.OrderSignal, order).Get(ctx, nil) != nil {
			// The window has just ended, so the next one gets the order.
			if err := f.collect(c, child); err != nil || len(f.state.Open) == 0 {
				return err
			}
			f.state.Give(order)
			return f.slide(c)
		}
	}
	return f.collect(c, child)
}

func (f *fleet) collect(c run.Conducting, child workflow.ChildWorkflowFuture) *api.Error {
	var state window.State
	err := child.Get(c.Detached(), &state)
	if err == nil {
		f.state, f.out.FleetProgress = state, state.Progress()
	}
	// After a reset, a window either cannot start or cancels itself.
	if err != nil || state.Cancelled && !c.Cancelled() {
		if reset := c.CheckNotReset(f); reset != nil {
			return reset
		}
	}
	if err != nil {
		return api.Errorf(api.RunTerminated, "the workflow that starts the fleet's machines was ended from outside").
			WithHint("run the inventory again: it does only what is left")
	}
	return nil
}

// mark shows the progress as the states of the plan's steps.
func (f *fleet) mark(c run.Conducting, running bool) {
	p := f.out.FleetProgress
	canary, rest := api.StepDone, api.StepDone
	switch pastCanary := !f.canaryStep || p.Total-p.NotStarted > f.state.Canary; {
	case f.in.DryRun && !running && p.Counts[api.Unchanged] == p.Total:
		c.Mark()
		return
	case f.in.DryRun:
		canary, rest = api.StepPlanned, api.StepPlanned
	case running && !pastCanary:
		canary, rest = api.StepRunning, api.StepPlanned
	case running:
		rest = api.StepRunning
	case !pastCanary:
		canary, rest = api.StepFailed, api.StepPlanned
	case p.Failed()+p.NotStarted > 0:
		rest = api.StepFailed
	}
	if f.canaryStep {
		c.Mark(canary, rest)
	} else {
		c.Mark(rest)
	}
}

func (f *fleet) leftovers() []string {
	var left []string
	stuck := f.state.Stuck()
	for _, m := range stuck[:min(len(stuck), shownLeftovers)] {
		left = append(left, fmt.Sprintf("%s is stuck: `slipway status %s` says what is left of it", m.Name, text.Shell(f.state.MemberID(m.Name))))
	}
	for _, name := range f.state.Abandoned {
		left = append(left, fmt.Sprintf("%s was abandoned: `slipway status %s` says what is left of it", name, text.Shell(f.state.MemberID(name))))
	}
	if more := len(stuck) + f.out.Counts[api.Abandoned] - len(left); more > 0 {
		left = append(left, fmt.Sprintf("%d more are stuck or abandoned: `slipway fleet report %s` lists them", more, text.Shell(f.state.Fleet.ID)))
	}
	if f.out.NotStarted > 0 {
		left = append(left, "not started: "+text.Count(f.out.NotStarted, "machine"))
	}
	return left
}

func (f *fleet) failure() *api.Error {
	p := f.out.FleetProgress
	failure := api.Errorf(api.MachinesFailed, "%d of %s did not end well", p.Failed(), text.Count(p.Total, "machine"))
	if f.state.Cancelled {
		failure = api.Errorf(api.Cancelled, "the fleet was cancelled: %s", p)
	} else if p.NotStarted > 0 {
		failure.Message += fmt.Sprintf(", and %d did not start because %s", p.NotStarted, f.state.Halted())
	}
	if p.Counts[api.Stuck] > 0 {
		return failure.WithHint("retry and abandon on the fleet reach every machine that is stuck")
	}
	return failure.WithHint("run the inventory again when the causes are mended: it does only what is left")
}

// end gives the fleet the worst outcome of its machines. It is refused only if none was touched.
func (f *fleet) end(c run.Conducting) (api.Outcome, *api.Error) {
	if more := f.state.Warned - len(f.state.Warnings); more > 0 {
		c.Warn("%d more machines have warnings, which `slipway fleet report %s` lists", more, text.Shell(f.state.Fleet.ID))
	}
	counts := f.out.Counts
	untouched := []api.Outcome{api.Invalid, api.Refused, api.Busy}
	worst := slices.IndexFunc(untouched, func(o api.Outcome) bool { return counts[o] > 0 })
	switch {
	case f.out.Failed()+f.out.NotStarted == 0 && counts[api.Done] > 0:
		return api.Done, nil
	case f.out.Failed()+f.out.NotStarted == 0:
		return f.nothingToDo()
	case counts[api.Abandoned] > 0:
		return api.Abandoned, f.failure()
	case counts[api.Done] > 0 && c.Since(run.SecondEdition):
		return api.Partial, f.failure()
	case counts[api.Done]+counts[api.RolledBack] > 0 || f.state.Cancelled:
		return api.RolledBack, f.failure()
	case worst >= 0:
		return untouched[worst], f.failure()
	default:
		return api.Refused, f.failure()
	}
}
