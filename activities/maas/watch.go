package maas

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/slipway-dev/slipway/activities/task"
)

const (
	// eventPage is the most that MAAS returns.
	eventPage = 1000
	// watchedPerQuery keeps a URL short. With more machines than that, the whole site's events are read.
	watchedPerQuery = 250
	// polls is how many turns of the watcher pass between two full reads of one machine, at the least.
	polls = 10
)

// watcher tells the machines that wait on one MAAS when to look, from one query of its event log for all of them.
// An event is only a hint: IDs may commit out of order, and a deleted machine has none. So each turn also
// has the machine that was read longest ago read again.
//
// The waits take turns at the query, so it needs no goroutine or credential of its own.
type watcher struct {
	mu      sync.Mutex
	waiters []*waiter
	// next is when the next turn is due, and asking is true during one.
	next   time.Time
	asking bool
	// after is the newest event seen. It is valid only while placed.
	after  int
	placed bool
}

type waiter struct {
	systemID string
	wake     chan struct{}
	// read is when the machine was last told to look.
	read time.Time
}

func (w *watcher) join(systemID string) (*waiter, func()) {
	joined := &waiter{systemID: systemID, wake: make(chan struct{}, 1), read: time.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiters = append(w.waiters, joined)
	return joined, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.waiters = slices.DeleteFunc(w.waiters, func(other *waiter) bool { return other == joined }); len(w.waiters) == 0 {
			w.placed = false
		}
	}
}

func (waiting *waiter) nudge() {
	waiting.read = time.Now()
	select {
	case waiting.wake <- struct{}{}:
	default:
	}
}

// await returns when the machine is worth a look, or the wait's deadline has come.
func (c *Client) await(ctx context.Context, waiting *waiter) {
	poll := task.TimingOf(ctx).Poll
	deadline := time.NewTimer(time.Until(task.ScopeOf(ctx).Deadline))
	defer deadline.Stop()
	for {
		if watched, ok := c.watcher.takeTurn(poll); ok {
			c.turn(ctx, watched)
		}
		select {
		case <-ctx.Done():
			return
		case <-deadline.C:
			return
		case <-waiting.wake:
			return
		case <-time.After(c.watcher.untilTurn(poll)):
		}
	}
}

func (w *watcher) untilTurn(poll time.Duration) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.asking {
		return poll
	}
	return time.Until(w.next)
}

// takeTurn returns the machines to ask about, if a turn is due and nobody else has it.
func (w *watcher) takeTurn(poll time.Duration) (watched []string, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.asking || time.Now().Before(w.next) {
		return nil, false
	}
	w.asking, w.next = true, time.Now().Add(poll)
	for _, waiting := range w.waiters {
		watched = append(watched, waiting.systemID)
	}
	return watched, true
}

type loggedEvent struct {
	ID   int    `json:"id"`
	Node string `json:"node"`
	Type string `json:"type"`
}

// turn asks once, and wakes the machines that have news. It alone touches after, so that needs no lock.
func (c *Client) turn(ctx context.Context, watched []string) {
	w := &c.watcher
	w.mu.Lock()
	placed := w.placed
	w.mu.Unlock()
	query := at("events").do("query").with("level", "DEBUG").with("limit", "1")
	if placed {
		query = query.with("limit", strconv.Itoa(eventPage)).with("after", strconv.Itoa(w.after))
	}
	if placed && len(watched) <= watchedPerQuery {
		query = query.with("id", watched...)
	}
	log, err := get[struct {
		Events []loggedEvent `json:"events"`
	}](ctx, c, query)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.asking = false
	changed := map[string]bool{}
	for _, event := range log.Events {
		w.after = max(w.after, event.ID)
		changed[event.Node] = changed[event.Node] || event.Type == "Node changed status"
	}
	if len(log.Events) == eventPage {
		w.next = time.Now()
	}
	// Whatever happened before the log had its place must be found by a look.
	everyone := !placed && err == nil
	w.placed = w.placed || everyone
	var stalest *waiter
	for _, waiting := range w.waiters {
		if everyone || changed[waiting.systemID] {
			waiting.nudge()
		}
		if stalest == nil || waiting.read.Before(stalest.read) {
			stalest = waiting
		}
	}
	if stalest != nil && (err != nil || time.Since(stalest.read) > polls*task.TimingOf(ctx).Poll) {
		stalest.nudge()
	}
}
