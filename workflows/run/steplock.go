package run

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
)

// stepLock is a lock that the run's steps take in turn.
type stepLock struct {
	claim
	// user is the step that has the lock or is waiting for it, while that step runs.
	user *stepRun
}

// Lock takes a lock for the rest of the current step. It waits for another run
// that has it, unless that run is stuck. A step that fails past the point of no
// return keeps the lock, since its change may be half made.
func (r *Run) Lock(lock Lock) error {
	id := r.lockID(lock)
	if lock == (Lock{}) || slices.Contains(r.locks.ids, id) {
		return nil
	}
	i := slices.IndexFunc(r.stepLocks, func(l *stepLock) bool { return l.ids[0] == id })
	if i < 0 {
		i, r.stepLocks = len(r.stepLocks), append(r.stepLocks, &stepLock{claim: claim{ids: []string{id}}})
	}
	l := r.stepLocks[i]
	if workflow.Await(r.ctx, func() bool { return l.user == nil || l.user == r.step }) != nil {
		return errCancelled()
	}
	l.user = r.step
	r.step.locks = append(r.step.locks, l)
	for {
		switch conflict, err := r.take(&l.claim); {
		case err != nil || conflict.Lock == "":
			return err
		case conflict.Holder.Stuck:
			return r.busy(id, conflict.Holder)
		}
		if _, err := Wait(r, runs.AwaitTurn, "the lock on "+lock.Kind+" "+lock.Name, id); err != nil {
			return err
		}
	}
}

// unlockStep frees what a step has locked, in this try or an earlier one.
func (r *Run) unlockStep(step *stepRun) {
	keep := step.state != api.StepDone && step.started && r.isCommitted(step)
	for _, l := range step.locks {
		if !keep && (l.user == nil || l.user == step) {
			l.user = step
			r.release(&l.claim)
		}
		if l.user == step {
			l.user = nil
		}
	}
}

// checkStepLocks turns a run away before it starts, if a step would meet a stuck holder.
func (r *Run) checkStepLocks() error {
	checked := []Lock{{}}
	for _, step := range r.steps {
		if r.options.DryRun || slices.Contains(checked, step.Lock) {
			continue
		}
		checked = append(checked, step.Lock)
		switch holder, err := Do(r, runs.FindHolder, r.lockID(step.Lock)); {
		case err != nil:
			return err
		case holder.Stuck:
			return r.busy(r.lockID(step.Lock), holder)
		}
	}
	return nil
}
