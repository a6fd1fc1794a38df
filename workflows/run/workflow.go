// Package run is the life that every workflow shares: validate, lock, plan,
// approve, act, and end with a report. A workflow supplies an Operation, and
// the package keeps the promise that a run finishes, undoes its own work, or
// stops and says what is left.
package run

import (
	"encoding/json"
	"reflect"
	"time"

	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

// Operation is one thing that a run can do, such as enrolling a machine.
type Operation interface {
	// Locks names the resources that the operation will change. It may read, to
	// resolve other names for a resource to one. It is called once, before Plan.
	Locks(r *Run) ([]Lock, error)
	// Plan looks at the systems, checks every guard and returns the steps; none
	// means unchanged. It only reads. It is called again after an approval or a pause, so
	// it must start afresh, and the same world must give the same steps.
	Plan(r *Run) ([]Step, error)
}

// Step is one change, beside its undo.
type Step struct {
	// Name is stable, for scripts. Summary and Details are for people. All three are in the plan's hash.
	Name    string
	Summary string
	Details []string
	// Unbound are those of Details that follow the workload, such as what runs on a node. They
	// change as other machines are drained, so an approval of many machines does not bind them.
	Unbound []string
	// Losses name the volumes that the step gives up. Such an approval binds each, whichever machine has it by then.
	Losses []string

	// Irreversible marks the point of no return: once the step starts, its Unit only goes forward.
	Irreversible bool
	// Forward has the same effect for a step that destroys nothing.
	Forward bool
	// Unit is the node or volume that the step belongs to, in a run that handles
	// several one by one. A cancel or timeout finishes the units that are past
	// their point of no return, and undoes the others.
	Unit string
	// Parallel, on neighbouring steps, lets that many of their units go side by
	// side, each in its own order. When one fails, the others stop unless they
	// are past their point of no return.
	Parallel int

	// Lock, if set, is taken before Guard and covers only this step; see Run.Lock.
	Lock Lock
	// Guard checks once more, just before the step starts, that it is safe.
	Guard func(r *Run) error
	// Do is run again by a retry, so it must cope with its own earlier work. A step that only checks has none.
	Do func(r *Run) error
	// Undo is recorded before Do starts, so it must cope with Do having done nothing, part or all.
	Undo func(r *Run) error
	// Leftover says what remains if the run sticks in this step, or while its Undo is owed.
	Leftover string
}

// Then returns the step with something to note once its Do, or else its Guard, has succeeded.
func (s Step) Then(note func()) Step {
	last := &s.Do
	if s.Do == nil {
		last = &s.Guard
	}
	work := *last
	*last = func(r *Run) (err error) {
		if work != nil {
			err = work(r)
		}
		if err == nil {
			note()
		}
		return err
	}
	return s
}

// After returns the step with one more guard, which is checked before its own.
func (s Step) After(guard func(*Run) error) Step {
	own := s.Guard
	s.Guard = func(r *Run) error {
		if err := guard(r); err != nil || own == nil {
			return err
		}
		return own(r)
	}
	return s
}

// InUnit puts the steps into one Unit.
func InUnit(unit string, steps []Step) []Step {
	for i := range steps {
		steps[i].Unit = unit
	}
	return steps
}

// Spec describes a workflow. Out is the type of its report's output.
type Spec[In api.Input, Out any] struct {
	// Systems are those that the run is pinned to.
	Systems []string
	// SystemsOf takes the place of Systems where they depend on the input, which is valid.
	SystemsOf func(in In) []string
	// Searches, if set, names the systems that a valid input's run is also pinned to, on every connection that has them.
	Searches func(in In) []string
	// Timeout applies when the input gives none.
	Timeout time.Duration
	// Pausable is true for a Delegator that heeds a pause.
	Pausable bool
	// New makes the operation for a valid input. It fills out as it goes.
	New func(in In, out *Out) Operation
}

// Workflow is a Spec without its type parameters.
type Workflow struct {
	Name string
	// Systems and Searches are never nil.
	Systems, Searches func(api.Input) []string
	// NewInput returns an empty input.
	NewInput func() api.Input

	timeout  time.Duration
	pausable bool
	begin    func(in api.Input) (op Operation, output func() ([]byte, error))
}

// Define turns a Spec into a Workflow. In is a pointer to the input's struct.
func Define[In api.Input, Out any](spec Spec[In, Out]) Workflow {
	newInput := func() api.Input { return reflect.New(reflect.TypeFor[In]().Elem()).Interface().(In) }
	return Workflow{
		Name: newInput().Workflow(), NewInput: newInput, timeout: spec.Timeout, pausable: spec.Pausable,
		Systems: func(in api.Input) []string {
			if spec.SystemsOf == nil {
				return spec.Systems
			}
			return spec.SystemsOf(in.(In))
		},
		Searches: func(in api.Input) []string {
			if spec.Searches == nil {
				return nil
			}
			return spec.Searches(in.(In))
		},
		begin: func(in api.Input) (Operation, func() ([]byte, error)) {
			out := new(Out)
			return spec.New(in.(In), out), func() ([]byte, error) { return json.Marshal(out) }
		},
	}
}

// Env is what a worker gives its workflows. A run records it once, at its start.
type Env struct {
	Installation string
	Timing       task.Timing
	// Indexed is true if the namespace has the search attributes, and Webhook if the worker has one to call.
	Indexed, Webhook bool
	// Pins returns the pins of a connection's systems, or says how to set the connection up.
	Pins func(systems []string, connection string) (api.Pins, error)
	// Searched returns the pins of these systems on every connection that has them.
	Searched func(systems []string) (api.Pins, error)
}

// Register adds workflows, and the lock that they share, to a worker.
func Register(registry worker.WorkflowRegistry, env Env, workflows ...Workflow) {
	registry.RegisterWorkflowWithOptions(holdLock, workflow.RegisterOptions{Name: api.LockWorkflow})
	for _, w := range workflows {
		registry.RegisterWorkflowWithOptions(entry{w, env}.execute, workflow.RegisterOptions{Name: w.Name})
	}
}

type entry struct {
	Workflow
	env Env
}

// execute takes the input as raw JSON, because the SDK would silently drop a misspelt field.
func (e entry) execute(ctx workflow.Context, raw json.RawMessage) (api.Report, error) {
	in := e.NewInput()
	problems := input.DecodeJSON(raw, in)
	r, err := begin(ctx, e, in, problems)
	if err != nil {
		return api.Report{}, err
	}
	if r.setup.Invalid != nil {
		return r.end(api.Invalid, r.setup.Invalid)
	}
	op, output := e.begin(in)
	r.output = output
	return r.end(r.carryOut(op))
}
