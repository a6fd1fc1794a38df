package run

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// Pending is an activity that StartActivity has started.
type Pending[Out any] struct {
	workflow.Future
	name string
}

// Get waits for the result. Its error is an *api.Error.
func (p Pending[Out]) Get(ctx workflow.Context) (Out, error) {
	var reply task.Reply[Out]
	if err := p.Future.Get(ctx, &reply); err != nil {
		return reply.Output, new(classify(p.name, err).Error)
	}
	return reply.Output, nil
}

// StartActivity starts an activity of package runs from a workflow that is no run. It is tried until it has an answer.
func StartActivity[In, Out any](ctx workflow.Context, timing task.Timing, def task.Def[In, Out], activityID string, in In) Pending[Out] {
	const endless = 365 * 24 * time.Hour
	self := workflow.GetInfo(ctx).WorkflowExecution
	scope := task.Scope{
		Owner: task.Owner{ID: self.ID, Run: self.RunID}, Connection: api.DefaultConnection, InFleet: true, Deadline: workflow.Now(ctx).Add(endless),
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		ActivityID: activityID, Summary: def.Summary, StartToCloseTimeout: endless, HeartbeatTimeout: timing.Heartbeat,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: timing.Retry, MaximumInterval: 2 * timing.Retry},
	})
	return Pending[Out]{workflow.ExecuteActivity(ctx, def.Name, task.Request[In]{Input: in, Scope: scope}), def.Name}
}
