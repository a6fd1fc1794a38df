package run

import (
	"slices"

	"github.com/slipway-dev/slipway/api"
)

// owed lists the steps whose undo has yet to run, last first.
func (r *Run) owed() []*stepRun {
	var owed []*stepRun
	for _, step := range slices.Backward(r.steps) {
		if step.started && step.Undo != nil && step.state != api.StepUndone && !r.isCommitted(step) {
			owed = append(owed, step)
		}
	}
	return owed
}

// rollBack undoes in reverse order. It stops at an undo that fails, since the earlier ones rely on it.
func (r *Run) rollBack(cause *api.Error) (api.Outcome, *api.Error) {
	owed := r.owed()
	touched := slices.ContainsFunc(r.steps, func(s *stepRun) bool { return s.started })
	if !touched {
		return cause.Outcome(), cause
	}
	r.failure, r.rollingBack = cause, true
	for _, step := range owed {
		for step.state != api.StepUndone {
			err := r.undo(step)
			if err == nil {
				break
			}
			failure := *api.AsError(err)
			failure.Step = step.Name
			failure.Message = "could not undo \"" + step.Summary + "\": " + failure.Message + "\nit was being undone because: " + cause.Message
			if r.waitWhileStuck(&failure, false) == abandon {
				return api.Abandoned, &failure
			}
			r.failure = cause
		}
	}
	for _, step := range r.steps {
		if step.Irreversible && step.state == api.StepDone {
			r.Warn("not undone, because it cannot be: %s", step.Summary)
		}
	}
	if len(r.committed) > 0 && r.Since(SecondEdition) {
		return api.Partial, cause
	}
	return api.RolledBack, cause
}

func (r *Run) undo(step *stepRun) error {
	handle := (&Run{state: r.state, ctx: r.ctx, step: step, undoing: true}).detached()
	step.state = api.StepUndoing
	r.updateMemo()
	began := r.Now()
	err := handle.settle()
	if err == nil {
		err = handle.retakeLocks()
	}
	if err == nil {
		err = step.Undo(handle)
	}
	switch {
	case err != nil:
		step.state = api.StepUndoFailed
	case step.stands:
		step.state = api.StepDone
	default:
		step.state = api.StepUndone
	}
	r.measure(step, began)
	return err
}

// settle lets a write of unknown outcome land, or it could bring back what an undo removes, or be sent twice.
func (r *Run) settle() error {
	pause := r.unsureUntil.Sub(r.Now())
	if pause <= 0 {
		return nil
	}
	return r.Sleep("a request that got no answer to take effect", pause)
}

// leftovers says what a stuck run has left: work that is not undone and, unless it is rolling back, work that is not done.
func (r *Run) leftovers() []string {
	if r.left != nil {
		return r.left
	}
	var left []string
	for _, step := range slices.Backward(r.owed()) {
		if step.Leftover != "" {
			left = append(left, step.Leftover)
		}
	}
	for _, step := range r.steps {
		if step.state == api.StepDone || r.rollingBack {
			continue
		}
		if step.started && step.Leftover != "" && !slices.Contains(left, step.Leftover) {
			left = append(left, step.Leftover)
		}
		if step.unsure {
			left = append(left, "may or may not be done: "+step.Summary)
		} else {
			left = append(left, "not done: "+step.Summary)
		}
	}
	return left
}
