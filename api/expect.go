package api

// Expected is what else is known of a machine that an input names. A machine that differs in any of it is refused.
type Expected struct {
	Hostname string `json:"hostname,omitempty" jsonschema:"Its hostname."`
	SystemID string `json:"system_id,omitempty" jsonschema:"Its system ID in MAAS."`
	Serial   string `json:"serial,omitempty" jsonschema:"The serial of its chassis."`
	MAC      MAC    `json:"mac,omitempty" jsonschema:"Any of its MACs."`
}
