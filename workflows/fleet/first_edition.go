package fleet

import (
	"slices"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/fleet/plan"
	"github.com/slipway-dev/slipway/workflows/run"
)

// A fleet of the first edition was approved as a list of names, and gave every row a run, in a dry run too.

// planByNames is Plan in such a fleet.
func (f *fleet) planByNames(r *run.Run, pages api.Pages) ([]run.Step, error) {
	rows, err := run.Do(r, f.planner.Survey, pages)
	if err != nil {
		return nil, err
	}
	f.begin(f.job(r, pages, rows), nil)
	if _, err := f.checkTogether(r, rows.Together); err != nil {
		return nil, err
	}
	var details run.Details
	if f.canaryStep {
		details.Add("machines", names(rows, f.state.Canary, rows.Total))
	} else {
		details.Add("machines", names(rows, 0, rows.Total))
	}
	details = append(details, f.effects(rows)...)
	details.Add("inventory", rows.Digest)
	steps := f.outline(rows, details, slices.ContainsFunc(rows.Effects, func(e plan.Effect) bool { return e.Irreversible }))
	if s := &f.state; f.in.DryRun {
		s.Parallel, s.Canary, s.MaxFailures = max(s.Parallel, api.DefaultParallel), 0, s.Total
	}
	return steps, nil
}

func (f *fleet) allRows(r *run.Run, n int) (rows []api.Row, err error) {
	page, err := run.Do(r, runs.ReadPage, f.state.Pages.ID(n))
	for _, member := range page.NamedRows() {
		rows = append(rows, member.Input)
	}
	return rows, err
}

// markDryRun is markSteps in a dry run that has a window.
func (f *fleet) markDryRun(d run.Delegating, running bool) {
	if !running && f.out.Counts[api.Unchanged] == f.out.Total {
		d.SetStates()
	}
}
