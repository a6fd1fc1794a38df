package task

import (
	"context"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
)

// Writes are those that a step's change may have carried out, in any attempt so far.
type Writes struct {
	Names []string `json:"names,omitempty"`
	// Unknown is true after an attempt that was lost, and so may have sent anything.
	Unknown bool `json:"unknown,omitempty"`
}

// past is what an attempt that fails hands to the next, in its last heartbeat.
type past struct {
	Attempt int    `json:"attempt"`
	Writes  Writes `json:"writes,omitzero"`
	// Settled is when its writes have had their time to land. Temporal waits that long, unless it never heard of the failure.
	Settled time.Time `json:"settled,omitzero"`
	// Failures counts the attempts that failed otherwise than by an outage.
	Failures int `json:"failures,omitempty"`
}

// Sent notes the result of a write under a name, and returns err, which must be classified.
func Sent(ctx context.Context, name string, err error) error {
	a := current(ctx)
	if (err == nil || retryOf(err).unsure) && !slices.Contains(a.past.Writes.Names, name) {
		a.past.Writes.Names = append(a.past.Writes.Names, name)
	}
	return err
}

// MayHaveSent reports whether this step may already have carried out the write of
// that name. If not, an effect that looks like that write's is someone else's.
func MayHaveSent(ctx context.Context, name string) bool {
	writes := current(ctx).past.Writes
	return writes.Unknown || slices.Contains(writes.Names, name)
}

// recall reads what the attempt before has left.
func (a *attempt) recall(ctx context.Context) {
	a.past = past{Writes: a.scope.Writes}
	var seen string
	var left past
	if activity.HasHeartbeatDetails(ctx) && activity.GetHeartbeatDetails(ctx, &seen, &left) == nil && left.Attempt == a.number-1 {
		a.past = left
	} else if a.number > 1 {
		a.past.Writes.Unknown, a.past.Settled = true, time.Now().Add(a.env.Timing.Settle)
	}
	a.past.Attempt = a.number
}

// settle gives a write that an earlier attempt may have sent the time to land.
func (a *attempt) settle(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(min(time.Until(a.past.Settled), a.env.Timing.Settle)):
		return nil
	}
}
