package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/slipway-dev/slipway/activities/checks"
	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/activities/webhook"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/secrets"
	"github.com/slipway-dev/slipway/worker/receipts"
	"github.com/slipway-dev/slipway/workflows"
	"github.com/slipway-dev/slipway/workflows/run"
)

// The SDK labels each workflow task with the worker's build. Left alone, it would
// hash the whole program for that, which takes longer than all else in a short command.
func init() {
	label := "slipway"
	if build, ok := debug.ReadBuildInfo(); ok {
		label += "@" + build.Main.Version
	}
	sdkworker.SetBinaryChecksum(label)
}

// Host is a Temporal client with everything that a worker on it needs.
type Host struct {
	Client      client.Client
	Namespace   string
	Timing      task.Timing
	Vault       *secrets.Vault
	Connections *Connections
	SnapshotDir string
	Receipts    *receipts.Archive
	Programs    *checks.Client
	Policy      Policy
	// Installation is the namespace's ID: every worker that shares locks gets the same one, with no setting.
	Installation string
	// Indexed is true if the namespace has the search attributes.
	Indexed bool
	// Webhook is nil if there is none.
	Webhook    *webhook.Client
	webhookErr error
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
	indexed, err := isIndexed(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	var hook *webhook.Client
	var hookErr error
	if settings := cmp.Or(webhook.SettingsFromEnv(s.Getenv), s.Config.Webhook); settings != nil {
		hook, hookErr = webhook.NewClient(*settings, vault)
	}
	// On the embedded engine any command may become a worker, and must not find this out after it has started a run.
	if hookErr != nil && s.Outside == nil {
		return nil, hookErr
	}
	return &Host{
		Indexed: indexed, Webhook: hook, webhookErr: hookErr, Receipts: receipts.NewArchive(s.ReceiptDir(), c),
		Client: c, Namespace: namespace, Timing: s.Timing, Vault: vault, Connections: s.Connections(), SnapshotDir: s.SnapshotDir(),
		Installation: described.GetNamespaceInfo().GetId(), Programs: s.Config.Programs(), Policy: s.Config.Policy,
	}, nil
}

// Ping asks for a workflow that does not exist, which takes Temporal's database to answer.
func (h *Host) Ping(ctx context.Context) error {
	_, err := h.Client.DescribeWorkflowExecution(ctx, "slipway/ping", "")
	if _, answered := errors.AsType[*serviceerror.NotFound](err); answered {
		return nil
	}
	return err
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
		// A task that finds no poller waiting is written to the database first.
		MaxConcurrentWorkflowTaskPollers: 8,
		WorkerStopTimeout:                5 * time.Second,
		DisableRegistrationAliasing:      true,
	}
}

// Start runs a worker on a task queue.
func (h *Host) Start(queue string, options sdkworker.Options) (sdkworker.Worker, error) {
	if h.webhookErr != nil {
		return nil, h.webhookErr
	}
	w := sdkworker.New(h.Client, queue, options)
	if !options.DisableWorkflowWorker {
		workflows.Register(w, run.Env{
			Installation: h.Installation, Indexed: h.Indexed, Webhook: h.Webhook != nil, Timing: h.Timing,
			Pins: h.Connections.Pins, Searched: h.Connections.Searched, Names: h.Connections.Names,
			Approval: h.Policy.RequireApproval, Budgets: h.Connections.Budgets,
		})
	}

	env := &task.Env{Timing: h.Timing, Vault: h.Vault, SnapshotDir: h.SnapshotDir, Connections: maps.Clone(h.Connections.Open)}
	env.Connections[api.PinKey(runs.System, api.DefaultConnection)] = &runs.Client{Temporal: h.Client}
	runs.Tasks.Register(w, env)
	w.RegisterActivityWithOptions(h.Webhook.Send, activity.RegisterOptions{Name: webhook.Activity})
	w.RegisterActivityWithOptions(h.Receipts.Keep, activity.RegisterOptions{Name: run.ReceiptActivity})
	env.Connections[api.PinKey(checks.System, api.DefaultConnection)] = h.Programs
	checks.Tasks.Register(w, env)
	for _, system := range systems {
		system.register(w, env)
	}
	if err := w.Start(); err != nil {
		return nil, fmt.Errorf("start a worker: %w", err)
	}
	return w, nil
}
