package starter

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// pauseFleet does not follow the fleet, so that it moves nothing that was standing still.
func (a *app) pauseFleet() *cobra.Command {
	command := a.jsonFlag(&cobra.Command{Use: "pause ID", Short: "Make a fleet start no more machines; those under way go on", Args: cobra.ExactArgs(1)})
	command.RunE = func(command *cobra.Command, args []string) error {
		return a.connected(command.Context(), connection{}, func(ctx context.Context, s *session) error {
			o, err := s.find(ctx, args[0])
			if err == nil {
				err = requireOpenFleet(o, api.UpdatePause)
			}
			if err == nil {
				err = s.workAlone(ctx, o, false)
			}
			if err == nil {
				err = s.update(ctx, o, api.UpdatePause)
			}
			if err != nil {
				return err
			}
			s.err.Note("%s is paused: no other machine starts until `slipway proceed %s`.", o.report.ID, text.Shell(o.report.ID))
			if o, err = s.observe(ctx, o.report.ID, o.runID); err == nil && s.json {
				s.out.JSON(o.report)
			}
			return err
		})
	}
	return command
}

func (a *app) proceed() *cobra.Command {
	return a.steer(steering{
		name: "proceed", short: "End a fleet's pause, and follow it to its end",
		check: func(o *observation) error { return requireOpenFleet(o, api.UpdateProceed) },
		act: func(ctx context.Context, s *session, o *observation, _ *following) error {
			return s.update(ctx, o, api.UpdateProceed)
		},
	})
}

func requireOpenFleet(o *observation, verb string) error {
	switch {
	case o.fleet != "":
		return api.Errorf(api.InvalidInput, "cannot %s %s: it is one machine of a fleet", verb, o.report.ID).
			WithHint("`slipway %s %s` is for the whole fleet", verb, text.Shell(o.fleet))
	case o.report.Workflow != api.RunFleet:
		return api.Errorf(api.InvalidInput, "cannot %s %s: it is no fleet", verb, o.report.ID)
	case !o.open:
		return api.Errorf(api.RequestRejected, "cannot %s %s: it has ended", verb, o.report.ID)
	default:
		return nil
	}
}
