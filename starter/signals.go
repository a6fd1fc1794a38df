package starter

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/slipway-dev/slipway/client"
)

var errSignalled = errors.New("interrupted")

// cancelLimit is how long a further signal waits for the first one's cancellation to be recorded.
const cancelLimit = 10 * time.Second

// StopSignals are those that end a command. A hang-up is not among them under nohup.
func StopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// surviveClosedPipes makes a write to a closed pipe an error, where it would kill the command in the middle of a run.
// Ignoring the signal would do too, but the programs that a worker starts would inherit that.
func surviveClosedPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// interrupt is what the first Ctrl-C does.
type interrupt struct {
	mu sync.Mutex
	// action is nil while Ctrl-C only ends the command.
	action func()
	// cancelled gets the result of asking Temporal to cancel the run.
	cancelled chan error
}

func (i *interrupt) set(action func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.action = action
}

// cancels makes Ctrl-C cancel a run. That is recorded before anything is printed, since the output may be blocked or gone.
func (i *interrupt) cancels(ctx context.Context, run *client.Run) {
	i.cancelled = make(chan error, 1)
	i.set(func() {
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelLimit)
		defer stop()
		i.cancelled <- run.RequestCancel(ctx)
	})
}

// fire carries the action out once, and reports whether there was one.
func (i *interrupt) fire() bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.action == nil {
		return false
	}
	i.action()
	i.action = nil
	return true
}

func (i *interrupt) watchSignals(stop context.CancelCauseFunc) (unwatch func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, StopSignals()...)
	go func() {
		for received := range signals {
			if received == os.Interrupt && i.fire() {
				continue
			}
			// Any further signal kills the process, which the engine survives.
			signal.Stop(signals)
			stop(errSignalled)
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}
