package rehearse

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/starter"
	"github.com/slipway-dev/slipway/starter/view"
	"github.com/slipway-dev/slipway/worker/engine"
	"github.com/slipway-dev/slipway/worker/statedir"
)

// story is one thing that the demo shows. It runs real commands, and checks each claim that it makes.
type story struct {
	name, title string
	tell        func(*stage)
}

var stories = []story{
	{"enroll", "A wrong BMC address leaves nothing behind", tellEnroll},
	{"configure", "A re-commission renames everything, and the layout survives", tellConfigure},
	{"fleet", "A rack is enrolled from a spreadsheet, and one bad row costs one machine", tellFleet},
	{"evacuate", "One run takes a server out of its cluster, wipes it and removes it", tellEvacuate},
	{"volume", "A volume is deleted only once it has detached", tellVolume},
	{"cluster", "A cluster shrinks without losing etcd, and is destroyed only on purpose", tellCluster},
	{"deployment", "A no-op is called a no-op, and nothing is reverted", tellDeployment},
}

func demoCommand(p starter.Process) *cobra.Command {
	var names []string
	for _, s := range stories {
		names = append(names, s.name)
	}
	var phase time.Duration
	command := &cobra.Command{
		Use: "demo [STORY...]", Short: "Watch slipway work, on a sandbox that is thrown away afterwards", ValidArgs: names,
		Long: "Watch slipway work, on a sandbox that is thrown away afterwards. Stories: " + strings.Join(names, ", ") + ".",
		RunE: func(command *cobra.Command, args []string) error {
			for _, name := range args {
				if !slices.Contains(names, name) {
					return api.Errorf(api.InvalidInput, "there is no story %q; %s", name, text.Suggest(name, names))
				}
			}
			ctx, stop := untilSignalled(command.Context())
			defer stop()
			return demo(ctx, p, phase, slices.DeleteFunc(slices.Clone(stories), func(s story) bool {
				return len(args) > 0 && !slices.Contains(args, s.name)
			}))
		},
	}
	command.Flags().DurationVar(&phase, "phase", 600*time.Millisecond, "the length of one slow hardware phase")
	return command
}

func demo(ctx context.Context, p starter.Process, phase time.Duration, chosen []story) error {
	dir, err := os.MkdirTemp("", "slipway-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	// Hosting the engine here saves each command from starting it.
	state, err := statedir.Open(filepath.Join(dir, "state"))
	if err != nil {
		return err
	}
	defer engine.Join(state, engine.Options{}).Close()

	s := &stage{ctx: ctx, process: p, printer: view.NewPrinter(p.Stdout, p.Getenv)}
	for _, story := range chosen {
		// Each story has its own simulators, since most of them use something up.
		if s.Sandbox, err = startSandbox(ctx, sandbox.Options{Dir: dir, Phase: phase, Machines: 20}); err != nil {
			return err
		}
		// Of the user's own environment only the look gets through: the demo must never reach a real system.
		s.Env["TERM"], s.Env["NO_COLOR"] = p.Getenv("TERM"), p.Getenv("NO_COLOR")
		s.Env["TEMPORAL_CONFIG_FILE"], s.Env["SLIPWAY_STATE_DIR"] = filepath.Join(dir, "none.toml"), string(state)
		s.printer.Heading("== %s ==", story.title)
		story.tell(s)
		if s.Close(); s.err != nil {
			return fmt.Errorf("the story %q went wrong: %w", story.name, s.err)
		}
		s.printer.Note("")
	}
	s.printer.Note("All of that ran on simulators. To try your own ideas: slipway sandbox --help")
	return nil
}

// stage is where a story is told. After the first thing that goes wrong it does nothing more.
type stage struct {
	*sandbox.Sandbox
	ctx     context.Context
	process starter.Process
	printer *view.Printer
	err     error
}

func (s *stage) say(format string, args ...any) {
	if s.err == nil {
		s.printer.Note("")
		s.printer.Heading(format, args...)
	}
}

// run runs a command, whose words have no spaces, with a file on its standard input, and expects an exit code.
func (s *stage) run(command, file string, code int) {
	if s.err != nil {
		return
	}
	s.printer.Note("$ slipway %s", command)
	for line := range strings.Lines(file) {
		s.printer.Note("> %s", strings.TrimRight(line, "\n"))
	}
	got := starter.Main(s.ctx, starter.Process{
		Args: strings.Fields(command), Getenv: func(name string) string { return s.Env[name] },
		Stdin: strings.NewReader(file), Stdout: s.process.Stdout, Stderr: s.process.Stdout,
	})
	if got != code {
		s.err = fmt.Errorf("`slipway %s` exited %d, not %d", command, got, code)
	}
}

// show states a fact about the sandbox, which must hold.
func (s *stage) show(holds bool, format string, args ...any) {
	switch fact := fmt.Sprintf(format, args...); {
	case s.err != nil:
	case holds:
		s.printer.Heading("=> %s", fact)
	default:
		s.err = fmt.Errorf("it is not true that %s", fact)
	}
}
