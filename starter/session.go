package starter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strings"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/engine"
	"github.com/slipway-dev/slipway/worker/statedir"
)

// session is a command's connection to Temporal.
type session struct {
	*app
	*worker.Host
	settings *worker.Settings
	// member and dir are set only on the embedded engine.
	member *engine.Process
	dir    statedir.Dir
	interrupt
	closers []func()
}

// connection says how a session connects.
type connection struct {
	engine  engine.Options
	logger  *slog.Logger
	metrics client.MetricsHandler
	// serves is true for a worker that acts for nobody in particular.
	serves bool
}

// connected runs a command's body in a session.
func (a *app) connected(ctx context.Context, how connection, body func(context.Context, *session) error) error {
	settings, err := a.loadSettings()
	if err != nil {
		return err
	}
	s := &session{app: a, settings: settings}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer s.watchSignals(stop)()
	defer func() {
		for _, closer := range slices.Backward(s.closers) {
			closer()
		}
	}()
	if err = s.connect(ctx, how, stop); err == nil {
		err = body(ctx, s)
	}
	if _, said := errors.AsType[exit](err); err != nil && !said && ctx.Err() != nil {
		// Whatever failed, it failed because of this.
		return context.Cause(ctx)
	}
	return err
}

// loadSettings also recognises the address of this state directory's own `serve`, however it got into TEMPORAL_ADDRESS.
func (a *app) loadSettings() (*worker.Settings, error) {
	settings, err := worker.Load(a.Getenv)
	if err != nil {
		return nil, err
	}
	if serving := findServe(statedir.Dir(settings.StateDir)); serving != nil && settings.Outside != nil &&
		strings.Replace(settings.Outside.Address, "localhost:", "127.0.0.1:", 1) == serving.Address {
		settings.Outside = nil
	}
	return settings, nil
}

func (s *session) connect(ctx context.Context, how connection, stop context.CancelCauseFunc) (err error) {
	if how.logger == nil {
		how.logger = slog.New(slog.DiscardHandler)
	}
	var c client.Client
	own := func(options client.Options) client.Options {
		options.Logger, options.MetricsHandler = log.NewStructuredLogger(how.logger), how.metrics
		if !how.serves {
			// Temporal records it with every start, update and cancellation.
			options.Identity = text.Line(text.Clip(s.who(), 200))
		}
		return options
	}
	options := client.Options{Namespace: engine.Namespace}
	if outside := s.settings.Outside; outside != nil {
		if options, err = outside.ToClientOptions(envconfig.ToClientOptionsRequest{}); err != nil {
			return api.Errorf(api.InvalidSettings, "the TEMPORAL_* settings cannot be used: %v", err)
		}
		if c, err = client.DialContext(ctx, own(options)); err != nil {
			return fmt.Errorf("cannot reach Temporal at %s, which the TEMPORAL_* settings name: %w", options.HostPort, err)
		}
	} else {
		if s.dir, err = s.settings.OpenState(); err != nil {
			return err
		}
		s.member = engine.Join(s.dir, how.engine)
		s.closers = append(s.closers, s.member.Close)
		context.AfterFunc(s.member.Context(), func() { stop(context.Cause(s.member.Context())) })
		if c, err = s.member.Dial(ctx, own(options)); err != nil {
			return err
		}
	}
	s.closers = append(s.closers, c.Close)
	s.Host, err = worker.NewHost(ctx, s.settings, c, options.Namespace)
	if err == nil {
		s.closers = append(s.closers, s.Connections.Close)
	}
	return err
}

// work sees to it that a queue has a worker. On the embedded engine a command
// works on its own run's queue only, so that it never resumes another run by surprise.
func (s *session) work(queue string, steps bool) error {
	switch {
	case s.member == nil:
		return nil
	case queue == api.TaskQueue && findServe(s.dir) == nil:
		return api.Errorf(api.InvalidSettings, "the run is for `slipway serve`, which is not running").
			WithHint("start `slipway serve` with this state directory")
	case queue == api.TaskQueue:
		return nil
	}
	options := s.Options()
	options.LocalActivityWorkerOnly = !steps
	w, err := s.Start(queue, options)
	if err == nil {
		s.closers = append(s.closers, w.Stop)
	}
	return err
}

// checkPins refuses to go on with a run whose systems are not those that a
// shell or worker leads to. Only one that does the work must have them all.
func checkPins(run, have api.Pins, whose string, all bool) error {
	for _, key := range slices.Sorted(maps.Keys(run)) {
		leads, ok := have[key]
		if leads == run[key] || !ok && !all {
			continue
		}
		if leads = "leads to " + leads; !ok {
			leads = "is not set up"
		}
		return api.Errorf(api.InvalidSettings, "the run is for %s, but connection %s of %s %s", run[key], key, whose, leads).
			WithHint("give both the same connection")
	}
	return nil
}

// link says, for standard error, where a run's page in the Web UI is. It is "" if there is no UI.
func (s *session) link(id, runID string) string {
	page := fmt.Sprintf("/namespaces/%s/workflows/%s/%s", url.PathEscape(s.Namespace), url.PathEscape(id), runID)
	if serving := findServe(s.dir); serving != nil {
		return s.uiNote(serving, page)
	}
	if base := s.Getenv("SLIPWAY_UI_URL"); base != "" {
		return strings.TrimRight(base, "/") + page
	}
	return ""
}
