package run

import (
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/webhook"
	"github.com/slipway-dev/slipway/api"
)

const (
	webhookAttempts = 4
	webhookPatience = 5 * time.Second
)

// notify calls the webhook, if there is one. A call that fails costs the run only a warning.
//
// It is a local activity, because `abandon` runs a worker that takes no others.
// The run waits for it, because a command exits as soon as its run is stuck or closed.
func (r *Run) notify(kind api.EventKind) {
	if !r.setup.Webhook || r.setup.supervised() && kind != api.EventStuck {
		return
	}
	r.events++
	report := r.report()
	event := api.Event{
		Event: kind, Delivery: fmt.Sprintf("%s/%d", workflow.GetInfo(r.root).WorkflowExecution.RunID, r.events), Time: r.Now(),
		Workflow: report.Workflow, ID: report.ID, Outcome: report.Outcome, PlanHash: report.PlanHash,
		Error: report.Error, Leftovers: report.Leftovers, People: report.People,
	}
	ctx := workflow.WithLocalActivityOptions(r.detached().ctx, workflow.LocalActivityOptions{
		Summary: "Call the webhook", StartToCloseTimeout: webhookPatience, ScheduleToCloseTimeout: time.Minute,
		RetryPolicy: r.retryPolicy(webhookAttempts),
	})
	if err := workflow.ExecuteLocalActivity(ctx, webhook.Activity, event).Get(ctx, nil); err != nil {
		reason := "it did not answer"
		if said, ok := errors.AsType[*temporal.ApplicationError](err); ok {
			reason = said.Message()
		}
		r.Warn("the webhook did not get the event %q: %s", kind, reason)
		workflow.GetLogger(r.root).Warn("webhook failed", "event", kind, "error", reason)
	}
}
