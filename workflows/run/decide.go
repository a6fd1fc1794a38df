package run

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/api"
)

// decision is what a person told a run that was waiting for one.
type decision int

const (
	undecided decision = iota
	approve
	retry
	abandon
	cancel
)

// aDecision is what a stuck run waits for.
const aDecision = "retry or abandon"

func (r *Run) awaitsApproval() bool {
	return r.waiting() != nil && r.waiting().Approval && r.decision == undecided
}

// heldByPolicy reports whether the worker's config holds this plan for approval. A fleet's machine has its fleet's.
func (r *Run) heldByPolicy() bool {
	irreversible := slices.ContainsFunc(r.steps, func(s *stepRun) bool { return s.Irreversible })
	return !r.setup.supervised() && (r.setup.Approval == api.ApproveAlways || r.setup.Approval == api.ApproveIrreversible && irreversible)
}

func (r *Run) awaitApproval() error {
	r.decision = undecided
	defer r.waitingFor(api.Wait{For: "approval of plan " + r.planHash, Approval: true, Policy: r.heldByPolicy()})()
	workflow.GetLogger(r.root).Info("run waits for approval", "plan_hash", r.planHash)
	r.notify(api.EventApproval)
	options := workflow.AwaitOptions{Timeout: r.setup.Timing.Approval, TimerOptions: workflow.TimerOptions{Summary: "Wait for approval"}}
	decided, err := workflow.AwaitWithOptions(r.ctx, options, func() bool { return r.decision != undecided })
	switch {
	case err != nil:
		return errCancelled()
	case !decided:
		return api.Errorf(api.NotApproved, "nobody approved the plan within %s", r.setup.Timing.Approval).WithHint("start the run again")
	case r.decision != approve:
		return api.Errorf(api.NotApproved, "the plan was declined")
	default:
		return nil
	}
}

// waitAfterReset holds a run that was reset until it is abandoned.
func (r *Run) waitAfterReset(op Operation, err error) *api.Error {
	if delegator, delegates := op.(Delegator); delegates {
		delegator.Halt(Delegating{r})
	}
	for r.waitWhileStuck(api.AsError(err), false) != abandon {
		continue
	}
	return api.AsError(err)
}

// waitWhileStuck stops the run until a person decides. A cancellation is a decision only if the run can still be undone.
func (r *Run) waitWhileStuck(failure *api.Error, cancellable bool) decision {
	r.outcome, r.failure, r.decision = api.Stuck, failure, undecided
	// Before the memo shows it, at which a command exits and takes its worker along.
	r.announce(api.EventStuck)
	done := r.waitingFor(api.Wait{For: aDecision})
	r.tellStuck()
	ctx := r.root
	if !cancellable {
		ctx = r.detached().ctx
	}
	if err := workflow.Await(ctx, func() bool { return r.decision != undecided }); err != nil {
		r.decision = cancel
	}
	r.outcome, r.failure = "", nil
	r.doubtLocks()
	r.index(outcomeKey.ValueUnset())
	r.deadline = r.Now().Add(r.setup.Timeout)
	done()
	return r.decision
}
