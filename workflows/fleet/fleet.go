// Package fleet takes many machines through one workflow. It plans them all first, has
// those plans approved together, and then gives each machine that changes a run of its own.
package fleet

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/fleet/plan"
	"github.com/slipway-dev/slipway/workflows/fleet/window"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Action is one of api.FleetActions, with what a fleet must know to run it.
type Action struct {
	plan.Action
	// Verb starts the summary of a step. Harm completes "3 machines ..." for those whose plan cannot be undone.
	Verb, Harm string
	// CheckTogether judges the rows for which Together is true, a page at a time, for what no one row's plan can see.
	// It returns the volumes that they give up between them. Such a fleet takes one machine at a time by default.
	CheckTogether Check[api.Row]
	// Pick, if set, applies a row to what a selection finds, where that is not MAAS's machines.
	Pick func(r *run.Run, selection api.Selection, row api.Row) ([]api.Row, error)
}

// Check judges rows of one type.
type Check[R api.Row] func(r *run.Run, pages iter.Seq2[[]R, error]) ([]Loss, error)

// OfRows makes an action's CheckTogether from a check of that action's own rows.
func OfRows[R api.Row](check Check[R]) Check[api.Row] {
	return func(r *run.Run, pages iter.Seq2[[]api.Row, error]) ([]Loss, error) {
		return check(r, func(yield func([]R, error) bool) {
			pages(func(rows []api.Row, err error) bool {
				typed := make([]R, len(rows))
				for i, row := range rows {
					typed[i] = row.(R)
				}
				return yield(typed, err)
			})
		})
	}
}

// Loss is a volume that is given up with a node. Name is as in run.Step's Losses.
type Loss struct{ Node, Name, Description string }

// planLimit outlasts the plan of the largest fleet on a slow site.
const planLimit = 12 * time.Hour

// Define makes the workflow that runs a fleet of any of the actions. Call it once.
func Define(actions ...Action) run.Workflow {
	actionOf := func(workflow string) Action {
		return actions[slices.IndexFunc(actions, func(a Action) bool { return a.Workflow.Name == workflow })]
	}
	planner := plan.Declare(func(workflow string) plan.Action { return actionOf(workflow).Action }) //workflowcheck:ignore it only declares the activities
	return run.Define(run.Spec[*api.FleetInput, api.FleetOutput]{
		SystemsOf: func(in *api.FleetInput) []string {
			w := actionOf(in.Action()).Workflow
			return w.Systems(w.NewInput())
		},
		AnyOf: func(in *api.FleetInput) []string {
			w := actionOf(in.Action()).Workflow
			if in.Select != nil {
				return w.AnyOf(in.Rows()[0])
			}
			return w.AnyOf(w.NewInput())
		},
		Searches: func(in *api.FleetInput) []string {
			w := actionOf(in.Action()).Workflow
			systems := slices.Clone(w.Searches(w.NewInput()))
			for _, row := range in.Rows() {
				systems = append(systems, w.Searches(row)...)
			}
			return slices.Compact(slices.Sorted(slices.Values(systems)))
		},
		Pausable: true,
		Receipt:  func(in *api.FleetInput) bool { return in.Action() == api.DecommissionMachine },
		New: func(in *api.FleetInput, out *api.FleetOutput) run.Operation {
			f := &fleet{in: *in, out: out, action: actionOf(in.Action()), planner: planner}
			out.Counts = map[api.Outcome]int{}
			// The plan's hash covers the rows through their digest, wherever they were written and stored.
			in.Name, in.Source, in.Inventory, in.Pages = "", "", api.Inventory{}, nil
			return f
		},
	})
}

type fleet struct {
	in      api.FleetInput
	out     *api.FleetOutput
	action  Action
	planner plan.Activities
	state   window.State
	// refusals are the rows that the plan has refused, and that the fleet goes on without.
	refusals []api.FailureGroup
	// canaryStep is true if the plan has one.
	canaryStep bool
	// stored counts the sets of pages that this run has stored.
	stored int
}

func (f *fleet) noun() string { return api.FleetNoun(f.action.Workflow.Name) }

// Locks is empty: a machine's locks are taken when its turn comes.
func (*fleet) Locks(*run.Run) ([]run.Lock, error) { return nil, nil }

