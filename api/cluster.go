package api

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// The workflows that change the size of a Talos cluster.
const (
	ScaleDownCluster = "ScaleDownCluster"
	ScaleUpCluster   = "ScaleUpCluster"
	DestroyCluster   = "DestroyCluster"
)

// MaxClusterNodes is the most nodes that one input may name, which keeps a run's history small.
const MaxClusterNodes = 100

// Error types of the cluster workflows.
const (
	// ClusterMismatch means that the talosconfig, the kubeconfig, a machine config or confirm are not for one cluster.
	ClusterMismatch ErrorType = "ClusterMismatch"
	// IdentityMismatch means that an address or a name belongs to another machine than the one meant.
	IdentityMismatch ErrorType = "IdentityMismatch"
	// LastControlPlane means that no control plane would remain.
	LastControlPlane ErrorType = "LastControlPlane"
	// QuorumLost means that etcd has no quorum now.
	QuorumLost ErrorType = "QuorumLost"
	// QuorumAtRisk means that the change could cost etcd its quorum.
	QuorumAtRisk ErrorType = "QuorumAtRisk"
	// EtcdAlarm means that etcd has raised an alarm.
	EtcdAlarm ErrorType = "EtcdAlarm"
	// LeadershipNotMoved means that a control plane that is to leave is still etcd's leader.
	LeadershipNotMoved ErrorType = "LeadershipNotMoved"
	// SnapshotFailed means that no whole etcd snapshot could be saved.
	SnapshotFailed ErrorType = "SnapshotFailed"
	// MachineUnreachable means that a machine does not answer, or not directly.
	MachineUnreachable ErrorType = "MachineUnreachable"
	// MachineNotDead means that a machine which was to be treated as dead shows signs of life.
	MachineNotDead ErrorType = "MachineNotDead"
	// MachineBusy means that a machine is rebooting, upgrading or resetting.
	MachineBusy ErrorType = "MachineBusy"
	// UnmanagedPods means that a node runs pods that nothing would start again.
	UnmanagedPods ErrorType = "UnmanagedPods"
	// LocalData means that a node holds emptyDir volumes.
	LocalData ErrorType = "LocalData"
	// VolumeLoss means that a node holds a volume or a hostPath that the plan has not given up.
	VolumeLoss ErrorType = "VolumeLoss"
	// WipeNotConfirmed means that a machine did not come back from its reset in maintenance mode with its data gone.
	WipeNotConfirmed ErrorType = "WipeNotConfirmed"
	// NameTaken means that the cluster already has a member or a Node with a joiner's hostname or address.
	NameTaken ErrorType = "NameTaken"
)

// ScaleDownOptions say how nodes are taken out of a cluster.
type ScaleDownOptions struct {
	AllowDead            bool     `json:"allow_dead,omitempty" jsonschema:"State that any named node which does not answer is powered off. Its disk is not wiped."`
	AllowLocalData       bool     `json:"allow_local_data,omitempty" jsonschema:"Go ahead although emptyDir volumes will be lost."`
	AllowVolumeLoss      bool     `json:"allow_volume_loss,omitempty" jsonschema:"Give up the local persistent volumes and hostPath data that the plan lists."`
	AllowDegradedStorage bool     `json:"allow_degraded_storage,omitempty" jsonschema:"Do not wait for Longhorn or Rook to be healthy before each node."`
	AllowUnmanagedPods   bool     `json:"allow_unmanaged_pods,omitempty" jsonschema:"Go ahead although pods without a controller will be lost."`
	WipeTimeout          Duration `json:"wipe_timeout,omitempty" nonzero:"give a time such as 20m" jsonschema:"How long a machine may take to return in maintenance mode; 20m if not given."`
	ResetOptions
}

