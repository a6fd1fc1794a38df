// Package session connects a program to the Temporal that slipway's variables name, be it the embedded
// engine of a state directory or an outside cluster, and gives it a client whose runs get workers.
package session

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/engine"
	"github.com/slipway-dev/slipway/worker/statedir"
)

// Options may all be left out.
type Options struct {
	Logger  *slog.Logger
	Metrics sdkclient.MetricsHandler
	// Serves is true for `slipway serve`, which acts for nobody in particular, and runs Schedules.
	Serves bool
}

// Session is a connection to Temporal.
type Session struct {
	*worker.Host
	Runs     *client.Client
	Settings *worker.Settings
	// Engine and Dir are set only on the embedded engine.
	Engine *engine.Process
	Dir    statedir.Dir

	ctx     context.Context
	serves  bool
	closers cleanup
}

// cleanup is what there is to stop, in the order in which it was started.
type cleanup []func()

func (c cleanup) run() {
	for _, stop := range slices.Backward(c) {
		stop()
	}
}

// LoadSettings is worker.Load, but knows the address of the state directory's own `serve` for no outside cluster.
func LoadSettings(getenv func(string) string) (*worker.Settings, error) {
	settings, err := worker.Load(getenv)
	if err != nil || settings.Outside == nil {
		return settings, err
	}
	address := strings.Replace(settings.Outside.Address, "localhost:", "127.0.0.1:", 1)
	if serve := Serve.Find(statedir.Dir(settings.StateDir)); serve != nil && serve.Address == address {
		settings.Outside = nil
	}
	return settings, nil
}

// Open reads the settings and connects. Close every client.Run before the session.
func Open(ctx context.Context, getenv func(string) string, options Options) (*Session, error) {
	settings, err := LoadSettings(getenv)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	s := &Session{Settings: settings, ctx: ctx, serves: options.Serves, closers: cleanup{func() { stop(nil) }}}
	if err := s.connect(options, stop); err != nil {
		defer s.Close()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return s, nil
}

func (s *Session) connect(options Options, stop context.CancelCauseFunc) error {
	user := userName(s.Settings.Getenv)
	dial, dialing := sdkclient.DialContext, sdkclient.Options{Namespace: engine.Namespace}
	var err error
	if outside := s.Settings.Outside; outside != nil {
		if dialing, err = outside.ToClientOptions(envconfig.ToClientOptionsRequest{}); err != nil {
			return api.Errorf(api.InvalidSettings, "the TEMPORAL_* settings cannot be used: %v", err)
		}
	} else {
		if s.Dir, err = s.Settings.OpenState(); err != nil {
			return err
		}
		s.Engine = engine.Join(s.Dir, engine.Options{SystemWorker: options.Serves})
		s.OnClose(s.Engine.Close)
		context.AfterFunc(s.Engine.Context(), func() { stop(context.Cause(s.Engine.Context())) })
		dial = s.Engine.Dial
	}
	dialing.Logger = log.NewStructuredLogger(cmp.Or(options.Logger, slog.New(slog.DiscardHandler)))
	dialing.MetricsHandler = options.Metrics
	if !options.Serves {
		// Temporal records it with every start, update and cancellation.
		dialing.Identity = text.Line(text.Clip(user, 200))
	}
	temporal, err := dial(s.ctx, dialing)
	if err != nil && s.Engine == nil {
		return fmt.Errorf("cannot reach Temporal at %s, which the TEMPORAL_* settings name: %w", dialing.HostPort, err)
	}
	if err != nil {
		return err
	}
	s.OnClose(temporal.Close)
	if s.Host, err = worker.NewHost(s.ctx, s.Settings, temporal, dialing.Namespace); err != nil {
		return err
	}
	s.OnClose(s.Connections.Close)
	if serve := Serve.Find(s.Dir); serve != nil {
		// A command is its own worker, and a shell without the service's config file must not escape its policy.
		s.Policy = s.Policy.AtLeast(serve.Policy)
	}
	s.Runs = client.New(temporal, client.Options{User: user, Seal: s.Vault.Seal, DigestKey: s.Settings.DigestKey, Workers: workers{s}})
	return nil
}

// Context ends with the one that Open was given, or when the embedded engine fails; context.Cause says why.
func (s *Session) Context() context.Context { return s.ctx }

// OnClose adds something for Close to stop, before all that was started earlier. It is not for concurrent use.
func (s *Session) OnClose(stop func()) { s.closers = append(s.closers, stop) }

// Close disconnects, and stops the embedded engine if this process hosts it.
func (s *Session) Close() { s.closers.run() }
