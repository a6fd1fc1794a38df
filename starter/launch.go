package starter

import (
	"context"
	"errors"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/worker/session"
)

// launch starts a run, or attaches to the open run of the same request, and follows it.
func (a *app) launch(ctx context.Context, in api.Input, how launchFlags) error {
	options := in.Common()
	options.DryRun = options.DryRun || how.check
	a.fallback.ID = api.RunID(in)
	f := follower{launch: how}
	switch {
	case options.DryRun && how.detach:
		return api.Errorf(api.InvalidInput, "a dry run cannot be detached; remove --detach")
	case options.DryRun:
	case options.RequireApproval && (how.yes || how.detach):
		f.consent = consentElsewhere
	case how.yes:
		f.consent = consentGiven
	case a.interactive() && how.file != "-":
		f.consent = consentAsked
	default:
		return errNobodyToAsk().WithHint("pass --yes to go ahead without asking, or --dry-run to see the plan")
	}
	return a.connected(ctx, session.Options{}, func(ctx context.Context, c *connection) error {
		run, err := c.startRun(ctx, in, client.StartOptions{Detach: how.detach, AwaitApproval: f.consent == consentAsked})
		if err != nil {
			return err
		}
		defer run.Close()
		if run.Attached {
			a.err.Note("This request is already open as run %s; carrying on with it.", run.Status().ID)
		}
		if how.detach {
			err = c.HandOver(run.Status())
		} else {
			err = run.Resume(ctx)
		}
		if err != nil {
			return err
		}
		if how.detach && f.consent == consentGiven && c.Engine != nil && c.Policy.Holds() {
			// The command is gone before there is a plan to wait with.
			a.err.Note("The worker's policy (%s) may hold this run for approval, which --yes does not give. `slipway status %s` says whether it does.",
				c.Policy.RequireApproval, text.Shell(run.Status().ID))
		}
		return f.follow(ctx, c, run)
	})
}

// startRun gives up at Ctrl-C. If the run was created all the same it is cancelled, or a later `resume` would carry it out.
func (c *connection) startRun(ctx context.Context, in api.Input, how client.StartOptions) (*client.Run, error) {
	errCtrlC := errors.New("interrupted")
	starting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	c.ctrlC.set(func() { giveUp(errCtrlC) })
	run, err := c.Runs.Start(starting, in, how)
	if err != nil {
		if starting.Err() != nil {
			err = context.Cause(starting)
		}
		return nil, err
	}
	c.ctrlC.cancels(ctx, run)
	if errors.Is(context.Cause(starting), errCtrlC) {
		c.ctrlC.fire()
	}
	return run, nil
}
