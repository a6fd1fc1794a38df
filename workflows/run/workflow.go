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

// Spec describes a workflow. Out is the type of its report's output.
type Spec[In api.Input, Out any] struct {
	// Systems are those that the run is pinned to.
	Systems []string
	// SystemsOf takes the place of Systems where they depend on the input, which is valid.
	SystemsOf func(in In) []string
	// AnyOf, if set, takes the place of both. The run is pinned to those that its connection has, of which it needs one.
	AnyOf func(in In) []string
	// Searches, if set, names the systems that a valid input's run is also pinned to, on every connection that has them.
	Searches func(in In) []string
	// Timeout applies when the input gives none.
	Timeout time.Duration
	// Pausable is true for a Delegator that heeds a pause.
	Pausable bool
	// Holds is true for an operation that may call AwaitProceed.
	Holds bool
	// Receipt, if set, is true for a valid input whose run leaves one.
	Receipt func(in In) bool
	// New makes the operation for a valid input. It fills out as it goes.
	New func(in In, out *Out) Operation
}

// Workflow is a Spec without its type parameters.
type Workflow struct {
	Name string
	// Systems, AnyOf and Searches are never nil.
	Systems, AnyOf, Searches func(api.Input) []string
	// NewInput returns an empty input.
	NewInput func() api.Input

	timeout         time.Duration
	pausable, holds bool
	receipt         func(api.Input) bool
	begin           func(in api.Input) (op Operation, output func() ([]byte, error))
}

// Define turns a Spec into a Workflow. In is a pointer to the input's struct.
func Define[In api.Input, Out any](spec Spec[In, Out]) Workflow {
	newInput := func() api.Input { return reflect.New(reflect.TypeFor[In]().Elem()).Interface().(In) }
	return Workflow{
		Name: newInput().Workflow(), NewInput: newInput, timeout: spec.Timeout, pausable: spec.Pausable, holds: spec.Holds,
		Systems: func(in api.Input) []string {
			if spec.SystemsOf == nil {
				return spec.Systems
			}
			return spec.SystemsOf(in.(In))
		},
		AnyOf: systemsOf(spec.AnyOf), Searches: systemsOf(spec.Searches),
		receipt: func(in api.Input) bool { return spec.Receipt != nil && spec.Receipt(in.(In)) },
		begin: func(in api.Input) (Operation, func() ([]byte, error)) {
			out := new(Out)
			return spec.New(in.(In), out), func() ([]byte, error) { return json.Marshal(out) }
		},
	}
}

func systemsOf[In api.Input](list func(In) []string) func(api.Input) []string {
	return func(in api.Input) []string {
		if list == nil {
			return nil
		}
		return list(in.(In))
	}
}

// Env is what a worker gives its workflows. A run records it once, at its start.
type Env struct {
	Installation string
	Timing       task.Timing
	// Indexed is true if the namespace has the search attributes, and Webhook if the worker has one to call.
	Indexed, Webhook bool
	// Pins returns the pins of a connection's systems, or says how to set the connection up.
	Pins func(all, anyOf []string, connection string) (api.Pins, error)
	// Searched returns the pins of these systems on every connection that has them.
	Searched func(systems []string) (api.Pins, error)
	// Names returns the pins as people know them.
	Names    func(api.Pins) map[string]string
	Approval api.ApprovalPolicy
	// Budgets has max_unavailable for each connection that sets it.
	Budgets map[string]int
}

// Register adds workflows, and the lock that they share, to a worker.
func Register(registry worker.WorkflowRegistry, env Env, workflows ...Workflow) {
	registry.RegisterWorkflowWithOptions(holdLock, workflow.RegisterOptions{Name: api.LockWorkflow})
	for _, w := range workflows {
		w.Register(registry, env)
	}
}

// Register adds one workflow to a worker.
func (w Workflow) Register(registry worker.WorkflowRegistry, env Env) {
	registry.RegisterWorkflowWithOptions(entry{w, env}.execute, workflow.RegisterOptions{Name: w.Name})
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
