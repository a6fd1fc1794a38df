package starter

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/starter/view"
	"github.com/slipway-dev/slipway/worker/engine"
	"github.com/slipway-dev/slipway/worker/session"
	"github.com/slipway-dev/slipway/worker/webui"
)

// linkWithToken opens a page of the Web UI.
func linkWithToken(at *session.Endpoints, path string) string {
	return at.UI + path + "?" + webui.TokenParameter + "=" + at.Token
}

// noteUILink says where a run's page in the Web UI is, if there is a UI.
func (c *connection) noteUILink(run client.Status) {
	page := fmt.Sprintf("/namespaces/%s/workflows/%s/%s", url.PathEscape(c.Namespace), url.PathEscape(run.ID), run.RunID)
	if serve := session.Serve.Find(c.Dir); serve != nil {
		c.err.Note("Web UI: %s", c.uiNote(serve, page))
	} else if base := c.Getenv("SLIPWAY_UI_URL"); base != "" {
		c.err.Note("Web UI: %s", strings.TrimRight(base, "/")+page)
	}
}

// showsToken reports whether only a person reads standard error. Some CI systems give a job a terminal, and record it.
func (a *app) showsToken() bool { return view.IsTerminal(a.Stderr) && a.Getenv("CI") == "" }

// uiNote says where a page of the Web UI is, on standard error.
func (a *app) uiNote(at *session.Endpoints, path string) string {
	if a.showsToken() {
		return linkWithToken(at, path)
	}
	return at.UI + path + " (for a link that opens it: slipway ui)"
}

func (a *app) ui() *cobra.Command {
	var listen string
	command := &cobra.Command{
		Use: "ui", Short: "Print a link that opens the Web UI", Args: cobra.NoArgs,
		Long: "Print a link that opens the Web UI of `slipway serve`, or of `slipway ui --listen`.\n" +
			"The link holds a token that lets its holder do everything.",
		RunE: func(command *cobra.Command, _ []string) error {
			if listen != "" {
				return a.serveUI(command.Context(), listen)
			}
			dir, found, err := a.requireServe()
			if found == nil {
				found = session.OutsideUI.Find(dir)
			}
			if found == nil {
				return err
			}
			a.out.Note("%s", linkWithToken(found, "/"))
			return nil
		},
	}
	command.Flags().StringVar(&listen, "listen", "", "serve the Web UI of an outside cluster on this `HOST:PORT`, until SIGTERM")
	return command
}

// serveUI puts an outside cluster's Web UI behind the gate that the embedded engine's has.
func (a *app) serveUI(ctx context.Context, address string) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	settings, err := session.LoadSettings(a.Getenv)
	if err != nil {
		return err
	}
	if settings.Outside == nil {
		return api.Errorf(api.InvalidSettings, "--listen is for an outside cluster, and the TEMPORAL_* settings name none").
			WithHint("`slipway serve` has the embedded engine's Web UI")
	}
	dir, err := settings.OpenState()
	if err != nil {
		return err
	}
	release, err := session.OutsideUI.Claim(ctx, dir)
	if err != nil {
		return err
	}
	defer release()
	conn, err := webui.Dial(settings.Outside)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another with --listen", err)
	}
	ui, err := webui.Start(listener, conn, cmp.Or(settings.Outside.Namespace, engine.Namespace))
	if err != nil {
		return err
	}
	defer ui.Close()
	// In a container, the port that a browser reaches is not the one that is listened on.
	published := &session.Endpoints{UI: cmp.Or(strings.TrimRight(a.Getenv("SLIPWAY_UI_URL"), "/"), ui.URL), Token: ui.Token}
	if err := session.OutsideUI.Publish(dir, published); err != nil {
		return err
	}
	a.err.Note("Web UI: %s", a.uiNote(published, "/"))
	<-ctx.Done()
	return nil
}
