package starter

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/worker/session"
	"github.com/slipway-dev/slipway/workflows"
)

// connection is a command that is connected to Temporal.
type connection struct {
	*app
	*session.Session
	ctrlC interrupt
}

// connected runs a command's body in a session, and ends its context at a signal.
func (a *app) connected(ctx context.Context, options session.Options, body func(context.Context, *connection) error) (err error) {
	c := &connection{app: a}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer c.ctrlC.watchSignals(stop)()
	if c.Session, err = session.Open(ctx, a.Getenv, options); err != nil {
		return err
	}
	defer c.Close()
	ctx = c.Context()
	err = body(ctx, c)
	if _, said := errors.AsType[exit](err); err != nil && !said && ctx.Err() != nil {
		// Whatever failed, the signal or the engine's failure is the cause.
		return context.Cause(ctx)
	}
	return err
}

// runCommand makes a command whose argument is the ID of a run.
func (a *app) runCommand(name, short string, body func(context.Context, *connection, *client.Run) error) *cobra.Command {
	command := a.jsonFlag(&cobra.Command{Use: name + " ID", Short: short, Args: cobra.ExactArgs(1)})
	command.RunE = func(command *cobra.Command, args []string) error {
		return a.connected(command.Context(), session.Options{}, func(ctx context.Context, c *connection) error {
			a.fallback.ID = args[0]
			run, err := c.find(ctx, args[0])
			if api.IsType(err, api.NotFound) {
				return api.Errorf(api.InvalidInput, "%v", err).WithHint("`slipway list` shows the runs and their IDs")
			}
			if err != nil {
				return err
			}
			defer run.Close()
			a.fallback.Workflow = run.Status().Workflow
			return body(ctx, c, run)
		})
	}
	return command
}

// find refuses the ID of a workflow that only serves a run, such as a lock.
func (c *connection) find(ctx context.Context, id string) (*client.Run, error) {
	run, err := c.Runs.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	if _, known := workflows.Named(run.Status().Workflow); !known {
		return nil, api.Errorf(api.NotFound, "%s is a %s, not a run", id, run.Status().Workflow)
	}
	return run, nil
}
