package starter

import (
	"context"
	"fmt"

	"github.com/slipway-dev/slipway/worker/engine"
	"github.com/slipway-dev/slipway/worker/oncall"
	"github.com/slipway-dev/slipway/worker/session"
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
	desk := oncall.Open(ctx, s.Runs, s.Namespace, s.log)
	s.OnClose(desk.Close)
	stop, err := s.Engine.Proxy(listener, desk.Intercept)
	if err != nil {
		return err
	}
	s.OnClose(stop)
	s.published.Address = listener.Addr().String()
	return s.openUI(ctx, desk)
}

func (s *server) openUI(ctx context.Context, desk *oncall.Desk) error {
	conn, err := s.Engine.Conn(webui.Identify, desk.Intercept)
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
	s.announce("Temporal: %s (for the temporal CLI: eval \"$(slipway env)\")", s.published.Address)
	s.announce("Web UI: %s", s.uiNote(&s.published, "/"))
	s.published.Pins, s.published.Policy = s.Connections.All(), s.Policy
	return session.Serve.Publish(s.Dir, &s.published)
}
