package workflows

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
	"github.com/slipway-dev/slipway/workflows/window"
)

// Fleet takes many machines through one workflow, each in a run of its own.
var Fleet = run.Define(run.Spec[*api.FleetInput, api.FleetOutput]{
	Systems: []string{maas.System},
	Searches: func(in *api.FleetInput) []string {
		if len(in.Enroll)+len(in.Configure) > 0 || in.Pages != nil && in.Pages.Action != api.DecommissionMachine {
			return nil
		}
		return Decommission.Searches(&api.DecommissionInput{})
	},
	New: func(in *api.FleetInput, out *api.FleetOutput) run.Operation {
		f := &fleet{in: *in, out: out}
		out.Counts = map[api.Outcome]int{}
		// The plan's hash covers the rows through their digest, wherever they were written and stored.
		in.Name, in.Inventory, in.Pages = "", api.Inventory{}, nil
		return f
	},
})

type fleet struct {
	in    api.FleetInput
	out   *api.FleetOutput
	state window.State
	// canaryStep is true if the plan has one, which it keeps in a dry run that has no canary.
	canaryStep bool
	// stored counts the sets of pages that this run has stored.
	stored int
}

// Locks is empty: each machine's run takes its own.
func (*fleet) Locks(*run.Run) ([]run.Lock, error) { return nil, nil }

func (f *fleet) Plan(r *run.Run) ([]run.Step, error) {
	pages, err := f.pages(r)
	if err != nil || pages.Count == 0 {
		return nil, err
	}
	survey, err := run.Do(r, runs.SurveyPages, pages)
	if err != nil {
		return nil, err
	}
	job := window.Job{
		Fleet: r.Owner(), Action: pages.Action, Pages: pages, Total: survey.Total, Options: f.in.Options,
		Parallel: cmp.Or(f.in.Parallel, api.DefaultParallel), Canary: min(*cmp.Or(f.in.Canary, new(1)), survey.Total),
		MaxFailures: f.in.MaxFailures.Of(survey.Total),
	}
	if len(survey.Evacuating) > 0 {
		job.Parallel = cmp.Or(f.in.Parallel, 1)
	}
	f.state, f.canaryStep = window.State{Job: job}, job.HasCanaryStep()
	*f.out = api.FleetOutput{Pages: pages, FleetProgress: f.state.Progress()}
	if err := judgeEvacuations(r, pages, survey.Evacuating); err != nil {
		return nil, err
	}
	return fleetSteps(job, survey), nil
}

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
	pages := api.Pages{Prefix: fmt.Sprintf("fleet-page/%s/%d", r.Owner().Run, f.stored), Count: len(paged), Action: f.in.Rows()[0].Workflow()}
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

// judgeEvacuations refuses a list that its clusters could not bear, although they could bear each of its machines.
func judgeEvacuations(r *run.Run, pages api.Pages, evacuating []int) error {
	if len(evacuating) == 0 {
		return nil
	}
	// The judging keeps each of these pages, and its machines' identities, in the history.
	const most = 10_000
	if len(evacuating) > most/api.PageRows {
		return api.Errorf(api.InvalidInput, "a fleet that evacuates may have at most %d rows; split it", most)
	}
	judge := newJointJudge(r)
	for _, n := range evacuating {
		page, err := run.Do(r, runs.ReadPage, pages.ID(n))
		if err != nil {
			return err
		}
		var rows api.Inventory
		for _, member := range page.Members() {
			rows.Add(member.Input)
		}
		if err := judge.add(rows.Decommission); err != nil {
			return err
		}
	}
	return judge.verdict()
}

var fleetVerbs = map[string]string{api.EnrollMachine: "Enroll", api.ConfigureMachine: "Configure", api.DecommissionMachine: "Decommission"}

// fleetSteps describes the work: the canaries if there are others to follow, then the window.
func fleetSteps(job window.Job, survey runs.Survey) []run.Step {
	verb := fleetVerbs[job.Action]
	irreversible := slices.ContainsFunc(survey.Effects, func(e runs.Effect) bool { return e.Irreversible })
	names := func(from, to int) string {
		if from >= len(survey.First) {
			return ""
		}
		return text.FewOf(survey.First[from:min(to, len(survey.First))], to-from)
	}
	var steps []run.Step
	first := 0
	if job.HasCanaryStep() {
		first = job.Canary
		steps = append(steps, run.Step{
			Name: "canary", Summary: fmt.Sprintf("%s %s first, and stop unless that ends well", verb, names(0, first)), Irreversible: irreversible,
		})
	}
	var details lines
	details.add("machines", names(first, job.Total))
	for _, effect := range survey.Effects {
		details.add(effect.What, fmt.Sprintf("%d of %d", effect.Rows, job.Total))
	}
	if job.MaxFailures < job.Total {
		details.add("start no more after", text.Count(job.MaxFailures, "failure"))
	}
	details.add("inventory", survey.Digest)
	return append(steps, run.Step{
		Name: "machines", Summary: fmt.Sprintf("%s %s, %d at a time", verb, text.Count(job.Total-first, "machine"), min(job.Parallel, job.Total-first)),
		Details: details, Irreversible: irreversible,
	})
}
