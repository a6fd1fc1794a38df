package run

import (
	"encoding/json"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// Conductor is an Operation whose work is done by other runs, each with its own locks and undo.
// Its steps only describe that work. Conduct takes the place of acting, in a dry run too.
type Conductor interface {
	Operation
	Conduct(c Conducting) (api.Outcome, *api.Error)
	// Halt stops the runs that the run began before it was reset, which Temporal leaves going.
	Halt(c Conducting)
}

// Conducting is a Conductor's handle on its run.
type Conducting struct{ *Run }

// Timing is the timing that the run began with.
func (c Conducting) Timing() task.Timing { return c.setup.Timing }

// Indexed reports whether the namespace has the search attributes.
func (c Conducting) Indexed() bool { return c.setup.Indexed }

// Detached is a context that a cancellation does not end.
func (c Conducting) Detached() workflow.Context { return c.detached().ctx }

// Cancelled reports whether the run has been cancelled.
func (c Conducting) Cancelled() bool { return c.cancelled() }

// CheckNotReset halts a run that was reset and holds it, as every activity would, until it is abandoned.
func (c Conducting) CheckNotReset(op Conductor) *api.Error {
	if _, err := Do(c.detached(), runs.IsOpen, c.Owner()); api.IsType(err, api.RunWasReset) {
		return c.stickReset(op, err)
	}
	return nil
}

// Mark sets the states of the steps, in order. With none, it drops the steps: there is nothing to do.
func (c Conducting) Mark(states ...api.StepState) {
	c.steps = c.steps[:len(states)]
	for i, state := range states {
		c.steps[i].state = state
	}
}

// Working shows a wait until the returned function is called. steerable lets retry and abandon through meanwhile, for Order to collect.
func (c Conducting) Working(what string, steerable bool) (done func()) {
	c.steerable = steerable
	if c.decision == approve {
		c.decision = undecided
	}
	stop := c.waitingFor(api.Wait{For: what})
	return func() {
		c.steerable = false
		stop()
	}
}

// HasOrder reports whether Order would return one.
func (c Conducting) HasOrder() bool { return c.decision == retry || c.decision == abandon }

// Order collects the retry or abandon that has come, if one has.
func (c Conducting) Order() (order runs.Order) {
	if c.HasOrder() {
		order = orderOf(c.decision)
	}
	c.decision = undecided
	return order
}

// Stick stops the run until a person decides. A cancellation is a decision only once.
func (c Conducting) Stick(failure *api.Error, cancellable bool) runs.Order {
	order := orderOf(c.stick(failure, cancellable))
	c.decision = undecided
	return order
}

// Leave says what remains, should the run stick or be abandoned.
func (c Conducting) Leave(leftovers []string) { c.left = leftovers }

func orderOf(d decision) runs.Order {
	switch d {
	case retry:
		return runs.Retry
	case abandon:
		return runs.Abandon
	default:
		return runs.Cancel
	}
}

// StuckSignal carries a StuckNotice from a machine's run to the window that started it.
const StuckSignal = "stuck"

// StuckNotice is the argument of StuckSignal.
type StuckNotice struct {
	ID string `json:"id"`
	runs.Ending
}

// tellStuck does not wait for the answer: the window may have ended, and looks for itself when it starts again.
func (r *Run) tellStuck() {
	if r.setup.sparing() {
		notice := StuckNotice{ID: r.setup.Owner.ID, Ending: runs.EndingOf(r.report())}
		workflow.SignalExternalWorkflow(r.detached().ctx, r.setup.Supervisor, "", StuckSignal, notice)
	}
}

// Inherited is the part of a workflow's memo that a fleet hands down to its machines.
func Inherited(ctx workflow.Context) map[string]any {
	inherited := map[string]any{}
	for _, key := range []string{api.MemoPins, api.MemoFleet, api.MemoStartedBy} {
		if data := workflow.GetInfo(ctx).Memo.GetFields()[key].GetData(); json.Valid(data) {
			inherited[key] = json.RawMessage(data)
		}
	}
	return inherited
}

// Pending is an activity that Aside has started.
type Pending[Out any] struct {
	workflow.Future
	name string
}

// Get waits for the result. Its error is an *api.Error.
func (p Pending[Out]) Get(ctx workflow.Context) (Out, error) {
	var reply task.Reply[Out]
	if err := p.Future.Get(ctx, &reply); err != nil {
		return reply.Output, new(classify(p.name, err).Error)
	}
	return reply.Output, nil
}

// Aside starts an activity of package runs from a workflow that is no run. It is tried until it has an answer.
func Aside[In, Out any](ctx workflow.Context, timing task.Timing, def task.Def[In, Out], activityID string, in In) Pending[Out] {
	const endless = 365 * 24 * time.Hour
	self := workflow.GetInfo(ctx).WorkflowExecution
	scope := task.Scope{
		Owner: task.Owner{ID: self.ID, Run: self.RunID}, Connection: api.DefaultConnection, InFleet: true, Deadline: workflow.Now(ctx).Add(endless),
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		ActivityID: activityID, Summary: def.Summary, StartToCloseTimeout: endless, HeartbeatTimeout: timing.Heartbeat,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: timing.Retry, MaximumInterval: 2 * timing.Retry},
	})
	return Pending[Out]{workflow.ExecuteActivity(ctx, def.Name, task.Request[In]{Input: in, Scope: scope}), def.Name}
}
