package starter

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/secrets"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/starter/view"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/session"
	"github.com/slipway-dev/slipway/workflows"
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
			if recipient && vault.Recipient != nil {
				_, err := fmt.Fprintln(a.Stdout, vault.Recipient)
				return err
			}
			if vault.Recipient == nil {
				_, err := vault.Seal("")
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

func (a *app) schema() *cobra.Command {
	names := append(workflows.Names(), "config")
	return &cobra.Command{
		Use: "schema TYPE", Short: "Print the JSON Schema of a workflow's input, or of the config file",
		Long: "Print a JSON Schema. TYPE is one of: " + strings.Join(names, ", ") + ".",
		Args: cobra.ExactArgs(1), ValidArgs: names,
		RunE: func(_ *cobra.Command, args []string) error {
			for _, name := range names {
				if !strings.EqualFold(name, strings.ReplaceAll(args[0], "-", "")) {
					continue
				}
				described := reflect.TypeFor[worker.Config]()
				if w, ok := workflows.Named(name); ok {
					described = reflect.TypeOf(w.NewInput()).Elem()
				}
				schema, err := input.Schema(described, name)
				if err != nil {
					return err
				}
				if name == api.RunFleet {
					// With select, the row names no machine.
					for _, action := range api.FleetActions {
						if action.Pickable {
							schema.Properties[action.Key].Items.Required = nil
						}
					}
				}
				a.out.JSON(schema)
				return nil
			}
			return api.Errorf(api.InvalidInput, "there is no type %q; %s", args[0], text.Suggest(args[0], names))
		},
	}
}

// version is set when a release is linked.
var version string

func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print slipway's version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			built := "(devel)"
			if info, ok := debug.ReadBuildInfo(); ok {
				built = cmp.Or(info.Main.Version, built)
			}
			_, err := fmt.Fprintf(a.Stdout, "slipway %s (%s, %s/%s)\n", cmp.Or(version, built), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
