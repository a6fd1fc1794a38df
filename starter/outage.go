package starter

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"google.golang.org/grpc/codes"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/starter/view"
)

const temporalAway = "Temporal does not answer"

// throughOutage repeats a call for as long as Temporal or its database is away, since the run outlasts that.
func throughOutage(ctx context.Context, progress *view.Progress, shown api.Report, call func() error) error {
	for {
		err := call()
		if ctx.Err() != nil || !isOutage(err) {
			return err
		}
		progress.Show(shown, temporalAway)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(followInterval):
		}
	}
}

func isOutage(err error) bool {
	// The SDK reports its own timeout as a service error, which is no context.DeadlineExceeded.
	if failure, ok := errors.AsType[serviceerror.ServiceError](err); ok {
		code := failure.Status().Code()
		return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.ResourceExhausted
	}
	return errors.Is(err, context.DeadlineExceeded)
}
