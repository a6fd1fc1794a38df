package provider

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// unfinished is a run that has not made its request true.
type unfinished struct{ api.Report }

func (u unfinished) Error() string { return u.ID + ": " + string(u.Outcome) }

func (u unfinished) describe() (summary string, lines []string) {
	id := text.Shell(u.ID)
	if u.Report.Error != nil {
		summary, lines = " ("+string(u.Report.Error.Type)+")", explain(u.Report.Error)
	}
	if causes := u.causesInFleet(); len(causes) > 0 {
		// The fleet's own hint is about a list and flags, which a manifest has not.
		lines = causes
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
