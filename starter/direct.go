package starter

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/worker/session"
)

// direct makes a command talk to a system directly, where there is nothing to undo and so no need of a run.
func direct[C task.Connection](a *app, command *cobra.Command, system string, body func(ctx context.Context, client C, args []string) error) *cobra.Command {
	connection := command.Flags().String("connection", api.DefaultConnection, "a connection named in the config file")
	command.RunE = func(command *cobra.Command, args []string) error {
		return withSystem(command.Context(), a, system, *connection, func(ctx context.Context, client C) error { return body(ctx, client, args) })
	}
	return command
}

func withSystem[C task.Connection](ctx context.Context, a *app, system, connection string, read func(context.Context, C) error) error {
	settings, err := session.LoadSettings(a.Getenv)
	if err != nil {
		return err
	}
	connections := settings.Connections()
	defer connections.Close()
	if _, err := connections.Pins([]string{system}, nil, connection); err != nil {
		return err
	}
	vault, err := settings.Vault()
	if err != nil {
		return err
	}
	ctx = task.Standalone(ctx, &task.Env{Timing: settings.Timing, Vault: vault})
	if err := read(ctx, connections.Open[api.PinKey(system, connection)].(C)); err != nil {
		return task.Report(ctx, err)
	}
	return nil
}
