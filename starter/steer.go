package starter

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/text"
)

// steering is a command that gives a run an order, then follows it.
type steering struct {
	name, short string
	order       func(*client.Run, context.Context) error
	// answersPlan is true if a plan that waits for approval needs no other answer after the order.
	answersPlan bool
}

func (a *app) steeringCommands() []*cobra.Command {
	return []*cobra.Command{
		a.steer(steering{"resume", "Carry on with an open run, and follow it to its end", (*client.Run).Resume, false}),
		a.steer(steering{"cancel", "Stop a run and undo its work", (*client.Run).Cancel, true}),
		a.approve(),
		a.steer(steering{"retry", "Make a stuck run try again", (*client.Run).Retry, false}),
		a.steer(steering{"abandon", "End a stuck run with its leftovers in place, or decline a plan", (*client.Run).Abandon, true}),
		a.runCommand("pause", "Make a fleet start no more machines; those under way go on", pause),
		a.steer(steering{"proceed", "End a fleet's pause or a node's hold, and follow the run to its end", (*client.Run).Proceed, false}),
	}
}

const yesUsage = "approve the plan without asking, if it waits for that"

func (a *app) steer(s steering) *cobra.Command {
	var yes bool
	command := a.runCommand(s.name, s.short, func(ctx context.Context, c *connection, run *client.Run) error {
		return s.carryOut(ctx, c, run, a.consentBy(yes))
	})
	command.Flags().BoolVarP(&yes, "yes", "y", false, yesUsage)
	return command
}

func (s steering) carryOut(ctx context.Context, c *connection, run *client.Run, given consent) error {
	c.ctrlC.cancels(ctx, run)
	if err := s.order(run, ctx); err != nil {
		// A command that was turned down has no run to cancel.
		c.ctrlC.set(nil)
		return err
	}
	f := follower{consent: given, approves: s.name == api.UpdateApprove}
	if s.answersPlan {
		f.answered = run.Status().PlanHash
	}
	return f.follow(ctx, c, run)
}

func (a *app) approve() *cobra.Command {
	var yes bool
	var plan string
	command := a.runCommand("approve", "Approve the plan that a run waits with", func(ctx context.Context, c *connection, run *client.Run) error {
		given := a.consentBy(yes)
		if plan != "" {
			approve := func(run *client.Run, ctx context.Context) error { return run.Approve(ctx, plan) }
			return steering{order: approve, answersPlan: true}.carryOut(ctx, c, run, given)
		}
		if err := run.Status().CheckOrder(api.UpdateApprove); err != nil {
			return err
		}
		if given == consentMissing {
			return api.Errorf(api.InvalidInput, "say which plan you approve").
				WithHint("read it with `slipway status %s`, then pass --plan with its hash", text.Shell(run.Status().ID))
		}
		// The follower shows the plan, and then answers it.
		return steering{name: api.UpdateApprove, order: (*client.Run).Resume}.carryOut(ctx, c, run, given)
	})
	command.Flags().BoolVarP(&yes, "yes", "y", false, yesUsage)
	command.Flags().StringVar(&plan, "plan", "", "approve only the plan with this `HASH`")
	return command
}

// pause does not follow the fleet, so that it moves nothing that was standing still.
func pause(ctx context.Context, c *connection, run *client.Run) error {
	if err := run.Pause(ctx); err != nil {
		return err
	}
	id := run.Status().ID
	c.err.Note("%s is paused: nothing more starts until `slipway proceed %s`.", id, text.Shell(id))
	err := run.Refresh(ctx)
	if err == nil && c.json {
		c.out.JSON(run.Status().Report)
	}
	return err
}
