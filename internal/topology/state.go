package topology

// State is how a node is doing, in one word.
type State string

// The states of a node.
const (
	Ready State = "ready"
	// Cordoned and Ineligible are Kubernetes's and Nomad's words for a working node that takes no new work.
	Cordoned   State = "cordoned"
	Ineligible State = "ineligible"
	Draining   State = "draining"
	// NotReady is a node that its scheduler cannot use, although its machine may be up.
	NotReady State = "not_ready"
	// Silent is a node that Kubernetes calls Ready, but whose Talos does not answer.
	Silent State = "silent"
	// Disconnected is a Nomad client that is still expected back, and Down a node that nothing hears from.
	Disconnected State = "disconnected"
	Down         State = "down"
	// Wiped is a node whose machine is in Talos's maintenance mode.
	Wiped State = "wiped"
)
