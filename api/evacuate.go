package api

import (
	"fmt"
	"slices"
	"strings"
)

// Error types of a decommission that reaches into clusters.
const (
	// NodeUnproven means that a cluster has a node which may be the machine, but nothing proves it or rules it out.
	NodeUnproven ErrorType = "NodeUnproven"
	// CheckMissing means that the machine hosts a CSI node plugin, and the worker has no before_erase check.
	CheckMissing ErrorType = "CheckMissing"
	// CheckFailed means that a before_erase check did not pass.
	CheckFailed ErrorType = "CheckFailed"
)

// Evacuation says how a machine is taken out of the clusters that it is in. It may be written as `true`.
type Evacuation struct {
	Node string `json:"node,omitempty" jsonschema:"The machine's node, by its name or Nomad ID, where no UUID, MAC or address proves which it is."`
	DrainOptions
	ScaleDownOptions
}

// On reports whether an evacuation is asked for. e may be nil.
func (e *Evacuation) On() bool { return e != nil }

// SetShorthand takes true.
func (*Evacuation) SetShorthand(text string) error {
	if !slices.Contains([]string{"true", "yes", "on", "y", "1"}, strings.ToLower(text)) {
		return fmt.Errorf("%q is neither true, false nor an object of options; to name the node, write {node: NAME}", text)
	}
	return nil
}

func (e *Evacuation) validate(problems *Problems) {
	if e.Node != "" {
		checkNomadName(problems, "evacuate.node", e.Node)
	}
	if e.KeepSystemJobs {
		problems.Addf("evacuate.keep_system_jobs", "a decommissioned machine cannot keep its system jobs; remove this field")
	}
}

// Evacuated is what became of a machine's nodes.
type Evacuated struct {
	Nomad    []*DrainNodeOutput `json:"nomad,omitempty"`
	Clusters []*ClusterOutput   `json:"clusters,omitempty"`
	// ChecksPassed names the before_erase checks that passed.
	ChecksPassed []string `json:"checks_passed,omitempty"`
}

// CheckStage says which of its two runs a before_erase check is in.
type CheckStage string

// The stages, in order.
const (
	// StagePlan is before anything has changed, in a dry run too.
	StagePlan CheckStage = "plan"
	// StageErase is after the drain, and before the point of no return.
	StageErase CheckStage = "erase"
)

// MachineFacts is what a before_erase check reads on its standard input.
type MachineFacts struct {
	Stage        CheckStage    `json:"stage"`
	SystemID     string        `json:"system_id"`
	Hostname     string        `json:"hostname"`
	HardwareUUID string        `json:"hardware_uuid"`
	Zone         string        `json:"zone"`
	Pool         string        `json:"pool"`
	Tags         []string      `json:"tags"`
	MACs         []MAC         `json:"macs"`
	Addresses    []string      `json:"addresses"`
	Disks        []DiskReceipt `json:"disks"`
	Erase        Erase         `json:"erase"`
	Nodes        []NodeFacts   `json:"nodes"`
}

// NodeFacts is one of a machine's nodes.
type NodeFacts struct {
	// System is "nomad" or "talos".
	System     string `json:"system"`
	Connection string `json:"connection"`
	Name       string `json:"name"`
	// ID is a Nomad client's.
	ID string `json:"id,omitempty"`
	// CSIPlugins are the CSI node plugins that it hosts.
	CSIPlugins []string `json:"csi_plugins,omitempty"`
}
