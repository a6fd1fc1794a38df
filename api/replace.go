package api

import (
	"net/netip"
	"strings"
)

// ReplaceNode is the workflow that swaps a Talos node for a spare.
const ReplaceNode = "ReplaceNode"

// ReplaceInput is the input of ReplaceNode. Its output is a ClusterOutput.
type ReplaceInput struct {
	Node   string `json:"node" jsonschema:"The node to remove, by name or IP address."`
	With   string `json:"with" jsonschema:"The IP address of the spare, which waits in maintenance mode."`
	Config Secret `json:"config" jsonschema:"The spare's machine config."`
	ScaleDownOptions
	AllowInstalled bool `json:"allow_installed,omitempty" jsonschema:"Go ahead although the spare keeps an installed Talos whose version, schematic or disk is not the config's."`
	MissingOK      bool `json:"missing_ok,omitempty" jsonschema:"Only add the spare, if the node is already out of the cluster."`
	Options
}

// Workflow returns ReplaceNode.
func (*ReplaceInput) Workflow() string { return ReplaceNode }

// Subject is the node to remove.
func (in *ReplaceInput) Subject() string { return strings.ToLower(in.Node) }

// Validate lists what is wrong with the input.
func (in *ReplaceInput) Validate() (problems Problems) {
	if _, err := netip.ParseAddr(in.Node); err != nil && !clusterNodeName.MatchString(in.Node) {
		problems.Addf("node", "must be the name or the IP address of the node to remove")
	}
	if _, err := netip.ParseAddr(in.With); err != nil {
		problems.Addf("with", "must be the spare's IP address without a port, such as 192.0.2.7")
	}
	if in.Config.IsZero() {
		problems.Addf("config", "is required: the spare's machine config")
	}
	return problems
}
