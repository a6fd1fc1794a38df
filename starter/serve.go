package starter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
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

func (a *app) serve() *cobra.Command {
	var port, uiPort int
	command := &cobra.Command{
		Use: "serve", Short: "Keep the engine, the Web UI and a worker up", Args: cobra.NoArgs,
		Long: "Keep the embedded engine, the Temporal Web UI and a worker for the task queue \"slipway\" up.\n" +
			"With an outside cluster in TEMPORAL_*, serve is only a worker, and any number may run.",
		RunE: func(command *cobra.Command, _ []string) error {
			logger := slog.New(slog.NewTextHandler(a.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
			how := connection{engine: engine.Options{SystemWorker: true}, logger: logger}
			return a.connected(command.Context(), how, func(ctx context.Context, s *session) error { return s.serve(ctx, port, uiPort) })
		},
	}
	command.Flags().IntVar(&port, "port", 7233, "the engine's port on loopback; 0 for any free one")
	command.Flags().IntVar(&uiPort, "ui-port", 8233, "the Web UI's port on loopback; 0 for any free one")
	return command
}

func (s *session) serve(ctx context.Context, port, uiPort int) error {
	if s.member != nil {
		if err := s.publish(ctx, port, uiPort); err != nil {
			return err
		}
	}
	if len(s.Vault.Identities) == 0 {
		s.err.Warning("SLIPWAY_AGE_KEY_FILE is not set, so this worker can use no sealed secret")
	}
	for key, broken := range s.Connections.Broken {
		s.err.Warning(fmt.Sprintf("connection %s cannot be used: %v", key, broken))
	}
	w, err := s.Start(api.TaskQueue, s.Options())
	if err != nil {
		return err
	}
	s.closers = append(s.closers, w.Stop)
	s.err.Note("Ready: working on task queue %s in namespace %s.", api.TaskQueue, s.Namespace)
	<-ctx.Done()
	if cause := context.Cause(ctx); !errors.Is(cause, errSignalled) && !errors.Is(cause, context.Canceled) {
		return cause
	}
	return nil
}

// publish gives the embedded engine its fixed port and its Web UI.
func (s *session) publish(ctx context.Context, port, uiPort int) error {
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

	listener, err := engine.Listen(ctx, port)
	if err != nil {
		return fmt.Errorf("%w; choose another with --port", err)
	}
	s.closers = append(s.closers, func() { _ = listener.Close() })
	go s.member.Forward(listener)

	ui, err := s.startUI(ctx, uiPort)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, ui.Close)

	s.err.Note("Temporal: %s (for the temporal CLI: eval \"$(slipway env)\")", listener.Addr())
	up := serving{Address: listener.Addr().String(), UI: ui.URL, Token: ui.Token, Pins: s.Connections.All()}
	s.err.Note("Web UI: %s", up.link("/"))
	described, err := json.Marshal(up)
	if err != nil {
		return err
	}
	return s.dir.Write(serveFile, described)
}

func (s *session) startUI(ctx context.Context, port int) (*webui.Server, error) {
	conn, err := s.member.Conn()
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, func() { _ = conn.Close() })
	listener, err := engine.Listen(ctx, port)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another with --ui-port", err)
	}
	return webui.Start(listener, conn)
}

func (a *app) env() *cobra.Command {
	return &cobra.Command{
		Use: "env", Short: "Print the variables that point the temporal CLI at `slipway serve`", Args: cobra.NoArgs,
		Example: `  eval "$(slipway env)"`,
		RunE: func(*cobra.Command, []string) error {
			settings, err := a.loadSettings()
			if err != nil {
				return err
			}
			dir, err := settings.OpenState()
			if err != nil {
				return err
			}
			found := findServe(dir)
			if found == nil {
				return fmt.Errorf("`slipway serve` is not running for %s; start it first", dir)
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
