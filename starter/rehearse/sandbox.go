// Package rehearse holds the only commands that know of the sandbox: `sandbox` and `demo`.
package rehearse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/starter"
	"github.com/slipway-dev/slipway/starter/view"
)

// Commands returns the commands, for starter.Main.
func Commands(p starter.Process) []*cobra.Command {
	return []*cobra.Command{sandboxCommand(p), demoCommand(p)}
}

func untilSignalled(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, starter.StopSignals()...)
}

func sandboxCommand(p starter.Process) *cobra.Command {
	options := sandbox.Options{Tap: &wire.Tap{}}
	command := &cobra.Command{
		Use: "sandbox --dir DIR", Short: "Serve simulated systems to rehearse on", Args: cobra.NoArgs,
		Example: "  slipway sandbox --dir sandbox &\n  until [ -f sandbox/env ]; do sleep 0.1; done; . sandbox/env\n  slipway machine enroll -f examples/enroll.yaml",
		RunE: func(command *cobra.Command, _ []string) error {
			switch {
			case options.Dir == "":
				return api.Errorf(api.InvalidInput, "--dir is required; the sandbox writes its env file there")
			case options.Machines < 0 || options.Machines > sandbox.MaxMachines:
				return api.Errorf(api.InvalidInput, "--machines must be from 0 to %d", sandbox.MaxMachines)
			case options.Phase < 0:
				return api.Errorf(api.InvalidInput, "--phase cannot be negative")
			}
			options.Phase = max(options.Phase, time.Nanosecond)
			ctx, stop := untilSignalled(command.Context())
			defer stop()
			return serveSandbox(ctx, options, view.NewPrinter(p.Stderr, p.Getenv))
		},
	}
	command.Flags().StringVar(&options.Dir, "dir", "", "where to write the env file and keep state")
	command.Flags().DurationVar(&options.Phase, "phase", time.Second, "the length of one slow hardware phase")
	command.Flags().IntVar(&options.Machines, "machines", 20, "the number of racked servers")
	for _, fault := range sandbox.Faults {
		command.AddCommand(faultCommand(p, fault))
	}
	return command
}

func serveSandbox(ctx context.Context, options sandbox.Options, printer *view.Printer) (err error) {
	if options.Dir, err = filepath.Abs(options.Dir); err != nil {
		return err
	}
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(options.Dir, "sandbox.lock"))
	defer func() { _ = lock.Close() }()
	if locked, err := lock.TryLock(); !locked {
		return errors.Join(fmt.Errorf("another sandbox is using %s", options.Dir), err)
	}
	// Scripts wait for this file, so an old one must not outlive its sandbox.
	envFile := filepath.Join(options.Dir, "env")
	_ = os.Remove(envFile)
	defer func() { _ = os.Remove(envFile) }()

	box, err := startSandbox(ctx, options)
	if err != nil {
		return err
	}
	defer box.Close()
	var exports strings.Builder
	for _, name := range slices.Sorted(maps.Keys(box.Env)) {
		fmt.Fprintf(&exports, "export %s=%s\n", name, text.Shell(box.Env[name]))
	}
	if err := os.WriteFile(envFile+".new", []byte(exports.String()), 0o600); err != nil {
		return err
	}
	if err := os.Rename(envFile+".new", envFile); err != nil {
		return err
	}
	printer.Note("The sandbox is ready. In another shell: . %s", text.Shell(envFile))
	<-ctx.Done()
	return nil
}

// startSandbox starts the simulators, with a state directory of their own in their environment.
func startSandbox(ctx context.Context, options sandbox.Options) (*sandbox.Sandbox, error) {
	box, err := sandbox.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	if err := box.ServeControl(ctx); err != nil {
		box.Close()
		return nil, err
	}
	box.Env["SLIPWAY_STATE_DIR"] = filepath.Join(options.Dir, "state")
	return box, nil
}

func faultCommand(p starter.Process, fault sandbox.Fault) *cobra.Command {
	return &cobra.Command{
		Use: fault.Name + " " + fault.Argument, Short: fault.Summary, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			control := p.Getenv(sandbox.ControlVariable)
			if control == "" {
				return api.Errorf(api.InvalidSettings, "this shell has no sandbox").WithHint("load its env file first: . DIR/env")
			}
			err := sandbox.Inject(command.Context(), control, fault.Name, args[0])
			if errors.Is(err, sandbox.ErrRefused) {
				return api.Errorf(api.InvalidInput, "%v", err)
			}
			return err
		},
	}
}
