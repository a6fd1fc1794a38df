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
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/engine"
	"github.com/slipway-dev/slipway/worker/statedir"
	"github.com/slipway-dev/slipway/worker/webui"
)

const (
	serveLock = "serve.lock"
	serveFile = "serve.json"
)

// serving is what `serve` tells the other commands of its state directory.
type serving struct {
	Address string   `json:"address"`
	UI      string   `json:"ui"`
	Token   string   `json:"token"`
	Metrics string   `json:"metrics,omitempty"`
	Pins    api.Pins `json:"pins"`
}

// link opens a page of the Web UI.
func (s *serving) link(path string) string {
	return s.UI + path + "?" + webui.TokenParameter + "=" + s.Token
}

// findServe returns nil unless a `serve` is up. One that was killed leaves its file, but not its lock.
func findServe(dir statedir.Dir) *serving {
	var found serving
	if dir == "" || dir.ReadJSON(serveFile, &found) != nil {
		return nil
	}
	probe := flock.New(dir.Path(serveLock))
	defer func() { _ = probe.Close() }()
	if free, err := probe.TryRLock(); free || err != nil {
		return nil
	}
	return &found
}

// openPorts gives the embedded engine its fixed port and its Web UI.
func (s *server) openPorts(ctx context.Context) error {
	lock := flock.New(s.dir.Path(serveLock))
	// Long enough to get past another command's probe.
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if locked, _ := lock.TryLockContext(brief, 10*time.Millisecond); !locked {
		return fmt.Errorf("`slipway serve` is already running for %s", s.dir)
	}
	_ = os.Remove(s.dir.Path(serveFile))
	s.closers = append(s.closers, func() {
		_ = os.Remove(s.dir.Path(serveFile))
		_ = lock.Close()
	})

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
	ui, err := webui.Start(listener, conn)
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
	if s.logs.format == jsonLogs || s.Getenv("JOURNAL_STREAM") != "" {
		// Others read these logs.
		s.say("Web UI: %s (for a link that opens it: slipway ui)", s.published.UI)
	} else {
		s.say("Web UI: %s", s.published.link("/"))
	}
	s.published.Pins = s.Connections.All()
	described, err := json.Marshal(s.published)
	if err != nil {
		return err
	}
	return s.dir.Write(serveFile, described)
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
		return "", nil, fmt.Errorf("`slipway serve` is not running for %s; start it first", dir)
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
			for _, variable := range append([][2]string{
				{"TEMPORAL_ADDRESS", found.Address},
				{"TEMPORAL_NAMESPACE", engine.Namespace},
				{worker.OwnAddressVariable, found.Address},
				{"SLIPWAY_STATE_DIR", string(dir)},
			}, engine.ClientVariables(dir)...) {
				if _, err := fmt.Fprintf(a.Stdout, "export %s=%s\n", variable[0], text.Shell(variable[1])); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

func (a *app) ui() *cobra.Command {
	return &cobra.Command{
		Use: "ui", Short: "Print a link that opens the Web UI of `slipway serve`", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, found, err := a.requireServe()
			if err == nil {
				a.out.Note("%s", found.link("/"))
			}
			return err
		},
	}
}
