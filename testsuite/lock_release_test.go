package testsuite_test

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// backdater makes a run record no edition, as one of the first release did.
type backdater struct {
	interceptor.WorkerInterceptorBase
	w    *harness.World
	next atomic.Bool
}

func newBackdater(w *harness.World) *backdater {
	b := &backdater{w: w}
	w.Interceptors = append(w.Interceptors, b)
	return b
}

// start starts a run of the first edition.
func (b *backdater) start(in api.Input) *harness.Run {
	b.next.Store(true)
	started := b.w.Start(in)
	started.Until("it has begun", func(report api.Report) bool { return !b.next.Load() })
	return started
}

func (b *backdater) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &backdatedRun{interceptor.WorkflowInboundInterceptorBase{Next: next}, b}
}

type backdatedRun struct {
	interceptor.WorkflowInboundInterceptorBase
	*backdater
}

func (r *backdatedRun) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return r.Next.Init(&backdatedSetup{interceptor.WorkflowOutboundInterceptorBase{Next: next}, r.backdater})
}

type backdatedSetup struct {
	interceptor.WorkflowOutboundInterceptorBase
	*backdater
}

func (s *backdatedSetup) SideEffectWithOptions(ctx workflow.Context, options workflow.SideEffectOptions, compute func(workflow.Context) any) converter.EncodedValue {
	return s.Next.SideEffectWithOptions(ctx, options, func(ctx workflow.Context) any {
		value := compute(ctx)
		data, _ := json.Marshal(value)
		var fields map[string]json.RawMessage
		if json.Unmarshal(data, &fields) != nil || fields["edition"] == nil || !s.next.Swap(false) {
			return value
		}
		delete(fields, "edition")
		return fields
	})
}

func TestARunOfTheReleaseKeepsNewRunsOut(t *testing.T) {
	w := newWorld(t)
	release := newBackdater(w)
	in := enrollment(w, 1)
	in.RequireApproval = true
	old := release.start(in)
	hash := old.UntilWaitingFor("approval").PlanHash
	require.Contains(t, old.History().String(), api.LockWorkflow)

	busy := w.Run(enrollment(w, 1))
	harness.Expect(t, busy, api.Busy)
	assert.Contains(t, busy.Error.Message, old.ID)
	window, lock := newReserver(w), old.HeldLocks()[0]
	assert.Empty(t, window.reserve(runs.Reservation{ID: window.ID + "/1", Locks: []string{window.ID, lock}}))
	harness.Eventually(t, "a look finds the holder, and nothing of the reservation", func() bool {
		held := window.holders(window.ID, lock)
		return len(held) == 1 && held[lock].ID == old.ID
	})

	patient := enrollment(w, 1)
	patient.WaitForLock = api.LockWait(time.Hour)
	waiter := w.Start(patient)
	waiter.UntilWaitingFor("the lock on hostname node01")
	assert.Empty(t, waiter.HeldLocks())
	require.NoError(t, old.Update(api.UpdateApprove, hash))
	harness.Expect(t, old.Wait(), api.Done)
	harness.Expect(t, waiter.Wait(), api.Unchanged)
}

func TestARunOfTheReleaseWaitsForANewRun(t *testing.T) {
	w := newWorld(t)
	release := newBackdater(w)
	holder := startHung(w, enrollment(w, 1))
	busy := release.start(enrollment(w, 1)).Wait()
	harness.Expect(t, busy, api.Busy)
	assert.Contains(t, busy.Error.Message, holder.ID)

	patient := enrollment(w, 1)
	patient.WaitForLock = api.LockWait(time.Hour)
	old := release.start(patient)
	old.UntilWaitingFor("the lock on hostname node01")
	assert.Empty(t, old.HeldLocks())
	w.MAAS.SetFaults(1, maas.Faults{})
	harness.Expect(t, holder.Wait(), api.Done)
	harness.Expect(t, old.Wait(), api.Unchanged)
	old.Record("first-edition-waited-for-the-table")
}

func TestRunsOfBothEditionsChangeEtcdOneAtATime(t *testing.T) {
	for name, oldFirst := range map[string]bool{"the release first": true, "the release second": false} {
		t.Run(name, func(t *testing.T) {
			w := newTalosWorld(t)
			release := newBackdater(w.World)
			startFirst, startSecond := w.Start, release.start
			if oldFirst {
				startFirst, startSecond = startSecond, startFirst
			}
			w.takeOut("cp-3")
			leaving, proceed := make(chan struct{}), make(chan struct{})
			w.before("TalosLeave", func() {
				close(leaving)
				<-proceed
			})
			first := startFirst(scaleDownOf("cp-1"))
			<-leaving
			second := startSecond(scaleDownOf("cp-2"))
			second.UntilWaitingFor("the lock on etcd membership")
			close(proceed)
			harness.Expect(t, first.Wait(), api.Done)
			harness.Expect(t, second.Wait(), api.RolledBack, api.LastControlPlane)
			w.assertServing("cp-2")
			if oldFirst {
				second.Record("took-a-step-lock-from-the-table")
			}
		})
	}
}

func TestAChildLockEndedByHandIsTakenAgain(t *testing.T) {
	w := newWorld(t)
	in := enrollment(w, 1)
	in.KeepOnFailure = true
	w.MAAS.SetFaults(1, maas.Faults{CommissioningFails: true})
	old := newBackdater(w).start(in)
	harness.Expect(t, old.Wait(), api.Stuck)
	locks := old.HeldLocks()
	require.NoError(t, w.Client().TerminateWorkflow(t.Context(), locks[0], "", "by hand"))
	harness.Eventually(t, "the run has heard of it", func() bool {
		return strings.Contains(old.History().String(), "child_workflow_execution_terminated")
	})
	harness.Expect(t, old.Retry(), api.Stuck, api.CommissioningFailed)
	assert.ElementsMatch(t, locks, old.HeldLocks())
}
