package workflows

import (
	"encoding/json"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/evacuation"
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
		Action: plan.Action{Workflow: Update, Harmless: true},
		Verb:   "Update",
	},
	fleet.Action{
		Action: plan.Action{Workflow: Deploy},
		Verb:   "Deploy", Harm: "to have the disks overwritten",
	},
	fleet.Action{
		Action: plan.Action{Workflow: Decommission, Together: evacuates, Removed: recordDeleted},
		Verb:   "Decommission", Harm: "to be erased or removed", CheckTogether: fleet.OfRows(evacuation.CheckList),
	},
)

func evacuates(row api.Row) bool { return row.(*api.DecommissionInput).Evacuate.On() }

func recordDeleted(report api.Report) bool {
	var receipt api.DecommissionOutput
	return json.Unmarshal(report.Output, &receipt) == nil && receipt.RecordDeleted
}
