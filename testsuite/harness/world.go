package harness

import (
	"context"
	"crypto/rand"
	"maps"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/secrets"
	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/engine"
)

const (
	// Phase is the length of a hardware phase in tests.
	Phase = 40 * time.Millisecond
	// Machines is the number of racked servers in a world.
	Machines = 6
	// Patience bounds every wait of a test. Only a failing test gets near it.
	Patience = 2 * time.Minute
)

// shortTiming makes faults quick to notice. A late call lands well within the settle time.
var shortTiming = map[string]string{
	"SLIPWAY_HEARTBEAT_TIMEOUT": "3s",
	"SLIPWAY_REQUEST_TIMEOUT":   "20s",
	"SLIPWAY_SETTLE_TIME":       "1s",
	"SLIPWAY_POLL_INTERVAL":     "30ms",
	"SLIPWAY_RETRY_INTERVAL":    "20ms",
}

const lateBy = 400 * time.Millisecond

// World is a sandbox, and a worker on a queue of its own that is connected to it.
// Change Env, Secrets and Interceptors before the first run.
type World struct {
	T testing.TB
	*sandbox.Sandbox
	Tap *wire.Tap
	// Secrets are values that no history, report or log may hold.
	Secrets      []string
	Interceptors []interceptor.WorkerInterceptor

	queue     string
	logsSince int
	trail     trail
	mu        sync.Mutex
	host      *worker.Host
	worker    sdkworker.Worker
	stopping  sync.WaitGroup
}

// New starts a sandbox with MAAS and the named systems.
func New(t testing.TB, systems ...string) *World {
	t.Helper()
	return NewWith(t, sandbox.Options{Systems: append(systems, "maas"), Phase: Phase, Machines: Machines})
}

// NewWith is New for a sandbox of another size or pace.
func NewWith(t testing.TB, options sandbox.Options) *World {
	t.Helper()
	options.Dir, options.Tap = t.TempDir(), &wire.Tap{LateBy: lateBy, Record: true}
	box, err := sandbox.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(box.Close)
	maps.Copy(box.Env, shortTiming)
	box.Env["SLIPWAY_STATE_DIR"] = shared.path
	box.Env["TEMPORAL_CONFIG_FILE"] = filepath.Join(options.Dir, "none.toml")

	w := &World{T: t, Sandbox: box, Tap: options.Tap, queue: "test-" + rand.Text(), logsSince: logs.Len()}
	w.Secrets = append(strings.Split(box.MAAS.AdminKey(), ":"), rack.BMCPassword)
	w.trail.stateDirs = map[string]bool{}
	t.Cleanup(w.handInSecrets)
	t.Cleanup(func() {
		w.StopWorker()
		w.stopping.Wait()
		if w.host != nil {
			w.host.Connections.Close()
		}
	})
	return w
}

// Client is a client of the shared engine.
func (w *World) Client() client.Client {
	c, err := sharedClient()
	require.NoError(w.T, err)
	return c
}

// Host is what the world's workers are made from.
func (w *World) Host() *worker.Host {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.host == nil {
		c := w.Client()
		env := maps.Clone(w.Env)
		settings, err := worker.Load(func(name string) string { return env[name] })
		require.NoError(w.T, err)
		w.host, err = worker.NewHost(context.Background(), settings, c, engine.Namespace)
		require.NoError(w.T, err)
	}
	return w.host
}

// Queue is the world's task queue.
func (w *World) Queue() string { return w.queue }

// StartWorker starts the world's worker, unless it is running.
func (w *World) StartWorker() {
	host := w.Host()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.worker != nil {
		return
	}
	options := host.Options()
	options.Interceptors, options.WorkerStopTimeout = w.Interceptors, 0
	// A loaded test machine can stall a workflow goroutine for longer than the default second.
	options.DeadlockDetectionTimeout = 30 * time.Second
	var err error
	w.worker, err = host.Start(w.queue, options)
	require.NoError(w.T, err)
}

// StopWorker stops the worker. It does not wait, so an activity may call it.
func (w *World) StopWorker() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.worker != nil {
		w.stopping.Go(w.worker.Stop)
		w.worker = nil
	}
}

// Secret plants a named secret in the worker's environment.
func (w *World) Secret(name, value string) api.Secret {
	w.Env[secrets.EnvPrefix+name] = value
	w.Secrets = append(w.Secrets, value)
	return api.Secret{Name: name}
}

// Seal plants a secret as the command line would pass it.
func (w *World) Seal(value string) api.Secret {
	settings, err := worker.Load(func(name string) string { return w.Env[name] })
	require.NoError(w.T, err)
	w.Client() // sets the shared state directory up
	vault, err := settings.Vault()
	require.NoError(w.T, err)
	sealed, err := vault.Seal(value)
	require.NoError(w.T, err)
	w.Secrets = append(w.Secrets, value)
	return sealed
}

// Writes lists the names of the calls that could have changed a system, from the nth call of any kind on.
func (w *World) Writes(since int) []string {
	var names []string
	for _, call := range w.Tap.Calls()[since:] {
		if call.Write {
			names = append(names, call.Name)
		}
	}
	return names
}

// Eventually waits until something holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(Patience); !holds(); time.Sleep(25 * time.Millisecond) {
		require.True(t, time.Now().Before(giveUp), "gave up waiting until %s", what)
	}
}
