package fleet

import (
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/fleet/plan"
	"github.com/slipway-dev/slipway/workflows/run"
)

// steps shows the machines' plans for approval. Their digest is among the details, and so in the plan's hash.
func (f *fleet) steps(found plan.Summary, losses []Loss) []run.Step {
	if f.state.Total == 0 {
		return nil
	}
	var details run.Details
	details.Add("from", f.in.Source)
	for _, kind := range found.Kinds {
		heading := kind.String() + ":"
		if kind.Count > 1 {
			heading = fmt.Sprintf("%d alike, such as %s: %s", kind.Count, kind.First[0], kind)
		}
		details = append(append(details, heading), indented(kind.Lines)...)
	}
	if found.OtherKinds > 0 {
		details = append(details, fmt.Sprintf("%d more with other plans, which the report has", found.OtherKinds))
	}
	if found.IrreversibleCount > 0 {
		details = append(details, text.Count(found.IrreversibleCount, f.noun())+" "+f.action.Harm+":")
		details = append(details, indented(found.Irreversible)...)
	}
	for _, loss := range losses {
		details.Add("lost for good with "+loss.Node, loss.Description)
	}
	if f.state.Rolls {
		details.Add("order", names(found.Changing, 0, f.state.Total))
	}
	details = append(details, f.effects(found.Changing)...)
	if n := found.Settled[api.Unchanged] - found.LeftAlone.Count; n > 0 {
		details.Add("nothing to do", text.Count(n, f.noun()))
	}
	details.Add("left alone, as done by an unfinished fleet", found.LeftAlone.String())
	for _, refusal := range found.Refusals {
		details.Add("skipped for "+string(refusal.Error.Type), text.FewOf(refusal.Machines, refusal.Count))
	}
	details.Add("inventory", found.List)
	details.Add("plans", found.Digest)
	return f.outline(found.Changing, details, found.IrreversibleCount > 0)
}

// effects counts what the rows ask for and allow, and says when the fleet gives up.
func (f *fleet) effects(rows plan.Survey) (details run.Details) {
	for _, effect := range rows.Effects {
		details.Add(effect.What, fmt.Sprintf("%d of %d", effect.Rows, rows.Total))
	}
	if f.state.MaxFailures < rows.Total {
		details.Add("start no more after", text.Count(f.state.MaxFailures, "failure"))
	}
	return details
}

// outline is the fleet's own steps: the canaries if there are others to follow, then the window.
func (f *fleet) outline(rows plan.Survey, details []string, irreversible bool) (steps []run.Step) {
	rest := rows.Total
	if f.canaryStep {
		rest -= f.state.Canary
		steps = append(steps, run.Step{
			Name: "canary", Irreversible: irreversible,
			Summary: fmt.Sprintf("%s %s first, and stop unless that ends well", f.action.Verb, names(rows, 0, f.state.Canary)),
		})
	}
	return append(steps, run.Step{
		Name: "machines", Details: details, Irreversible: irreversible,
		Summary: fmt.Sprintf("%s %s, %d at a time", f.action.Verb, text.Count(rest, f.noun()), min(f.state.Parallel, rest)),
	})
}

// names lists the machines from one row up to another, as far as the survey has them.
func names(rows plan.Survey, from, to int) string {
	if from >= len(rows.First) {
		return ""
	}
	return text.FewOf(rows.First[from:min(to, len(rows.First))], to-from)
}

func indented(lines []string) []string {
	lines = slices.Clone(lines)
	for i, line := range lines {
		lines[i] = "  " + line
	}
	return lines
}
