package inventory

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/session"
)

// Temporal is the System of an Unreachable for the runs.
const Temporal = "temporal"

const maxRuns = 20

// Detail is what `slipway machine show --json` prints. For a node whose machine is not known, Machine has only Nodes, and there is no Hardware.
type Detail struct {
	Machine
	Hardware    *maas.Hardware `json:"hardware,omitempty"`
	Workloads   []Placed       `json:"workloads"`
	Volumes     []Placed       `json:"volumes"`
	Runs        []Run          `json:"runs"`
	Unreachable []Unreachable  `json:"unreachable"`
}

// Placed is a pod, an allocation or a volume, on a node.
type Placed struct {
	System string `json:"system"`
	Node   string `json:"node"`
	Name   string `json:"name"`
}

// Run is a run that was about a machine or one of its nodes.
type Run struct {
	ID       string      `json:"id"`
	Workflow string      `json:"workflow"`
	Outcome  api.Outcome `json:"outcome,omitempty"`
	Open     bool        `json:"open"`
	Started  time.Time   `json:"started"`
	api.People
}

// Incomplete is an error if a system could not be asked.
func (d *Detail) Incomplete() error { return incomplete(d.Unreachable) }

// Show finds a machine by hostname, system ID, MAC, or chassis or disk serial, or else a node by its name or ID. AddRuns completes it.
func (r *Reader) Show(ctx context.Context, name string) (*Detail, error) {
	if name = strings.TrimSpace(name); name == "" {
		return nil, api.Errorf(api.InvalidInput, "the name is empty; give a hostname, a system ID, a MAC or a serial")
	}
	if err := r.RequireAny(); err != nil {
		return nil, err
	}
	var miss atomic.Pointer[api.Error]
	site := r.Survey(ctx, func(c *maas.Client, ctx context.Context) ([]maas.Record, error) {
		records, err := c.RecordsNamed(ctx, name)
		if api.IsType(err, api.NotFound) || api.IsType(err, api.MachineConflict) {
			miss.Store(api.AsError(err))
			return c.RecordsWithSerial(ctx, name)
		}
		return records, err
	})
	d := &Detail{Workloads: []Placed{}, Volumes: []Placed{}, Runs: []Run{}, Unreachable: append([]Unreachable{}, site.Unreachable...)}
	var nodes []*topology.Node
	switch len(site.Hosts) {
	case 0:
		if nodes = site.nodesNamed(name); len(nodes) == 0 {
			return nil, site.errMissing(name, miss.Load())
		}
		d.Tags, d.Addresses = []string{}, []string{}
		for _, node := range nodes {
			d.Nodes = append(d.Nodes, nodeOf(node))
		}
	case 1:
		d.Machine, d.Hardware = site.Hosts[0].machine(), &site.Hosts[0].Hardware
		for _, found := range site.Hosts[0].Nodes.Of(topology.Proven) {
			nodes = append(nodes, found.Node)
		}
	default:
		var labels []string
		for _, host := range site.Hosts {
			labels = append(labels, host.Label()+" of connection "+host.Connection)
		}
		return nil, api.Errorf(api.MachineConflict, "%s could mean %s", name, text.Few(labels, 5)).WithHint("name the machine by its system ID")
	}
	for _, node := range nodes {
		r.addWork(ctx, d, node)
	}
	return d, ctx.Err()
}

func (s *Site) nodesNamed(name string) (nodes []*topology.Node) {
	for _, cluster := range s.Clusters {
		for _, node := range cluster.Nodes {
			if node.AnswersTo(name) {
				nodes = append(nodes, node)
			}
		}
	}
	return nodes
}

// errMissing is NotFound only if every system has answered. miss is what a MAAS said of the name, if one did.
func (s *Site) errMissing(name string, miss *api.Error) error {
	switch {
	case len(s.Unreachable) > 0:
		u := s.Unreachable[0]
		return api.Errorf(api.SystemUnavailable, "%s was not found, but %s could not be asked: %s", name, u.Name(), u.Error.Message).
			WithHint("`slipway doctor` checks each connection")
	case miss == nil:
		return api.Errorf(api.NotFound, "no cluster has a node %s, and no connection has a MAAS", name).WithHint("`slipway machine list` shows the nodes")
	case miss.Type == api.NotFound:
		return miss.WithHint("no serial and no node has that name either; `slipway list --resource %s` finds the runs of a machine that is gone", text.Shell(name))
	default:
		return miss
	}
}

func (r *Reader) addWork(ctx context.Context, d *Detail, seen *topology.Node) {
	system, connection := kube.System, seen.Cluster.Connection
	if seen.Cluster.System == nomad.System {
		system = nomad.System
	} else if seen.Cluster.Lacks == kube.System {
		return
	}
	var workloads, volumes []string
	if failure := r.Ask(ctx, func(ctx context.Context) (err error) {
		if system == nomad.System {
			workloads, volumes, err = Client[*nomad.Client](r, system, connection).Running(ctx, nomad.NodeRef{ID: seen.ID, Name: seen.Name})
		} else {
			workloads, volumes, err = Client[*kube.Client](r, system, connection).Running(ctx, seen.Name, controlPlanes(seen.Cluster))
		}
		return err
	}); failure != nil {
		d.Unreachable = append(d.Unreachable, Unreachable{system, connection, failure})
	}
	for _, name := range workloads {
		d.Workloads = append(d.Workloads, Placed{nodeOf(seen).System, seen.Name, name})
	}
	for _, name := range volumes {
		d.Volumes = append(d.Volumes, Placed{nodeOf(seen).System, seen.Name, name})
	}
}

func controlPlanes(cluster *topology.Cluster) (addresses []string) {
	for _, node := range cluster.Nodes {
		if node.ControlPlane && node.Alive {
			addresses = append(addresses, node.Addresses...)
		}
	}
	return addresses
}

// AddRuns adds the latest runs that Temporal keeps, the open ones first, and leaves out dry runs.
func (d *Detail) AddRuns(ctx context.Context, in *session.Session) {
	var names []string
	if d.SystemID != "" {
		names = []string{d.Hostname, d.SystemID}
	}
	for _, node := range d.Nodes {
		if node.Match != Doubtful {
			names = append(names, node.Name)
		}
	}
	for info, err := range in.Search(ctx, worker.Filter{Resources: names}) {
		if err != nil {
			d.WithoutRuns(err)
		}
		if err != nil || len(d.Runs) == maxRuns {
			return
		}
		s := client.StatusOf(info)
		if s.Open {
			// The index lags.
			if fresh, err := in.Runs.Describe(ctx, s.ID, s.RunID); err == nil {
				s = fresh
			}
		}
		if s.Outcome != api.Planned {
			d.Runs = append(d.Runs, Run{ID: s.ID, Workflow: s.Workflow, Outcome: s.Outcome, Open: s.Open, Started: s.Started, People: s.People})
		}
	}
}

// WithoutRuns records why Temporal could not be asked.
func (d *Detail) WithoutRuns(why error) {
	d.Unreachable = append(d.Unreachable, Unreachable{System: Temporal, Error: api.AsError(why)})
}
