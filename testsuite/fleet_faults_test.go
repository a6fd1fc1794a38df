package testsuite_test

import (
	"encoding/json"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/workflows/fleet/window"
)

// An activity whose reply is lost runs again, so here every one of the fleet's own runs twice.
func TestFleetDoesNothingTwiceWhenRepliesAreLost(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{runs.StorePage.Name, "PlanFleet", runs.ReadWork.Name, runs.Reserve.Name, runs.Follow.Name} {
		around(w, name, func(run func()) {
			run()
			run()
		})
	}
	fleet := stuckFleet(w, "100%")
	expectFleet(t, fleet.Wait(), api.Stuck, counts{api.Done: 2, api.Stuck: 2}, 0)
	setFaults(w, maas.Faults{}, 2)
	expectFleet(t, fleet.Retry(), api.Stuck, counts{api.Done: 3, api.Stuck: 1}, 0)
	expectFleet(t, fleet.Abandon(), api.Abandoned, counts{api.Done: 3, api.Abandoned: 1}, 0)
	for name, want := range map[string]int{"node01": 1, "node02": 2, "node03": 2, "node04": 1} {
		assert.Equal(t, want, row(w, name).Commissionings, name)
	}
}

func TestAFleetHeedsAnotherRunsLock(t *testing.T) {
	w := newWorld(t)
	holder := startHung(w, enrollment(w, 1))
	in := fleetOf(w, 2)
	output := expectFleet(t, w.Run(in), api.Busy, counts{api.Busy: 1}, 1)
	assert.Contains(t, output.Failures[0].Error.Message, holder.ID)
	assert.False(t, hasRow(w, 2))

	in.WaitForLock = api.LockWait(time.Minute)
	fleet := w.Start(in)
	fleet.UntilWaitingFor("the plan")
	setFaults(w, maas.Faults{}, 1)
	harness.Expect(t, holder.Wait(), api.Done)
	expectFleet(t, fleet.Wait(), api.Done, counts{api.Unchanged: 1, api.Done: 1}, 0)
	assertEnrolled(w, 1)
}

func TestALockThatIsTakenBeforeAMachinesTurnHolds(t *testing.T) {
	w := newWorld(t)
	in := fleetOf(w, 3)
	in.MaxFailures = "100%"
	setFaults(w, maas.Faults{CommissioningHangs: true}, 1, 2)
	fleet := w.Start(in)
	untilCommissioning(w, 1)
	busy := w.Run(enrollment(w, 1))
	harness.Expect(t, busy, api.Busy)
	assert.Contains(t, busy.Error.Hint, "slipway cancel "+fleet.ID)

	holder := w.Start(enrollment(w, 2))
	untilCommissioning(w, 2)
	setFaults(w, maas.Faults{}, 1)
	output := expectFleet(t, fleet.Wait(), api.Partial, counts{api.Done: 2, api.Busy: 1}, 0)
	assert.Contains(t, output.Failures[0].Error.Message, holder.ID)
}

func TestAFleetThatWasResetStartsNothingMore(t *testing.T) {
	for _, before := range []string{runs.StorePage.Name, runs.IsOpen.Name, window.Workflow} {
		t.Run("to "+before, func(t *testing.T) {
			w := newWorld(t)
			setFaults(w, maas.Faults{CommissioningHangs: true}, 2)
			in := fleetOf(w, 3)
			in.Parallel = 1
			original := w.Start(in)
			untilCommissioning(w, 2)
			fleet := original.ResetTo(before)
			harness.Expect(t, fleet.Wait(), api.Stuck, api.RunWasReset)
			harness.Expect(t, fleet.Retry(), api.Stuck, api.RunWasReset)
			harness.Expect(t, fleet.Abandon(), api.Abandoned, api.RunWasReset)

			harness.Expect(t, member(w, original, 2).Wait(), api.RolledBack, api.Cancelled)
			harness.Eventually(t, "the window has ended", func() bool { return w.Attach(window.ID(original.RunID), "").Info().GetCloseTime() != nil })
			assertEnrolled(w, 1)
			assertNoTrace(w, 2)
			assertNoTrace(w, 3)
		})
	}
	// This one runs no activity that would tell it, so its window must notice.
	t.Run("to its latest turn", func(t *testing.T) {
		w := newWorld(t)
		setFaults(w, maas.Faults{CommissioningHangs: true}, 2, 3)
		in := fleetOf(w, 4)
		in.Parallel = 1
		original := w.Start(in)
		untilCommissioning(w, 2)
		fleet := original.ResetTo("")
		setFaults(w, maas.Faults{}, 2)
		report := fleet.Wait()
		harness.Expect(t, report, api.Stuck, api.RunWasReset)
		assert.Equal(t, 2, harness.Output[api.FleetOutput](t, report).Counts[api.Done])
		assertNoTrace(w, 3)
		assertNoTrace(w, 4)
	})
}

