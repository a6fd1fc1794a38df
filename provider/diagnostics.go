package provider

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// unfinished is a run that has not made its request true.
type unfinished struct{ api.Report }

func (u unfinished) Error() string { return u.ID + ": " + string(u.Outcome) }

// namesOption finds a flag, or a field such as allow_dead, in a hint that was written for the command.
var namesOption = regexp.MustCompile(`\s--[a-z]|\ballow_[a-z]`)

const applyFirst = " A destroy uses what was last applied, so apply it first."

// optionsAt says where a manifest has the options of a workflow.
var optionsAt = map[string]string{
	api.DecommissionMachine: "an attribute under decommission, such as record_only = true or evacuate = {}." + applyFirst,
	api.DestroyCluster:      "an attribute under destroy." + applyFirst,
	api.ScaleUpCluster:      "an attribute under scale_up.",
	api.ScaleDownCluster:    "an attribute under scale_down.",
	api.RunFleet:            "an attribute under upgrade.",
}

func (u unfinished) describe() (summary string, lines []string) {
	id := text.Shell(u.ID)
	if u.Report.Error != nil {
		summary, lines = " ("+string(u.Report.Error.Type)+")", explain(u.Report.Error)
	}
	if u.Report.Error != nil && u.Report.Error.Type == api.IdentityMismatch && u.Workflow == api.UpdateMachine {
		// Its own hint is about a list's row.
		lines = []string{u.Report.Error.Message, "Hint: correct serial or pxe_mac_address; another machine needs a resource of its own"}
	}
	if causes := u.causesInFleet(); len(causes) > 0 {
		// The fleet's own hint is about a list and flags, which a manifest has not.
		lines = causes
	}
	if where := optionsAt[u.Workflow]; where != "" && namesOption.MatchString(strings.Join(lines, "\n")) {
		lines = append(lines, "Here an option is "+where)
	}
	for _, leftover := range u.Leftovers {
		lines = append(lines, "  left: "+leftover)
	}
	switch u.Outcome {
	case api.Invalid, api.Refused, api.Busy:
		return "slipway refuses this change" + summary, append(lines, "Nothing of it was done.")
	case api.RolledBack:
		return "The run was undone" + summary, append(lines, "For its report:", "  slipway status "+id)
	case api.Stuck:
		return "The run is stuck" + summary, append(lines,
			"Fix the cause and retry, or give up. Then run tofu again.", "  slipway retry "+id+"\n  slipway abandon "+id)
	default:
		return "The run did not finish" + summary, append(lines, "For what it has done:", "  slipway status "+id)
	}
}

// causesInFleet says why the nodes of a roll were refused, or have failed.
func (u unfinished) causesInFleet() (lines []string) {
	var fleet api.FleetOutput
	if u.Workflow != api.RunFleet || json.Unmarshal(u.Output, &fleet) != nil {
		return nil
	}
	for _, group := range fleet.Failures {
		lines = append(lines, fmt.Sprintf("%s (%s):", text.FewOf(group.Machines, group.Count), group.Error.Type))
		lines = append(lines, explain(&group.Error)...)
	}
	return lines
}

func explain(failure *api.Error) []string {
	if failure.Hint == "" {
		return []string{failure.Message}
	}
	return []string{failure.Message, "Hint: " + failure.Hint}
}

// failed reports an error, if there is one, and says whether the call has failed so far.
func failed(diags *diag.Diagnostics, err error) bool {
	if run, ended := errors.AsType[unfinished](err); ended {
		summary, lines := run.describe()
		diags.AddError(summary, strings.Join(lines, "\n"))
	} else if failure := api.AsError(err); failure != nil {
		diags.AddError(fmt.Sprintf("slipway cannot go on (%s)", failure.Type), strings.Join(explain(failure), "\n"))
	}
	return diags.HasError()
}

// warn takes a plan's or a run's name for the summary, since OpenTofu shows only one of the warnings that share theirs.
func warn(diags *diag.Diagnostics, of string, warnings []string) {
	if len(warnings) > 0 {
		diags.AddWarning("Warnings of "+of, strings.Join(warnings, "\n"))
	}
}

// indent keeps OpenTofu from wrapping the lines.
func indent(lines []string) string { return "  " + strings.Join(lines, "\n  ") }

func errNotAsPlanned(report api.Report) error {
	return api.Errorf(api.PlanChanged, "%s has a plan that tofu has not shown, so none of it was done:\n%s", report.ID, indent(linesOf(report.Steps))).
		WithHint("make a new plan; if the resource is tainted, `tofu untaint` it first")
}
