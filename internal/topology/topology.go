// Package topology says which nodes of which clusters a machine is. It only compares: what to do about a doubt is the caller's choice.
package topology

import (
	"fmt"
	"strings"

	"github.com/slipway-dev/slipway/internal/identity"
)

// Cluster is one scheduler, as it was surveyed.
type Cluster struct {
	// System is "nomad" or "talos". Talos stands for its Kubernetes too.
	System, Connection string
	// Label is how messages call the cluster.
	Label string
	// Name is the one that a Talos cluster gives itself.
	Name string
	// Lacks names the system, of Talos and Kubernetes, that the connection has no settings for, if any.
	Lacks string
	// Trouble says why the cluster could not be asked. It then has no Nodes.
	Trouble error
	Nodes   []*Node
}

// Node is a scheduler's node, with what it knows of the machine beneath.
type Node struct {
	Cluster *Cluster
	identity.Marks
	// ID is set for a Nomad client.
	ID string
	// Alive is false for a node that does not answer, and TakesWork also for one that is out of service.
	Alive, TakesWork bool
	// State is for people, and for an audit.
	State State
	// Plain is true for a Kubernetes Node that does not run Talos.
	Plain, ControlPlane bool
	// CSIPlugins are those that have registered with its kubelet.
	CSIPlugins []string
}

func (n *Node) String() string {
	if n.ID != "" {
		return fmt.Sprintf("node %s (%.8s) of %s", n.Name, n.ID, n.Cluster.Label)
	}
	return "node " + n.Name + " of " + n.Cluster.Label
}

// Is reports whether two surveys have found the same node.
func (n *Node) Is(other *Node) bool {
	sameCluster := n.Cluster.Connection == other.Cluster.Connection && n.Cluster.System == other.Cluster.System
	return sameCluster && n.ID == other.ID && (n.ID != "" || n.Name == other.Name)
}

// shortID is how much of an ID Nomad prints.
const shortID = 8

// AnswersTo takes a name in any case, an ID, or the start of one.
func (n *Node) AnswersTo(name string) bool {
	byID := len(name) >= shortID && strings.HasPrefix(n.ID, strings.ToLower(name))
	return name != "" && (byID || strings.EqualFold(n.Name, name))
}

// Compare weighs whether the node runs on a machine.
func (n *Node) Compare(machine identity.Marks) identity.Match {
	match := identity.Compare(machine, n.Marks)
	// With no_host_uuid off, a Nomad client's ID is its hardware's.
	if match.Proof == "" && identity.HasUUID(machine) && identity.SameUUID(machine.UUID, n.ID) {
		return identity.Match{Proof: "hardware UUID " + n.ID}
	}
	return match
}
