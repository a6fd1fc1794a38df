package run

import (
	"cmp"
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/checks"
	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Activities are bounded by attempts, not by a deadline: a deadline would also
// run out while no worker is there, and undo a run that only needed resuming.
// An outage uses up no attempts; see outwait.
const (
	planAttempts = 3
	stepAttempts = 8
	undoAttempts = 12
	// requestsPerAttempt sizes one attempt of a read or a change.
	requestsPerAttempt = 4
	// patience bounds a wait that the run's timeout does not.
	patience = time.Hour
)

// Do runs a read or a change. Its error is an *api.Error.
func Do[In, Out any](r *Run, def task.Def[In, Out], in In) (Out, error) {
	if r.direct != nil {
		return readDirectly(r, def, in)
	}
	request := task.Request[In]{Input: in, Scope: r.scope(def.System)}
	options := workflow.ActivityOptions{
		Summary:             def.Summary,
		StartToCloseTimeout: requestsPerAttempt*r.setup.Timing.Request + r.setup.Timing.Settle,
		WaitForCancellation: def.Kind == task.KindChange,
		RetryPolicy:         r.retryPolicy(planAttempts),
	}
	switch {
	case r.step == nil:
		request.Scope.Timeout = r.setup.Timeout
	case r.undoing:
		options.Summary, options.RetryPolicy = "Undo: "+def.Summary, r.retryPolicy(undoAttempts)
	default:
		options.RetryPolicy = r.retryPolicy(stepAttempts)
		if def.Kind == task.KindChange {
			options.Summary, request.Scope.StartBy = r.step.Summary, r.step.takeStartBy()
		}
	}
	patient := r.step != nil && r.Since(SecondEdition)
	if patient {
		request.Scope.Patience.Failures = int(options.RetryPolicy.MaximumAttempts)
	}
	if out, answered, err := readLocally(r, def, request, options); answered {
		return out, err
	}
	out, failure := call(r, def, request, options)
	if patient && failure != nil && failure.Outage {
		out, failure = outwait(r, def, request, options)
	}
	return out, errorOf(failure)
}

// outwait repeats a call until its system is back, and shows that as a wait. Temporal
// does the repeating, so that an outage of any length adds the same few events.
func outwait[In, Out any](r *Run, def task.Def[In, Out], request task.Request[In], options workflow.ActivityOptions) (out Out, failure *task.Failure) {
	if r.settle() != nil {
		return out, &task.Failure{Error: *errCancelled()}
	}
	request.Scope.StartBy, request.Scope.Patience.Until = time.Time{}, r.Now().Add(r.setup.Timeout)
	if r.timeoutApplies() {
		request.Scope.Patience.Until = r.deadline
	}
	options.RetryPolicy = r.retryPolicy(0)
	done := r.waitingFor(api.Wait{For: systemName(def.System) + " to answer again"})
	out, failure = call(r, def, request, options)
	done()
	r.updateMemo()
	if failure != nil && failure.Outage {
		failure.Error.Message += "; the outage has outlasted the run's timeout"
	}
	return out, failure
}

func systemName(system string) string {
	names := map[string]string{"maas": "MAAS", "nomad": "Nomad", "kube": "Kubernetes", "talos": "Talos", "zos": "the grid"}
	return cmp.Or(names[system], system)
}

func errorOf(failure *task.Failure) error {
	if failure == nil {
		return nil
	}
	return &failure.Error
}

// Call is Do for a step that needs only the error: `Do: run.Call(maas.Tag, tags)`.
func Call[In, Out any](def task.Def[In, Out], in In) Work {
	return CallWith(def, func() In { return in })
}

// CallWith is Call for an input that earlier steps fill in, such as the system ID of a machine that is yet to be added.
func CallWith[In, Out any](def task.Def[In, Out], in func() In) Work {
	return func(r *Run) error {
		_, err := Do(r, def, in())
		return err
	}
}

// Limit changes when a wait gives up.
type Limit func(r *Run) time.Time

// Within gives a wait its own limit. Where the run's timeout applies, the earlier of the two counts.
func Within(d time.Duration) Limit {
	return func(r *Run) time.Time {
		limit := r.Now().Add(d)
		if r.timeoutApplies() && r.deadline.Before(limit) {
			return r.deadline
		}
		return limit
	}
}

// UntilTimeout holds a wait to the run's timeout even past the point of no return, where the run is then stuck.
func UntilTimeout(r *Run) time.Time { return r.deadline }

func (r *Run) timeoutApplies() bool {
	return r.step != nil && !r.undoing && !r.isCommitted(r.step)
}

// Wait runs a waiting activity. what completes "waiting for ...". The wait ends
// with a TimedOut error at the run's timeout; in an undo or past the point of no
// return it gets an hour, or the run's whole timeout again if that is longer.
func Wait[In, Out any](r *Run, def task.Def[In, Out], what string, in In, limit ...Limit) (Out, error) {
	if r.direct != nil {
		return readDirectly(r, def, in)
	}
	scope := r.scope(def.System)
	scope.WaitingFor = what
	switch {
	case len(limit) > 0:
		scope.Deadline = limit[0](r)
	case r.timeoutApplies():
		scope.Deadline = r.deadline
	default:
		scope.Deadline = r.Now().Add(max(patience, r.setup.Timeout))
	}
	defer r.waitingFor(api.Wait{For: what})()
	out, failure := call(r, def, task.Request[In]{Input: in, Scope: scope}, workflow.ActivityOptions{
		Summary:             "Wait for " + what,
		StartToCloseTimeout: max(scope.Deadline.Sub(r.Now()), 0) + requestsPerAttempt*r.setup.Timing.Request,
		RetryPolicy:         r.retryPolicy(0),
	})
	r.noteWait()
	return out, errorOf(failure)
}

// Await is Wait for a step that needs only the error.
func Await[In, Out any](def task.Def[In, Out], what string, in In, limit ...Limit) Work {
	return func(r *Run) error {
		_, err := Wait(r, def, what, in, limit...)
		return err
	}
}

func (r *Run) retryPolicy(attempts int32) *temporal.RetryPolicy {
	return &temporal.RetryPolicy{InitialInterval: r.setup.Timing.Retry, MaximumInterval: 2 * r.setup.Timing.Retry, MaximumAttempts: attempts}
}

func (r *Run) scope(system string) task.Scope {
	if system == runs.System || system == checks.System {
		return task.Scope{Owner: r.setup.Owner, Connection: api.DefaultConnection}
	}
	return task.Scope{Owner: r.setup.Owner, Connection: r.Connection(), Pin: r.Pin(system), InFleet: r.setup.supervised()}
}

// call returns a nil failure on success.
func call[In, Out any](r *Run, def task.Def[In, Out], request task.Request[In], options workflow.ActivityOptions) (Out, *task.Failure) {
	var reply task.Reply[Out]
	if r.ctx.Err() != nil {
		return reply.Output, &task.Failure{Error: *errCancelled()}
	}
	changes := def.Kind == task.KindChange && r.step != nil
	if changes {
		request.Scope.Writes = r.step.writes
	}
	options.HeartbeatTimeout = r.setup.Timing.Heartbeat
	options.Summary = text.Markdown(text.Clip(options.Summary, 90))
	err := schedule(r.ctx, def, request, options).Get(r.ctx, &reply)
	for _, warning := range reply.Warnings {
		r.Warn("%s", warning)
	}
	failure := task.Failure{Unsure: reply.Retried}
	if err != nil {
		failure = classify(def.Name, err)
		// The first release kept no account of writes.
		failure.Writes.Unknown = failure.Writes.Unknown || failure.Unsure && !r.Since(SecondEdition)
	}
	if failure.Unsure && def.Kind == task.KindChange {
		r.Unsettled()
	}
	r.cancelUnheard = def.Local
	if changes {
		r.noteChange(failure)
	}
	switch {
	case err == nil:
		return reply.Output, nil
	case r.ctx.Err() != nil:
		return reply.Output, &task.Failure{Error: *errCancelled()}
	default:
		return reply.Output, &failure
	}
}

// classify recovers what the activity said. If it said nothing, its outcome is unknown.
func classify(name string, err error) task.Failure {
	failure := task.Failure{Unsure: true, Writes: task.Writes{Unknown: true}}
	_, timedOut := errors.AsType[*temporal.TimeoutError](err)
	application, failed := errors.AsType[*temporal.ApplicationError](err)
	switch {
	case timedOut:
		failure.Error = *api.Errorf(api.SystemUnavailable, "%s did not finish: its worker was lost, or the system did not answer", name)
	case failed && application.HasDetails():
		failure = task.Failure{}
		if application.Details(&failure) == nil {
			break
		}
		fallthrough
	default:
		failure.Error = *api.Errorf(api.Internal, "%s failed: %v", name, errors.Unwrap(err))
	}
	return failure
}
