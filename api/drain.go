package api

import "time"

// DrainNodeWorkflow empties a Nomad client or a Kubernetes node without stranding its volumes.
const DrainNodeWorkflow = "DrainNode"

// The defaults of DrainNode. The timeout leaves room for the volumes after the deadline.
const (
	DefaultDrainDeadline = time.Hour
	DefaultDrainTimeout  = 2 * time.Hour
)

// Error types of DrainNode.
const (
	// AmbiguousNode means that several nodes answer to the name.
	AmbiguousNode ErrorType = "AmbiguousNode"
	// OnlyController means that the node runs a CSI plugin's only healthy controller.
	OnlyController ErrorType = "OnlyController"
	// NowhereToGo means that a service on the node cannot be placed on any other.
	NowhereToGo ErrorType = "NowhereToGo"
	// ForeignDrain means that someone else is draining the node.
	ForeignDrain ErrorType = "ForeignDrain"
	// NodeAlive means that a node to purge is not down, or came back after the purge.
	NodeAlive ErrorType = "NodeAlive"
)

// DrainOptions say how to drain a Nomad client.
type DrainOptions struct {
	Deadline            Duration `json:"deadline,omitempty" nonzero:"write 1s to stop everything at once or a long time to wait" jsonschema:"Stop whatever still runs after this long. The default is 1h."`
	KeepSystemJobs      bool     `json:"keep_system_jobs,omitempty" jsonschema:"Leave system jobs, such as CSI plugins, running."`
	AllowOnlyController bool     `json:"allow_only_controller,omitempty" jsonschema:"Drain even if the node runs a CSI plugin's only controller."`
	AllowUnplaced       bool     `json:"allow_unplaced,omitempty" jsonschema:"Drain even if services have nowhere else to go, and so stop."`
}

// DrainNodeInput is the input of DrainNode.
type DrainNodeInput struct {
	Node   string    `json:"node" jsonschema:"A Nomad client's name, its ID or the first 8 or more characters of that; or a Kubernetes node's name."`
	System Scheduler `json:"system,omitempty" jsonschema:"Look for the node only in nomad, or only in kubernetes; Nomad comes first if not given."`
	DrainOptions
	PodConsent
	Purge     bool `json:"purge,omitempty" jsonschema:"Remove the node from Nomad afterwards. It must be down."`
	MissingOK bool `json:"missing_ok,omitempty" jsonschema:"End unchanged if there is no such node."`
	Options
}

// Workflow returns DrainNodeWorkflow.
func (*DrainNodeInput) Workflow() string { return DrainNodeWorkflow }

// Subject is the node as it was named.
func (in *DrainNodeInput) Subject() string { return in.Node }

// Validate lists what is wrong with the input.
func (in *DrainNodeInput) Validate() (problems Problems) {
	checkNomadName(&problems, "node", in.Node)
	if in.Timeout == 0 && time.Duration(in.Deadline) >= DefaultDrainTimeout {
		problems.Addf("deadline", "the run would time out after %s, before this deadline; set a longer timeout too", DefaultDrainTimeout)
	}
	if in.Purge && in.KeepSystemJobs {
		problems.Addf("keep_system_jobs", "contradicts purge; remove one")
	}
	return problems
}

// DrainNodeOutput is the output of DrainNode.
type DrainNodeOutput struct {
	NodeID string `json:"node_id,omitempty"`
	Name   string `json:"name,omitempty"`
	Evictions
	// Evicted are the pods of a Kubernetes node.
	Evicted []string `json:"evicted,omitempty"`
	// Volumes are the CSI volumes that the node held, as namespace/ID.
	Volumes []string `json:"volumes,omitempty"`
	Purged  bool     `json:"purged,omitempty"`
	// MakeEligible is the command that puts the drained node back in service.
	MakeEligible string `json:"make_eligible,omitempty"`
}

// Evictions says what became of the work on a drained node.
type Evictions struct {
	// Moved are services with a replacement elsewhere, and Blocked those without one.
	Moved   []Eviction `json:"moved,omitempty"`
	Blocked []Eviction `json:"blocked,omitempty"`
	// CutShort are batch allocations that were stopped before they had finished.
	CutShort []Eviction `json:"cut_short,omitempty"`
}

// Eviction is one allocation that a drain stopped.
type Eviction struct {
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	// Allocation is its name, such as "web.app[0]".
	Allocation string `json:"allocation"`
	// To is the replacement's node, and Status the replacement's client status when the drain ended.
	To     string `json:"to,omitempty"`
	Status string `json:"status,omitempty"`
}
