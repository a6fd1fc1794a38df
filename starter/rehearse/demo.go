package rehearse

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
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
	"github.com/slipway-dev/slipway/sandbox/rack"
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
	{"roll", "A cluster is upgraded one node at a time, and a dead control plane is replaced", tellRoll},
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

	s := &stage{ctx: ctx, dir: dir, printer: view.NewPrinter(p.Stdout, p.Getenv)}
	for _, story := range chosen {
		// Each story has its own simulators, since most of them use something up.
		if s.Sandbox, err = startSandbox(ctx, sandbox.Options{Dir: dir, Phase: phase, Machines: 20}); err != nil {
			return err
		}
		// Nothing of the user's own environment gets through: the demo must never reach a real system.
		s.Env["TEMPORAL_CONFIG_FILE"], s.Env["SLIPWAY_STATE_DIR"] = filepath.Join(dir, "none.toml"), string(state)
		s.Env["SLIPWAY_SECRET_BMC"] = rack.BMCPassword
		s.printer.Heading("== %s ==", story.title)
		story.tell(s)
		s.Close()
		if s.err != nil {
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
	dir     string
	printer *view.Printer
	err     error
}

// say begins a scene with its situation.
func (s *stage) say(situation string) {
	if s.err == nil {
		s.printer.Note("")
		s.printer.Note("%s", situation)
	}
}

// write makes a file that commands can name.
func (s *stage) write(name, content string) {
	s.err = cmp.Or(s.err, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
}

// run runs a command, whose words have no spaces, and shows how it ended, which must be as expected.
func (s *stage) run(command string, expected api.Outcome) {
	if s.err != nil {
		return
	}
	s.printer.Note("$ slipway %s --yes", command)
	args := append(strings.Fields(command), "--yes", "--json")
	for i, arg := range args {
		if arg == "-f" || arg == "--config-file" {
			args[i+1] = filepath.Join(s.dir, args[i+1])
		}
	}
	var stdout, stderr bytes.Buffer
	starter.Main(s.ctx, starter.Process{Args: args, Getenv: func(name string) string { return s.Env[name] }, Stdout: &stdout, Stderr: &stderr})
	var report api.Report
	if json.Unmarshal(stdout.Bytes(), &report) != nil || report.Outcome != expected {
		s.err = fmt.Errorf("`slipway %s` did not end %s:\n%s", command, expected, &stderr)
		return
	}
	if report.Error != nil {
		s.printer.Failure(&api.Error{Type: report.Error.Type, Message: report.Error.Message})
	}
	s.printer.Outcome(report)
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
