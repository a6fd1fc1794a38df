package plan

import (
	"cmp"
	"context"
	"slices"

	"go.temporal.io/sdk/activity"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/budget"
)

// sortRoll puts the rows of a roll in their order, and stores them so. It leaves those of any other fleet as they are.
func (p *planner) sortRoll(ctx context.Context, pages [][]*row, prefix string) (_ [][]*row, stored api.Pages, err error) {
	rows := slices.Concat(pages...)
	if !slices.ContainsFunc(rows, func(r *row) bool { return r.Turn != nil }) {
		return pages, stored, nil
	}
	turn := func(r *row) budget.Turn { return *cmp.Or(r.Turn, &budget.Turn{}) }
	slices.SortStableFunc(rows, func(a, b *row) int { return budget.Compare(turn(a), turn(b)) })
	var list api.Inventory
	for _, r := range rows {
		// The window gives these to each row again.
		r.input.Common().DryRun, r.input.Common().Connection = false, ""
		list.Add(r.input)
		list.Lines = append(list.Lines, r.Line)
	}
	paged, err := list.Paginate()
	if err != nil {
		return nil, stored, err
	}
	pages, stored = nil, api.Pages{Prefix: prefix, Count: len(paged), Action: p.Pages.Action}
	for n, page := range paged {
		if err := p.temporal.Store(ctx, activity.GetInfo(ctx).TaskQueue, runs.Page{ID: stored.ID(n), Rows: page}); err != nil {
			return nil, stored, err
		}
		pages, rows = append(pages, rows[:len(page.Lines)]), rows[len(page.Lines):]
	}
	return pages, stored, nil
}