func (f *fleet) Plan(r *run.Run) ([]run.Step, error) {
	f.state, *f.out = window.State{}, api.FleetOutput{FleetProgress: api.FleetProgress{Counts: map[api.Outcome]int{}}}
	pages, err := f.pages(r)
	if err != nil || pages.Count == 0 {
		return nil, err
	}
	if !r.Since(run.SecondEdition) {
		return f.planByNames(r, pages)
	}
	request := plan.Request{Basis: r.Basis(), Pages: pages, Options: f.in.Options, List: f.in.Subject(), Again: f.in.Again}
	found, err := run.Wait(r, f.planner.Plan, "the plan of every "+f.noun(), request, run.Within(planLimit+time.Duration(f.in.WaitForLock)))
	if err != nil {
		return nil, err
	}
	job := f.job(r, cmp.Or(found.Sorted, pages), found.Changing)
	job.Plans, job.Settled, job.LeftAlone = found.Plans, found.Settled, found.LeftAlone.Count
	f.begin(job, found.Refusals)
	for _, warning := range found.Warnings {
		r.Warn("%s", warning)
	}
	if len(found.Refusals) > 0 && (!f.in.SkipRefused || job.Total == 0) {
		return nil, f.errRefused(found)
	}
	losses, err := f.checkTogether(r, found.Changing.Together)
	if err != nil {
		return nil, err
	}
	for _, loss := range losses {
		f.state.Losses = append(f.state.Losses, text.Digest(loss.Name))
	}
	if err := workflow.UpsertMemo(r.Context(), map[string]any{plan.MemoList: found.List, plan.MemoContinues: found.Continues}); err != nil {
		return nil, err
	}
	return f.steps(found, losses), nil
}

// job settles the pace for the rows that get a run.
func (f *fleet) job(r *run.Run, pages api.Pages, rows plan.Survey) window.Job {
	parallel, maxFailures := cmp.Or(f.in.Parallel, api.DefaultParallel), f.in.MaxFailures
	if len(rows.Together) > 0 {
		parallel = cmp.Or(f.in.Parallel, 1)
	}
	if rows.Limit > 0 {
		parallel, maxFailures = min(cmp.Or(f.in.Parallel, rows.Limit), rows.Limit), cmp.Or(maxFailures, "1")
	}
	return window.Job{
		Fleet: r.Owner(), Action: pages.Action, Pages: pages, Total: rows.Total, Options: f.in.Options,
		Rolls: rows.Limit > 0, Parallel: parallel, Canary: min(*cmp.Or(f.in.Canary, new(1)), rows.Total),
		MaxFailures: maxFailures.Of(rows.Total),
	}
}

func (f *fleet) begin(job window.Job, refusals []api.FailureGroup) {
	f.state, f.canaryStep, f.refusals = window.State{Job: job}, job.HasCanaryStep(), refusals
	*f.out = job.Output(f.state.Progress())
	f.out.Failures = refusals
}

// errRefused has the type of the refusals if they share one.
func (f *fleet) errRefused(found plan.Summary) error {
	kind := api.MachinesFailed
	if len(found.Refusals) == 1 {
		kind = found.Refusals[0].Error.Type
	}
	hint := "correct the list or those " + f.noun() + "s, and run it again"
	if found.Changing.Total > 0 {
		hint += "; or pass --skip-refused (skip_refused: true) to go on without them"
	}
	return api.Errorf(kind, "%d of %s cannot go ahead, so the fleet has not begun:\n%s",
		f.out.Failed(), text.Count(f.out.Total, "row"), strings.Join(found.Refused, "\n")).WithHint("%s", hint)
}

// checkTogether refuses a list that its clusters could not bear, although they could bear each of its machines.
func (f *fleet) checkTogether(r *run.Run, pages []int) ([]Loss, error) {
	if len(pages) == 0 {
		return nil, nil
	}
	// The check keeps each of these pages, and its machines' identities, in the history.
	const most = 10_000
	if len(pages) > most/api.PageRows {
		return nil, api.Errorf(api.InvalidInput, "a fleet that evacuates may have at most %d rows; split it", most)
	}
	return f.action.CheckTogether(r, func(yield func([]api.Row, error) bool) {
		for _, n := range pages {
			rows, err := f.rowsWithRuns(r, n)
			if !yield(slices.DeleteFunc(rows, func(row api.Row) bool { return !f.action.Together(row) }), err) {
				return
			}
		}
	})
}

func (f *fleet) rowsWithRuns(r *run.Run, page int) ([]api.Row, error) {
	if f.state.Plans == "" {
		return f.allRows(r, page)
	}
	work, err := run.Do(r, runs.ReadWork, runs.WorkPage{Pages: f.state.Pages, Plans: f.state.Plans, Page: page})
	return work.Rows.Rows(), err
}
