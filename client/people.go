package client

import (
	"cmp"
	"context"
	"iter"
	"slices"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"

	"github.com/slipway-dev/slipway/api"
)

// history yields a run's events, as far as they can be read.
func (c *Client) history(ctx context.Context, s Status) iter.Seq[*historypb.HistoryEvent] {
	return func(yield func(*historypb.HistoryEvent) bool) {
		events := c.temporal.GetWorkflowHistory(ctx, s.ID, s.RunID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		for events.HasNext() {
			if event, err := events.Next(); err != nil || !yield(event) {
				return
			}
		}
	}
}

// StartedBy says who started a run. For a program that gave no name, it is the identity that Temporal recorded.
func (c *Client) StartedBy(ctx context.Context, s Status) string {
	if s.StartedBy == "" {
		for first := range c.history(ctx, s) {
			return first.GetWorkflowExecutionStartedEventAttributes().GetIdentity()
		}
	}
	return s.StartedBy
}

// NamePeople completes a report from the run's history: it gives Temporal's identity
// to whoever gave no name, and adds the cancellation, whose sender a run cannot see.
func (c *Client) NamePeople(ctx context.Context, s Status) api.Report {
	report := s.Report
	report.Orders = nil
	var found []api.OrderGiven
	for event := range c.history(ctx, s) {
		report.StartedBy = cmp.Or(report.StartedBy, event.GetWorkflowExecutionStartedEventAttributes().GetIdentity())
		at := event.GetEventTime().AsTime()
		if update := event.GetWorkflowExecutionUpdateAcceptedEventAttributes().GetAcceptedRequest(); update != nil {
			found = append(found, api.OrderGiven{Order: update.GetInput().GetName(), By: update.GetMeta().GetIdentity(), At: at})
		}
		if cancel := event.GetWorkflowExecutionCancelRequestedEventAttributes(); cancel != nil {
			report.Orders = append(report.Orders, api.OrderGiven{Order: api.OrderCancel, By: cmp.Or(cancel.GetIdentity(), api.Unnamed), At: at})
		}
	}
	// The run keeps only its latest orders, and a run of the first release none.
	recorded := s.Orders
	for _, order := range slices.Backward(found) {
		if last := len(recorded) - 1; last >= 0 && recorded[last].Order == order.Order {
			if order.Cause = recorded[last].Cause; recorded[last].By != api.Unnamed {
				order.By = recorded[last].By
			}
			recorded = recorded[:last]
		}
		order.By = cmp.Or(order.By, api.Unnamed)
		if order.Order == api.UpdateApprove && report.ApprovedBy == api.Unnamed {
			report.ApprovedBy = order.By
		}
		report.Orders = append(report.Orders, order)
	}
	report.Orders = append(report.Orders, recorded...)
	slices.SortStableFunc(report.Orders, func(a, b api.OrderGiven) int { return a.At.Compare(b.At) })
	return report
}
