package starter

import (
	"context"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// ask reads from a system directly, for a command that changes nothing and so needs no run.
func ask[C task.Connection](ctx context.Context, a *app, system, connection string, read func(context.Context, C) error) error {
	settings, err := a.loadSettings()
	if err != nil {
		return err
	}
	connections := settings.Connections()
	if _, err := connections.Pins([]string{system}, connection); err != nil {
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
