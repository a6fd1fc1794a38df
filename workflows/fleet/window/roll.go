package window

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// isDue reports whether a node of a roll may start: only its own group is under way, and its window is open.
// If the window is closed, it has the main loop woken when it opens.
func (w *window) isDue(t turn) bool {
	others := slices.ContainsFunc(w.Open, func(m *OpenRun) bool { return !m.Stuck && m.Group != t.ticket.Turn.Group })
	if others || w.busy() >= t.ticket.Turn.Limit || !w.opens.IsZero() {
		return false
	}
	hours := t.input.(*api.MaintainInput).Window
	if hours == "" {
		return true
	}
	opens, err := run.WindowOpens(w.ctx, hours)
	if w.Unreadable = api.AsError(err); !opens.After(workflow.Now(w.ctx)) {
		return err == nil
	}
	w.opens = opens
	workflow.Go(w.ctx, func(ctx workflow.Context) {
		_ = workflow.Sleep(ctx, opens.Sub(workflow.Now(ctx))) // a disconnected context never ends
		w.opens, w.changed = time.Time{}, true
	})
	return false
}

// withRoll adds the nodes in hand, and when the window opens.
func (w *window) withRoll(output api.FleetOutput) api.FleetOutput {
	if !w.Rolls {
		return output
	}
	for _, m := range w.Open {
		output.InHand = append(output.InHand, api.Stage{Name: m.Name, ID: w.MachineRunID(m.Name)})
	}
	output.WindowOpens = w.opens
	return output
}
