// Package find looks for nodes in every cluster that a run can reach.
package find

import (
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/node/nomadnode"
	"github.com/slipway-dev/slipway/workflows/node/talosnode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Systems are those that a machine is looked for in.
var Systems = []string{talos.System, kube.System, nomad.System}

// Open returns the steps' handle on a node that a survey has seen.
func Open(seen *topology.Node) node.Node {
	var opened node.Node = talosnode.Open(seen)
	switch {
	case seen.Cluster.System == nomad.System:
		opened = nomadnode.Open(seen)
	case seen.Plain:
		opened = talosnode.OpenPlain(seen)
	}
	return node.OnConnection(seen.Cluster.Connection, opened)
}

// AnyCluster reports whether the run has a cluster to look in.
func AnyCluster(r *run.Run) bool { return len(Connections(r, Systems...)) > 0 }

// Site is the clusters of all connections.
type Site struct {
	Clusters []*topology.Cluster
	// Talos has the whole survey of each Talos cluster, by connection.
	Talos map[string]*talosnode.Cluster
}

// Survey asks each cluster, and stops after the first that has Trouble. Given a machine, it looks
// closely only at the nodes that may be that machine or answer to the name; given none, at all.
func Survey(r *run.Run, machine identity.Marks, named string) Site {
	site := Site{Talos: map[string]*talosnode.Cluster{}}
	for _, name := range Connections(r, nomad.System) {
		if !site.add(surveyNomad(r.On(name), name, nomad.HostQuery{Like: machine, Named: named})) {
			return site
		}
	}
	for _, name := range Connections(r, talosnode.Systems...) {
		cluster := site.surveyTalos(r.On(name), name, machine)
		if cluster.Trouble == nil && coveredElsewhere(r, cluster) {
			continue
		}
		if !site.add(cluster) {
			break
		}
	}
	return site
}

func (s *Site) add(cluster *topology.Cluster) (answered bool) {
	s.Clusters = append(s.Clusters, cluster)
	adoptNodes(cluster)
	if failure := api.AsError(cluster.Trouble); failure != nil && failure.Type != api.Cancelled {
		unasked := *failure
		unasked.Message = cluster.Label + " cannot be asked what runs on the machine: " + failure.Message
		cluster.Trouble = &unasked
	}
	return cluster.Trouble == nil
}

func adoptNodes(cluster *topology.Cluster) {
	for _, n := range cluster.Nodes {
		n.Cluster = cluster
	}
}

func surveyNomad(r *run.Run, connection string, query nomad.HostQuery) *topology.Cluster {
	cluster := &topology.Cluster{System: nomad.System, Connection: connection, Label: "Nomad at " + r.Pin(nomad.System)}
	cluster.Nodes, cluster.Trouble = nomadnode.List(r, query)
	return cluster
}

func (s *Site) surveyTalos(r *run.Run, connection string, machine identity.Marks) *topology.Cluster {
	cluster := &topology.Cluster{
		System: talos.System, Connection: connection, Label: fmt.Sprintf("the cluster of connection %q", connection), Lacks: talosnode.Lacks(r),
	}
	surveyed, err := talosnode.SurveyEither(r, talos.SurveyRequest{Probe: machine.Name == ""})
	if err != nil {
		cluster.Trouble = err
		return cluster
	}
	if surveyed.Name != "" {
		cluster.Name, cluster.Label = surveyed.Name, "Talos cluster "+surveyed.Name
	}
	s.Talos[connection] = surveyed
	cluster.Nodes, cluster.Trouble = surveyed.List(r, machine)
	return cluster
}

// coveredElsewhere is true for a connection with half of a cluster's settings, if another has both.
func coveredElsewhere(r *run.Run, cluster *topology.Cluster) bool {
	has := kube.System
	if cluster.Lacks == kube.System {
		has = talos.System
	}
	return cluster.Lacks != "" && slices.ContainsFunc(r.Connections(cluster.Lacks), func(other string) bool {
		return r.On(other).Pin(has) == r.On(cluster.Connection).Pin(has)
	})
}

// Connections lists those that have any of the systems. Where several lead to one cluster, the first stands for all.
func Connections(r *run.Run, systems ...string) (names []string) {
	var seen []string
	for _, system := range systems {
		for _, name := range r.Connections(system) {
			var pins string
			for _, system := range systems {
				pins += r.On(name).Pin(system) + " "
			}
			if !slices.Contains(seen, pins) {
				seen, names = append(seen, pins), append(names, name)
			}
		}
	}
	return names
}
