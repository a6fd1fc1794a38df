package testsuite_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/workflows/fleet/window"
	"github.com/slipway-dev/slipway/workflows/run"
)

// reserver is a workflow that uses the lock table as a fleet's window does, one call at a time.
type reserver struct {
	*harness.Run
	w *harness.World
}

type reservedRun struct {
	ID    string
	Held  []string
	Input *api.EnrollInput
}

func asideUpdate[In, Out any](ctx workflow.Context, w *harness.World, timing task.Timing, def task.Def[In, Out]) error {
	return workflow.SetUpdateHandler(ctx, def.Name, func(ctx workflow.Context, in In) (Out, error) {
		return run.StartActivity(workflow.WithTaskQueue(ctx, w.Queue()), timing, def, "", in).Get(ctx)
	})
}

func newReserver(w *harness.World) reserver {
	w.StartWorker()
	queue, timing := "reserver-"+rand.Text(), w.Host().Timing
	worker := sdkworker.New(w.Client(), queue, sdkworker.Options{DeadlockDetectionTimeout: time.Minute})
	worker.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		assert.NoError(w.T, asideUpdate(ctx, w, timing, runs.Reserve))
		assert.NoError(w.T, asideUpdate(ctx, w, timing, runs.Holders))
		assert.NoError(w.T, workflow.SetUpdateHandler(ctx, "start", func(ctx workflow.Context, in reservedRun) error {
			memo := window.Inherited(ctx)
			memo[run.MemoProfile] = run.Profile{Held: in.Held}
			ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{WorkflowID: in.ID, TaskQueue: w.Queue(), Memo: memo})
			return workflow.ExecuteChildWorkflow(ctx, api.EnrollMachine, in.Input).GetChildWorkflowExecution().Get(ctx, nil)
		}))
		return workflow.Await(ctx, func() bool { return false })
	}, workflow.RegisterOptions{Name: "Reserver"})
	require.NoError(w.T, worker.Start())
	w.T.Cleanup(worker.Stop)
	options := client.StartWorkflowOptions{ID: queue, TaskQueue: queue, Memo: map[string]any{api.MemoFleet: "the-fleet"}}
	started, err := w.Client().ExecuteWorkflow(w.T.Context(), options, "Reserver")
	require.NoError(w.T, err)
	return reserver{w.Attach(queue, started.GetRunID()), w}
}

