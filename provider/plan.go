package provider

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
)

// plannedRun is an entry of a resource's `plan`. An attribute is all that OpenTofu carries
// from a plan to the apply of a create or an update, and it stops if the apply plans another value.
type plannedRun struct {
	Run   string   `tfsdk:"run"`
	Hash  string   `tfsdk:"hash"`
	Steps []string `tfsdk:"steps"`
}

// plan has an entry for each request that has steps.
type plan []plannedRun

var planAttribute = schema.ListNestedAttribute{
	Computed: true, Description: "The runs that the apply will make. A refresh empties it.",
	NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
		"run":   schema.StringAttribute{Computed: true, Description: "The run's ID, for `slipway status`."},
		"hash":  schema.StringAttribute{Computed: true, Description: "The hash of its plan. The apply approves no other."},
		"steps": schema.ListAttribute{Computed: true, ElementType: types.StringType, Description: "Its steps, with the irreversible ones marked."},
	}},
}

var (
	planEntryType = planAttribute.NestedObject.Type()
	noPlan        = types.ListNull(planEntryType)
)

func (p plan) value(ctx context.Context, diags *diag.Diagnostics) types.List {
	value, problems := types.ListValueFrom(ctx, planEntryType, p)
	diags.Append(problems...)
	return value
}

func planOf(ctx context.Context, value types.List, diags *diag.Diagnostics) (p plan) {
	diags.Append(value.ElementsAs(ctx, &p, false)...)
	return p
}

// hashOf is empty for a request that the plan found nothing to do for.
func (p plan) hashOf(in api.Input) string {
	if i := slices.IndexFunc(p, func(planned plannedRun) bool { return planned.Run == api.RunID(in) }); i >= 0 {
		return p[i].Hash
	}
	return ""
}

// plan makes a dry run of each request. One whose run is open keeps that run's plan, which the apply carries on with.
func (s *site) plan(ctx context.Context, diags *diag.Diagnostics, requests ...api.Input) (p plan, err error) {
	for _, in := range requests {
		latest, err := s.latest(ctx, in)
		var report api.Report
		switch open := latest != nil && latest.Open; {
		case err != nil:
		case open && latest.Outcome == api.Stuck:
			err = unfinished{latest.Report}
		case open && latest.PlanHash != "":
			report = latest.Report
			diags.AddWarning("Run "+report.ID+" is still open", "The apply carries on with it.")
		default:
			report, err = s.dryRun(ctx, in)
		}
		if err != nil {
			return nil, err
		}
		warn(diags, "the plan for "+api.RunID(in), report.Warnings)
		if len(report.Steps) > 0 {
			p = append(p, plannedRun{Run: api.RunID(in), Hash: report.PlanHash, Steps: linesOf(report.Steps)})
		}
	}
	return p, nil
}

func (s *site) latest(ctx context.Context, in api.Input) (*client.Status, error) {
	session, err := s.session()
	if err != nil {
		return nil, err
	}
	return session.Runs.Latest(ctx, in)
}

func (s *site) isOpen(ctx context.Context, in api.Input) (bool, error) {
	latest, err := s.latest(ctx, in)
	return latest != nil && latest.Open, err
}

func (s *site) dryRun(ctx context.Context, in api.Input) (api.Report, error) {
	in.Common().DryRun = true
	defer func() { in.Common().DryRun = false }()
	return s.carryOut(ctx, in, client.StartOptions{}, "")
}

func linesOf(steps []api.Step) (lines []string) {
	for i, step := range steps {
		line := fmt.Sprintf("%d. %s", i+1, step.Summary)
		if step.Irreversible {
			line += " (IRREVERSIBLE)"
		}
		lines = append(lines, line)
		for _, detail := range step.Details {
			lines = append(lines, "     "+detail)
		}
	}
	return lines
}

// leaveToApply is the plan of a resource with values that are not known yet.
func leaveToApply(diags *diag.Diagnostics) types.List {
	diags.AddWarning("slipway's steps are known only in the apply",
		"Some of this resource's values are not known yet. To read the steps first, apply what they come from with -target.")
	return types.ListUnknown(planEntryType)
}

// errUnseen refuses a change that would give up data, or restart a cluster, by steps that no plan has shown.
func errUnseen(change string) error {
	return api.Errorf(api.InvalidInput, "%s cannot be planned while other values of the resource are not known", change).
		WithHint("apply what they come from first, with -target")
}
