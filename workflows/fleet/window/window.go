package window

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// The names that a fleet and its window share.
const (
	// Workflow takes a State, and returns it once no machine is running and none may start.
	Workflow = "FleetWindow"
	// OrderSignal carries a runs.Order to the window.
	OrderSignal = "order"
	// ProgressSignal carries an api.FleetProgress to the fleet, now and then.
	ProgressSignal = "progress"
)

// reports is about how often a fleet hears of progress, whatever its size: each report adds to its history.
const reports = 50

// ID is the workflow ID of a fleet's window.
func ID(fleetRunID string) string { return runs.WindowID(fleetRunID) }

// Register adds the window and the page to a worker.
func Register(registry worker.WorkflowRegistry) {
	registry.RegisterWorkflowWithOptions(runWindow, workflow.RegisterOptions{Name: Workflow})
	registry.RegisterWorkflowWithOptions(func(workflow.Context, json.RawMessage) error { return nil }, workflow.RegisterOptions{Name: api.FleetPage})
}

type window struct {
	State
	// ctx outlives a cancellation, which is only one more order.
	ctx workflow.Context
	// turns are the rows of the current page, if it has been read. The first reserved of them, from Offset on, are ready to start.
	turns    []turn
	reserved int
	// preparing is true while a page is being read or locks are being reserved.
	preparing bool
	// follows makes the ID of each Follow activity unique. The ID starts with that of the machine's run, for the command line.
	follows int
	// opens is set while a roll waits for its window, and shownOpens once the memo says so.
	opens, shownOpens time.Time
	// changed wakes the main loop.
	changed     bool
	shown, told api.FleetProgress
}

func runWindow(root workflow.Context, state State) (State, error) {
	w := &window{State: state, told: state.Progress()}
	w.ctx, _ = workflow.NewDisconnectedContext(root)
	if parent := workflow.GetInfo(root).ParentWorkflowExecution; parent != nil && parent.RunID != w.Fleet.Run {
		w.Give(runs.Cancel) // a fleet that was reset has started it
	}
	orders, stuck := workflow.GetSignalChannel(root, OrderSignal), workflow.GetSignalChannel(root, run.StuckSignal)
	unread := func() bool { return orders.Len()+stuck.Len() > 0 || root.Err() != nil && !w.Cancelled }
	for {
		w.changed = false
		for order := runs.Order(""); orders.ReceiveAsync(&order); {
			w.Give(order)
		}
		for notice := (run.StuckNotice{}); stuck.ReceiveAsync(&notice); notice = (run.StuckNotice{}) {
			w.noteStuck(notice)
		}
		if root.Err() != nil {
			w.Give(runs.Cancel)
		}
		long := workflow.GetInfo(root).GetContinueAsNewSuggested()
		// A child that is still starting would be lost with this run.
		if long && !slices.ContainsFunc(w.Open, func(m *OpenRun) bool { return m.starting }) {
			return State{}, workflow.NewContinueAsNewError(w.ctx, Workflow, w.State)
		}
		if !long {
			w.fill()
		}
		if w.busy() == 0 && !w.preparing && (!w.Paused && w.opens.IsZero() || !w.hasMore()) {
			if w.lookAgain() {
				continue
			}
			w.Looked = false
			return w.State, nil
		}
		w.show()
		_ = workflow.Await(w.ctx, func() bool { return w.changed || unread() }) // a disconnected context never ends
	}
}

// lookAgain has the stuck machines followed once more before the end, since a person may have steered one by itself.
func (w *window) lookAgain() bool {
	if w.Looked || len(w.Open) == 0 {
		return false
	}
	for _, m := range w.Open {
		m.Stuck = false
	}
	w.Looked = true
	return true
}

func (w *window) busy() int {
	n := 0
	for _, m := range w.Open {
		if m.attended {
			n++
		}
	}
	return n
}

