package audit

import (
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/worker/inventory"
)

// etcd finds no risk in a cluster that was built with one or two control planes, while they are healthy.
func (n nodes) etcd() (found []suspect) {
	for _, cluster := range n.Clusters {
		if cluster.Etcd.Margin() < 0 && len(cluster.Etcd.Members) > 0 {
			found = append(found, quorumLost(cluster.Connection, cluster.Etcd.Sound()))
		}
		for _, member := range cluster.Etcd.DeadVoters() {
			dead := n.deadMember(cluster, member)
			found = append(found, dead)
			if cluster.Etcd.Margin() == 0 {
				found = append(found, suspect{Finding: Finding{QuorumAtRisk, "etcd", cluster.Connection, fmt.Sprintf(
					"%s loses etcd if one more control plane fails; bring %s back, or remove it and then add another", cluster.Label, member), dead.Fix}, locks: dead.locks})
			}
		}
	}
	return found
}

func (n nodes) deadMember(cluster *inventory.Cluster, member talos.Member) suspect {
	node := &topology.Node{Cluster: cluster.Cluster, State: topology.Down}
	node.Name, node.Addresses = member.Name, member.Addresses
	if i := slices.IndexFunc(cluster.Nodes, func(node *topology.Node) bool {
		return talos.SameName(node.Name, member.Name) || member.Name == "" && slices.Equal(node.Addresses, member.Addresses)
	}); i >= 0 {
		node = cluster.Nodes[i]
	}
	remedy, fix := "if its machine cannot be brought back, remove it", n.removal(node)
	switch up := !slices.Contains([]topology.State{topology.Down, topology.Silent, topology.Wiped}, node.State); {
	case cluster.Etcd.Margin() < 0:
		remedy, fix = "without quorum it cannot be removed, so bring it back", checkAgain
	case up && len(node.Addresses) > 0:
		remedy, fix = "its machine is up, and a reboot restarts its etcd", n.talosctl(cluster.Connection, "reboot", "--nodes", node.Addresses[0])
	}
	message := fmt.Sprintf("etcd member %s of %s is not healthy (%s); %s", member, cluster.Label, member.Why, remedy)
	return suspect{Finding{DeadMember, member.String(), cluster.Connection, message, fix}, member.ID, n.locksOf(node)}
}

func quorumLost(connection string, why error) suspect {
	return suspect{Finding: Finding{QuorumAtRisk, "etcd", connection, why.Error() + "; bring the control planes back, or restore etcd from a snapshot", checkAgain}}
}
