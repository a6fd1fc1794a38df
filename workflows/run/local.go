package run

import (
	"encoding/json"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/task"
)

// A local activity runs in the worker that is executing the run. It adds one event where
// an activity adds six, and no write of its own. Until the run next waits for Temporal,
// though, nothing that it did is recorded, and no cancellation reaches it.

// schedule starts an activity, or a local one.
func schedule[In, Out any](ctx workflow.Context, def task.Def[In, Out], request task.Request[In], options workflow.ActivityOptions) workflow.Future {
	if !def.Local {
		return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), def.Name, request)
	}
	// The SDK would hand over the run's own slices and pointers.
	var copied task.Request[In]
	encoded, err := json.Marshal(request)
	if err == nil {
		err = json.Unmarshal(encoded, &copied)
	}
	if err != nil {
		failed, settle := workflow.NewFuture(ctx)
		settle.SetError(err)
		return failed
	}
	return workflow.ExecuteLocalActivity(workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		Summary: options.Summary, StartToCloseTimeout: options.StartToCloseTimeout, RetryPolicy: options.RetryPolicy,
	}), def.Name, copied)
}

// readLocally gives a supervised run's brief read one try as a local activity. Any retries are left to an ordinary one.
func readLocally[In, Out any](r *Run, def task.Def[In, Out], request task.Request[In], options workflow.ActivityOptions) (out Out, answered bool, err error) {
	if !def.Brief || !r.setup.supervised() || !r.Since(SecondEdition) {
		return out, false, nil
	}
	options.RetryPolicy = r.retryPolicy(1)
	out, failure := call(r, def.Locally(), request, options)
	return out, failure == nil || failure.Final, errorOf(failure)
}

// hearCancellation lets in one that came during local activities. It belongs before a point of no return.
func (r *Run) hearCancellation() {
	if r.cancelUnheard {
		r.cancelUnheard = false
		_ = workflow.NewTimerWithOptions(r.ctx, time.Millisecond, workflow.TimerOptions{Summary: "Check for a cancellation"}).Get(r.ctx, nil)
	}
}