// fill gives the free slots first to machines that have an order, then to new ones.
func (w *window) fill() {
	for _, m := range w.Open {
		if !m.attended && !m.Stuck {
			w.track(m, nil) // it was started before the window continued as new
		}
	}
	for _, m := range w.Open {
		slots := w.Parallel
		if m.Order != runs.Retry {
			slots = api.MaxParallel
		}
		if !m.attended && m.Order != "" && w.busy() < slots {
			m.Stuck = false
			w.track(m, nil)
		}
	}
	w.startNext()
}

// track watches a machine until it is closed or stuck: through its future, or else through an activity.
func (w *window) track(m *OpenRun, child workflow.ChildWorkflowFuture) {
	m.attended = true
	workflow.Go(w.ctx, func(ctx workflow.Context) {
		if child == nil || !w.watch(ctx, m, child) {
			for !w.follow(ctx, m) {
				continue
			}
		}
		m.attended, w.changed = false, true
	})
}

// watch returns false if the machine already had a run, or gets an order first.
func (w *window) watch(ctx workflow.Context, m *OpenRun, child workflow.ChildWorkflowFuture) bool {
	err := child.GetChildWorkflowExecution().Get(ctx, nil)
	m.starting, w.changed = false, true
	if err != nil {
		return false
	}
	_ = workflow.Await(ctx, func() bool { return child.IsReady() || m.Stuck || m.Order != "" })
	if !child.IsReady() {
		return m.Stuck
	}
	var report api.Report
	if err := child.Get(ctx, &report); err != nil {
		var found bool
		if report, found = runs.ReportIn(err); !found {
			return false // ended from outside, or reset, which only a look can tell apart
		}
	}
	w.noteEnding(m, runs.EndingOf(report))
	return true
}

// follow passes on the machine's order, if it has one. It returns false if another comes first.
func (w *window) follow(ctx workflow.Context, m *OpenRun) bool {
	id, number := w.MachineRunID(m.Name), m.Number
	waiting, stop := workflow.WithCancel(ctx)
	w.follows++
	call := run.StartActivity(waiting, w.Timing, runs.Follow, fmt.Sprintf("%s %d", id, w.follows), runs.Following{ID: id, Order: m.Order, OrderID: fmt.Sprintf("fleet-%d", number)})
	_ = workflow.Await(ctx, func() bool { return call.IsReady() || m.Stuck || m.Number != number })
	if !call.IsReady() {
		stop()
		return m.Stuck
	}
	ending, err := call.Get(ctx)
	if err != nil {
		ending = runs.Ending{Outcome: api.Stuck, Error: api.AsError(err)}
	}
	if m.Number == number {
		m.Order = ""
	}
	w.noteEnding(m, ending)
	return true
}

// noteStuck frees the slot of a machine that says that it is stuck. An order that it has stays, and is passed on again, harmlessly.
func (w *window) noteStuck(notice run.StuckNotice) {
	for _, m := range w.Open {
		if w.MachineRunID(m.Name) == notice.ID {
			w.noteEnding(m, notice.Ending)
		}
	}
}

// show keeps the memo up to date for the command line, and now and then tells the fleet.
func (w *window) show() {
	now := w.Progress()
	if now.String() != w.shown.String() || !w.opens.Equal(w.shownOpens) {
		w.shown, w.shownOpens = now, w.opens
		if err := workflow.UpsertMemo(w.ctx, map[string]any{runs.MemoProgress: w.withRoll(w.Output(now))}); err != nil {
			workflow.GetLogger(w.ctx).Warn("cannot mirror the progress in the memo", "error", err)
		}
	}
	stage := func(p api.FleetProgress) int { return (w.Total - p.Running - p.NotStarted) * reports / w.Total }
	if stage(now) != stage(w.told) || (now.Counts[api.Stuck] > 0) != (w.told.Counts[api.Stuck] > 0) {
		w.told = now
		sent := workflow.SignalExternalWorkflow(w.ctx, w.Fleet.ID, w.Fleet.Run, ProgressSignal, now)
		workflow.Go(w.ctx, func(ctx workflow.Context) {
			// A reset closes the fleet's run without a word to its children.
			if sent.Get(ctx, nil) != nil {
				w.Give(runs.Cancel)
				w.changed = true
			}
		})
	}
}
