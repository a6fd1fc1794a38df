package starter

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/engine"
	"github.com/slipway-dev/slipway/worker/session"
	"github.com/slipway-dev/slipway/worker/statedir"
	"github.com/slipway-dev/slipway/worker/webui"
)

// openPorts gives the embedded engine its fixed port and its Web UI.
func (s *server) openPorts(ctx context.Context) error {
	release, err := session.Serve.Claim(ctx, s.Dir)
	if err != nil {
		return err
	}
	s.OnClose(release)

	listener, err := engine.Listen(ctx, int(s.port))
	if err != nil {
		return fmt.Errorf("%w; choose another with --port", err)
	}
	s.OnClose(func() { _ = listener.Close() })
	go s.Engine.Forward(listener)
	s.published.Address = listener.Addr().String()
	return s.openUI(ctx)
}

func (s *server) openUI(ctx context.Context) error {
	conn, err := s.Engine.Conn()
	if err != nil {
		return err
	}
	s.OnClose(func() { _ = conn.Close() })
	listener, err := engine.Listen(ctx, int(s.uiPort))
	if err != nil {
		return fmt.Errorf("%w; choose another with --ui-port", err)
	}
	ui, err := webui.Start(listener, conn, engine.Namespace)
	if err != nil {
		return err
	}
	s.OnClose(ui.Close)
	s.published.UI, s.published.Token = ui.URL, ui.Token
	return nil
}

// publish tells people and other commands where the ports are.
func (s *server) publish() error {
	s.say("Temporal: %s (for the temporal CLI: eval \"$(slipway env)\")", s.published.Address)
	s.say("Web UI: %s", s.uiNote(&s.published, "/"))
	s.published.Pins = s.Connections.All()
	return session.Serve.Publish(s.Dir, &s.published)
}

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
