package runs

import "go.temporal.io/sdk/temporal"

// Hidden returns the search attributes of a workflow that is no run. Every Temporal has this attribute,
// and leaves such a workflow out of any list whose query does not name it, as the Web UI's first page does not.
func Hidden() temporal.SearchAttributes {
	return temporal.NewSearchAttributes(temporal.NewSearchAttributeKeyKeyword("TemporalNamespaceDivision").ValueSet("slipway"))
}
