package run

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/budget"
	"github.com/slipway-dev/slipway/internal/memo"
	"github.com/slipway-dev/slipway/internal/text"
)

// Run is an operation's handle on the run, for one piece of work.
type Run struct {
	*state
	// ctx is disconnected where cancellation must wait: in an undo, and past the point of no return.
	ctx workflow.Context
	// step is nil outside any step.
	step    *stepRun
	undoing bool
	// connection is empty for the input's own.
	connection string
}

// state is everything that a run knows.
type state struct {
	// root is the workflow's own context, which a cancellation ends.
	root    workflow.Context
	name    string
	input   api.Input
	options api.Options
	// subject is kept apart, since an operation may clear fields of its input.
	subject string
	setup   setup
	output  func() ([]byte, error)

	locking
	steps []*stepRun
	// committed lists the units that are past their point of no return.
	committed   []string
	rollingBack bool
	deadline    time.Time
	// unsureUntil is when the last write of unknown outcome has had its time to land.
	unsureUntil  time.Time
	failureHooks []failureHook
	// cancelUnheard is true after a local activity, during which a cancellation does not reach the run.
	cancelUnheard bool

	// target is the machine that the plan is for, if it is for one.
	target   api.Target
	switches api.PowerTarget
	// turn and earlier matter only in a preview.
	turn     *budget.Turn
	earlier  api.WorkDone
	planHash string
	// plannedAt is when the plan began to read. It is zero once its age no longer matters.
	plannedAt time.Time
	// lockWarnings came before the plan, and outlast a new one.
	lockWarnings []string
	outcome      api.Outcome
	failure      *api.Error
	waits        []*api.Wait
	shownWait    *api.Wait
	warnings     []string
	decision     decision
	// steerable, left and pausePassedOn are set by a Delegator.
	steerable        bool
	left             []string
	pausePassedOn    func() bool
	pausable, paused bool
	// holds is as in Spec, and holding is true while the run waits for proceed.
	holds, holding bool
	inMemo         memo.Fields

	approvedBy string
	orders     []api.OrderGiven
	// wanted are the locks that the operation has named, and indexed is true once the index has their names.
	wanted  []Lock
	indexed bool
	// events counts those sent to the webhook.
	events int
	// direct is set in a preview, which has no workflow to run activities from.
	direct task.Direct
}

// setup is recorded in history, so that a replay under other settings, or a
// release that validates differently, takes the same path.
type setup struct {
	Owner   task.Owner    `json:"owner"`
	Pins    api.Pins      `json:"pins"`
	Timing  task.Timing   `json:"timing"`
	Timeout time.Duration `json:"timeout"`
	Invalid *api.Error    `json:"invalid,omitempty"`

	StartedBy string `json:"started_by,omitempty"`
	Indexed   bool   `json:"indexed,omitempty"`
	Webhook   bool   `json:"webhook,omitempty"`
	// Systems are the pins as people know them.
	Systems  map[string]string  `json:"systems,omitempty"`
	Approval api.ApprovalPolicy `json:"approval,omitempty"`
	// Budgets has max_unavailable for each connection that sets it.
	Budgets map[string]int `json:"budgets,omitempty"`
	// EndsWaits is true if the run shows that a wait in a step's checks is over. That adds an event.
	EndsWaits bool `json:"ends_waits,omitempty"`
	// Receipt is true if the run saves one when it is stuck or ends.
	Receipt bool `json:"receipt,omitempty"`
	Profile
	// Edition is zero in the runs of the first release.
	Edition Edition `json:"edition,omitempty"`
}

