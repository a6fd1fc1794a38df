package task

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/slipway-dev/slipway/api"
)

// Poll looks until the wait is over. look returns what still stands in the
// way, in words for the person watching, or "" when nothing does.
//
// A passing error is just another sighting. The deadline is judged only after
// a look, since it also runs while no worker does. A look may block, as a long
// poll does: the pause is only what remains of Timing.Poll.
func Poll(ctx context.Context, look func() (seen string, err error)) error {
	a := current(ctx)
	for failures := 0; ; {
		began := time.Now()
		seen, err := look()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case IsFinal(err):
			return err
		case err != nil:
			seen = err.Error()
			failures++
			a.count(err)
		case seen == "":
			return nil
		default:
			failures = 0
		}
		Seen(ctx, seen)
		// A look that failed has seen nothing, so it gets two more tries.
		if time.Now().After(a.scope.Deadline) && (err == nil || failures > 2) {
			return api.Errorf(api.TimedOut, "gave up waiting for %s: %s", a.scope.WaitingFor, seen).
				WithHint("if it only needs longer, raise `timeout`")
		}
		pause := a.env.Timing.Poll << min(failures, 3)
		if failures > 0 {
			// So that the waits which one outage hit do not all return at once.
			pause += rand.N(pause/4 + 1)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause - time.Since(began)):
		}
	}
}

// Seen says what a wait sees now. Poll calls it; a look that blocks may call it first.
func Seen(ctx context.Context, seen string) {
	a := current(ctx)
	seen = a.redactor.Screen(seen)
	a.seen.Store(&seen)
}
