package starter

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// steering is a command that acts on an open run, then follows it.
type steering struct {
	name, short string
	// ends is true for a command that starts no step, and so may come from a shell with other connections.
	ends bool
	// cancels is true to cancel the run before it has a worker, which would otherwise begin the next step.
	cancels bool
	// check, if set, may refuse the command before the run has a worker.
	check func(o *observation) error
	// act, if set, runs once the run has a worker.
	act func(ctx context.Context, s *session, o *observation, how *following) error
}

func (a *app) steer(c steering) *cobra.Command {
	var yes bool
	command := a.jsonFlag(&cobra.Command{Use: c.name + " ID", Short: c.short, Args: cobra.ExactArgs(1)})
	command.Flags().BoolVarP(&yes, "yes", "y", false, "approve the plan without asking, if it waits for that")
	command.RunE = func(command *cobra.Command, args []string) error {
		return a.connected(command.Context(), connection{}, func(ctx context.Context, s *session) error {
			o, err := s.find(ctx, args[0])
			if err != nil {
				return err
			}
			how := following{consent: a.consentBy(yes)}
			s.about.Workflow = o.report.Workflow
			if c.check != nil {
				if err := c.check(o); err != nil {
					return err
				}
			}
			if !o.open && c.act != nil {
				return api.Errorf(api.RequestRejected, "cannot %s %s: it has ended", c.name, args[0]).
					WithHint("see how with `slipway status %s`", text.Shell(args[0]))
			}
			if o.open {
				if err := s.join(ctx, c, o, &how); err != nil {
					return err
				}
			}
			if o, err = s.observeWhole(ctx, args[0], o.runID); err != nil {
				return err
			}
			return s.follow(ctx, o, how)
		})
	}
	return command
}

func (s *session) join(ctx context.Context, c steering, o *observation, how *following) error {
	// A fleet passes an abandon on through activities, and unless it is stuck has machines under way.
	fleet := o.report.Workflow == api.RunFleet
	if !c.ends || fleet && o.report.Outcome != api.Stuck && !o.awaitsApproval() {
		if err := checkPins(o.pins, s.Connections.All(), "this shell", s.member != nil && o.queue != api.TaskQueue); err != nil {
			return err
		}
	}
	if s.own(ctx, o); c.cancels {
		if err := s.cancelMachines(ctx, o); err != nil {
			return err
		}
		if err := s.Client.CancelWorkflow(ctx, o.report.ID, o.runID); err != nil {
			return err
		}
	}
	if err := s.workOn(ctx, o, !c.ends || fleet); err != nil || c.act == nil {
		return err
	}
	return c.act(ctx, s, o, how)
}

func (a *app) resume() *cobra.Command {
	return a.steer(steering{name: "resume", short: "Carry on with an open run, and follow it to its end"})
}

func (a *app) cancel() *cobra.Command {
	return a.steer(steering{
		name: "cancel", short: "Stop a run and undo its work", cancels: true,
		act: func(ctx context.Context, s *session, o *observation, how *following) error {
			how.decided = o.report.PlanHash
			if o.report.Outcome != api.Stuck {
				return nil
			}
			// A query is answered only once the run has seen the cancellation, and so knows whether it stays stuck.
			_, err := s.Client.QueryWorkflow(ctx, o.report.ID, o.runID, api.QueryReport)
			return err
		},
	})
}

func (a *app) retry() *cobra.Command {
	return a.steer(steering{
		name: "retry", short: "Make a stuck run try again",
		check: func(o *observation) error { return requireStuck(o, api.UpdateRetry) },
		act: func(ctx context.Context, s *session, o *observation, _ *following) error {
			return s.update(ctx, o, api.UpdateRetry)
		},
	})
}

func (a *app) abandon() *cobra.Command {
	return a.steer(steering{
		name: "abandon", short: "End a stuck run with its leftovers in place, or decline a plan", ends: true,
		check: func(o *observation) error { return requireStuck(o, api.UpdateAbandon) },
		act: func(ctx context.Context, s *session, o *observation, how *following) error {
			if err := s.update(ctx, o, api.UpdateAbandon); err != nil {
				return err
			}
			how.decided = o.report.PlanHash
			return nil
		},
	})
}

func (a *app) approve() *cobra.Command {
	var plan string
	command := a.steer(steering{
		name: "approve", short: "Approve the plan that a run waits with",
		check: func(o *observation) error {
			if o.open && !o.awaitsApproval() {
				return api.Errorf(api.RequestRejected, "%s is not waiting for approval", o.report.ID)
			}
			return nil
		},
		act: func(ctx context.Context, s *session, o *observation, how *following) error {
			switch {
			case plan != "":
				how.decided = o.report.PlanHash
				return s.update(ctx, o, api.UpdateApprove, api.Approval{PlanHash: plan, By: s.who()})
			case how.consent == consentMissing:
				return api.Errorf(api.InvalidInput, "say which plan you approve").
					WithHint("read it with `slipway status %s`, then pass --plan with its hash", text.Shell(o.report.ID))
			default:
				return nil
			}
		},
	})
	command.Flags().StringVar(&plan, "plan", "", "approve only the plan with this `HASH`")
	return command
}

// requireStuck spares a run the worker that it would need to turn an order down, and that would move it on meanwhile.
func requireStuck(o *observation, order string) error {
	var fleet api.FleetOutput
	_ = json.Unmarshal(o.report.Output, &fleet) // any other run has no counts
	if !o.open || o.report.Outcome == api.Stuck || fleet.Counts[api.Stuck] > 0 || order == api.UpdateAbandon && o.awaitsApproval() {
		return nil
	}
	return api.Errorf(api.RequestRejected, "cannot %s %s: the run is not stuck", order, o.report.ID).
		WithHint("`slipway resume %s` carries on with it; to stop it and undo its work, cancel it", text.Shell(o.report.ID))
}
