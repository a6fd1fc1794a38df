package run

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/budget"
)

// Basis is what a preview takes over from the run that it is made for.
type Basis struct {
	Owner   task.Owner     `json:"owner"`
	Pins    api.Pins       `json:"pins"`
	Indexed bool           `json:"indexed,omitempty"`
	Budgets map[string]int `json:"budgets,omitempty"`
}

// Basis is for previews on the run's behalf.
func (r *Run) Basis() Basis {
	return Basis{Owner: r.setup.Owner, Pins: r.setup.Pins, Indexed: r.setup.Indexed, Budgets: r.setup.Budgets}
}

// Preview is the plan that a run would make.
type Preview struct {
	// Steps are in full, and Bound as an approval binds them.
	Steps, Bound []api.Step
	Warnings     []string
	// Error is why the run would not start. The Ticket then has as much as was known.
	Error *api.Error
	// Busy is the run's error if another holds one of its locks.
	Busy func(lockID string, holder runs.Holder) *api.Error
	// Switches is the machine that the run's power settings reach, if it brings any.
	Switches api.PowerTarget
	runs.Ticket
}

// Switches tells a fleet which machine the run's power settings reach, so that no two of its rows reach one.
func (r *Run) Switches(target api.PowerTarget) { r.switches = target }

// TakesTurn tells a fleet where in a roll the run's node comes.
func (r *Run) TakesTurn(turn budget.Turn) { r.turn = &turn }

// EarlierWork is what an unfinished fleet, which the run's own continues, has done to the node.
func (r *Run) EarlierWork() api.WorkDone {
	if r.setup.Approved != nil {
		return r.setup.Approved.Earlier
	}
	return r.earlier
}

// Preview plans a valid input inside an activity, with no run and no lock. It is the run's own code
// that plans, so that the run will come to the same plan unless the systems have changed.
func (w Workflow) Preview(in api.Input, basis Basis, earlier api.WorkDone, direct task.Direct, now time.Time) Preview {
	r := &Run{state: &state{name: w.Name, input: in, options: *in.Common(), direct: direct, plannedAt: now, earlier: earlier, setup: setup{
		Owner: basis.Owner, Pins: basis.Pins, Indexed: basis.Indexed, Budgets: basis.Budgets, Edition: latest,
		Timeout: cmp.Or(time.Duration(in.Common().Timeout), w.timeout), Profile: Profile{Supervisor: basis.Owner.ID},
	}}}
	preview := Preview{Busy: r.busy}
	var steps []Step
	var err error
	op, _ := w.begin(in)
	if r.wanted, err = op.Locks(r); err == nil {
		preview.Locks, err = r.lockIDs(r.wanted)
	}
	if err == nil {
		steps, err = op.Plan(r)
	}
	preview.Error = api.AsError(err)
	if err == nil {
		for _, step := range steps {
			r.steps = append(r.steps, &stepRun{Step: step})
			preview.Bound = append(preview.Bound, step.bound())
		}
	}
	preview.Steps, preview.Warnings, preview.Approved = r.plan(), r.warnings, r.binding()
	preview.Switches, preview.Turn, preview.Approved.Earlier = r.switches, r.turn, earlier
	return preview
}

// readDirectly is Do and Wait in a preview.
func readDirectly[In, Out any](r *Run, def task.Def[In, Out], in In) (out Out, err error) {
	request := task.Request[In]{Input: in, Scope: r.scope(def.System)}
	request.Scope.Timeout, request.Scope.Deadline = r.setup.Timeout, r.plannedAt.Add(r.setup.Timeout)
	encoded, err := json.Marshal(request)
	if err == nil {
		encoded, err = r.direct(def.Name, encoded)
	}
	if err != nil {
		return out, err
	}
	var reply task.Reply[Out]
	err = json.Unmarshal(encoded, &reply)
	for _, warning := range reply.Warnings {
		r.Warn("%s", warning)
	}
	return reply.Output, err
}
