package run

import (
	"cmp"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

const (
	releaseSignal = "release"
	// releaseLimit bounds the wait for a lock to close. One that does not is ended by the next run that wants it.
	releaseLimit = 30 * time.Second
)

// Lock names a resource, such as {"maas", "hostname", "node01"}.
type Lock struct {
	System, Kind, Name string
	// Connection is empty for that of the handle which takes the lock.
	Connection string
	// Site reads the name that the system gives itself, for one whose pin is only an address.
	Site task.Def[task.None, string]
}

type heldLock struct {
	Lock
	id    string
	child workflow.ChildWorkflowFuture
}

// holdLock is the lock: Temporal allows one open workflow for each ID. Its parent is its holder.
func holdLock(ctx workflow.Context) error {
	workflow.GetSignalChannel(ctx, releaseSignal).Receive(ctx, nil)
	return nil
}

func (r *Run) lockID(l Lock) string {
	return "lock/" + l.System + "/" + r.On(cmp.Or(l.Connection, r.connection)).Pin(l.System) + "/" + l.Kind + "/" + l.Name
}

// nameLocks gives a lock an ID under the system's own name too, which is the same
// however the system is reached. The ID under its address is the one that runs of the first edition know.
func (r *Run) nameLocks(locks []Lock) error {
	sites := map[string]string{}
	for _, l := range locks {
		r.locks = append(r.locks, &heldLock{Lock: l, id: r.lockID(l)})
		if l.Site.Name == "" || !r.Since(SecondEdition) {
			continue
		}
		key := api.PinKey(l.System, l.Connection)
		if _, asked := sites[key]; !asked {
			site, err := Do(r.On(l.Connection), l.Site, task.None{})
			if err != nil {
				return err
			}
			sites[key] = site
		}
		r.locks = append(r.locks, &heldLock{Lock: l, id: "lock/" + l.System + "/site:" + sites[key] + "/" + l.Kind + "/" + l.Name})
	}
	return nil
}

// RequireLocked lets Plan refuse to act on a resource that has turned up since Locks.
func (r *Run) RequireLocked(locks ...Lock) error {
	for _, l := range locks {
		if r.Since(SecondEdition) && !slices.ContainsFunc(r.wanted, func(held Lock) bool { return r.lockID(held) == r.lockID(l) }) {
			return api.Errorf(api.ChangedMeanwhile, "%s %s has turned up since the run took its locks", l.Kind, l.Name).WithHint("start the run again")
		}
	}
	return nil
}

// lock takes all the locks or none, in one order for every run.
func (r *Run) lock(locks []Lock) error {
	if err := r.nameLocks(locks); err != nil {
		return err
	}
	slices.SortFunc(r.locks, func(a, b *heldLock) int { return cmp.Compare(a.id, b.id) })
	r.locks = slices.CompactFunc(r.locks, func(a, b *heldLock) bool { return a.id == b.id })

	if r.setup.sparing() && r.takeAtOnce() {
		return nil
	}
	giveUp := r.Now().Add(time.Duration(r.options.WaitForLock))
	for {
		taken, err := r.takeLocks()
		if taken == nil {
			return err
		}
		r.unlock()
		if !r.Now().Before(giveUp) {
			return err
		}
		what := "the lock on " + taken.Kind + " " + taken.Name
		if _, err := Wait(r, runs.AwaitLock, what, taken.id, Within(giveUp.Sub(r.Now()))); err != nil && !api.IsType(err, api.TimedOut) {
			return err
		}
	}
}

// takeAtOnce saves a turn for each lock when all are free. If one is not, it gives the others back.
func (r *Run) takeAtOnce() bool {
	ctx, all := r.detached().ctx, true
	for _, l := range r.locks {
		l.child = l.start(ctx)
	}
	for _, l := range r.locks {
		if l.child.GetChildWorkflowExecution().Get(ctx, nil) != nil {
			l.child, all = nil, false
		}
	}
	if !all {
		r.unlock()
	}
	return all
}

// retakeLocks replaces any lock that someone ended by hand.
func (r *Run) retakeLocks() error {
	_ = workflow.Await(r.detached().ctx, func() bool { return !r.retaking }) // a detached context never ends
	r.retaking = true
	defer func() { r.retaking = false }()
	_, err := r.takeLocks()
	return err
}

// takeLocks takes the locks that are not held. If another run has one, it returns that with the error.
func (r *Run) takeLocks() (*heldLock, error) {
	for _, l := range r.locks {
		switch holder, err := r.take(l); {
		case err != nil:
			return nil, err
		case holder.ID != "":
			return l, busy(l.Lock, holder)
		}
	}
	return nil, nil
}

// take takes a lock unless it is held, and returns the other run that has it, if one does.
func (r *Run) take(l *heldLock) (runs.Holder, error) {
	for l.child == nil || l.child.IsReady() {
		err := r.startLock(l)
		if err == nil {
			break
		}
		if !temporal.IsWorkflowExecutionAlreadyStartedError(err) {
			return runs.Holder{}, api.Errorf(api.Internal, "lock %s %s: %v", l.Kind, l.Name, err)
		}
		if holder, err := Do(r, runs.FindHolder, l.id); err != nil || holder.ID != "" {
			return holder, err
		}
	}
	return runs.Holder{}, nil
}

// start needs a detached context, because a cancelled run needs its locks for the undo.
func (l *heldLock) start(ctx workflow.Context) workflow.ChildWorkflowFuture {
	return workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:        l.id,
		ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_TERMINATE,
		StaticSummary:     text.Markdown(text.Clip("Lock "+l.Kind+" "+l.Name, 90)),
	}), api.LockWorkflow)
}

func (r *Run) startLock(l *heldLock) error {
	ctx := r.detached().ctx
	l.child = nil
	child := l.start(ctx)
	if err := child.GetChildWorkflowExecution().Get(ctx, nil); err != nil {
		return err
	}
	l.child = child
	return nil
}

func busy(l Lock, holder runs.Holder) error {
	id := text.Shell(holder.ID)
	if holder.Stuck {
		return api.Errorf(api.ResourceBusy, "%s %s is held by run %s, which is stuck", l.Kind, l.Name, holder.ID).
			WithHint("see `slipway status %s`, then `slipway retry %[1]s` or `slipway abandon %[1]s`", id)
	}
	return api.Errorf(api.ResourceBusy, "%s %s is held by run %s", l.Kind, l.Name, holder.ID).
		WithHint("finish it with `slipway resume %s`, stop it with `slipway cancel %[1]s`, or set wait_for_lock", id)
}

// unlock frees the locks, and returns once the next run can take them.
func (r *Run) unlock() {
	locks := slices.Clone(r.locks)
	for _, l := range r.stepLocks {
		locks = append(locks, &l.heldLock)
	}
	r.release(locks)
}

func (r *Run) release(locks []*heldLock) {
	ctx, stop := workflow.NewDisconnectedContext(r.ctx)
	defer stop()
	var closing []workflow.Future
	for _, l := range locks {
		if l.child != nil && !l.child.IsReady() {
			l.child.SignalChildWorkflow(ctx, releaseSignal, nil)
			closing = append(closing, l.child)
		}
		l.child = nil
	}
	if len(closing) == 0 {
		return
	}
	options := workflow.AwaitOptions{Timeout: releaseLimit, TimerOptions: workflow.TimerOptions{Summary: "Release the locks"}}
	_, _ = workflow.AwaitWithOptions(ctx, options, func() bool {
		return !slices.ContainsFunc(closing, func(f workflow.Future) bool { return !f.IsReady() })
	})
}
