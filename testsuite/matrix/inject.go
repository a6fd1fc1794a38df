package matrix

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// Injected is the type of the error that the matrix makes an activity fail with.
const Injected api.ErrorType = "Injected"

// point is the nth execution of an activity, or the nth write of a kind on the wire.
type point struct {
	name   string
	nth    int
	onWire bool
}

type kind string

// What can happen to an activity.
const (
	failBefore kind = "fails before its effect"
	failAfter  kind = "fails after its effect"
	cancelled  kind = "is cancelled"
	workerLost kind = "loses its worker"
)

// What can happen to a write.
const (
	dropped       kind = "is dropped"
	replyLost     kind = "loses its reply"
	late          kind = "arrives late"
	lateCancelled kind = "arrives after a cancel"
)

// frontEnd can happen at an activity or a write: something else answers the next two HTTP calls, which is more than a blip.
const frontEnd kind = "meets a front end"

// passing reports whether a run must get over the fault by itself.
func (k kind) passing() bool {
	return k == workerLost || k == dropped || k == replyLost || k == late || k == frontEnd
}

type fault struct {
	point
	kind kind
}

func (f fault) String() string { return fmt.Sprintf("%s #%d %s", f.name, f.nth, f.kind) }

// injector records the points that a run passes, and makes each of its faults happen once.
type injector struct {
	interceptor.WorkerInterceptorBase
	w *harness.World
	// workflow is the type of the run on trial. The activities of a fleet around it are left alone.
	workflow string

	mu      sync.Mutex
	pending []fault
	passed  []point
	// writers are the activities during which something was written.
	writers map[point]bool
	// seams are the activities that go to another system than the one before.
	seams map[point]bool
	// overHTTP are the points at which a front end could answer.
	overHTTP map[point]bool
	// intercept is how many calls a front end is still to answer.
	intercept int
	// over is true once the run has first ended. Later calls may be the test's own.
	over bool
	// firstFault is how many points had been passed when the first fault happened.
	firstFault int
	current    point
	info       activity.Info
}

func inject(w *harness.World, workflow string, faults []fault) *injector {
	in := &injector{w: w, workflow: workflow, pending: append([]fault{}, faults...), writers: map[point]bool{}, seams: map[point]bool{}, overHTTP: map[point]bool{}}
	w.Interceptors = append(w.Interceptors, in)
	w.Tap.Decide(in.decide)
	return in
}

// pass records a point, and returns the fault that is due at it, if any.
func (in *injector) pass(name string, info *activity.Info) kind {
	in.mu.Lock()
	defer in.mu.Unlock()
	at := point{name: name, nth: 1, onWire: info == nil}
	for _, earlier := range in.passed {
		if earlier.name == name {
			at.nth++
		}
	}
	in.passed = append(in.passed, at)
	if at.onWire {
		in.writers[in.current] = true
	} else {
		in.seams[at] = systemOf(name) != systemOf(in.current.name)
		in.current, in.info = at, *info
	}
	if len(in.pending) == 0 || in.pending[0].point != at {
		return ""
	}
	due := in.pending[0]
	if in.pending = in.pending[1:]; in.firstFault == 0 {
		in.firstFault = len(in.passed)
	}
	if due.kind == frontEnd {
		in.intercept = 2
	}
	return due.kind
}

// systemOf goes by the start of an activity's name.
func systemOf(activity string) string { return activity[:min(len(activity), len("MAAS"))] }

// front returns a front end's answer to a call, if one is due. The points take the kinds of answer in turn.
func (in *injector) front(call wire.Call) wire.Fate {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.over || !slices.Contains([]string{"maas", "nomad", "kube"}, call.System) || len(in.passed) == 0 {
		return wire.Deliver
	}
	in.overHTTP[in.current] = true
	if call.Write {
		in.overHTTP[in.passed[len(in.passed)-1]] = true
	}
	if in.intercept == 0 {
		return wire.Deliver
	}
	in.intercept--
	return wire.FrontEnds[(len(in.passed)+in.intercept)%len(wire.FrontEnds)]
}

// missed returns the faults that never happened, and makes sure that they no longer can.
func (in *injector) missed() []fault {
	in.mu.Lock()
	defer in.mu.Unlock()
	missed := in.pending
	in.pending, in.over = nil, true
	return missed
}

func (in *injector) cancel() {
	in.mu.Lock()
	run := in.info.WorkflowExecution
	in.mu.Unlock()
	assert.NoError(in.w.T, in.w.Client().CancelWorkflow(context.Background(), run.ID, run.RunID))
}

func (in *injector) decide(call wire.Call) wire.Fate {
	if !call.Write {
		return in.front(call)
	}
	switch in.pass(call.Name, nil) {
	case dropped:
		return wire.Drop
	case replyLost:
		return wire.LoseReply
	case lateCancelled:
		in.cancel()
		return wire.Late
	case late:
		return wire.Late
	default:
		return in.front(call)
	}
}

// InterceptActivity puts the injector around every activity.
func (in *injector) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &around{ActivityInboundInterceptorBase: interceptor.ActivityInboundInterceptorBase{Next: next}, injector: in}
}

type around struct {
	interceptor.ActivityInboundInterceptorBase
	injector *injector
}

func (a *around) ExecuteActivity(ctx context.Context, input *interceptor.ExecuteActivityInput) (any, error) {
	info := activity.GetInfo(ctx)
	if info.Attempt > 1 || info.WorkflowType.Name != a.injector.workflow {
		return a.Next.ExecuteActivity(ctx, input)
	}
	failure := task.Failure{Error: api.Error{Type: Injected, Message: "injected fault"}}
	injected := func() error {
		return temporal.NewNonRetryableApplicationError(failure.Error.Message, string(Injected), nil, failure)
	}
	switch a.injector.pass(info.ActivityType.Name, &info) {
	case failBefore:
		return nil, injected()
	case failAfter:
		_, _ = a.Next.ExecuteActivity(ctx, input)
		failure.Writes.Unknown = true
		return nil, injected()
	case cancelled:
		a.injector.cancel()
	case workerLost:
		// The work is done, but Temporal never hears of it, and another worker takes over.
		_, _ = a.Next.ExecuteActivity(ctx, input)
		a.injector.w.StopWorker()
		a.injector.w.StartWorker()
		return nil, activity.ErrResultPending
	default:
	}
	return a.Next.ExecuteActivity(ctx, input)
}
