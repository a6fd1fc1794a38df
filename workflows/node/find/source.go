package find

import (
	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows/node/talosnode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Source is a cluster that Survey would ask.
type Source struct{ System, Connection string }

// Sources lists the clusters, for a caller that asks them side by side and goes on past one that has Trouble.
func Sources(r *run.Run) (sources []Source) {
	for _, name := range Connections(r, nomad.System) {
		sources = append(sources, Source{nomad.System, name})
	}
	for _, name := range Connections(r, talosnode.Systems...) {
		if !coveredElsewhere(r, &topology.Cluster{Connection: name, Lacks: talosnode.Lacks(r.On(name))}) {
			sources = append(sources, Source{talos.System, name})
		}
	}
	return sources
}

// Survey looks at all the cluster's nodes. Only Talos has an etcd, whose members are probed.
func (s Source) Survey(r *run.Run) (cluster *topology.Cluster, etcd talos.Etcd) {
	site := Site{Talos: map[string]*talosnode.Cluster{}}
	if s.System == nomad.System {
		cluster = surveyNomad(r.On(s.Connection), s.Connection, nomad.HostQuery{})
	} else {
		cluster = site.surveyTalos(r.On(s.Connection), s.Connection, identity.Marks{})
	}
	if surveyed := site.Talos[s.Connection]; surveyed != nil {
		etcd = surveyed.Etcd
	}
	adoptNodes(cluster)
	return cluster, etcd
}
