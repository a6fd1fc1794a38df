package task

import (
	"errors"
	"net"
	"time"

	"github.com/slipway-dev/slipway/internal/front"
)

// Outage marks a passing error as the whole system's absence, which a step waits out for as long as the run's timeout allows.
func Outage(err error) error {
	marked := &retryable{error: err, unsure: true}
	if earlier, ok := errors.AsType[*retryable](err); ok {
		marked.after, marked.unsure = earlier.after, earlier.unsure
	}
	marked.outage = true
	return marked
}

// Unanswered is the Outage for a call that the system did not answer. cause is the
// error of the network, which says whether the call may have arrived.
func Unanswered(err, cause error) error {
	if op, ok := errors.AsType[*net.OpError](cause); ok && op.Op == "dial" {
		return Outage(Again(err))
	}
	if answer, ok := errors.AsType[*front.Answer](cause); ok && !answer.MayHavePassed() {
		return Outage(Again(err))
	}
	return Outage(Unsure(err))
}

// Patience says when a read or a change stops trying. Its zero value leaves that to Temporal's count of attempts.
type Patience struct {
	// Failures is how many attempts may fail otherwise than by an outage.
	Failures int `json:"failures"`
	// Until is when an outage has lasted too long. Without it, one is reported as soon as it is more than a blip.
	Until time.Time `json:"until,omitzero"`
}

func (p Patience) isOver(now past, outage bool) bool {
	switch {
	case p.Failures == 0:
		return false
	case !outage:
		return now.Failures >= p.Failures
	default:
		return now.Attempt > 1 && time.Now().After(p.Until)
	}
}
