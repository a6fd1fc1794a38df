package run

import (
	"time"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// readerTimeout stands in for a run's timeout, which bounds only waits.
const readerTimeout = time.Minute

// Reader returns a handle on which the steps' own code reads the systems, with no run and no Temporal. It is for one goroutine.
func Reader(pins api.Pins, direct task.Direct, now time.Time) *Run {
	return &Run{state: &state{direct: direct, plannedAt: now, setup: setup{Pins: pins, Edition: latest, Timeout: readerTimeout}}}
}

// LockIDs returns every ID under which a run may hold one of the locks.
// If a system does not give its own name, those under its address remain.
func (r *Run) LockIDs(locks []Lock) []string {
	ids, err := r.lockIDs(locks)
	if err != nil {
		for _, l := range locks {
			ids = append(ids, r.lockID(l))
		}
	}
	return ids
}
