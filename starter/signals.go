package starter

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/slipway-dev/slipway/api"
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
	// onInterrupt is set while the command has a run to cancel.
	onInterrupt func()
	// cancelled gets the result of asking Temporal to do so.
	cancelled chan error
}

// start starts a run for Ctrl-C to cancel. One that comes meanwhile waits, or it would leave the run open for `resume` to carry out.
func (s *session) start(ctx context.Context, request client.StartWorkflowOptions, in api.Input) (runID string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	started, err := s.Client.ExecuteWorkflow(ctx, request, in.Workflow(), in)
	if err != nil {
		return "", err
	}
	s.aim(ctx, request.ID, started.GetRunID())
	return started.GetRunID(), nil
}

// own gives Ctrl-C a run that is open already.
func (s *session) own(ctx context.Context, o *observation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.aim(ctx, o.report.ID, o.runID)
}

func (s *session) aim(ctx context.Context, id, runID string) {
	s.cancelled = make(chan error, 1)
	s.onInterrupt = func() {
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelLimit)
		defer stop()
		s.cancelled <- s.Client.CancelWorkflow(ctx, id, runID)
	}
}

// cancelRun records the cancellation before anything is printed, since the output may be blocked or gone.
func (i *interrupt) cancelRun() bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	cancel := i.onInterrupt
	if i.onInterrupt = nil; cancel != nil {
		cancel()
	}
	return cancel != nil
}

func (s *session) watchSignals(stop context.CancelCauseFunc) (unwatch func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, StopSignals()...)
	go func() {
		for received := range signals {
			if received == os.Interrupt && s.cancelRun() {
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