// ScaleDownInput is the input of ScaleDownCluster.
type ScaleDownInput struct {
	Nodes []string `json:"nodes" jsonschema:"The nodes to remove, each by name or IP address."`
	ScaleDownOptions
	MissingOK bool `json:"missing_ok,omitempty" jsonschema:"Skip nodes that are already out of the cluster."`
	Parallel  int  `json:"parallel,omitempty" nonzero:"write 1 for one at a time" jsonschema:"How many workers go at once; 3 if not given."`
	Options
}

// Workflow returns ScaleDownCluster.
func (*ScaleDownInput) Workflow() string { return ScaleDownCluster }

// Subject names the nodes.
func (in *ScaleDownInput) Subject() string { return clusterSubject(in.Nodes) }

// Validate lists what is wrong with the input.
func (in *ScaleDownInput) Validate() Problems {
	problems := validateClusterSize(len(in.Nodes), in.Parallel)
	for i, name := range in.Nodes {
		if _, err := netip.ParseAddr(name); err != nil && !clusterNodeName.MatchString(name) {
			problems.Addf(fmt.Sprintf("nodes[%d]", i), "%q is neither a node's name nor an IP address; give one node in each entry, without a port", name)
		}
	}
	return problems
}

// ScaleUpInput is the input of ScaleUpCluster.
type ScaleUpInput struct {
	Nodes          []Joiner `json:"nodes" jsonschema:"The machines to add, each waiting in maintenance mode."`
	Config         Secret   `json:"config,omitzero" jsonschema:"The machine config of the nodes that have none of their own."`
	Parallel       int      `json:"parallel,omitempty" nonzero:"write 1 for one at a time" jsonschema:"How many workers join at once; 3 if not given."`
	AllowInstalled bool     `json:"allow_installed,omitempty" jsonschema:"Go ahead although a machine keeps an installed Talos whose version, schematic or disk is not the config's."`
	Options
}

// Joiner is a machine to add. It may be written as its address alone.
type Joiner struct {
	Address string `json:"address" jsonschema:"The machine's IP address in maintenance mode."`
	Config  Secret `json:"config,omitzero" jsonschema:"Its machine config, such as the worker.yaml of talosctl gen config."`
}

// SetShorthand takes the address.
func (j *Joiner) SetShorthand(text string) error {
	j.Address = text
	return nil
}

// Workflow returns ScaleUpCluster.
func (*ScaleUpInput) Workflow() string { return ScaleUpCluster }

// Subject names the addresses.
func (in *ScaleUpInput) Subject() string {
	var addresses []string
	for _, node := range in.Nodes {
		addresses = append(addresses, node.Address)
	}
	return clusterSubject(addresses)
}

// Validate lists what is wrong with the input.
func (in *ScaleUpInput) Validate() Problems {
	problems := validateClusterSize(len(in.Nodes), in.Parallel)
	var seen []netip.Addr
	for i, node := range in.Nodes {
		field := fmt.Sprintf("nodes[%d]", i)
		address, err := netip.ParseAddr(node.Address)
		if err != nil {
			problems.Addf(field+".address", "must be an IP address without a port, such as 192.0.2.7")
		} else if slices.Contains(seen, address) {
			problems.Addf(field+".address", "%s is given twice; keep one", address)
		}
		seen = append(seen, address)
		if node.Config.IsZero() && in.Config.IsZero() {
			problems.Addf(field+".config", "is required, unless `config` gives one for all nodes")
		}
	}
	return problems
}

// DestroyInput is the input of DestroyCluster.
type DestroyInput struct {
	Confirm     string   `json:"confirm" jsonschema:"The cluster's name, to show that this is the one to destroy."`
	Nodes       []string `json:"nodes,omitempty" jsonschema:"IP addresses of further machines, if the cluster can no longer list them."`
	AllowDead   bool     `json:"allow_dead,omitempty" jsonschema:"Go ahead although some machines do not answer. Their disks are not wiped."`
	MissingOK   bool     `json:"missing_ok,omitempty" jsonschema:"Succeed if the cluster is already destroyed."`
	Parallel    int      `json:"parallel,omitempty" nonzero:"write 1 for one at a time" jsonschema:"How many workers are wiped at once; 10 if not given."`
	WipeTimeout Duration `json:"wipe_timeout,omitempty" nonzero:"give a time such as 20m" jsonschema:"How long a machine may take to return in maintenance mode; 20m if not given."`
	ResetOptions
	Options
}

