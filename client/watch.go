package client

import (
	"context"
	"errors"
	"iter"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"google.golang.org/grpc/codes"

	"github.com/slipway-dev/slipway/api"
)

const (
	watchInterval      = 100 * time.Millisecond
	fleetWatchInterval = 300 * time.Millisecond
)

// Watch yields the run's status several times a second, until it has ended or is stuck, or after an error.
// It gives the run no worker. While Temporal is down it yields the last status, with Trouble set.
func (r *Run) Watch(ctx context.Context) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		interval := watchInterval
		if r.status.IsFleet() {
			interval = fleetWatchInterval
		}
		closed := r.whenClosed(ctx)
		for {
			err := r.Refresh(ctx)
			last := err != nil || !r.status.Open || r.status.Outcome == api.Stuck
			if IsOutage(err) && ctx.Err() == nil {
				r.status.Trouble, err, last = "Temporal does not answer", nil, false
			}
			if !yield(r.status, err) || last {
				return
			}
			select {
			case <-ctx.Done():
				yield(r.status, ctx.Err())
				return
			case <-closed:
			case <-time.After(interval):
			}
		}
	}
}

// whenClosed sends once when the run has closed, so that its end is seen without waiting for the next interval.
func (r *Run) whenClosed(ctx context.Context) <-chan struct{} {
	closed := make(chan struct{}, 1)
	events := r.client.temporal.GetWorkflowHistory(ctx, r.id, r.runID, true, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
	go func() {
		events.HasNext() // a failure only causes one early refresh
		closed <- struct{}{}
	}()
	return closed
}

// IsOutage reports whether a call failed because Temporal or its database is down. Runs outlast that, so try again.
func IsOutage(err error) bool {
	// The SDK reports its own timeout as a service error, which is no context.DeadlineExceeded.
	if failure, ok := errors.AsType[serviceerror.ServiceError](err); ok {
		code := failure.Status().Code()
		return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.ResourceExhausted
	}
	return errors.Is(err, context.DeadlineExceeded)
}

func isNotFound(err error) bool {
	_, missing := errors.AsType[*serviceerror.NotFound](err)
	return missing
}
