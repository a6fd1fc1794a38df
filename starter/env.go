package starter

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/engine"
	"github.com/slipway-dev/slipway/worker/session"
	"github.com/slipway-dev/slipway/worker/statedir"
)

// requireServe finds the `serve` of this shell's state directory.
func (a *app) requireServe() (statedir.Dir, *session.Endpoints, error) {
	settings, err := session.LoadSettings(a.Getenv)
	if err != nil {
		return "", nil, err
	}
	dir, err := settings.OpenState()
	if err != nil {
		return "", nil, err
	}
	found := session.Serve.Find(dir)
	if found == nil {
		return dir, nil, fmt.Errorf("`slipway serve` is not running for %s; start it first", dir)
	}
	return dir, found, nil
}

func (a *app) env() *cobra.Command {
	return &cobra.Command{
		Use: "env", Short: "Print the variables that point the temporal CLI at `slipway serve`", Args: cobra.NoArgs,
		Example: `  eval "$(slipway env)"`,
		RunE: func(*cobra.Command, []string) error {
			dir, found, err := a.requireServe()
			if err != nil {
				return err
			}
			return a.printExports(append([][2]string{
				{"TEMPORAL_ADDRESS", found.Address},
				{"TEMPORAL_NAMESPACE", engine.Namespace},
				{worker.OwnAddressVariable, found.Address},
				{"SLIPWAY_STATE_DIR", string(dir)},
			}, engine.ClientVariables(dir)...))
		},
	}
}

func (a *app) credential() *cobra.Command {
	return &cobra.Command{
		Use: "credential DIR", Short: "Make a credential for mutual TLS with an outside cluster, and print the variables that use it", Args: cobra.ExactArgs(1),
		Long: "Make a credential for mutual TLS in a directory, unless it has one, and print the variables that give it to a client.\n" +
			"The server and its clients all show " + engine.CredentialFile + ", and trust " + engine.AuthorityFile + ".",
		Example: `  eval "$(slipway credential tls)"`,
		RunE: func(_ *cobra.Command, args []string) error {
			path, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			if err := os.MkdirAll(path, 0o700); err != nil {
				return err
			}
			if _, err := engine.LoadCredential(statedir.Dir(path)); err != nil {
				return err
			}
			return a.printExports(engine.ClientVariables(statedir.Dir(path)))
		},
	}
}

// printExports prints variables for a shell to evaluate.
func (a *app) printExports(variables [][2]string) error {
	for _, variable := range variables {
		if _, err := fmt.Fprintf(a.Stdout, "export %s=%s\n", variable[0], text.Shell(variable[1])); err != nil {
			return err
		}
	}
	return nil
}
