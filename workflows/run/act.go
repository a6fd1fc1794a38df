package run

import (
	"errors"
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// stepRun is a step and how far it has come.
type stepRun struct {
	Step
	state api.StepState
	// started is true once Do has been called, and so Undo is owed.
	started bool
	// admitted is true once Admit has passed, which holds until the run ends.
	admitted bool
	// locks are those that the step has asked for.
	locks []*stepLock
	// writes are those of a change that has failed, for its retry or its undo.
	writes task.Writes
	// unsure is true if that change may have taken effect all the same.
	unsure bool
	// stands is true if its Undo has left some of its work in place.
	stands bool
	// startBy is when the step's checks are too old for its first change, and stale is true if that has happened.
	startBy time.Time
	stale   bool
}

type held struct{ error }

func (h held) Unwrap() error { return h.error }

// Hold makes a failure leave the run stuck with its work in place, where it
// would have been undone. Cancelling the stuck run still undoes it.
func Hold(err error) error {
	if err == nil || api.IsType(err, api.Cancelled) {
		return err
	}
	return held{err}
}

type untouched struct{ error }

func (u untouched) Unwrap() error { return u.error }

// Untouched says that a step failed with certainly no effect. After an irreversible
// one the run is not past its point of no return, and its Undo is owed for what
// it prepared. Any other counts as never started.
func Untouched(err error) error {
	if err == nil {
		return nil
	}
	return untouched{err}
}

// Certainty returns a function that reports whether every change since this call had a sure result.
func (r *Run) Certainty() func() bool {
	before := r.unsureUntil
	return func() bool { return r.unsureUntil.Equal(before) }
}

// Unsettled says that a write may still land, so that an undo gives it time to.
// A change that fails does this unasked; a wait that writes, and is cut short, needs the call.
func (r *Run) Unsettled() { r.unsureUntil = r.Now().Add(r.setup.Timing.Settle) }

// StepStarted tells a Guard or a Resolve that an earlier try of its step may have changed something.
func (r *Run) StepStarted() bool { return r.step.started }

// SetLeftover replaces the Leftover of the current step, once more is known. "" means that nothing is left.
func (r *Run) SetLeftover(leftover string) { r.step.Leftover = leftover }

// LeaveStanding lets an Undo say that it has, on purpose, not undone all of its step. The step is then reported as done.
func (r *Run) LeaveStanding() { r.step.stands = true }

// act carries out the steps, and returns the outcome with its cause.
func (r *Run) act(op Operation) (api.Outcome, *api.Error) {
	r.deadline = r.Now().Add(r.setup.Timeout)
	// giveUp is set once whatever can still be undone is to be undone.
	var giveUp *api.Error
	for i := 0; i < len(r.steps); i++ {
		step := r.steps[i]
		for step.state != api.StepDone && (giveUp == nil || r.isCommitted(step)) {
			failed, err := r.advance(i, giveUp != nil)
			if err == nil {
				break
			}
			if errors.Is(err, errPaused) {
				if r.onPlanAlone() {
					return r.proceed(op, r.planAgain(op))
				}
				continue
			}
			failure := r.explain(failed, err)
			if r.mayUndoAfter(failed, err) {
				giveUp = failure
				break
			}
			switch r.waitWhileStuck(failure, !r.isCommitted(failed) && failure.Type != api.RunWasReset) {
			case abandon:
				return api.Abandoned, failure
			case cancel:
				giveUp = failure
			default:
			}
		}
	}
	if giveUp != nil {
		return r.rollBack(giveUp)
	}
	for _, w := range r.failureHooks {
		w.forget()
	}
	if r.cancelled() {
		r.Warn("the cancellation came after the point of no return, so the run was finished")
	}
	return api.Done, nil
}

func (r *Run) isCommitted(step *stepRun) bool { return slices.Contains(r.committed, step.Unit) }

// perform runs one step: its lock, its checks, then its Do.
func (r *Run) perform(step *stepRun) error {
	began := r.Now()
	err := r.attempt(step)
	r.measure(step, began)
	// Not deferred: it blocks, which is not allowed while the SDK unloads a workflow.
	r.unlockStep(step)
	return err
}

func (r *Run) attempt(step *stepRun) error {
	wasCommitted := r.isCommitted(step)
	handle := &Run{state: r.state, ctx: r.ctx, step: step}
	if wasCommitted {
		handle = handle.detached()
	}
	if handle.ctx.Err() != nil {
		return errCancelled()
	}
	step.state = api.StepRunning
	r.showProgress()
	if err := handle.retakeLocks(); err != nil {
		return Hold(err)
	}
	if step.Admit != nil && !step.admitted && r.Since(SecondEdition) {
		if err := step.Admit(handle); err != nil {
			return err
		}
		step.admitted = true
	}
	if err := handle.Lock(step.Lock); err != nil {
		return err
	}
	if step.started && r.Since(SecondEdition) && handle.settle() != nil {
		return errCancelled()
	}
	wasStale := step.stale
	r.expectFresh(step)
	if prepare := step.beforeStart(); prepare != nil {
		if err := prepare(handle); err != nil {
			return err
		}
		r.showWaitIsOver()
	}
	commits := (step.Irreversible || step.Forward) && !wasCommitted
	if commits {
		r.hearCancellation()
	}
	if handle.ctx.Err() != nil {
		return errCancelled()
	}
	if step.Do == nil {
		step.state = api.StepDone
		return nil
	}
	if commits {
		r.committed = append(r.committed, step.Unit)
		handle = handle.detached()
	}
	wasStarted := step.started
	step.started = true
	sure := r.Certainty()
	err := step.Do(handle)
	_, noEffect := errors.AsType[untouched](err)
	noEffect = noEffect && sure()
	tooLate := step.stale && !wasStale
	if commits && (noEffect || tooLate) {
		r.committed = slices.DeleteFunc(r.committed, func(unit string) bool { return unit == step.Unit })
	}
	undoable := !commits && !wasCommitted
	if tooLate || noEffect && undoable && r.Since(SecondEdition) {
		step.started = wasStarted
	}
	if tooLate {
		step.state = api.StepPlanned
		return errPaused
	}
	if err == nil {
		step.state = api.StepDone
	}
	return err
}

// explain marks the step as failed, and has the evidence collected.
func (r *Run) explain(step *stepRun, err error) *api.Error {
	failure := *api.AsError(err)
	if step.state == api.StepRunning {
		step.state, failure.Step = api.StepFailed, step.Name
	}
	if failure.Type != api.Cancelled && failure.Type != api.RunWasReset {
		for _, w := range r.failureHooks {
			w.explain(r.detached())
		}
	}
	return &failure
}

// mayUndoAfter decides between undoing and stopping for a person.
func (r *Run) mayUndoAfter(step *stepRun, err error) bool {
	if _, hold := errors.AsType[held](err); hold || r.isCommitted(step) || api.IsType(err, api.RunWasReset) {
		return false
	}
	return len(r.committed) == 0 || api.IsType(err, api.Cancelled) || api.IsType(err, api.TimedOut)
}
