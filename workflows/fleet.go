package workflows

import (
	"github.com/slipway-dev/slipway/workflows/fleet"
	"github.com/slipway-dev/slipway/workflows/fleet/plan"
)

// Fleet takes many machines through one of these workflows.
var Fleet = fleet.Define(
	fleet.Action{
		Action: plan.Action{Workflow: Enroll},
		Verb:   "Enroll", Harm: "to have the disks overwritten",
	},
	fleet.Action{
		Action: plan.Action{Workflow: Configure},
		Verb:   "Configure", Harm: "to have the configuration wiped",
	},
	fleet.Action{
		Action: plan.Action{Workflow: Decommission, Together: evacuates, RemovalStep: deleteRecordStep},
		Verb:   "Decommission", Harm: "to be erased or removed", CheckTogether: checkEvacuations,
	},
)
