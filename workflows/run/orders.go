package run

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

const (
	// maxName bounds the name of a person.
	maxName = 200
	// maxOrders bounds the record of orders, which the memo holds.
	maxOrders = 50
)

// Descriptions say what each update and the query do, for the Web UI.
var Descriptions = map[string]string{
	api.QueryReport:   "The report so far",
	api.UpdateApprove: "Approve the plan with this plan_hash",
	api.UpdateRetry:   "Try the failed step or undo again",
	api.UpdateAbandon: "End a stuck run as it is, or decline a plan",
	api.UpdatePause:   "Start no more machines",
	api.UpdateProceed: "End a pause or a hold",
	api.UpdateResume:  "Make slipway serve carry on with the run",
}

// listen installs the query and the updates. Handlers only note the decision.
func (r *Run) listen() error {
	err := errors.Join(
		workflow.SetQueryHandlerWithOptions(r.root, api.QueryReport,
			func() (api.Report, error) { return r.report(), nil },
			workflow.QueryHandlerOptions{Description: Descriptions[api.QueryReport]}),
		workflow.SetUpdateHandlerWithOptions(r.root, api.UpdateApprove, r.takeApproval,
			workflow.UpdateHandlerOptions{Validator: r.canApprove, Description: Descriptions[api.UpdateApprove]}),
		r.listenFor(api.UpdateRetry, r.canRetry, r.decide(retry)),
		r.listenFor(api.UpdateAbandon, r.canAbandon, r.decide(abandon)),
	)
	if r.holds {
		return errors.Join(err, r.listenFor(api.UpdateProceed, r.canProceed, r.endHold))
	}
	if !r.pausable {
		return err
	}
	atAnyTime := func() error { return nil }
	return errors.Join(err, r.listenFor(api.UpdatePause, atAnyTime, r.setPaused(true)), r.listenFor(api.UpdateProceed, atAnyTime, r.setPaused(false)))
}

func (r *Run) listenFor(name string, check func() error, take func(workflow.Context) error) error {
	handler := func(ctx workflow.Context, order api.Order) error {
		r.recordOrder(ctx, name, order.By)
		return take(ctx)
	}
	validator := func(order api.Order) error { return cmp.Or(r.checkInTime(order.NotAfter), check()) }
	return workflow.SetUpdateHandlerWithOptions(r.root, name, handler, workflow.UpdateHandlerOptions{Validator: validator, Description: Descriptions[name]})
}

func (r *Run) decide(d decision) func(workflow.Context) error {
	return func(workflow.Context) error {
		r.decision = d
		return nil
	}
}

func (r *Run) setPaused(paused bool) func(workflow.Context) error {
	return func(ctx workflow.Context) error {
		r.paused = paused
		return workflow.Await(ctx, func() bool { return r.pausePassedOn == nil || r.pausePassedOn() })
	}
}

func (r *Run) takeApproval(ctx workflow.Context, approval api.Approval) error {
	r.approvedBy, r.decision = r.recordOrder(ctx, api.UpdateApprove, approval.By).By, approve
	return nil
}

func (r *Run) recordOrder(ctx workflow.Context, name, by string) api.OrderGiven {
	given := api.OrderGiven{Order: name, By: cmp.Or(text.Clip(by, maxName), api.Unnamed), At: r.Now()}
	if r.failure != nil {
		given.Cause = text.Clip(string(r.failure.Type)+": "+r.failure.Message, 300)
	}
	r.orders = append(r.orders[max(len(r.orders)-maxOrders+1, 0):], given)
	workflow.GetLogger(ctx).Info("order taken", "order", name, "by", given.By, "plan_hash", r.planHash)
	return given
}

// checkInTime turns down an order whose caller has gone. Temporal keeps an update until a worker comes, however late.
func (r *Run) checkInTime(notAfter time.Time) error {
	if !notAfter.IsZero() && r.Now().After(notAfter) {
		return fmt.Errorf("the order was good until %s, and Temporal's clock says %s", notAfter.UTC().Format(time.RFC3339), r.Now().Format(time.RFC3339))
	}
	return nil
}

func (r *Run) canApprove(approval api.Approval) error {
	switch {
	case !r.awaitsApproval():
		return errors.New("the run is not waiting for approval")
	case !strings.EqualFold(approval.PlanHash, r.planHash):
		return fmt.Errorf("the plan that waits for approval is %s, not %q; read it before you approve it", r.planHash, approval.PlanHash)
	default:
		return r.checkInTime(approval.NotAfter)
	}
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

// canProceed turns down an early proceed, which would end a hold that nobody has made use of.
func (r *Run) canProceed() error {
	if !r.holding {
		return errors.New("the run is not holding its node")
	}
	return nil
}

func (r *Run) endHold(workflow.Context) error {
	r.holding = false
	return nil
}
