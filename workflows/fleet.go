package workflows

import (
	"encoding/json"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/evacuation"
	"github.com/slipway-dev/slipway/workflows/fleet"
	"github.com/slipway-dev/slipway/workflows/fleet/plan"
	"github.com/slipway-dev/slipway/workflows/maintenance"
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
		Action: plan.Action{Workflow: Decommission, Together: evacuates, Removed: recordDeleted, LeftUndone: unerased},
		Verb:   "Decommission", Harm: "to be erased or removed", CheckTogether: fleet.OfRows(evacuation.CheckList),
	},
	fleet.Action{
		Action: plan.Action{Workflow: Maintain, Sites: []string{nomad.System, kube.System}, WorkOf: workOf},
		Verb:   "Maintain", Harm: "to have the disks overwritten", Pick: maintenance.Pick,
	},
)

func evacuates(row api.Row) bool { return row.(*api.DecommissionInput).Evacuate.On() }

func recordDeleted(report api.Report) bool {
	var receipt api.DecommissionOutput
	return json.Unmarshal(report.Output, &receipt) == nil && receipt.RecordDeleted
}

func unerased(report api.Report, row api.Row) string {
	var receipt api.DecommissionOutput
	if json.Unmarshal(report.Output, &receipt) == nil && receipt.EraseAsked == api.EraseNone && row.(*api.DecommissionInput).Erasure() != api.EraseNone {
		return "without erasing its disks"
	}
	return ""
}

func workOf(report api.Report) api.WorkDone {
	var output api.MaintainOutput
	_ = json.Unmarshal(report.Output, &output) // a run that was terminated has none
	return output.WorkDone
}
