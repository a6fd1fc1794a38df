package starter

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/engine"
	"github.com/slipway-dev/slipway/worker/statedir"
	"github.com/slipway-dev/slipway/worker/webui"
)

// serveName is the name under which `serve` is found in its state directory.
const serveName = "serve"

// serving is what `serve` tells the other commands of its state directory.
type serving struct {
	Address string   `json:"address"`
	UI      string   `json:"ui"`
	Token   string   `json:"token"`
	Metrics string   `json:"metrics,omitempty"`
	Pins    api.Pins `json:"pins"`
}

// findServe returns nil unless a `serve` is up.
func findServe(dir statedir.Dir) *serving { return findServing(dir, serveName) }

// findServing returns nil unless the process of that name is up. One that was killed leaves its file, but not its lock.
func findServing(dir statedir.Dir, name string) *serving {
	var found serving
	if dir == "" || dir.ReadJSON(name+".json", &found) != nil {
		return nil
	}
	probe := flock.New(dir.Path(name + ".lock"))
	defer func() { _ = probe.Close() }()
	if free, err := probe.TryRLock(); free || err != nil {
		return nil
	}
	return &found
}

// claim makes this process the one of that name in a state directory.
func claim(ctx context.Context, dir statedir.Dir, name string) (release func(), err error) {
	lock := flock.New(dir.Path(name + ".lock"))
	// Long enough to get past another command's probe.
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if locked, _ := lock.TryLockContext(brief, 10*time.Millisecond); !locked {
		return nil, fmt.Errorf("`slipway %s` is already running for %s", name, dir)
	}
	_ = os.Remove(dir.Path(name + ".json"))
	return func() {
		_ = os.Remove(dir.Path(name + ".json"))
		_ = lock.Close()
	}, nil
}

// openPorts gives the embedded engine its fixed port and its Web UI.
func (s *server) openPorts(ctx context.Context) error {
	release, err := claim(ctx, s.dir, serveName)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, release)

	listener, err := engine.Listen(ctx, int(s.port))
	if err != nil {
		return fmt.Errorf("%w; choose another with --port", err)
	}
	s.closers = append(s.closers, func() { _ = listener.Close() })
	go s.member.Forward(listener)
	s.published.Address = listener.Addr().String()
	return s.openUI(ctx)
}

func (s *server) openUI(ctx context.Context) error {
	conn, err := s.member.Conn()
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() { _ = conn.Close() })
	listener, err := engine.Listen(ctx, int(s.uiPort))
	if err != nil {
		return fmt.Errorf("%w; choose another with --ui-port", err)
	}
	ui, err := webui.Start(listener, conn, engine.Namespace)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, ui.Close)
	s.published.UI, s.published.Token = ui.URL, ui.Token
	return nil
}

// publish tells people and other commands where the ports are.
func (s *server) publish() error {
	s.say("Temporal: %s (for the temporal CLI: eval \"$(slipway env)\")", s.published.Address)
	s.say("Web UI: %s", s.uiNote(&s.published, "/"))
	s.published.Pins = s.Connections.All()
	described, err := json.Marshal(s.published)
	if err != nil {
		return err
	}
	return s.dir.Write(serveName+".json", described)
}

// requireServe finds the `serve` of this shell's state directory.
func (a *app) requireServe() (statedir.Dir, *serving, error) {
	settings, err := a.loadSettings()
	if err != nil {
		return "", nil, err
	}
	dir, err := settings.OpenState()
	if err != nil {
		return "", nil, err
	}
	found := findServe(dir)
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
