package task

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// An activity's error is classified once, by what it returns:
//
//	an *api.Error    will never work; the step fails
//	Again(err)       nothing happened; try again soon
//	Unsure(err)      a write may have happened, or may yet; try again after Timing.Settle
//	Outage(err)      either, because the system is away; wait for it
//	anything else    like Unsure in a change, like Again elsewhere

type retryable struct {
	error
	after  time.Duration
	unsure bool
	outage bool
}

func (r *retryable) Unwrap() error { return r.error }

// Again marks an error as passing, and the failed call as without effect.
func Again(err error) error { return &retryable{error: err} }

// AgainAfter is Again with the pause that the system asked for.
func AgainAfter(err error, pause time.Duration) error { return &retryable{error: err, after: pause} }

// Unsure marks an error as passing, and the failed write as possibly on its way.
func Unsure(err error) error { return &retryable{error: err, unsure: true} }

// IsFinal reports whether an error will not be retried.
func IsFinal(err error) bool {
	_, passing := errors.AsType[*retryable](err)
	_, known := errors.AsType[*api.Error](err)
	return known && !passing
}

// retryOf returns how an error was marked. One that is neither marked nor final is unsure.
func retryOf(err error) *retryable {
	if retry, marked := errors.AsType[*retryable](err); marked {
		return retry
	}
	return &retryable{unsure: !IsFinal(err)}
}

// Failure is the detail of a failed activity.
type Failure struct {
	Error api.Error `json:"error"`
	// Unsure is true when a write of this or an earlier attempt may still land.
	Unsure bool `json:"unsure,omitempty"`
	// Final is true when another try would fail alike.
	Final bool `json:"final,omitempty"`
	// Writes go to the next change of the same step: a retry, or its undo.
	Writes Writes `json:"writes,omitzero"`
	// Outage is true when the system is away, and Stale when the change did not start because its checks are too old.
	Outage bool `json:"outage,omitempty"`
	Stale  bool `json:"stale,omitempty"`
}

// maxMessage keeps a failure within the 4 KiB that Temporal stores of a retried one.
const maxMessage = 1500

// Report is an error of a Standalone call as a run would report it, without secrets. It returns nil for nil.
func Report(ctx context.Context, err error) *api.Error {
	if err == nil {
		return nil
	}
	return new(current(ctx).describe(err))
}

func (a *attempt) describe(err error) api.Error {
	described := api.Error{Type: api.SystemUnavailable, Message: a.redactor.Screen(err.Error())}
	if known, ok := errors.AsType[*api.Error](err); ok {
		described.Type, described.Hint = known.Type, a.redactor.Screen(known.Hint)
	}
	return described
}

// failure builds the error that Temporal sees. It has no cause, whose text would escape redaction.
func (a *attempt) failure(err error) error {
	failure := Failure{Error: a.describe(err), Final: IsFinal(err), Writes: a.past.Writes, Stale: errors.Is(err, errStale)}
	retry := retryOf(err)
	options := temporal.ApplicationErrorOptions{NonRetryable: IsFinal(err)}
	if a.kind == KindWait && time.Now().After(a.scope.Deadline) && !errors.Is(err, context.Canceled) {
		options.NonRetryable = true
	}
	if failure.Outage = retry.outage; !retry.outage {
		a.past.Failures++
	}
	options.NonRetryable = options.NonRetryable || a.scope.Patience.isOver(a.past, retry.outage)
	if retry.unsure {
		a.past.Settled = time.Now().Add(a.env.Timing.Settle)
	}
	if a.kind == KindChange {
		failure.Unsure = retry.unsure || a.number > 1
	}
	if !IsFinal(err) {
		failure.Error.Message = text.Clip(failure.Error.Message, maxMessage)
	}
	if !options.NonRetryable {
		options.NextRetryDelay = a.pause(retry)
	}
	options.Details = append(options.Details, failure)
	return temporal.NewApplicationErrorWithOptions(text.Clip(failure.Error.Message, maxMessage), string(failure.Error.Type), options)
}

// pause doubles from Timing.Retry up to 32 times that, or 8 in an outage, with jitter so that many runs do not return at once.
func (a *attempt) pause(retry *retryable) time.Duration {
	doublings := 5
	if retry.outage {
		doublings = 3
	}
	pause := max(a.env.Timing.Retry<<min(a.number-1, doublings), retry.after)
	if retry.unsure && a.kind == KindChange {
		// Looking sooner could miss the write, and then send it a second time.
		pause = max(pause, a.env.Timing.Settle)
	}
	return pause + rand.N(pause/4+1)
}
