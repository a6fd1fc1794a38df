package starter

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/secrets"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/starter/view"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/session"
)

func (a *app) seal() *cobra.Command {
	var recipient bool
	command := &cobra.Command{
		Use: "seal", Short: "Encrypt a secret from standard input, for a file or a raw start", Args: cobra.NoArgs,
		Example: `  printf %s "$BMC_PASSWORD" | slipway seal`,
		RunE: func(*cobra.Command, []string) error {
			settings, err := session.LoadSettings(a.Getenv)
			if err != nil {
				return err
			}
			vault, err := settings.Vault()
			if err != nil {
				return err
			}
			switch {
			case vault.Recipient == nil:
				_, err := vault.Seal("") // fails, and says how to set a key
				return err
			case recipient:
				_, err := fmt.Fprintln(a.Stdout, vault.Recipient)
				return err
			}
			value, err := a.readSecret()
			if err != nil {
				return err
			}
			sealed, err := vault.Seal(value)
			if err == nil {
				_, err = fmt.Fprintf(a.Stdout, "{\"sealed\": %q}\n", sealed.Sealed)
			}
			return err
		},
	}
	command.Flags().BoolVar(&recipient, "recipient", false, "print the public key, for SLIPWAY_AGE_RECIPIENT, instead")
	return command
}

func (a *app) readSecret() (string, error) {
	var data []byte
	var err error
	if view.IsTerminal(a.Stdin) {
		a.err.Prompt("Secret (not shown): ")
		data, err = term.ReadPassword(int(a.Stdin.(*os.File).Fd()))
		a.err.Note("")
	} else {
		data, err = io.ReadAll(a.Stdin)
	}
	if err != nil {
		return "", fmt.Errorf("read the secret: %w", err)
	}
	if value := secrets.FromFile(data); value != "" {
		return value, nil
	}
	return "", api.Errorf(api.InvalidInput, "there is nothing to seal; give the secret on standard input")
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
	open, err := c.listRuns(ctx, worker.Filter{Open: true}, 1, true)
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
