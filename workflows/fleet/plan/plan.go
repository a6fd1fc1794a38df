// Package plan plans every machine of a fleet before any is touched. It is one activity, which runs
// each row's own planning code with the reads of many rows gathered, and stores what it finds.
package plan

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

//workflowcheck:activity

// Action is what the planner must know of a workflow that fleets run.
type Action struct {
	Workflow run.Workflow
	// Together, if set, is true for a row that must also be judged beside the others.
	Together func(api.Row) bool
	// Harmless is true if doing a machine again costs nothing, so that a fleet which continues another goes by what it finds.
	// Only that notices a named secret that has another value this time.
	Harmless bool
	// Removed, if set, tells from a run's report that its machine is gone. A row whose machine this
	// installation has removed so has nothing to do, where any other missing machine is refused.
	Removed func(api.Report) bool
	// LeftUndone says what that run has not done of what a row asks for, or is "". It is set with Removed.
	LeftUndone func(api.Report, api.Row) string
	// WorkOf, if set, tells how far a run came that did not end well. A fleet that continues it hands that to the row's plan.
	WorkOf func(api.Report) api.WorkDone
	// Sites are the systems, beside those that the workflow needs, in which an earlier fleet must have been the same.
	Sites []string
}

// Activities plan the fleets of some actions.
type Activities struct {
	// Plan plans every row, and stores the plans.
	Plan task.Def[Request, Summary]
	// Survey only checks the rows beside each other, for a fleet of the first edition.
	Survey task.Def[api.Pages, Survey]
}

// Declare adds the activities to those of package runs. Call it once.
func Declare(actionOf func(workflow string) Action) Activities {
	return Activities{
		Plan: task.Wait(runs.Tasks, "PlanFleet", func(c *runs.Client, ctx context.Context, in Request) (Summary, error) {
			p := &planner{Request: in, action: actionOf(in.Pages.Action), temporal: c, began: time.Now()}
			return p.plan(ctx)
		}),
		Survey: task.Read(runs.Tasks, "SurveyFleetPages", "Check the whole inventory", func(c *runs.Client, ctx context.Context, in api.Pages) (Survey, error) {
			_, survey, err := load(ctx, c, in, actionOf(in.Action))
			return survey, err
		}),
	}
}

// Request is the input of Plan.
type Request struct {
	run.Basis
	Pages   api.Pages   `json:"pages"`
	Options api.Options `json:"options"`
	// List is the fleet's subject, by which a list is known again although it has been edited.
	List  string `json:"list"`
	Again bool   `json:"again,omitempty"`
}

// row is a row of the list on its way through the plan.
type row struct {
	runs.PlannedRow
	input   api.Row
	preview run.Preview
	// finishedBy is the ID of the unfinished fleet that has done this row, if one has.
	finishedBy string
	// earlier is what such a fleet has done of a row that it did not finish.
	earlier api.WorkDone
}

type planner struct {
	Request
	action   Action
	temporal *runs.Client
	began    time.Time
	// earlier are the unfinished fleets that this one continues, and others those that only share a machine with it.
	earlier, others earlierFleets
}

func (p *planner) plan(ctx context.Context) (Summary, error) {
	pages, survey, err := load(ctx, p.temporal, p.Pages, p.action)
	if err != nil {
		return Summary{}, err
	}
	if p.earlier, p.others, err = p.findEarlierFleets(ctx, pages, survey.Digest); err != nil {
		return Summary{}, err
	}
	planned := 0
	for _, page := range pages {
		task.Seen(ctx, fmt.Sprintf("%d of %d are planned", planned, survey.Total))
		if err := p.planPage(ctx, page); err != nil {
			return Summary{}, err
		}
		planned += len(page)
	}
	refuseRepeats(pages)
	refuseSharedPower(pages)
	for _, r := range slices.Concat(pages...) {
		if !p.Again && r.irreversible() {
			p.others.warnOfRepeat(r)
		}
	}

	// Each attempt has a prefix of its own, since the next may find the site otherwise.
	prefix := "fleet-plan/" + strings.ToLower(rand.Text())
	pages, sorted, err := p.sortRoll(ctx, pages, prefix+"/rows")
	if err != nil {
		return Summary{}, err
	}
	summary := summarize(pages, p.action)
	summary.List, summary.Continues, summary.Plans, summary.Sorted = survey.Digest, p.earlier.runIDs(), prefix, sorted
	for n, page := range pages {
		stored := make([]runs.PlannedRow, len(page))
		for i, r := range page {
			stored[i] = r.PlannedRow
		}
		if err := p.temporal.StorePlans(ctx, summary.Plans, n, stored); err != nil {
			return Summary{}, err
		}
	}
	return summary, nil
}

// sites are the pins of the systems that every row's run needs.
func (p *planner) sites() (pins []string) {
	for _, system := range slices.Concat(p.action.Workflow.Systems(p.action.Workflow.NewInput()), p.action.Sites) {
		if pin := p.Pins[api.PinKey(system, p.Options.ConnectionName())]; pin != "" {
			pins = append(pins, pin)
		}
	}
	return pins
}

// refuseRepeats refuses all the rows that name one machine, each in its own way: they may ask for different things.
func refuseRepeats(pages [][]*row) {
	byMachine := map[string][]*row{}
	for _, page := range pages {
		for _, r := range page {
			if id := cmp.Or(r.Approved.Target.SystemID, r.Approved.Target.Node); id != "" {
				byMachine[id] = append(byMachine[id], r)
			}
		}
	}
	for id, same := range byMachine {
		if len(same) == 1 {
			continue
		}
		for i, r := range same {
			other, target := same[(i+1)%len(same)], r.Approved.Target
			r.refuse(api.Errorf(api.MachineConflict, "it is the same machine as %s: %s (%s)", other.label(), target.Hostname, id).
				WithHint("keep one of those rows"))
		}
	}
}

// refuseSharedPower refuses all the rows whose power settings reach one machine: any of them may be the wrong one.
func refuseSharedPower(pages [][]*row) {
	byAddress := map[string][]*row{}
	for _, r := range slices.Concat(pages...) {
		if address := r.preview.Switches.Address; address != "" {
			byAddress[address] = append(byAddress[address], r)
		}
	}
	for _, same := range byAddress {
		for _, r := range same {
			i := slices.IndexFunc(same, func(other *row) bool { return other != r && r.preview.Switches.Overlaps(other.preview.Switches) })
			if i >= 0 && r.Error == nil {
				r.refuse(api.Errorf(api.BMCConflict, "its power settings reach the same machine as those of %s", same[i].label()).
					WithHint("give each row its own address, or its own VM, outlet or blade there"))
			}
		}
	}
}

// label names a row in a message.
func (r *row) label() string {
	if r.Line == 0 {
		return r.Name
	}
	return fmt.Sprintf("%s (line %d)", r.Name, r.Line)
}

func (r *row) irreversible() bool {
	return slices.ContainsFunc(r.Steps, func(step api.Step) bool { return step.Irreversible })
}

func (r *row) refuse(failure *api.Error) {
	r.Outcome, r.Error, r.Steps, r.finishedBy = failure.Outcome(), failure, nil, ""
}

// leaveAlone makes the row one with nothing to do, and says why.
func (r *row) leaveAlone(format string, args ...any) {
	r.Outcome, r.Error, r.Steps, r.Warnings = api.Unchanged, nil, nil, []string{fmt.Sprintf(format, args...)}
}
