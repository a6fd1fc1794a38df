package starter

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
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
			for _, path := range []string{a.Getenv("SLIPWAY_AGE_KEY_FILE"), settings.SecretsDir(), settings.SnapshotDir(), settings.ReceiptDir()} {
				if backup.Omits(dir, path) {
					a.err.Warning(path + " lies outside the state directory and is not in the backup; copy it as well")
				}
			}
			return nil
		},
	}
}
