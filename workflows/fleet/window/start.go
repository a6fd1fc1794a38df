package window

import (
	"encoding/json"
	"slices"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

// turn is a row that gets a run.
type turn struct {
	name  string
	input api.Row
	// ticket is nil in a fleet of the first edition. held is true once its locks are reserved.
	ticket *runs.Ticket
	held   bool
}

// startNext gives the free slots to the next rows, once their page is read and their locks are reserved.
func (w *window) startNext() {
	for !w.preparing && w.mayStart() && w.busy() < w.Parallel {
		switch {
		case w.turns == nil:
			w.prepare(w.readPage)
		case w.Rolls && !w.isDue(w.turns[w.Offset]):
			return
		case w.Plans != "" && w.reserved == 0:
			w.prepare(w.reserve)
		default:
			w.start(w.turns[w.Offset])
			w.Started, w.Offset, w.reserved = w.Started+1, w.Offset+1, max(w.reserved-1, 0)
			if w.Offset == len(w.turns) {
				w.Page, w.Offset, w.turns = w.Page+1, 0, nil
			}
		}
	}
}

// prepare runs work beside the main loop, which goes on hearing orders.
func (w *window) prepare(work func(workflow.Context) error) {
	w.preparing = true
	workflow.Go(w.ctx, func(ctx workflow.Context) {
		w.Unreadable = api.AsError(work(ctx))
		w.preparing, w.changed = false, true
	})
}

func (w *window) readPage(ctx workflow.Context) error {
	if w.Plans == "" {
		return w.readUnplannedPage(ctx)
	}
	work, err := run.StartActivity(ctx, w.Timing, runs.ReadWork, "", runs.WorkPage{Pages: w.Pages, Plans: w.Plans, Page: w.Page}).Get(ctx)
	for i, row := range work.Rows.Rows() {
		w.turns = append(w.turns, turn{name: work.Names[i], input: row, ticket: &work.Tickets[i]})
	}
	if err == nil && len(w.turns) == 0 {
		w.Page++
	}
	return err
}

// readUnplannedPage is readPage in a fleet of the first edition.
func (w *window) readUnplannedPage(ctx workflow.Context) error {
	page, err := run.StartActivity(ctx, w.Timing, runs.ReadPage, "", w.Pages.ID(w.Page)).Get(ctx)
	for _, member := range page.NamedRows() {
		w.turns = append(w.turns, turn{name: member.Name, input: member.Input})
	}
	if err == nil && w.Offset >= len(w.turns) {
		return api.Errorf(api.ChangedMeanwhile, "page %s of the inventory was replaced during the run", w.Pages.ID(w.Page))
	}
	return err
}

// reserve takes the locks of as many rows as may start now, in one call. A row that does not get its locks
// is started without, and its run then waits for them or ends busy.
func (w *window) reserve(ctx workflow.Context) error {
	free := w.Parallel - w.busy()
	if w.Rolls {
		free = 1 // the next one's turn may be days away
	}
	if w.Started < w.Canary {
		free = min(free, w.Canary-w.Started)
	}
	next := w.turns[w.Offset:min(w.Offset+max(free, 1), len(w.turns))]
	batch := make([]runs.Reservation, len(next))
	for i, t := range next {
		batch[i] = runs.Reservation{ID: w.MachineRunID(t.name), Locks: t.ticket.Locks}
	}
	granted, err := run.StartActivity(ctx, w.Timing, runs.Reserve, "", batch).Get(ctx)
	for i := range next {
		next[i].held = slices.Contains(granted, batch[i].ID)
	}
	w.reserved = len(next)
	return err
}

func (w *window) start(t turn) {
	m := &OpenRun{Name: t.name, Canary: w.Started < w.Canary, starting: true}
	if w.Rolls {
		m.Group = t.ticket.Turn.Group
	}
	w.Open = append(w.Open, m)
	t.input.Common().Under(w.Options)
	memo := Inherited(w.ctx)
	if t.ticket != nil {
		memo[run.MemoProfile] = w.profile(t)
	}
	var index temporal.SearchAttributes
	if w.Indexed {
		index = temporal.NewSearchAttributes(temporal.NewSearchAttributeKeyKeywordList(api.SearchResource).ValueSet([]string{text.Keyword(m.Name)}))
	}
	w.track(m, workflow.ExecuteChildWorkflow(workflow.WithChildOptions(w.ctx, workflow.ChildWorkflowOptions{
		WorkflowID: w.MachineRunID(m.Name),
		// A window that was reset comes to the same rows again.
		WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		// Ending a machine's run with its window would skip the undo.
		ParentClosePolicy:     enumspb.PARENT_CLOSE_POLICY_ABANDON,
		Memo:                  memo,
		TypedSearchAttributes: index,
		StaticSummary:         text.Markdown(text.Clip(w.Action+" "+m.Name, 90)),
	}), w.Action, t.input))
}

// profile holds a machine's run to its approved plan.
func (w *window) profile(t turn) run.Profile {
	approved := t.ticket.Approved
	approved.Losses = slices.Concat(approved.Losses, w.Losses)
	profile := run.Profile{Approved: &approved}
	if t.held {
		profile.Held = t.ticket.Locks
	}
	return profile
}

// Inherited is the part of a workflow's memo that a fleet hands down to its window, and that to the machines.
func Inherited(ctx workflow.Context) map[string]any {
	inherited := map[string]any{}
	for _, key := range []string{api.MemoPins, api.MemoFleet, api.MemoStartedBy} {
		if data := workflow.GetInfo(ctx).Memo.GetFields()[key].GetData(); json.Valid(data) {
			inherited[key] = json.RawMessage(data)
		}
	}
	return inherited
}
