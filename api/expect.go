package api

// Expected is what else is known of a machine that an input names. A machine that differs in any of it is refused.
type Expected struct {
	Hostname string `json:"hostname,omitempty" jsonschema:"Its hostname."`
	SystemID string `json:"system_id,omitempty" jsonschema:"Its system ID in MAAS."`
	Serial   string `json:"serial,omitempty" jsonschema:"The serial of its chassis."`
	MAC      MAC    `json:"mac,omitempty" jsonschema:"Any of its MACs."`
}

// Target is the machine that a plan is for. An approval holds only while all of it stays the same.
type Target struct {
	SystemID string `json:"system_id,omitempty"`
	Hostname string `json:"hostname,omitempty"`
	Serial   string `json:"serial,omitempty"`
	// Status is empty where it may change by itself.
	Status string `json:"status,omitempty"`
	// Deployment tells one installation on the machine from the next. It is 0 if there has been none.
	Deployment int `json:"deployment,omitempty"`
	// Configuration is a digest of the layout that the machine has, in a plan that wipes it.
	Configuration string `json:"configuration,omitempty"`
	// Node is the ID that a scheduler knows the installation by, in a plan for a node.
	Node string `json:"node,omitempty"`
	// BMC is a digest of what its power settings switch, in a plan that has MAAS power it.
	BMC string `json:"bmc,omitempty"`
}
