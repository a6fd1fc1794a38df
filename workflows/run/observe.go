package run

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/metric"
	"github.com/slipway-dev/slipway/internal/text"
)

// maxResources is in bytes of JSON. Temporal terminates a run whose search attribute exceeds 2 KiB.
const maxResources = 1800

var (
	outcomeKey  = temporal.NewSearchAttributeKeyKeyword(api.SearchOutcome)
	resourceKey = temporal.NewSearchAttributeKeyKeywordList(api.SearchResource)
)

// index sets search attributes. An upsert of one that the namespace lacks would fail the workflow task for ever.
func (r *Run) index(updates ...temporal.SearchAttributeUpdate) {
	if !r.setup.Indexed {
		return
	}
	if err := workflow.UpsertTypedSearchAttributes(r.root, updates...); err != nil {
		workflow.GetLogger(r.root).Warn("cannot set the search attributes", "error", err)
	}
}

// resources names what the run is about: its subject, and the other names that its locks have resolved.
func (r *Run) resources() temporal.SearchAttributeUpdate {
	names := strings.Split(r.subject, ",")
	for _, l := range r.wanted {
		// A name in a namespace is also found without it.
		names = append(names, l.Name, path.Base(l.Name))
	}
	kept, room := []string{}, maxResources
	for _, name := range names {
		name = text.Keyword(name)
		encoded, _ := json.Marshal(name) // a string always encodes
		if name != "" && len(encoded) < room && !slices.Contains(kept, name) {
			kept, room = append(kept, name), room-len(encoded)-1
		}
	}
	return resourceKey.ValueSet(kept)
}

// announce saves the receipt, and tells the index, the log and the webhook that the run is stuck or has ended.
func (r *Run) announce(kind api.EventKind) {
	updates := []temporal.SearchAttributeUpdate{outcomeKey.ValueSet(string(r.outcome))}
	if !r.indexed {
		updates = append(updates, r.resources())
	}
	r.keepReceipt(kind)
	r.notify(kind)
	r.index(updates...)

	fields := []any{"outcome", r.outcome}
	if r.failure != nil {
		fields = append(fields, "error_type", r.failure.Type, "error", r.failure.Message)
	}
	if kind == api.EventStuck {
		workflow.GetLogger(r.root).Warn("run stuck", fields...)
		return
	}
	workflow.GetLogger(r.root).Info("run ended", fields...)
	workflow.GetMetricsHandler(r.root).WithTags(map[string]string{metric.Workflow: r.name, metric.Outcome: string(r.outcome)}).Counter(metric.RunsEnded).Inc(1)
}

// measure logs and times a step or an undo that has just ended.
func (r *Run) measure(step *stepRun, began time.Time) {
	state, took := step.state, r.Now().Sub(began)
	if state != api.StepDone && state != api.StepUndone && state != api.StepUndoFailed {
		state = api.StepFailed
	}
	workflow.GetLogger(r.root).Info("step ended", "step", step.Name, "state", state, "seconds", took.Seconds())
	workflow.GetMetricsHandler(r.root).WithTags(map[string]string{metric.Workflow: r.name, metric.Step: step.Name, metric.State: string(state)}).
		Timer(metric.StepDuration).Record(took)
}
