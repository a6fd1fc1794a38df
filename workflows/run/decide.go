package run

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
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

// maxName bounds the name of a person.
const maxName = 200

// listen installs the query and the updates. Handlers only note the decision.
func (r *Run) listen() error {
	note := func(d decision) func(workflow.Context) error {
		return func(workflow.Context) error {
			r.decision = d
			return nil
		}
	}
	return errors.Join(
		workflow.SetQueryHandlerWithOptions(r.root, api.QueryReport,
			func() (api.Report, error) { return r.report(), nil },
			workflow.QueryHandlerOptions{Description: "The report so far"}),
		workflow.SetUpdateHandlerWithOptions(r.root, api.UpdateApprove,
			func(ctx workflow.Context, approval api.Approval) error {
				r.approvedBy = cmp.Or(text.Clip(approval.By, maxName), api.Unnamed)
				workflow.GetLogger(ctx).Info("plan approved", "plan_hash", r.planHash, "approved_by", r.approvedBy)
				return note(approve)(ctx)
			},
			workflow.UpdateHandlerOptions{Validator: r.canApprove, Description: "Approve the plan with this plan_hash"}),
		workflow.SetUpdateHandlerWithOptions(r.root, api.UpdateRetry, note(retry),
			workflow.UpdateHandlerOptions{Validator: r.canRetry, Description: "Try the failed step or undo again"}),
		workflow.SetUpdateHandlerWithOptions(r.root, api.UpdateAbandon, note(abandon),
			workflow.UpdateHandlerOptions{Validator: r.canAbandon, Description: "End a stuck run as it is, or decline a plan"}),
		r.listenForPause(api.UpdatePause, true, "Start no more machines"),
		r.listenForPause(api.UpdateProceed, false, "End a pause"),
	)
}

func (r *Run) listenForPause(name string, paused bool, description string) error {
	if !r.pausable {
		return nil
	}
	handler := func(ctx workflow.Context) error {
		r.paused = paused
		return workflow.Await(ctx, func() bool { return r.pausePassedOn == nil || r.pausePassedOn() })
	}
	return workflow.SetUpdateHandlerWithOptions(r.root, name, handler, workflow.UpdateHandlerOptions{Description: description})
}

func (r *Run) awaitsApproval() bool {
	return r.waiting() != nil && r.waiting().Approval && r.decision == undecided
}

func (r *Run) canApprove(approval api.Approval) error {
	if !r.awaitsApproval() {
		return errors.New("the run is not waiting for approval")
	}
	if !strings.EqualFold(approval.PlanHash, r.planHash) {
		return fmt.Errorf("the plan that waits for approval is %s, not %q; read it before you approve it", r.planHash, approval.PlanHash)
	}
	return nil
}

func (r *Run) canRetry() error {
	if r.outcome != api.Stuck && !r.steerable || r.decision != undecided {
		return errors.New("the run is not stuck")
	}
	return nil
}

func (r *Run) canAbandon() error {
	if r.canRetry() != nil && !r.awaitsApproval() {
		return errors.New("the run is not stuck; to stop it and undo its work, cancel it")
	}
	return nil
}

func (r *Run) awaitApproval() error {
	r.decision = undecided
	defer r.waitingFor(api.Wait{For: "approval of plan " + r.planHash, Approval: true})()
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
