package run

import (
	"errors"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/api"
)

// InParallel lets the steps' units go side by side, at most limit at once.
func InParallel(limit int, steps []Step) []Step {
	for i := range steps {
		steps[i].Parallel = limit
	}
	return steps
}

type stepFailure struct {
	step *stepRun
	err  error
}

// advance performs the ith step, or the whole group of parallel steps that
// starts there. It returns the step that failed, or the one that matters most.
func (r *Run) advance(i int, committedOnly bool) (*stepRun, error) {
	first := r.steps[i]
	if first.Parallel == 0 {
		return first, r.perform(first)
	}
	var units []string
	for _, step := range r.parallelGroup(first) {
		if !slices.Contains(units, step.Unit) && (!committedOnly || r.isCommitted(step)) {
			units = append(units, step.Unit)
		}
	}

	ctx, interrupt := workflow.WithCancel(r.ctx)
	defer interrupt()
	var failures []stepFailure
	lanes := workflow.NewWaitGroup(ctx)
	for range min(first.Parallel, len(units)) {
		lanes.Add(1)
		workflow.Go(ctx, func(ctx workflow.Context) {
			defer lanes.Done()
			for len(units) > 0 {
				unit := units[0]
				units = units[1:]
				if failure := (&Run{state: r.state, ctx: ctx}).finishUnit(first, unit); failure.err != nil {
					failures = append(failures, failure)
					interrupt()
				}
			}
		})
	}
	lanes.Wait(r.ctx)
	return r.worstFailure(failures)
}

// parallelGroup lists the parallel steps from first on that are not done.
func (r *Run) parallelGroup(first *stepRun) []*stepRun {
	var pending []*stepRun
	for _, step := range r.steps[slices.Index(r.steps, first):] {
		if step.Parallel == 0 {
			break
		}
		if step.state != api.StepDone {
			pending = append(pending, step)
		}
	}
	return pending
}

func (r *Run) finishUnit(first *stepRun, unit string) stepFailure {
	for _, step := range r.parallelGroup(first) {
		if step.Unit != unit {
			continue
		}
		if err := r.perform(step); err != nil {
			if api.IsType(err, api.Cancelled) && !r.cancelled() {
				// It only made way for another unit's failure.
				step.state = api.StepPlanned
			}
			return stepFailure{step, err}
		}
	}
	return stepFailure{}
}

// worstFailure picks the failure that decides what the run does next, and records the others.
func (r *Run) worstFailure(failures []stepFailure) (*stepRun, error) {
	if len(failures) == 0 {
		return nil, nil
	}
	severity := func(f stepFailure) int {
		_, holds := errors.AsType[held](f.err)
		switch {
		case r.isCommitted(f.step):
			return 3
		case holds:
			return 2
		case !api.IsType(f.err, api.Cancelled):
			return 1
		default:
			return 0
		}
	}
	slices.SortStableFunc(failures, func(a, b stepFailure) int { return severity(b) - severity(a) })
	for _, other := range failures[1:] {
		if other.step.state == api.StepRunning {
			other.step.state = api.StepFailed
		}
		if !api.IsType(other.err, api.Cancelled) {
			r.Warn("%q also failed: %v", other.step.Summary, other.err)
		}
	}
	return failures[0].step, failures[0].err
}
