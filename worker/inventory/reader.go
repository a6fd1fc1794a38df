// Package inventory says what is where: the machines of every MAAS, joined with the nodes of every cluster.
// It only reads, and needs no run and no worker. A system that cannot be asked is part of the answer, not an error.
package inventory

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/run"
)

const attempts = 3

// systems are those that hold machines or nodes.
var systems = append([]string{maas.System}, find.Systems...)

// Reader asks the systems of every connection. It is safe for concurrent use.
type Reader struct {
	Settings    *worker.Settings
	Connections *worker.Connections
	env         *task.Env
}

// NewReader makes no call. The connections stay the caller's to close.
func NewReader(settings *worker.Settings, connections *worker.Connections) (*Reader, error) {
	vault, err := settings.Vault()
	if err != nil {
		return nil, err
	}
	return &Reader{settings, connections, &task.Env{Timing: settings.Timing, Vault: vault, Connections: connections.Open}}, nil
}

// Unreachable is a system that could not be asked.
type Unreachable struct {
	System     string     `json:"system"`
	Connection string     `json:"connection,omitempty"`
	Error      *api.Error `json:"error"`
}

// Name is what `slipway doctor` calls the system.
func (u Unreachable) Name() string {
	return strings.TrimSuffix(api.PinKey(u.System, u.Connection), "/")
}

// Ask calls a system's client, with a few tries at a passing failure. Its error holds no secret.
func (r *Reader) Ask(ctx context.Context, call func(context.Context) error) *api.Error {
	ctx = task.Standalone(ctx, r.env)
	for attempt := 1; ; attempt++ {
		err := call(ctx)
		if err == nil || task.IsFinal(err) || attempt == attempts || ctx.Err() != nil {
			return task.Report(ctx, err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(r.env.Timing.Retry << (attempt - 1)):
		}
	}
}

// Handle lets the steps' own code read the systems, from one goroutine.
func (r *Reader) Handle(ctx context.Context) *run.Run {
	return run.Reader(r.Connections.All(), r.directly(ctx), time.Now())
}

// directly makes each read once, so it is one look at the systems.
func (r *Reader) directly(ctx context.Context) task.Direct {
	return task.Directly(task.Standalone(ctx, r.env), "", func(error) {})
}

// Client returns the client of a system that a connection has.
func Client[C task.Connection](r *Reader, system, connection string) C {
	return r.Connections.Open[api.PinKey(system, connection)].(C)
}

// broken lists the connections to machines or nodes whose settings cannot be used.
func (r *Reader) broken() (found []Unreachable) {
	for _, key := range slices.Sorted(maps.Keys(r.Connections.Broken)) {
		if system, connection, _ := strings.Cut(key, "/"); slices.Contains(systems, system) {
			found = append(found, Unreachable{system, connection, api.AsError(r.Connections.Broken[key])})
		}
	}
	return found
}

// RequireAny fails if no connection has machines or nodes, where an empty answer would mislead.
func (r *Reader) RequireAny() error {
	if pins, err := r.Connections.Searched(systems); err != nil || len(pins) > 0 {
		return nil
	}
	return api.Errorf(api.InvalidSettings, "no connection to MAAS, Nomad, Talos or Kubernetes is set up").
		WithHint("set MAAS_API_URL and MAAS_API_KEY, NOMAD_ADDR, TALOSCONFIG or KUBECONFIG; to rehearse without hardware, see `slipway sandbox`")
}
