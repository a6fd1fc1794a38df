package starter

import (
	"context"
	"errors"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/starter/view"
)

// follower shows a run as it goes, and passes on what the user says.
type follower struct {
	launch  launchFlags
	consent consent
	// approves is true for `slipway approve`, whose --yes is an approval in itself.
	approves bool
	// answered is the hash of a plan that has had its answer.
	answered string

	c        *connection
	run      *client.Run
	progress *view.Progress
	// unsent is the user's answer or cancellation, until Temporal has taken it.
	unsent func(context.Context) error
}

// follow goes on until the run has ended or is stuck, and ends the command with its report.
func (f *follower) follow(ctx context.Context, c *connection, run *client.Run) error {
	f.c, f.run, f.progress = c, run, view.NewProgress(c.err)
	c.noteUILink(run.Status())
	for status, err := range run.Watch(ctx) {
		detach := f.canDetach(status)
		if err == nil {
			f.show(status)
		}
		if err == nil && !detach {
			err = f.answer(ctx, status)
		}
		switch {
		case errors.Is(context.Cause(ctx), errSignalled):
			f.leave()
			return exit(api.ExitNoOutcome)
		case err != nil:
			f.progress.Close()
			return err
		case detach && f.unsent == nil:
			f.leave()
			return nil
		}
	}
	return f.finish(ctx)
}

func (f *follower) canDetach(status client.Status) bool {
	answerDue := f.consent == consentAsked && f.answered == "" || f.unsent != nil
	return f.launch.detach && !answerDue && status.Open && status.Outcome != api.Stuck
}

func (f *follower) show(status client.Status) {
	select {
	case err := <-f.c.ctrlC.cancelled:
		f.noteCancellation(err)
	default:
	}
	f.progress.Show(status.Report, status.Trouble)
}

func (f *follower) answer(ctx context.Context, status client.Status) error {
	if status.Open && status.AwaitsApproval() && status.PlanHash != f.answered {
		f.answered = status.PlanHash
		if err := f.seekApproval(ctx, status); err != nil {
			return err
		}
	}
	return f.send(ctx)
}

// noteCancellation takes the result of the request that Ctrl-C has made.
func (f *follower) noteCancellation(err error) {
	f.progress.Note("Cancelling: finishing any irreversible step that has begun, and undoing what can be undone. " +
		"Press Ctrl-C again to leave that for later.")
	// A cancelled run needs no answer to its plan.
	f.unsent, f.answered = nil, f.run.Status().PlanHash
	if err != nil {
		f.unsent = f.run.RequestCancel
	}
}

func (f *follower) seekApproval(ctx context.Context, status client.Status) error {
	approve := func(ctx context.Context) error { return f.run.Approve(ctx, status.PlanHash) }
	consent := f.consent
	if status.Waiting.Policy && consent == consentGiven && !f.approves {
		f.c.err.Note("The worker's policy holds this run for approval, which --yes does not give.")
		consent = consentElsewhere
	}
	switch consent {
	case consentMissing:
		return errNobodyToAsk().WithHint("the run still waits; read its plan, then `slipway approve %s --plan %s`", text.Shell(status.ID), status.PlanHash)
	case consentElsewhere:
		f.c.err.Note("To go ahead: slipway approve %s --plan %s", text.Shell(status.ID), status.PlanHash)
	case consentGiven:
		f.unsent = approve
	case consentAsked:
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-f.c.ctrlC.cancelled:
			f.noteCancellation(err)
		case yes := <-f.c.confirm():
			f.unsent = f.run.Abandon
			if yes {
				f.unsent = approve
			}
		}
	}
	return nil
}

// send is repeated at each status for as long as Temporal is down.
func (f *follower) send(ctx context.Context) error {
	if f.unsent == nil {
		return nil
	}
	err := f.unsent(ctx)
	if client.IsOutage(err) {
		return nil
	}
	f.unsent = nil
	if api.IsType(err, api.RequestRejected) {
		// Someone else answered first. The next status shows what became of the run.
		return nil
	}
	return err
}

func (f *follower) finish(ctx context.Context) exit {
	f.progress.Close()
	report := f.run.Status().Report
	saved := f.launch.report == "" || f.c.saveFleetReport(ctx, f.run, f.launch.report)
	f.c.err.Ending(report)
	if f.c.json {
		f.c.out.JSON(report)
	}
	switch code := report.Outcome.ExitCode(); {
	case f.launch.check && report.Outcome == api.Planned && len(report.Steps) > 0:
		return api.ExitDrift
	case code == api.ExitOK && !saved:
		return api.ExitNoOutcome
	default:
		return exit(code)
	}
}

// leave ends the command while its run is still open.
func (f *follower) leave() {
	f.progress.Close()
	report := f.run.Status().Report
	f.c.err.Note("The run is still open. To follow it to its end: slipway resume %s", text.Shell(report.ID))
	if f.c.json {
		f.c.out.JSON(report)
	}
}
