package run

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Sleep lets time go by. what completes "waiting for ...".
func (r *Run) Sleep(what string, d time.Duration) error {
	defer r.waitingFor(api.Wait{For: what})()
	options := workflow.TimerOptions{Summary: text.Markdown(text.Clip("Wait for "+what, 90))}
	if workflow.NewTimerWithOptions(r.ctx, d, options).Get(r.ctx, nil) != nil {
		return errCancelled()
	}
	return nil
}

// WindowOpens is api.Window's Opens for now. It is recorded, since a later release may know other rules for the time zone.
func WindowOpens(ctx workflow.Context, window api.Window) (time.Time, error) {
	now := workflow.Now(ctx)
	return record(ctx, "Look at the window", func() time.Time { return window.Opens(now) })
}

// AwaitWindow returns once the window is open. The run's timeout then begins afresh.
func (r *Run) AwaitWindow(window api.Window) error {
	if window == "" {
		return nil
	}
	opens, err := WindowOpens(r.ctx, window)
	if err != nil || !opens.After(r.Now()) {
		return err
	}
	err = r.Sleep("its window, which opens on "+opens.Format(api.WindowTime), opens.Sub(r.Now()))
	r.goOnAfterLongWait()
	return err
}

// AwaitProceed holds the run until a person says proceed. Its Spec must have Holds.
func (r *Run) AwaitProceed() error {
	r.holding = true
	done := r.waitingFor(api.Wait{For: "`slipway proceed " + text.Shell(r.setup.Owner.ID) + "`", Proceed: true})
	err := workflow.Await(r.ctx, func() bool { return !r.holding })
	r.holding = false
	done()
	r.updateMemo()
	r.goOnAfterLongWait()
	if err != nil {
		return errCancelled()
	}
	return nil
}

func (r *Run) goOnAfterLongWait() {
	r.deadline = r.Now().Add(r.setup.Timeout)
	r.noteWait()
	r.doubtLocks()
}
