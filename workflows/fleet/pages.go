package fleet

import (
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// pages returns where the rows are, and stores those that are in the input or in MAAS.
func (f *fleet) pages(r *run.Run) (api.Pages, error) {
	if f.in.Pages != nil {
		return *f.in.Pages, nil
	}
	paged, err := f.in.Paginate()
	if f.in.Select != nil {
		paged, err = f.pick(r)
	}
	if err != nil || len(paged) == 0 {
		return api.Pages{}, err
	}
	f.stored++
	pages := api.Pages{Prefix: fmt.Sprintf("fleet-page/%s/%d", r.Owner().Run, f.stored), Count: len(paged), Action: f.in.Action()}
	for i, page := range paged {
		if _, err := run.Do(r, runs.StorePage, runs.Page{ID: pages.ID(i), Rows: page}); err != nil {
			return pages, err
		}
	}
	if f.in.Select == nil {
		f.in.Pages = &pages // only a selection can change between two plans
	}
	return pages, nil
}

func (f *fleet) pick(r *run.Run) (pages []api.FleetPageInput, err error) {
	if f.action.Pick != nil {
		rows, err := f.action.Pick(r, *f.in.Select, f.in.Rows()[0])
		if err != nil {
			return nil, err
		}
		var picked api.Inventory
		for _, row := range rows {
			picked.Add(row)
		}
		return picked.Paginate()
	}
	for request := (maas.Picking{Selection: *f.in.Select}); ; {
		found, err := run.Do(r, maas.Pick, request)
		if err != nil {
			return nil, err
		}
		for picked := range slices.Chunk(found.Machines, api.PageRows) {
			pages = append(pages, api.FleetPageInput{Inventory: f.in.Inventory, Picked: picked})
		}
		if !found.More {
			break
		}
		request.After = found.Machines[len(found.Machines)-1].Hostname
	}
	if len(pages) == 0 {
		r.Warn("MAAS has no machine with %s", f.in.Select)
	}
	return pages, nil
}
