package starter

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/backup"
	"github.com/slipway-dev/slipway/worker/session"
)

func (a *app) backup() *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Copy the state directory, even while it is in use, to a .tar.gz file", Args: cobra.ExactArgs(1),
		Long: "Copy the state directory, even while it is in use, to a .tar.gz file. The file holds the keys: keep it private.\n" +
			"To restore it, unpack it into an empty directory and make that the state directory.",
		Example: "  slipway backup slipway.tar.gz\n  mkdir -m 700 restored && tar -xzf slipway.tar.gz -C restored",
		RunE: func(command *cobra.Command, args []string) error {
			settings, err := session.LoadSettings(a.Getenv)
			if err != nil {
				return err
			}
			if settings.Outside != nil {
				return api.Errorf(api.InvalidSettings, "the runs are in the Temporal cluster at %s, not in a state directory", settings.Outside.Address).
					WithHint("back up that cluster's database, and the file in SLIPWAY_AGE_KEY_FILE")
			}
			dir, err := settings.OpenState()
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if err := backup.Write(ctx, dir, args[0]); err != nil {
				return err
			}
			a.err.Note("Saved %s in %s. It holds the keys: keep it private.", dir, args[0])
			for _, path := range []string{a.Getenv("SLIPWAY_AGE_KEY_FILE"), settings.SecretsDir(), settings.SnapshotDir()} {
				if backup.Omits(dir, path) {
					a.err.Warning(path + " lies outside the state directory and is not in the backup; copy it as well")
				}
			}
			return nil
		},
	}
}

func (a *app) key() *cobra.Command {
	return group("key", "Rotate the keys that seal secrets", &cobra.Command{
		Use: "rotate", Short: "Seal to a new key from now on, and print its public half; the old keys still unseal", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			settings, err := session.LoadSettings(a.Getenv)
			if err != nil {
				return err
			}
			recipient, err := settings.RotateKey()
			if err != nil {
				return err
			}
			a.out.Note("%s", recipient)
			if settings.Outside != nil || a.Getenv("SLIPWAY_AGE_RECIPIENT") != "" {
				a.err.Note("Give every worker this key file first, and only then set SLIPWAY_AGE_RECIPIENT to the key above.")
			}
			return nil
		},
	}, &cobra.Command{
		Use: "retire", Short: "Delete every key but the newest, once no run is open", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.connected(command.Context(), session.Options{}, func(ctx context.Context, c *connection) error { return c.retireKeys(ctx) })
		},
	})
}

func (c *connection) retireKeys(ctx context.Context) error {
	open, err := c.listRuns(ctx, worker.Filter{Open: true}, 1)
	if err != nil {
		return err
	}
	if len(open.Runs) > 0 {
		return api.Errorf(api.ResourceBusy, "run %s is open, and may need an old key", open.Runs[0].ID).
			WithHint("let the runs in `slipway list --open` end first")
	}
	retired, err := c.Settings.RetireKeys()
	if err == nil {
		c.err.Note("Deleted %s. What was sealed to an old key must be sealed again.", text.Count(retired, "old key"))
	}
	return err
}
