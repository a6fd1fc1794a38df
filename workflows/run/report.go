package run

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/memo"
	"github.com/slipway-dev/slipway/internal/text"
)

func (r *Run) memo() api.Memo {
	m := api.Memo{
		Outcome: r.outcome, Waiting: r.waiting(), Warnings: r.warnings, Error: r.failure,
		PlanHash: r.planHash, Plan: r.plan(), Pins: r.setup.Pins,
		People: api.People{StartedBy: r.setup.StartedBy, ApprovedBy: r.approvedBy},
	}
	for _, step := range r.steps {
		m.States = append(m.States, step.state)
	}
	if r.outcome == api.Stuck || r.outcome == api.Abandoned {
		m.Leftovers = r.leftovers()
	}
	if r.outcome == api.Stuck || m.Waiting != nil && m.Waiting.Approval {
		m.Output = r.outputJSON()
	}
	return m
}

func (r *Run) report() api.Report {
	report := r.memo().Report(r.name, r.setup.Owner.ID)
	report.Output = r.outputJSON()
	return report
}

// waiting is the wait to show: one that needs a person, or else the oldest.
func (r *Run) waiting() *api.Wait {
	if len(r.waits) == 0 {
		return nil
	}
	return r.waits[max(slices.IndexFunc(r.waits, func(w *api.Wait) bool { return w.Approval }), 0)]
}

// waitingFor shows a wait until the returned function is called. The next step or the end then shows that it is over.
func (r *Run) waitingFor(wait api.Wait) (done func()) {
	wait.Since = r.Now()
	r.waits = append(r.waits, &wait)
	r.updateMemo()
	return func() {
		r.waits = slices.DeleteFunc(r.waits, func(w *api.Wait) bool { return w == &wait })
		if wait.Approval || wait.For == aDecision {
			// Whoever decided must see at once that the run has moved on.
			r.updateMemo()
		}
	}
}

// showWaitIsOver keeps a wait that has ended from being shown under the work that follows it.
func (r *Run) showWaitIsOver() {
	if r.setup.EndsWaits && r.shownWait != nil && !slices.Contains(r.waits, r.shownWait) {
		r.showProgress()
	}
}

// showProgress is updateMemo between two waits. A fleet's machine leaves the memo as it is, since each write also rewrites Temporal's index.
func (r *Run) showProgress() {
	if r.setup.supervised() {
		workflow.SetCurrentDetails(r.root, details(r.report()))
		return
	}
	r.updateMemo()
}

// updateMemo shows the run's state in the memo and the Web UI. It always adds one
// event, whatever changed, so that wording never decides the shape of a history.
func (r *Run) updateMemo() {
	m := r.memo()
	r.shownWait = m.Waiting
	workflow.SetCurrentDetails(r.root, details(m.Report(r.name, r.setup.Owner.ID)))
	fields, err := memo.Split(m)
	if err == nil {
		changed := map[string]any{"outcome": m.Outcome}
		for _, key := range workflow.DeterministicKeys(fields) {
			if !bytes.Equal(fields[key], r.inMemo[key]) {
				changed[key] = fields[key]
			}
		}
		r.inMemo = fields
		err = workflow.UpsertMemo(r.root, changed)
	}
	if err != nil {
		workflow.GetLogger(r.root).Warn("cannot mirror the report in the memo", "error", err)
	}
}

// end releases the locks and closes the workflow with the report.
func (r *Run) end(outcome api.Outcome, failure *api.Error) (api.Report, error) {
	r.unlockAtEnd()
	r.outcome, r.failure, r.waits = outcome, failure, nil
	for _, step := range r.steps {
		if step.state == api.StepPlanned && outcome != api.Planned {
			step.state = api.StepSkipped
		}
	}
	r.announce(api.EventEnded)
	r.updateMemo()
	report := r.report()
	switch {
	case failure == nil:
		return report, nil
	case (outcome == api.RolledBack || outcome == api.Partial) && r.cancelled():
		return report, temporal.NewCanceledError(report)
	default:
		message := string(outcome) + ": " + failure.Message
		return report, temporal.NewNonRetryableApplicationError(message, string(failure.Type), nil, report)
	}
}

// details is the report as Markdown, for the Web UI.
func details(report api.Report) string {
	var page strings.Builder
	line := func(label, value string) { fmt.Fprintf(&page, "**%s** %s\n\n", label, text.Markdown(value)) }
	if report.Outcome != "" {
		line("Outcome:", string(report.Outcome))
	}
	if report.StartedBy != "" {
		line("Started by", report.StartedBy)
	}
	if report.ApprovedBy != "" {
		line("Approved by", report.ApprovedBy)
	}
	if wait := report.Waiting; wait != nil {
		line("Waiting for", wait.For+", since "+wait.Since.Format(time.DateTime)+" UTC")
	}
	if failure := report.Error; failure != nil {
		line(string(failure.Type)+":", failure.Message)
		if failure.Hint != "" {
			line("Next:", failure.Hint)
		}
	}
	for _, leftover := range report.Leftovers {
		line("Left:", leftover)
	}
	for _, warning := range report.Warnings {
		line("Warning:", warning)
	}
	for i, step := range report.Steps {
		note := ""
		if step.Irreversible {
			note = " (irreversible)"
		}
		fmt.Fprintf(&page, "%d. %s%s: **%s**\n", i+1, text.Markdown(step.Summary), note, text.Markdown(string(step.State)))
	}
	return page.String()
}