func askReserver[In, Out any](r reserver, def task.Def[In, Out], in In) (out Out) {
	handle, err := r.w.Client().UpdateWorkflow(r.w.T.Context(), client.UpdateWorkflowOptions{
		WorkflowID: r.ID, UpdateName: def.Name, Args: []any{in}, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if assert.NoError(r.w.T, err) {
		assert.NoError(r.w.T, handle.Get(r.w.T.Context(), &out))
	}
	return out
}

func (r reserver) reserve(batch ...runs.Reservation) []string {
	return askReserver(r, runs.Reserve, batch)
}

func (r reserver) holders(lockIDs ...string) map[string]runs.Holder {
	return askReserver(r, runs.Holders, lockIDs)
}

// awaitingApproval starts an enrollment that holds its locks and changes nothing.
func awaitingApproval(w *harness.World, server int) *harness.Run {
	in := enrollment(w, server)
	in.RequireApproval = true
	started := w.Start(in)
	started.UntilWaitingFor("approval")
	return started
}

// locksOfEnrollment finds out which locks an enrollment takes.
func locksOfEnrollment(w *harness.World, server int) []string {
	holder := awaitingApproval(w, server)
	defer holder.Abandon()
	return holder.HeldLocks()
}

func TestAReservationHoldsUntilItsRunOrItsWindowCloses(t *testing.T) {
	w := newWorld(t)
	window := newReserver(w)
	first := runs.Reservation{ID: window.ID + "/1", Locks: locksOfEnrollment(w, 1)}
	second := runs.Reservation{ID: window.ID + "/2", Locks: locksOfEnrollment(w, 2)}
	third := runs.Reservation{ID: window.ID + "/3", Locks: locksOfEnrollment(w, 3)}
	twin := runs.Reservation{ID: window.ID + "/twin", Locks: []string{window.ID + "/spare", first.Locks[0]}}
	other := awaitingApproval(w, 3)
	for range 2 {
		assert.Equal(t, []string{first.ID, second.ID}, window.reserve(first, second, third, twin))
	}
	assert.Equal(t,
		map[string]runs.Holder{first.Locks[0]: {ID: first.ID, Fleet: "the-fleet"}, third.Locks[0]: {ID: other.ID}},
		window.holders(first.Locks[0], third.Locks[0], twin.Locks[0]))

	busy := w.Run(enrollment(w, 1))
	harness.Expect(t, busy, api.Busy)
	assert.Equal(t, "see `slipway status the-fleet`; `slipway cancel the-fleet` stops that fleet", busy.Error.Hint)

	require.NoError(t, window.Update("start", reservedRun{ID: first.ID, Held: first.Locks, Input: enrollment(w, 1)}))
	machine := w.Attach(first.ID, "")
	harness.Expect(t, machine.Wait(), api.Done)
	assert.NotContains(t, machine.History().String(), runs.TakeLocks.Name)
	assert.NotContains(t, machine.History().String(), "MAASNameSite")
	harness.Expect(t, w.Run(enrollment(w, 1)), api.Unchanged)

	harness.Expect(t, w.Run(enrollment(w, 2)), api.Busy)
	window.Terminate()
	harness.Expect(t, w.Run(enrollment(w, 2)), api.Done)
}

func TestARunTakesTheLocksThatWereNotReservedForIt(t *testing.T) {
	w := newWorld(t)
	window, all := newReserver(w), locksOfEnrollment(w, 1)
	some := runs.Reservation{ID: window.ID + "/1", Locks: all[:1]}
	require.Len(t, window.reserve(some), 1)
	in := enrollment(w, 1)
	in.RequireApproval = true
	require.NoError(t, window.Update("start", reservedRun{ID: some.ID, Held: some.Locks, Input: in}))
	machine := w.Attach(some.ID, "")
	machine.UntilWaitingFor("approval")
	assert.ElementsMatch(t, all, machine.HeldLocks())
}

// The rivals have a worker each, and write enough to have the table compacted several times.
func TestEachLockGoesToOneOfItsRivals(t *testing.T) {
	const rivals, rounds, batch = 3, 20, 25
	w, prefix := newWorld(t), rand.Text()
	bystander := awaitingApproval(w, 1)
	held := bystander.HeldLocks()
	table := w.Client().GetWorkflow(t.Context(), runs.LockTableID, "").GetRunID()

	var mu sync.Mutex
	var group sync.WaitGroup
	winners := map[string][]string{}
	for range rivals {
		window := newReserver(harness.New(t))
		group.Go(func() {
			for round := range rounds {
				var wanted []runs.Reservation
				for i := range batch {
					lock := fmt.Sprintf("%s/%d/%d", prefix, round, i)
					wanted = append(wanted, runs.Reservation{ID: window.ID + lock, Locks: []string{lock, lock + "/too"}})
				}
				granted := window.reserve(wanted...)
				mu.Lock()
				for _, id := range granted {
					winners[id[len(window.ID):]] = append(winners[id[len(window.ID):]], id)
				}
				mu.Unlock()
			}
		})
	}
	group.Wait()

	require.Len(t, winners, rounds*batch)
	var locks []string
	for lock := range winners {
		locks = append(locks, lock)
	}
	holders := newReserver(w).holders(locks...)
	for lock, ids := range winners {
		assert.Equal(t, []string{holders[lock].ID}, ids)
	}
	assert.NotEqual(t, table, w.Client().GetWorkflow(t.Context(), runs.LockTableID, "").GetRunID(), "it was compacted")
	assert.Equal(t, held, bystander.HeldLocks())
}

func TestTheLockTableForgetsClosedHolders(t *testing.T) {
	w := newWorld(t)
	crowd := func(window reserver) (batch []runs.Reservation) {
		for i := range 130 {
			batch = append(batch, runs.Reservation{ID: fmt.Sprint(window.ID, "/", i), Locks: []string{fmt.Sprint(window.ID, "/", i)}})
		}
		return batch
	}
	closed, open := newReserver(w), newReserver(w)
	require.Len(t, closed.reserve(crowd(closed)...), 130)
	closed.Terminate()
	harness.Eventually(t, "the table has only the open holder", func() bool {
		require.Len(t, open.reserve(crowd(open)...), 130)
		started, err := (&runs.Client{Temporal: w.Client()}).Started(t.Context(), runs.LockTableID, "")
		require.NoError(t, err)
		kept := string(started.GetInput().GetPayloads()[0].GetData())
		return strings.Contains(kept, open.ID) && !strings.Contains(kept, closed.ID)
	})
}

func TestATerminatedLockTableKeepsItsLocks(t *testing.T) {
	w := harness.New(t) // not in parallel: all worlds share the table
	holder := awaitingApproval(w, 1)
	require.NoError(t, w.Client().TerminateWorkflow(t.Context(), runs.LockTableID, "", "by hand"))
	harness.Expect(t, w.Run(enrollment(w, 1)), api.Busy)
	harness.Expect(t, w.Run(enrollment(w, 2)), api.Done)
	harness.Expect(t, w.Run(enrollment(w, 1)), api.Busy)
	holder.Terminate()
	harness.Expect(t, w.Run(enrollment(w, 1)), api.Done)
}

func TestARetriedRunTakesLostLocksAgain(t *testing.T) {
	w := newWorld(t)
	in := enrollment(w, 1)
	in.KeepOnFailure = true
	w.MAAS.SetFaults(1, maas.Faults{CommissioningFails: true})
	stuck := w.Start(in)
	harness.Expect(t, stuck.Wait(), api.Stuck)
	locks := stuck.HeldLocks()
	require.NotEmpty(t, locks)
	// Other tests share the table, so it loses only this run's claim.
	require.NoError(t, w.Client().SignalWorkflow(t.Context(), runs.LockTableID, "", "change", json.RawMessage(`{"drop": ["`+stuck.RunID+`/1"]}`)))
	harness.Eventually(t, "the locks are lost", func() bool { return len(stuck.HeldLocks()) == 0 })
	harness.Expect(t, stuck.Retry(), api.Stuck, api.CommissioningFailed)
	assert.Equal(t, locks, stuck.HeldLocks())
}

func TestLocksAreInNoListOfWorkflows(t *testing.T) {
	w := newWorld(t)
	holder := awaitingApproval(w, 1)
	count := func(query string) int {
		page, err := w.Client().ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: query})
		require.NoError(t, err)
		return len(page.GetExecutions())
	}
	table := "WorkflowId = '" + runs.LockTableID + "'"
	harness.Eventually(t, "the index has the table and the run", func() bool {
		return count(table+" AND TemporalNamespaceDivision = 'slipway'") > 0 && count("WorkflowId = '"+holder.ID+"'") > 0
	})
	assert.Zero(t, count(table))
	assert.Zero(t, count("ParentWorkflowId = '"+holder.ID+"'"))
}
