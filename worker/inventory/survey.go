package inventory

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Site is one look at every system.
type Site struct {
	// Hosts are by connection and hostname.
	Hosts       []*Host
	Clusters    []*Cluster
	Unreachable []Unreachable
	// AllMachines is true if there is a MAAS, and each gave its machines. Only then can a node be said to have none.
	AllMachines bool
}

// Host is a machine in MAAS, with the nodes that are or may be it.
type Host struct {
	maas.Record
	Connection string
	Nodes      topology.Findings
}

// Cluster is a scheduler that answered.
type Cluster struct {
	*topology.Cluster
	// Etcd has no members unless Talos listed them.
	Etcd talos.Etcd
	// Partial is true if only one of its Talos and its Kubernetes answered, so that its nodes may lack the marks to match by.
	Partial bool
}

// Fetch reads machines from one MAAS, as (*maas.Client).Records does.
type Fetch func(*maas.Client, context.Context) ([]maas.Record, error)

// Survey asks all the systems side by side, and matches the machines that fetch returns with the nodes.
func (r *Reader) Survey(ctx context.Context, fetch Fetch) *Site {
	direct := r.directly(ctx)
	all := run.Reader(r.Connections.All(), direct, time.Now())
	sites, sources := find.Connections(all, maas.System), find.Sources(all)
	parts := make([]Site, len(sites)+len(sources))
	var asking sync.WaitGroup
	for i, connection := range sites {
		asking.Go(func() { parts[i] = r.askMAAS(ctx, connection, fetch) })
	}
	for i, source := range sources {
		asking.Go(func() { parts[len(sites)+i] = r.askCluster(direct, source) })
	}
	asking.Wait()

	site := &Site{Unreachable: r.broken()}
	for _, part := range parts {
		site.Hosts, site.Clusters = append(site.Hosts, part.Hosts...), append(site.Clusters, part.Clusters...)
		site.Unreachable = append(site.Unreachable, part.Unreachable...)
	}
	site.AllMachines = len(sites) > 0 && !slices.ContainsFunc(site.Unreachable, func(u Unreachable) bool { return u.System == maas.System })
	site.match()
	return site
}

func (s *Site) match() {
	clusters := make([]*topology.Cluster, len(s.Clusters))
	for i, cluster := range s.Clusters {
		clusters[i] = cluster.Cluster
	}
	index := topology.NewIndex(clusters)
	for _, host := range s.Hosts {
		host.Nodes = index.Match(host.Marks, "")
	}
}

func (r *Reader) askMAAS(ctx context.Context, connection string, fetch Fetch) (part Site) {
	var records []maas.Record
	if failure := r.Ask(ctx, func(ctx context.Context) (err error) {
		records, err = fetch(Client[*maas.Client](r, maas.System, connection), ctx)
		return err
	}); failure != nil {
		part.Unreachable = []Unreachable{{maas.System, connection, failure}}
	}
	for _, record := range records {
		part.Hosts = append(part.Hosts, &Host{Record: record, Connection: connection})
	}
	return part
}

// askCluster asks each of Talos and Kubernetes alone if they fail together, to show what the other knows and to blame the right one.
func (r *Reader) askCluster(direct task.Direct, source find.Source) (part Site) {
	survey := func(pins api.Pins) *Cluster {
		seen, etcd := source.Survey(run.Reader(pins, direct, time.Now()))
		lacking := api.PinKey(seen.Lacks, source.Connection)
		return &Cluster{seen, etcd, r.Connections.Open[lacking] != nil || r.Connections.Broken[lacking] != nil}
	}
	blame := func(system string, trouble error) {
		part.Unreachable = append(part.Unreachable, Unreachable{system, source.Connection, api.AsError(trouble)})
	}
	pins := r.Connections.All()
	whole := survey(pins)
	switch {
	case whole.Trouble == nil:
		return Site{Clusters: []*Cluster{whole}}
	case whole.Lacks == talos.System:
		blame(kube.System, whole.Trouble)
		return part
	case whole.Lacks == kube.System || source.System != talos.System:
		blame(source.System, whole.Trouble)
		return part
	}
	var best *Cluster
	for _, system := range []string{talos.System, kube.System} {
		key := api.PinKey(system, source.Connection)
		if half := survey(api.Pins{key: pins[key]}); half.Trouble != nil {
			blame(system, half.Trouble)
		} else {
			best = cmp.Or(best, half)
		}
	}
	if len(part.Unreachable) == 0 {
		blame(source.System, whole.Trouble)
	}
	if best != nil {
		part.Clusters = []*Cluster{best}
	}
	return part
}
