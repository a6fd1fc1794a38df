package worker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/slipway-dev/slipway/activities/checks"
	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/secrets"
	"github.com/slipway-dev/slipway/workflows"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Host is a Temporal client with everything that a worker on it needs.
type Host struct {
	Client      client.Client
	Namespace   string
	Timing      task.Timing
	Vault       *secrets.Vault
	Connections *Connections
	SnapshotDir string
	BeforeErase []checks.Check
	// Installation is the namespace's ID: every worker that shares locks gets the same one, with no setting.
	Installation string
}

// NewHost joins settings to a client.
func NewHost(ctx context.Context, s *Settings, c client.Client, namespace string) (*Host, error) {
	vault, err := s.Vault()
	if err != nil {
		return nil, err
	}
	namespace = cmp.Or(namespace, client.DefaultNamespace)
	described, err := c.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: namespace})
	if err != nil {
		return nil, fmt.Errorf("look up Temporal namespace %s: %w", namespace, err)
	}
	return &Host{
		Client: c, Namespace: namespace, Timing: s.Timing, Vault: vault, Connections: s.Connections(), SnapshotDir: s.SnapshotDir(),
		Installation: described.GetNamespaceInfo().GetId(), BeforeErase: s.Config.BeforeErase,
	}, nil
}

// Options returns the options that a worker should start from.
func (h *Host) Options() sdkworker.Options {
	return sdkworker.Options{
		// A heartbeat's reply is how an activity hears of a cancellation.
		MaxHeartbeatThrottleInterval: h.Timing.Heartbeat / 8,
		// After a crash, the first task goes to the dead worker for this long.
		StickyScheduleToStartTimeout: h.Timing.Heartbeat / 4,
		// In effect no limit, so that waits can never take the slot that an undo needs. Each connection has a rate limit instead.
		MaxConcurrentActivityExecutionSize: 1 << 20,
		WorkerStopTimeout:                  5 * time.Second,
		DisableRegistrationAliasing:        true,
	}
}

// Start runs a worker on a task queue.
func (h *Host) Start(queue string, options sdkworker.Options) (sdkworker.Worker, error) {
	w := sdkworker.New(h.Client, queue, options)
	workflows.Register(w, run.Env{Installation: h.Installation, Timing: h.Timing, Pins: h.Connections.Pins, Searched: h.Connections.Searched})

	env := &task.Env{Timing: h.Timing, Vault: h.Vault, SnapshotDir: h.SnapshotDir, Connections: maps.Clone(h.Connections.Open)}
	env.Connections[api.PinKey(runs.System, api.DefaultConnection)] = &runs.Client{Temporal: h.Client}
	runs.Tasks.Register(w, env)
	env.Connections[api.PinKey(checks.System, api.DefaultConnection)] = &checks.Client{Checks: h.BeforeErase}
	checks.Tasks.Register(w, env)
	for _, system := range systems {
		system.register(w, env)
	}
	if err := w.Start(); err != nil {
		return nil, fmt.Errorf("start a worker: %w", err)
	}
	return w, nil
}
