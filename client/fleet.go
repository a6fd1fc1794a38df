package client

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
)

// machineList is an input with a row for each of many machines.
type machineList interface {
	Request() *api.FleetInput
	Paginate() ([]api.FleetPageInput, error)
	InPages(prefix string, count int) *api.FleetInput
}

// storePages uploads a list that is more than one page, and returns the input that refers to the pages.
// They do nothing until the fleet is started. Any other input is returned as it is.
func (c *Client) storePages(ctx context.Context, in api.Input, queue string) (api.Input, error) {
	list, ok := in.(machineList)
	if !ok {
		return in, nil
	}
	pages, err := list.Paginate()
	if err != nil || len(pages) <= 1 {
		return in, err
	}
	paged := list.InPages("fleet-page/"+strings.ToLower(rand.Text()), len(pages))
	for i, page := range pages {
		if err := c.stored.Store(ctx, queue, runs.Page{ID: paged.Pages.ID(i), Rows: page}); err != nil {
			return nil, err
		}
	}
	return paged, nil
}

// cancelMachines cancels a fleet's machines directly. The fleet would do it too, but only once
// it has a worker, which could by then have begun a machine's irreversible step.
func (r *Run) cancelMachines(ctx context.Context) error {
	if !r.status.IsFleet() {
		return nil
	}
	ids := []string{runs.WindowID(r.runID)}
	window, err := r.client.temporal.DescribeWorkflowExecution(ctx, ids[0], "")
	if err != nil && !isNotFound(err) {
		return err
	}
	for _, child := range window.GetPendingChildren() {
		ids = append(ids, child.GetWorkflowId())
	}
	for _, activity := range window.GetPendingActivities() {
		// The ID of an activity that follows a machine's run starts with that run's ID.
		if id, _, follows := strings.Cut(activity.GetActivityId(), " "); follows {
			ids = append(ids, id)
		}
	}
	for _, id := range ids {
		if err := r.client.cancel(ctx, id, ""); err != nil {
			return err
		}
	}
	return nil
}
