package audit

import (
	"fmt"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/inventory"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/run"
)

// nodes is a site as its nodes see it.
type nodes struct {
	*inventory.Site
	vendors
	// ties has the machines that each node is, was or may be.
	ties map[*topology.Node][]tie
}

type tie struct {
	host *inventory.Host
	topology.Finding
}

func newNodes(site *inventory.Site, settings *worker.Settings) nodes {
	n := nodes{site, vendors{settings}, map[*topology.Node][]tie{}}
	for _, host := range site.Hosts {
		for _, found := range host.Nodes {
			n.ties[found.Node] = append(n.ties[found.Node], tie{host, found})
		}
	}
	return n
}

// locksOf has those of its machine too, since work on a machine takes its node down.
func (n nodes) locksOf(node *topology.Node) []run.Lock {
	locks := find.Open(node).Locks()
	for _, t := range n.ties[node] {
		locks = append(locks, locksOf(t.host)...)
	}
	return locks
}

func (n nodes) about(kind Kind, node *topology.Node, message, fix string) suspect {
	return suspect{Finding{kind, node.Name, node.Cluster.Connection, fmt.Sprintf("%s %s", node, message), fix}, node.Cluster.System + node.ID, n.locksOf(node)}
}

func (n nodes) ghosts() (found []suspect) {
	for _, cluster := range n.Clusters {
		// Without Kubernetes there is only discovery, which lists a node for half an hour after its removal.
		if cluster.Partial || cluster.Lacks == kube.System {
			continue
		}
		for _, node := range cluster.Nodes {
			if why := n.whyGhost(node); why != "" {
				found = append(found, n.about(GhostNode, node, why, n.removal(node)))
			}
		}
	}
	return found
}

// whyGhost is "" for a node that works, and for one whose machine may only be off.
func (n nodes) whyGhost(node *topology.Node) string {
	unheard := node.State == topology.Down || node.State == topology.NotReady && node.Cluster.System == talos.System && (node.Plain || node.Cluster.Lacks != "")
	switch {
	case node.State == topology.Wiped:
		return "is still listed, but its machine has been wiped"
	case !unheard:
		return ""
	}
	var why string
	for _, t := range n.ties[node] {
		switch {
		case t.Proof == "" && (t.Contradicted || t.Kind == topology.Unmatched):
		case t.Kind == topology.Unmatched:
			why = "is left from an earlier installation on " + t.host.Label()
		case t.Kind == topology.Proven && t.host.Status == maas.Ready && t.host.PowerState == string(maas.Off):
			why = "is down, and its machine " + t.host.Label() + " is released and off"
		default:
			return ""
		}
	}
	if why == "" && n.AllMachines {
		return "is down, and MAAS has no machine that it could be"
	}
	return why
}

func (n nodes) removal(node *topology.Node) string {
	switch connection := node.Cluster.Connection; {
	case node.Cluster.System == nomad.System:
		return slipway(connection, "node", "drain", node.ID, "--purge")
	case node.Plain || node.Cluster.Lacks == talos.System:
		return n.kubectl(connection, "delete", "node", node.Name)
	case node.State == topology.Wiped:
		return slipway(connection, "cluster", "scale-down", node.Name)
	default:
		return slipway(connection, "cluster", "scale-down", node.Name, "--allow-dead")
	}
}

func (n nodes) outOfService() (found []suspect) {
	for _, cluster := range n.Clusters {
		for _, node := range cluster.Nodes {
			var fix string
			switch node.State {
			case topology.Cordoned:
				fix = n.kubectl(cluster.Connection, "uncordon", node.Name)
			case topology.Ineligible:
				fix = n.nomad(cluster.Connection, "node", "eligibility", "-enable", node.ID)
			default:
				continue
			}
			found = append(found, n.about(LeftOutOfService, node, "is "+string(node.State)+", so it takes no new work", fix))
		}
	}
	return found
}
