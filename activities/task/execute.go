package task

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/metric"
	"github.com/slipway-dev/slipway/internal/secrets"
)

// Request is an activity's argument as it is stored in history.
type Request[In any] struct {
	Input In    `json:"input"`
	Scope Scope `json:"scope"`
}

// Reply is an activity's result as it is stored in history.
type Reply[Out any] struct {
	Output   Out      `json:"output"`
	Warnings []string `json:"warnings,omitempty"`
	// Retried is true when an earlier attempt may have sent a write that is still on its way.
	Retried bool `json:"retried,omitempty"`
}

// Scope is what an activity knows of the run that it works for.
type Scope struct {
	Owner      Owner  `json:"owner"`
	Connection string `json:"connection"`
	Pin        string `json:"pin,omitempty"`
	// InFleet is true where hundreds of activities may run at once.
	InFleet bool `json:"in_fleet,omitempty"`
	// WaitingFor and Deadline are set for a wait.
	WaitingFor string    `json:"waiting_for,omitempty"`
	Deadline   time.Time `json:"deadline,omitzero"`
	Patience   Patience  `json:"patience,omitzero"`
	// Timeout is the run's, and is set for a read of its plan.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Writes are those of the step's last change, if that failed.
	Writes Writes `json:"writes,omitzero"`
	// StartBy is when the checks that led to a change are too old for it to start.
	StartBy time.Time `json:"start_by,omitzero"`
}

var errStale = api.Errorf(api.ChangedMeanwhile, "the run has been paused since it last checked")

// attempt is one execution of an activity. It travels in the context.
type attempt struct {
	env    *Env
	scope  Scope
	kind   Kind
	number int
	past   past
	// metrics is nil outside an activity.
	metrics  client.MetricsHandler
	redactor secrets.Redactor
	warnings []string
	seen     atomic.Pointer[string]
}

func execute[C Connection, In, Out any](ctx context.Context, env *Env, def Def[In, Out], request Request[In], body Func[C, In, Out]) (Reply[Out], error) {
	info := activity.GetInfo(ctx)
	a := &attempt{env: env, scope: request.Scope, kind: def.Kind, number: int(info.Attempt)}
	a.metrics = activity.GetMetricsHandler(ctx).WithTags(map[string]string{metric.System: def.System})
	if info.WorkflowExecution.RunID != a.scope.Owner.Run {
		return Reply[Out]{}, a.failure(api.Errorf(api.RunWasReset, "this run was reset, so it no longer knows what it has done").
			WithHint("abandon it and start a new run, which carries on from what is there"))
	}
	if a.number == 1 && !a.scope.StartBy.IsZero() && time.Now().After(a.scope.StartBy) {
		return Reply[Out]{}, a.failure(errStale)
	}

	if a.kind != KindWait {
		a.recall(ctx)
	}
	work, stop := a.start(ctx)
	var out Out
	connection, err := a.connect(def.System)
	if err == nil && a.kind == KindChange {
		err = a.settle(work)
	}
	if err == nil {
		out, err = body(connection.(C), work, request.Input)
	}
	cut := work.Err() != nil
	stop()
	switch {
	case err == nil:
		return Reply[Out]{Output: out, Warnings: a.warnings, Retried: a.kind == KindChange && a.number > 1}, nil
	case cut && temporal.IsCanceledError(context.Cause(ctx)):
		return Reply[Out]{}, temporal.NewCanceledError()
	case !cut:
		a.count(err)
	}
	failure := a.failure(err)
	if a.kind != KindWait && !IsFinal(err) {
		activity.RecordHeartbeat(ctx, a.describe(err).Message, a.past)
	}
	return Reply[Out]{}, failure
}

// count adds a failure to the worker's metrics.
func (a *attempt) count(err error) {
	if a.metrics != nil {
		a.metrics.WithTags(map[string]string{metric.Type: string(a.describe(err).Type)}).Counter(metric.BackendErrors).Inc(1)
	}
}

// connect is the only way to a client, so no call can come before the pin check.
func (a *attempt) connect(system string) (Connection, error) {
	connection, ok := a.env.Connections[api.PinKey(system, a.scope.Connection)]
	if ok && connection.Pin() == a.scope.Pin {
		return connection, nil
	}
	leads := "is not set up"
	if ok {
		leads = "leads to " + connection.Pin()
	}
	// Retried, because another worker on the queue may have the right connection.
	return nil, Again(api.Errorf(api.ConnectionMismatch, "the run belongs to %s at %s, but this worker's connection %q %s",
		system, a.scope.Pin, a.scope.Connection, leads).WithHint("run a worker with the same connection as the run"))
}

// start begins heartbeating, and returns the context for the activity's body.
func (a *attempt) start(ctx context.Context) (context.Context, func()) {
	work, stop := context.WithCancel(context.WithValue(context.WithoutCancel(ctx), attemptKey{}, a))
	unhook := context.AfterFunc(ctx, func() {
		// Cutting a change short would only make its outcome unknown, so a
		// cancelled one finishes. One that is stale or out of time does stop.
		if a.kind != KindChange || !temporal.IsCanceledError(context.Cause(ctx)) {
			stop()
		}
	})
	limit := time.AfterFunc(time.Until(activity.GetInfo(ctx).Deadline), stop)
	var beating sync.WaitGroup
	beating.Go(func() {
		beats := time.Duration(16)
		if a.scope.InFleet {
			beats = 3 // each is a write to Temporal's database
		}
		ticker := time.NewTicker(a.env.Timing.Heartbeat / beats)
		defer ticker.Stop()
		var workerStops <-chan struct{}
		if a.kind != KindChange {
			// A worker that is stopping gives changes time to finish. The rest need none.
			workerStops = activity.GetWorkerStopChannel(ctx)
		}
		for {
			select {
			case <-work.Done():
				return
			case <-workerStops:
				stop()
			case <-ticker.C:
				a.heartbeat(ctx)
			}
		}
	})
	return work, func() {
		unhook()
		limit.Stop()
		stop()
		beating.Wait() // so that no heartbeat follows the one for the next attempt
	}
}

func (a *attempt) heartbeat(ctx context.Context) {
	if seen := a.seen.Load(); seen != nil {
		activity.RecordHeartbeat(ctx, *seen, a.scope.WaitingFor)
		return
	}
	activity.RecordHeartbeat(ctx)
}
