// Package webui serves the Temporal Web UI to those who have its token.
package webui

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	uiapi "github.com/temporalio/ui-server/v2/server/api"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/route"
	"github.com/temporalio/ui-server/v2/ui"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
)

// Server is a running Web UI.
type Server struct {
	URL string
	// Token opens the UI until it stops.
	Token string
	http  *http.Server
}

// Start serves the UI on a listener, for the Temporal behind a connection. It opens on the namespace.
func Start(listener net.Listener, temporal *grpc.ClientConn, namespace string) (*Server, error) {
	pages, err := routes(temporal, namespace)
	if err != nil {
		return nil, fmt.Errorf("start the Web UI: %w", err)
	}
	s := &Server{URL: "http://" + listener.Addr().String(), Token: rand.Text()}
	// Browsers share cookies between ports, so each UI needs a name of its own.
	cookie := fmt.Sprintf("slipway-%d", listener.Addr().(*net.TCPAddr).Port)
	s.http = &http.Server{Handler: &gate{token: s.Token, cookie: cookie, namespace: namespace, next: pages}, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = s.http.Serve(listener) }()
	return s, nil
}

// routes puts the UI together from its parts. Its own server would open a port that asks for nothing.
func routes(temporal *grpc.ClientConn, namespace string) (http.Handler, error) {
	config, err := uiconfig.NewConfigProviderWithRefresh(&uiconfig.Config{
		TemporalGRPCAddress: temporal.Target(), DefaultNamespace: namespace, EnableUI: true, DisableNewsFetch: true,
	})
	if err != nil {
		return nil, err
	}
	assets, err := ui.Assets()
	if err == nil {
		assets, err = fs.Sub(assets, "local")
	}
	if err != nil {
		return nil, err
	}
	e := echo.New()
	e.Use(middleware.Recover(), middleware.Gzip(), middleware.Secure())
	v1 := e.Group("/api/v1")
	v1.GET("/settings", uiapi.GetSettings(config))
	v1.GET("/ui-extensions", uiapi.GetUIExtensions(config, uiapi.TemporalAccessCheck(temporal, nil)))
	v1.GET(uiapi.WorkflowRawHistoryUrl, uiapi.WorkflowRawHistoryHandler(workflowservice.NewWorkflowServiceClient(temporal)))
	v1.Any("/*", uiapi.TemporalAPIHandler(config, nil, temporal))
	route.SetRenderRoute(e, "/")
	return e, route.SetUIRoutes(e, "", assets, config)
}

// Close stops the UI.
func (s *Server) Close() { _ = s.http.Close() }
