package run

import (
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
)

// Delegator is an Operation whose work is done by other runs, each with its own locks and undo.
// Its steps only describe that work. Delegate takes the place of acting, in a dry run too.
type Delegator interface {
	Operation
	Delegate(d Delegating) (api.Outcome, *api.Error)
	// Halt stops the runs that the run began before it was reset, which Temporal leaves going.
	Halt(d Delegating)
}

// Delegating is a Delegator's handle on its run.
type Delegating struct{ *Run }

// Detached is a context that a cancellation does not end.
func (d Delegating) Detached() workflow.Context { return d.detached().ctx }

// Cancelled reports whether the run has been cancelled.
func (d Delegating) Cancelled() bool { return d.cancelled() }

// CheckNotReset halts a run that was reset and holds it, as every activity would, until it is abandoned.
func (d Delegating) CheckNotReset(op Delegator) *api.Error {
	if _, err := Do(d.detached(), runs.IsOpen, d.Owner()); api.IsType(err, api.RunWasReset) {
		return d.waitAfterReset(op, err)
	}
	return nil
}

// SetStates sets the states of the steps, in order. With none, it drops the steps: there is nothing to do.
func (d Delegating) SetStates(states ...api.StepState) {
	d.steps = d.steps[:len(states)]
	for i, state := range states {
		d.steps[i].state = state
	}
}

// Working shows a wait until the returned function is called. steerable lets retry and abandon through meanwhile, for Order to collect.
func (d Delegating) Working(wait api.Wait, steerable bool) (done func()) {
	d.steerable = steerable
	if d.decision == approve {
		d.decision = undecided
	}
	stop := d.waitingFor(wait)
	return func() {
		d.steerable = false
		stop()
	}
}

// HasOrder reports whether Order would return one.
func (d Delegating) HasOrder() bool { return d.decision == retry || d.decision == abandon }

// Order collects the retry or abandon that has come, if one has.
func (d Delegating) Order() (order runs.Order) {
	if d.HasOrder() {
		order = orderOf(d.decision)
	}
	d.decision = undecided
	return order
}

// Paused reports whether a pause has come, and no proceed since.
func (d Delegating) Paused() bool { return d.paused }

// HoldPauseUntil keeps the answer to a pause or a proceed back until passedOn is true. nil answers at once.
func (d Delegating) HoldPauseUntil(passedOn func() bool) { d.pausePassedOn = passedOn }

// WaitWhileStuck stops the run until a person decides. A cancellation is a decision only once.
func (d Delegating) WaitWhileStuck(failure *api.Error, cancellable bool) runs.Order {
	order := orderOf(d.waitWhileStuck(failure, cancellable))
	d.decision = undecided
	return order
}

// Leave says what remains, should the run stick or be abandoned.
func (d Delegating) Leave(leftovers []string) { d.left = leftovers }

func orderOf(decided decision) runs.Order {
	switch decided {
	case retry:
		return runs.Retry
	case abandon:
		return runs.Abandon
	default:
		return runs.Cancel
	}
}
