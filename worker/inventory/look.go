package inventory

import (
	"context"
	"maps"
	"time"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/node/talosnode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Look is one look at a connection's systems, for a caller that asks about one resource at a time.
// The questions of many goroutines are gathered into few requests, and none is asked twice: after a change, take a new one.
type Look struct {
	reader     *Reader
	connection string
	ctx        context.Context
	direct     task.Direct
}

// Look makes no call.
func (r *Reader) Look(ctx context.Context, connection string) *Look {
	ctx = maas.Batched(ctx, time.Now())
	return &Look{r, connection, ctx, task.Directly(task.Standalone(ctx, r.env), maas.System, func(error) {})}
}

// Sighting is an enrolled machine as it is now.
type Sighting struct {
	*maas.Sighting
	// MAAS is the site that has it, as a run is pinned to it.
	MAAS string
}

// MAAS returns the connection's site, as a run is pinned to it.
func (l *Look) MAAS() string {
	return l.reader.Connections.All()[api.PinKey(maas.System, l.connection)]
}

// SystemID resolves a hostname, a system ID or a MAC.
func (l *Look) SystemID(name string) (string, error) {
	handle, err := l.handle(maas.System)
	if err != nil {
		return "", err
	}
	row, err := run.Do(handle, maas.FindMachine, name)
	return row.SystemID, err
}

// Machine returns nil if MAAS says that there is no such machine. It compares the power settings if a type is given.
func (l *Look) Machine(systemID string, kind api.PowerType, parameters api.PowerParameters) (*Sighting, error) {
	if _, err := l.handle(maas.System); err != nil {
		return nil, err
	}
	var seen *maas.Sighting
	if failure := l.reader.Ask(l.ctx, func(ctx context.Context) (err error) {
		seen, err = Client[*maas.Client](l.reader, maas.System, l.connection).Sight(ctx, systemID, kind, parameters)
		return err
	}); failure != nil {
		return nil, failure
	}
	if seen == nil {
		return nil, nil
	}
	return &Sighting{seen, l.MAAS()}, nil
}

// Steps plans a valid request with its workflow's own code, and with no run. It is for
// a request that has no plain secret, and whose plan asks only the systems: not Temporal, nor a worker's checks.
func (l *Look) Steps(in api.Input) ([]api.Step, error) {
	workflow, _ := workflows.Named(in.Workflow())
	pins, err := l.reader.Connections.Searched(workflow.Searches(in))
	if err != nil {
		return nil, err
	}
	own, err := l.reader.Connections.Pins(workflow.Systems(in), workflow.AnyOf(in), in.Common().ConnectionName())
	if err != nil {
		return nil, err
	}
	maps.Copy(pins, own)
	preview := workflow.Preview(in, run.Basis{Pins: pins}, api.WorkDone{}, l.direct, time.Now())
	if preview.Error != nil {
		return nil, preview.Error
	}
	return preview.Steps, nil
}

// IsTrue reports whether a request is sure to have nothing to do. Where Steps cannot tell, it is false.
func (l *Look) IsTrue(in api.Input) bool {
	steps, err := l.Steps(in)
	return err == nil && len(steps) == 0
}

// Member is a node of a Talos cluster.
type Member struct {
	*topology.Node
	// Version is that of its Talos, as its kubelet last reported it. It is empty if there is no Node.
	Version string
}

// Talos returns the name and the nodes of the connection's Talos cluster.
func (l *Look) Talos() (name string, members []Member, err error) {
	handle, err := l.handle(talosnode.Systems...)
	if err != nil {
		return "", nil, err
	}
	cluster, _ := find.Source{System: talos.System, Connection: l.connection}.Survey(handle)
	if cluster.Trouble != nil {
		return "", nil, cluster.Trouble
	}
	var via []string
	for _, node := range cluster.Nodes {
		if node.ControlPlane && node.Alive {
			via = append(via, node.Addresses...)
		}
	}
	listed, err := run.Do(handle, kube.Survey, via)
	if err != nil {
		return "", nil, err
	}
	if listed.Trouble != nil {
		return "", nil, listed.Trouble
	}
	versions := map[string]string{}
	for _, node := range listed.Nodes {
		versions[node.Name] = node.Talos
	}
	for _, node := range cluster.Nodes {
		members = append(members, Member{Node: node, Version: versions[node.Name]})
	}
	return cluster.Name, members, nil
}

// handle says how to set the systems up, if the connection lacks one.
func (l *Look) handle(systems ...string) (*run.Run, error) {
	pins, err := l.reader.Connections.Pins(systems, nil, l.connection)
	return run.Reader(pins, l.direct, time.Now()).On(l.connection), err
}
