package receipts

import (
	"cmp"
	"context"
	"slices"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
)

func isUnnamed(order api.OrderGiven) bool { return order.By == api.Unnamed }

func isFleets(order api.OrderGiven) bool { return order.By == api.ItsFleet }

// nameFromHistory gives Temporal's identity to whoever gave no name, and adds the orders that the run did not record.
func (a *Archive) nameFromHistory(ctx context.Context, r *api.ReceiptRun) {
	told := a.client.NamePeople(ctx, client.Status{Report: api.Report{ID: r.ID}, RunID: r.RunID})
	r.StartedBy = cmp.Or(r.StartedBy, told.StartedBy)
	for i, order := range r.Orders {
		// Temporal stamps an order after the run has, and has yet to store one of the run's present turn.
		same := slices.IndexFunc(told.Orders, func(o api.OrderGiven) bool { return o.Order == order.Order && !o.At.Before(order.At) })
		if same < 0 {
			continue
		}
		if isUnnamed(order) {
			r.Orders[i].By = told.Orders[same].By
		}
		told.Orders = slices.Delete(told.Orders, same, same+1)
	}
	r.Orders = append(r.Orders, told.Orders...)
	slices.SortStableFunc(r.Orders, func(a, b api.OrderGiven) int { return a.At.Compare(b.At) })
	for _, order := range r.Orders {
		if order.Order == api.UpdateApprove && !isUnnamed(order) {
			r.ApprovedBy = order.By
		}
	}
}

// name completes a machine's people, as far as Temporal can tell.
func (a *Archive) name(ctx context.Context, r *api.Receipt) {
	// Most machines of a fleet get no order of their own, and reading each history would slow it.
	if r.Fleet == "" || r.Outcome != api.Done || slices.ContainsFunc(r.Orders, isUnnamed) {
		a.nameFromHistory(ctx, &r.ReceiptRun)
	}
	if r.Fleet == "" {
		return
	}
	fleet, found := a.fleetRun(ctx, r.Fleet, r.FleetRunID, slices.ContainsFunc(r.Orders, isFleets))
	if !found {
		return
	}
	r.People = fleet.People
	for i, order := range r.Orders {
		for _, given := range fleet.Orders {
			if isFleets(order) && given.Order == order.Order && !given.At.After(order.At) {
				r.Orders[i].By = given.By
			}
		}
	}
}

// fleetRun asks Temporal about a fleet once, unless its latest orders are needed.
func (a *Archive) fleetRun(ctx context.Context, id, runID string, latest bool) (fleet api.ReceiptRun, found bool) {
	a.mu.Lock()
	fleet, found = a.fleets[runID]
	a.mu.Unlock()
	if found && !latest {
		return fleet, true
	}
	status, err := a.client.Describe(ctx, id, runID)
	if err != nil {
		return fleet, found
	}
	fleet = api.ReceiptRun{ID: id, RunID: runID, People: status.People, Orders: status.Orders}
	a.nameFromHistory(ctx, &fleet)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fleets[runID] = fleet
	return fleet, true
}