func begin(ctx workflow.Context, e entry, in api.Input, problems api.Problems) (*Run, error) {
	r := &Run{ctx: ctx, state: &state{root: ctx, name: e.Name, input: in, options: *in.Common(), subject: in.Subject(), pausable: e.pausable, holds: e.holds}}
	info := workflow.GetInfo(ctx)
	var err error
	r.setup, err = record(ctx, "Check the input and settings", func() setup {
		s := setup{
			// OriginalRunID survives a reset, which is how an activity notices one.
			Owner:     task.Owner{Installation: e.env.Installation, ID: info.WorkflowExecution.ID, Run: cmp.Or(info.OriginalRunID, info.WorkflowExecution.RunID)},
			Pins:      memo.Read(info.Memo).Pins,
			Timing:    e.env.Timing,
			Timeout:   cmp.Or(time.Duration(r.options.Timeout), e.timeout),
			Invalid:   api.AsError(problems.First(task.MaxProblems).Err()),
			StartedBy: text.Clip(memo.Read(info.Memo).StartedBy, maxName),
			Indexed:   e.env.Indexed, Webhook: e.env.Webhook,
			Profile: profileOf(info), Edition: latest, Approval: e.env.Approval, Budgets: e.env.Budgets, EndsWaits: true,
		}
		if s.Invalid == nil {
			s.Receipt = e.receipt(in)
			var unpinned error
			s.Pins, unpinned = e.pins(s.Pins, in)
			s.Systems, s.Invalid = e.env.Names(s.Pins), api.AsError(unpinned)
		}
		return s
	})
	if err != nil {
		return nil, err
	}
	workflow.GetLogger(ctx).Info("run started", "started_by", r.setup.StartedBy)
	return r, r.listen()
}

// record computes a value once and keeps it in history.
func record[T any](ctx workflow.Context, summary string, compute func() T) (value T, err error) {
	options := workflow.SideEffectOptions{Summary: summary}
	err = workflow.SideEffectWithOptions(ctx, options, func(workflow.Context) any { return compute() }).Get(&value)
	return value, err
}

// carryOut takes a valid input to its outcome.
func (r *Run) carryOut(op Operation) (api.Outcome, *api.Error) { return r.proceed(op, r.prepare(op)) }

// proceed goes on from a plan, or from the failure to make one.
func (r *Run) proceed(op Operation, err error) (api.Outcome, *api.Error) {
	delegator, delegates := op.(Delegator)
	switch {
	case api.IsType(err, api.RunWasReset):
		return api.Abandoned, r.waitAfterReset(op, err)
	case err != nil:
		return api.AsError(err).Outcome(), api.AsError(err)
	case delegates:
		return delegator.Delegate(Delegating{r})
	case r.options.DryRun:
		return api.Planned, nil
	case len(r.steps) == 0:
		return api.Unchanged, nil
	default:
		return r.act(op)
	}
}

// Owner names this run in the marks that it leaves.
func (r *Run) Owner() task.Owner { return r.setup.Owner }

// Timing is the timing that the run began with.
func (r *Run) Timing() task.Timing { return r.setup.Timing }

// Indexed reports whether the namespace has the search attributes.
func (r *Run) Indexed() bool { return r.setup.Indexed }

// Now is the workflow's clock.
func (r *Run) Now() time.Time { return workflow.Now(r.ctx).UTC() }

// Context is for what this package does not wrap, such as workflow.GetVersion.
func (r *Run) Context() workflow.Context { return r.ctx }

// Warn adds a warning to the report, once.
func (r *Run) Warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
	}
}

// failureHook explains a failure, and forgets that if the run gets done after all.
type failureHook struct {
	explain func(*Run)
	forget  func()
}

// OnFailure lets Plan have explain run after a step fails and before anything is undone,
// while the evidence is still there. forget runs if retries get the run done after all.
func (r *Run) OnFailure(explain func(*Run), forget func()) {
	r.failureHooks = append(r.failureHooks, failureHook{explain, forget})
}

// detached returns a handle whose work goes on after a cancellation.
func (r *Run) detached() *Run {
	handle := *r
	// From r.ctx, because a context also names the coroutine that may block on it.
	handle.ctx, _ = workflow.NewDisconnectedContext(r.ctx)
	return &handle
}

func (r *Run) cancelled() bool { return r.root.Err() != nil }

func errCancelled() *api.Error { return api.Errorf(api.Cancelled, "the run was cancelled") }

func (r *Run) outputJSON() json.RawMessage {
	if r.output != nil {
		if data, err := r.output(); err == nil {
			return data
		}
	}
	return json.RawMessage("{}")
}