// Workflow returns DestroyCluster.
func (*DestroyInput) Workflow() string { return DestroyCluster }

// Subject returns the cluster's name.
func (in *DestroyInput) Subject() string { return in.Confirm }

// Validate lists what is wrong with the input.
func (in *DestroyInput) Validate() Problems {
	problems := validateClusterSize(max(len(in.Nodes), 1), in.Parallel)
	if in.Confirm == "" {
		problems.Addf("confirm", "is required: the name of the cluster to destroy")
	}
	for i, address := range in.Nodes {
		if _, err := netip.ParseAddr(address); err != nil {
			problems.Addf(fmt.Sprintf("nodes[%d]", i), "%q must be an IP address without a port", address)
		}
	}
	return problems
}

var clusterNodeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$`)

func validateClusterSize(nodes, parallel int) Problems {
	var problems Problems
	if nodes == 0 {
		problems.Addf("nodes", "is required: name at least one")
	} else if nodes > MaxClusterNodes {
		problems.Addf("nodes", "has %d entries, but one run takes at most %d; split them", nodes, MaxClusterNodes)
	}
	if parallel < 0 {
		problems.Addf("parallel", "must be 1 or more")
	}
	return problems
}

func clusterSubject(nodes []string) string {
	names := strings.Fields(strings.ToLower(strings.Join(nodes, " ")))
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > 3 {
		return fmt.Sprintf("%s+%d", names[0], len(names)-1)
	}
	return strings.Join(names, "+")
}

// ClusterOutput is the output of the cluster workflows.
type ClusterOutput struct {
	Cluster   string         `json:"cluster,omitempty"`
	Nodes     []*ClusterNode `json:"nodes,omitempty"`
	Snapshots []EtcdSnapshot `json:"snapshots,omitempty"`
}

// ClusterNode is what became of one node.
type ClusterNode struct {
	Name         string           `json:"name"`
	Address      string           `json:"address,omitempty"`
	ControlPlane bool             `json:"control_plane,omitempty"`
	State        ClusterNodeState `json:"state"`
	// Wipe is empty until a reset may have been sent.
	Wipe Wipe `json:"wipe,omitempty"`
	// WipedDisks lists the data disks that were seen to be blank after the reset.
	WipedDisks []string `json:"wiped_disks,omitempty"`
	// Evicted lists the pods that were evicted, which no undo brings back.
	Evicted []string `json:"evicted,omitempty"`
}

// ClusterNodeState is how far a node has come.
type ClusterNodeState string

// The states of a node.
const (
	// ClusterNodePending is a node that the run has not finished.
	ClusterNodePending ClusterNodeState = "pending"
	ClusterNodeRemoved ClusterNodeState = "removed"
	// ClusterNodeAbsent was out of the cluster already.
	ClusterNodeAbsent ClusterNodeState = "absent"
	ClusterNodeJoined ClusterNodeState = "joined"
)

// Wipe is what is known of a machine's disk.
type Wipe string

// What can be known of a disk.
const (
	// WipeConfirmed means that the same hardware answered in maintenance mode, with its data partitions gone.
	WipeConfirmed Wipe = "confirmed"
	// WipeUnconfirmed means that it may or may not have been wiped.
	WipeUnconfirmed Wipe = "not_confirmed"
	// WipeSkipped means that the machine was not reset, so its disk still holds the cluster's secrets.
	WipeSkipped Wipe = "not_wiped"
)

// EtcdSnapshot is a saved snapshot of etcd. It holds every Kubernetes secret.
type EtcdSnapshot struct {
	// Host is where the worker that saved it ran.
	Host string `json:"host"`
	Path string `json:"path"`
	// SHA256 is the digest of the whole file.
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}
