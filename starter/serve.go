package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/worker/metrics"
	"github.com/slipway-dev/slipway/worker/session"
)

// metricsVariable is read by both `serve` and `health`, so that a container sets the address once.
const metricsVariable = "SLIPWAY_METRICS_ADDRESS"

// server is one `slipway serve`.
type server struct {
	*connection
	port, uiPort   uint16
	metricsAddress string
	stopTimeout    time.Duration
	auditInterval  time.Duration
	logs           logSettings

	log      *slog.Logger
	registry *metrics.Registry
	// published is what the other commands are told, on the embedded engine.
	published session.Endpoints
	working   atomic.Bool
}

func (a *app) serve() *cobra.Command {
	s := &server{}
	command := &cobra.Command{
		Use: "serve", Short: "Keep the engine, the Web UI and a worker up", Args: cobra.NoArgs,
		Long: "Keep the embedded engine, the Temporal Web UI and a worker for the task queue \"slipway\" up.\n" +
			"With an outside cluster in TEMPORAL_*, serve is only a worker, and any number may run.",
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if s.log, err = s.logs.open(a.Stderr); err != nil {
				return err
			}
			s.registry = metrics.NewRegistry()
			how := session.Options{Logger: s.log, Metrics: s.registry.Handler(), Serves: true}
			err = a.connected(command.Context(), how, func(ctx context.Context, connected *connection) error {
				s.connection = connected
				return s.serve(ctx)
			})
			if err == nil || errors.Is(err, errSignalled) {
				s.log.Info("stopped")
				return nil
			}
			if s.logs.format == jsonLogs {
				failure := api.AsError(err)
				s.log.Error("cannot serve", "error_type", failure.Type, "error", failure.Message, "hint", failure.Hint)
				return exit(outcomeOf(err).ExitCode())
			}
			return err
		},
	}
	flags := command.Flags()
	flags.Uint16Var(&s.port, "port", 7233, "the engine's `PORT` on loopback; 0 for any free one")
	flags.Uint16Var(&s.uiPort, "ui-port", 8233, "the Web UI's `PORT` on loopback; 0 for any free one")
	flags.StringVar(&s.metricsAddress, "metrics-address", a.Getenv(metricsVariable), "serve /metrics, /healthz and /readyz on this `HOST:PORT`")
	flags.DurationVar(&s.auditInterval, "audit-interval", 0, "audit with this pause between, and count the findings in the metrics; 0 for never")
	flags.DurationVar(&s.stopTimeout, "stop-timeout", 30*time.Second, "how long the steps under way may take to finish after SIGTERM")
	flags.StringVar(&s.logs.format, "log-format", cmp.Or(a.Getenv("SLIPWAY_LOG_FORMAT"), textLogs), "text or json")
	flags.StringVar(&s.logs.level, "log-level", cmp.Or(a.Getenv("SLIPWAY_LOG_LEVEL"), "info"), "debug, info, warn or error")
	return command
}

func (s *server) serve(ctx context.Context) error {
	if s.Engine != nil {
		if err := s.openPorts(ctx); err != nil {
			return err
		}
	}
	if err := s.openMetrics(ctx); err != nil {
		return err
	}
	s.warn()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	options := s.Options()
	options.WorkerStopTimeout = s.stopTimeout
	options.OnFatalError = func(err error) { fail(fmt.Errorf("the worker cannot go on: %w", err)) }
	w, err := s.Start(api.TaskQueue, options)
	if err != nil {
		return err
	}
	s.OnClose(w.Stop)
	if err := s.startAudits(ctx); err != nil {
		return err
	}
	s.working.Store(true)
	if s.Engine != nil {
		if err := s.publish(); err != nil {
			return err
		}
	}
	s.announce("Ready: working on task queue %s in namespace %s.", api.TaskQueue, s.Namespace)
	<-ctx.Done()
	s.working.Store(false)
	if cause := context.Cause(ctx); !errors.Is(cause, errSignalled) && !errors.Is(cause, context.Canceled) {
		return cause
	}
	s.log.Info("stopping: steps under way may finish, and open runs go on with the next worker", "limit", s.stopTimeout.String())
	return nil
}

// announce writes a line for a person, or in a log for machines a record.
func (s *server) announce(format string, args ...any) {
	if s.logs.format == jsonLogs {
		s.log.Info(fmt.Sprintf(format, args...))
		return
	}
	s.err.Note(format, args...)
}

func (s *server) warn() {
	if len(s.Vault.Identities) == 0 {
		s.log.Warn("SLIPWAY_AGE_KEY_FILE is not set, so this worker can use no sealed secret")
	}
	for key, broken := range s.Connections.Broken {
		s.log.Warn("a connection cannot be used", "connection", key, "error", broken.Error())
	}
	if !s.Indexed {
		s.log.Warn(s.ErrNotIndexed().Message, "hint", s.ErrNotIndexed().Hint)
	}
}

func (s *server) openMetrics(ctx context.Context) error {
	if s.metricsAddress == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.metricsAddress)
	if errors.Is(err, syscall.EADDRINUSE) {
		// Not InvalidSettings: the port may come free, and systemd does not restart after that exit code.
		return fmt.Errorf("%w; choose another with --metrics-address", err)
	}
	if err != nil {
		return api.Errorf(api.InvalidSettings, "cannot serve metrics: %v", err).WithHint("give --metrics-address a free address such as 127.0.0.1:9233")
	}
	s.registry.MustRegister(&metrics.Census{Host: s.Host, Runs: s.Runs})
	s.OnClose(metrics.Serve(listener, s.registry, s.whyNotReady))
	s.published.Metrics = listener.Addr().String()
	s.announce("Metrics: http://%s%s", listener.Addr(), metrics.MetricsPath)
	return nil
}

func (s *server) whyNotReady(ctx context.Context) string {
	if !s.working.Load() {
		return "the worker is starting or stopping"
	}
	if err := s.Ping(ctx); err != nil {
		return "Temporal does not answer"
	}
	return ""
}
