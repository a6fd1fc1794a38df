// Package webui serves the Temporal Web UI for the embedded engine.
package webui

import (
	"context"
	"fmt"
	"net"
	"time"

	uiserver "github.com/temporalio/ui-server/v2/server"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	uioptions "github.com/temporalio/ui-server/v2/server/server_options"

	"github.com/slipway-dev/slipway/worker/engine"
)

// Server is a running Web UI.
type Server struct {
	URL string
	ui  *uiserver.Server
}

// Start serves the UI for the engine at an address, on a loopback port; 0 means any free one.
func Start(ctx context.Context, engineAddress string, port int) (*Server, error) {
	// The UI server exits the process if its port is taken, so that is found out first.
	probe, err := engine.Listen(ctx, port)
	if err != nil {
		return nil, err
	}
	address := probe.Addr().(*net.TCPAddr)
	if err := probe.Close(); err != nil {
		return nil, err
	}
	ui := uiserver.NewServer(uioptions.WithConfigProvider(&uiconfig.Config{
		Host: address.IP.String(), Port: address.Port,
		TemporalGRPCAddress: engineAddress, DefaultNamespace: engine.Namespace,
		EnableUI: true, HideLogs: true, DisableNewsFetch: true,
		CORS: uiconfig.CORS{CookieInsecure: true},
	}))
	go func() { _ = ui.Start() }()
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address.String())
		if err == nil {
			return &Server{URL: "http://" + address.String(), ui: ui}, conn.Close()
		}
		if ctx.Err() != nil {
			return nil, fmt.Errorf("start the Web UI: %w", err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Close stops the UI.
func (s *Server) Close() { s.ui.Stop() }