// The machine that the fleet removed has a namesake by the time of the reset.
func TestAResetTakesNoMachineThroughTwice(t *testing.T) {
	seed := func(w *harness.World, server int) {
		w.MAAS.Seed(maas.Seed{Server: server, Status: maas.Ready, Hostname: "old"})
	}
	removed := func(w *harness.World) *harness.Run {
		seed(w, 1)
		in := &api.FleetInput{}
		in.Add(&api.DecommissionInput{Machine: "old"})
		fleet := w.Start(in)
		harness.Expect(w.T, fleet.Wait(), api.Done)
		seed(w, 2)
		return fleet
	}
	t.Run("of the fleet", func(t *testing.T) {
		w := newWorld(t)
		report := removed(w).ResetTo(window.Workflow).Wait()
		assert.True(t, hasRow(w, 2))
		harness.Expect(t, report, api.Stuck, api.RunWasReset)
	})
	t.Run("of its window", func(t *testing.T) {
		w := newWorld(t)
		id := window.ID(removed(w).RunID)
		again := w.Attach(id, w.Attach(id, "").Info().GetExecution().GetRunId()).ResetTo(runs.ReadWork.Name)
		var state window.State
		require.NoError(t, w.Client().GetWorkflow(t.Context(), id, again.RunID).Get(t.Context(), &state))
		assert.True(t, hasRow(w, 2))
		assert.Equal(t, counts{api.Done: 1}, state.Ended)
	})
}

// The SDK's own limit is 1,000 activities at once.
func TestWaitsLeaveRoomForAnUndo(t *testing.T) {
	const waits = 1050
	w := harness.New(t)
	var waiting atomic.Int32
	around(w, runs.AwaitLock.Name, func(func()) {
		waiting.Add(1)
		<-t.Context().Done()
	})
	run := startHung(w, enrollment(w, 1))

	crowd := sdkworker.New(w.Client(), w.Queue()+"-crowd", sdkworker.Options{DeadlockDetectionTimeout: time.Minute})
	crowd.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{TaskQueue: w.Queue(), StartToCloseTimeout: time.Hour})
		for range waits / 10 {
			workflow.ExecuteActivity(ctx, runs.AwaitLock.Name, struct{}{})
		}
		return workflow.Await(ctx, func() bool { return false })
	}, workflow.RegisterOptions{Name: "Crowd"})
	require.NoError(t, crowd.Start())
	defer crowd.Stop()
	for range 10 {
		started, err := w.Client().ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{TaskQueue: w.Queue() + "-crowd"}, "Crowd")
		require.NoError(t, err)
		w.Attach(started.GetID(), started.GetRunID())
	}
	harness.Eventually(t, "all wait at once", func() bool { return waiting.Load() == waits })
	run.Cancel()
	harness.Expect(t, run.Wait(), api.RolledBack, api.Cancelled)
	assertNoTrace(w, 1)
}

// The last look at so many takes more than one history. One stuck run stands for them all.
func TestLongWindowWithTheMostStuckMachinesEnds(t *testing.T) {
	harness.Long(t)
	const stuck = 1500
	w := harness.New(t)
	fleet := stuckFleet(w, "1")
	harness.Expect(t, fleet.Wait(), api.Stuck)
	var state window.State
	require.NoError(t, w.Client().GetWorkflow(t.Context(), window.ID(fleet.RunID), "").Get(t.Context(), &state))
	state.Open, state.Started, state.Total = slices.Repeat(state.Open, stuck), stuck, stuck
	var looks atomic.Int32
	w.StopWorker()
	around(w, runs.Follow.Name, func(run func()) {
		looks.Add(1)
		run()
	})

	raw, err := json.Marshal(state)
	require.NoError(t, err)
	crowded := w.Attach(w.StartRaw(window.Workflow, string(raw)).ID, "")
	harness.Eventually(t, "the window has ended", func() bool {
		require.Less(t, looks.Load(), int32(2*stuck), "it looks again and again")
		return crowded.Info().GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED
	})
	require.NoError(t, w.Client().GetWorkflow(t.Context(), crowded.ID, "").Get(t.Context(), &state))
	assert.Len(t, state.Stuck(), stuck)
}
