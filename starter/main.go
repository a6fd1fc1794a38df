// Package starter is the command line: it reads input, starts runs, follows
// them and shows them. No guard, lock or undo lives here, so a run that is
// started any other way is just as safe.
package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/starter/view"
)

// Process is what a command has of the world around it.
type Process struct {
	Args           []string
	Getenv         func(string) string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// ThisProcess returns the running process.
func ThisProcess() Process {
	return Process{Args: os.Args[1:], Getenv: os.Getenv, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
}

// app is one invocation.
type app struct {
	Process
	out, err *view.Printer
	json     bool
	// fallback is the report to give if the command fails before a run has made its own.
	fallback api.Report
}

// exit ends a command that has already said everything.
type exit int

func (e exit) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// Main runs one command and returns its exit code. more adds commands from packages that this one must not import.
func Main(ctx context.Context, p Process, more ...func(Process) []*cobra.Command) int {
	surviveClosedPipes()
	stdout, stderr := &view.Stream{Writer: p.Stdout}, &view.Stream{Writer: p.Stderr}
	p.Stdout, p.Stderr = stdout, stderr
	code := execute(ctx, p, more)
	if code == api.ExitOK && (stdout.Lost() || stderr.Lost()) {
		view.NewPrinter(stderr, p.Getenv).Failure(api.Errorf(api.Internal, "the command's work is done, but its output could not be written").
			WithHint("`slipway status ID` shows a run's report again"))
		return api.ExitNoOutcome
	}
	return code
}

func execute(ctx context.Context, p Process, more []func(Process) []*cobra.Command) int {
	a := &app{Process: p, out: view.NewPrinter(p.Stdout, p.Getenv), err: view.NewPrinter(p.Stderr, p.Getenv), fallback: api.NewReport("", "")}
	root := a.root()
	for _, commands := range more {
		root.AddCommand(commands(p)...)
	}
	began := false
	root.PersistentPreRun = func(*cobra.Command, []string) { began = true }
	command, err := root.ExecuteContextC(ctx)
	if code, said := errors.AsType[exit](err); said || err == nil {
		return int(code)
	}
	if !began {
		a.json = slices.Contains(p.Args, "--json")
		err = api.Errorf(api.InvalidInput, "%v", err).WithHint("see `%s --help`", command.CommandPath())
	}
	return a.fail(err)
}

// fail reports an error that no run has reported.
func (a *app) fail(err error) int {
	report := a.fallback
	report.Error = api.AsError(err)
	report.Outcome = outcomeOf(err)
	a.err.Failure(report.Error)
	if a.json {
		a.out.JSON(report)
	}
	return report.Outcome.ExitCode()
}

// outcomeOf is empty for an error that says nothing of the request, only that slipway could not run.
func outcomeOf(err error) api.Outcome {
	if known, ok := errors.AsType[*api.Error](err); ok && known.Type != api.Internal {
		return known.Outcome()
	}
	return ""
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "slipway",
		Short: "Bring machines into service and take them out again",
		Long: "slipway brings machines into service, looks after them, and takes them out again.\n" +
			"A run finishes, undoes its own work, or stops and says exactly what is left.",
		SilenceErrors: true, SilenceUsage: true,
	}
	root.SetArgs(append([]string{}, a.Args...))
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	for _, section := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Start a run:", a.workflowCommands()},
		{"See and steer runs:", append(a.steeringCommands(), a.list(), a.status(), a.audit(), a.receipt())},
		{"Set up:", []*cobra.Command{a.serve(), a.env(), a.ui(), a.health(), a.doctor(), a.seal(), a.key(), a.credential(), a.backup(), a.schema(), a.provider(), a.version()}},
	} {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title})
		for _, command := range section.commands {
			command.GroupID = section.title
			root.AddCommand(command)
		}
	}
	return root
}

// workflowCommands lists the commands that start runs, a group for each noun.
func (a *app) workflowCommands() []*cobra.Command {
	return []*cobra.Command{
		a.machine(),
		a.volume(),
		a.node(),
		a.cluster(),
		a.deployment(),
		a.fleet(),
	}
}

// group is a command that only holds others. A misspelt verb is an error, where cobra would show help and succeed.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	parent.AddCommand(commands...)
	return parent
}

func (a *app) jsonFlag(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVar(&a.json, "json", false, "print one JSON object on standard output")
	return command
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
