package run

import (
	"time"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// A run can lie between a check and the change that relies on it for days: its
// worker died, or it came back from a backup. So a step's first change has a time
// to start by. If it misses that, the step's guard runs again; and if it was to be
// the run's first change, the whole plan is made again.

// errPaused is a step that missed its time. Like a cancellation, it makes parallel steps give way without failing.
var errPaused = api.Errorf(api.Cancelled, "the run was paused")

// freshFor is how long a check holds. No run that is being worked on pauses so long.
func (r *Run) freshFor() time.Duration { return 3 * r.setup.Timing.Request }

// takeStartBy returns the time to start by, once.
func (p *stepRun) takeStartBy() (startBy time.Time) {
	startBy, p.startBy = p.startBy, time.Time{}
	return startBy
}

// noteWait makes a wait count as a check: it has looked just now, and the plan allowed for its length.
func (r *Run) noteWait() {
	if r.step == nil {
		return
	}
	r.plannedAt = time.Time{}
	if !r.step.startBy.IsZero() {
		r.step.startBy = r.Now().Add(r.freshFor())
	}
}

// noteChange keeps what the step's next change must know of this one, whose failure is zero if it succeeded.
func (r *Run) noteChange(failure task.Failure) {
	r.step.writes = failure.Writes
	r.step.unsure = failure.Writes.Unknown || failure.Unsure && failure.Error.Type == api.SystemUnavailable
	if failure.Stale {
		r.step.stale = true
	} else {
		r.plannedAt = time.Time{}
	}
}

// onPlanAlone reports whether the run has neither changed anything nor waited, so that a new plan should be the same.
func (r *Run) onPlanAlone() bool { return !r.plannedAt.IsZero() }

// expectFresh sets the step's time to start by, before its guard runs.
func (r *Run) expectFresh(step *stepRun) {
	step.startBy = time.Time{}
	switch {
	case !r.Since(SecondEdition) || step.started:
	case r.onPlanAlone():
		step.startBy = r.plannedAt.Add(r.freshFor())
	case step.beforeStart() != nil && !step.stale:
		step.startBy = r.Now().Add(r.freshFor())
	}
}

// planAgain goes on only with the plan that the run already had.
func (r *Run) planAgain(op Operation) error {
	was := r.planHash
	if err := r.makePlan(op, was); err != nil {
		return err
	}
	if r.planHash != was && !r.options.RequireApproval {
		return api.Errorf(api.PlanChanged, "the run was paused, and meanwhile its plan has changed from %s to %s", was, r.planHash).
			WithHint("nothing was changed; read a dry run, and start again")
	}
	r.plannedAt = time.Time{}
	return nil
}
