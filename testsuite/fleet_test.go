package testsuite_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/testsuite/replay"
	"github.com/slipway-dev/slipway/workflows/fleet/window"
)

type counts = map[api.Outcome]int

// fleetOf enrolls the first n servers. Those listed have a wrong BMC address.
func fleetOf(w *harness.World, n int, wrong ...int) *api.FleetInput {
	in := &api.FleetInput{}
	for i := 1; i <= n; i++ {
		in.Add(enrollment(w, i))
	}
	for _, i := range wrong {
		in.Enroll[i-1].PowerParameters.Address = fmt.Sprintf("198.18.99.%d", i)
	}
	return in
}

func expectFleet(t testing.TB, report api.Report, outcome api.Outcome, want counts, notStarted int) api.FleetOutput {
	t.Helper()
	harness.Expect(t, report, outcome)
	output := harness.Output[api.FleetOutput](t, report)
	require.Equal(t, want, output.Counts, harness.JSON(report))
	require.Equal(t, notStarted, output.NotStarted)
	require.Zero(t, output.Running)
	return output
}

func member(w *harness.World, fleet *harness.Run, index int) *harness.Run {
	return memberNamed(w, fleet, api.EnrollMachine, fmt.Sprintf("node%02d", index))
}

func memberNamed(w *harness.World, fleet *harness.Run, action, machine string) *harness.Run {
	return w.Attach(api.FleetMachineRunID(action, machine, fleet.RunID), "")
}

// windowHistory returns the history of a fleet's last window, which must replay.
func windowHistory(w *harness.World, fleet *harness.Run) *historypb.History {
	history := w.Attach(window.ID(fleet.RunID), "").History()
	require.NoError(w.T, replay.Check(history))
	return history
}

// recordFleet keeps a fleet's histories as replay fixtures.
func recordFleet(w *harness.World, fleet *harness.Run, story string) {
	fleet.Record(story)
	require.NoError(w.T, replay.Record(window.Workflow+"-"+story, windowHistory(w, fleet)))
}

func untilCommissioning(w *harness.World, indexes ...int) {
	harness.Eventually(w.T, "the machines are commissioning", func() bool {
		for _, i := range indexes {
			if m, _ := w.MAAS.Machine(fmt.Sprintf("node%02d", i)); m.Status != maas.Commissioning {
				return false
			}
		}
		return true
	})
}

func setFaults(w *harness.World, faults maas.Faults, indexes ...int) {
	for _, i := range indexes {
		w.MAAS.SetFaults(i, faults)
	}
}

func TestFleetFailureUndoesOnlyThatMachine(t *testing.T) {
	w := newWorld(t)
	in := fleetOf(w, 6, 3, 5)
	in.MaxFailures = "100%"
	fleet := w.Start(in)
	output := expectFleet(t, fleet.Wait(), api.Partial, counts{api.Done: 4, api.RolledBack: 2}, 0)
	recordFleet(w, fleet, "some-rolled-back")
	require.Len(t, output.Failures, 1)
	assert.Equal(t, api.BMCUnreachable, output.Failures[0].Error.Type)
	assert.ElementsMatch(t, []string{"node03", "node05"}, output.Failures[0].Machines)
	assertNoTrace(w, 3)
	assertNoTrace(w, 5)
	harness.Expect(t, member(w, fleet, 3).Wait(), api.RolledBack, api.BMCUnreachable)
	member(w, fleet, 3).Record("in-a-fleet-rolled-back")

	fleet = w.Start(fleetOf(w, 6))
	expectFleet(t, fleet.Wait(), api.Done, counts{api.Done: 2, api.Unchanged: 4}, 0)
	recordFleet(w, fleet, "done")
	member(w, fleet, 3).Record("in-a-fleet-done")
	for i := 1; i <= 6; i++ {
		assertEnrolled(w, i)
	}
	expectFleet(t, w.Run(fleetOf(w, 6)), api.Unchanged, counts{api.Unchanged: 6}, 0)
}

func TestFleetConfiguresThenDecommissions(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Ready)
	carryOut := func(row api.Input) {
		in := &api.FleetInput{}
		in.Add(row)
		fleet := w.Start(in)
		expectFleet(t, fleet.Wait(), api.Done, counts{api.Done: 1}, 0)
		memberNamed(w, fleet, row.Workflow(), "node01").Record("in-a-fleet-done")
	}
	carryOut(exampleConfiguration(t, "configure.yaml"))
	assertExampleLayout(w)
	carryOut(retirement(api.EraseQuick))
	assertRetired(w, rack.QuickErase)
}

func TestFleetStopsAtAFailedCanary(t *testing.T) {
	w := newWorld(t)
	in := fleetOf(w, 6, 1)
	in.MaxFailures = "100%"
	report := w.Run(in)
	expectFleet(t, report, api.RolledBack, counts{api.RolledBack: 1}, 5)
	assert.Contains(t, report.Error.Message, "5 did not start because a canary failed")
	assert.Equal(t, []api.StepState{api.StepFailed, api.StepSkipped}, []api.StepState{report.Steps[0].State, report.Steps[1].State})
	assert.Empty(t, w.MAAS.Machines())
}

func TestFleetStartsNothingAfterMaxFailures(t *testing.T) {
	w := newWorld(t)
	in := fleetOf(w, 6, 2, 4)
	in.Parallel, in.MaxFailures = 1, "2"
	expectFleet(t, w.Run(in), api.Partial, counts{api.Done: 2, api.RolledBack: 2}, 2)
	assert.Len(t, w.MAAS.Machines(), 2)
}

func TestFleetWindowSlidesAndCancelUndoesThoseInFlight(t *testing.T) {
	w := newWorld(t)
	setFaults(w, maas.Faults{CommissioningHangs: true}, 2, 4, 5, 6)
	in := fleetOf(w, 6)
	in.Parallel = 2
	fleet := w.Start(in)
	// The fourth has the slot of the third, although the second has not ended.
	untilCommissioning(w, 2, 4)
	assert.Error(t, fleet.Update(api.UpdateRetry), "nothing is stuck")
	fleet.Cancel()
	report := fleet.Wait()
	expectFleet(t, report, api.Partial, counts{api.Done: 2, api.RolledBack: 2}, 2)
	assert.Equal(t, api.Cancelled, report.Error.Type)
	recordFleet(w, fleet, "cancelled")
	member(w, fleet, 2).Record("in-a-fleet-cancelled")
	assertEnrolled(w, 1)
	assertEnrolled(w, 3)
	for _, i := range []int{2, 4, 5, 6} {
		assertNoTrace(w, i)
	}
}

// stuckFleet starts four machines, one at a time, of which the second and third stick.
func stuckFleet(w *harness.World, limit api.FailureLimit) *harness.Run {
	setFaults(w, maas.Faults{CommissioningFails: true}, 2, 3)
	in := fleetOf(w, 4)
	in.Parallel, in.MaxFailures = 1, limit
	for i := range in.Enroll {
		in.Enroll[i].KeepOnFailure = true
	}
	return w.Start(in)
}

func TestFleetRetryReachesEveryStuckMachineAndGoesOn(t *testing.T) {
	w := newWorld(t)
	fleet := stuckFleet(w, "2")
	report := fleet.Wait()
	expectFleet(t, report, api.Stuck, counts{api.Done: 1, api.Stuck: 2}, 1)
	assert.Contains(t, report.Leftovers[0], member(w, fleet, 2).ID)
	assert.NotEmpty(t, member(w, fleet, 3).HeldLocks())
	fleet.Record("open-stuck")
	member(w, fleet, 3).Record("in-a-fleet-open-stuck")

	setFaults(w, maas.Faults{}, 2)
	expectFleet(t, fleet.Retry(), api.Stuck, counts{api.Done: 3, api.Stuck: 1}, 0)
	setFaults(w, maas.Faults{}, 3)
	expectFleet(t, fleet.Retry(), api.Done, counts{api.Done: 4}, 0)
	recordFleet(w, fleet, "stuck-then-retried")
	for _, machine := range w.MAAS.Machines() {
		assert.Equal(t, maas.Ready, machine.Status)
	}
}

func TestFleetAbandonReachesEveryStuckMachine(t *testing.T) {
	w := newWorld(t)
	fleet := stuckFleet(w, "2")
	harness.Expect(t, fleet.Wait(), api.Stuck)
	report := fleet.Abandon()
	expectFleet(t, report, api.Abandoned, counts{api.Done: 1, api.Abandoned: 2}, 1)
	assert.Len(t, report.Leftovers, 3)
	recordFleet(w, fleet, "abandoned")
	harness.Expect(t, member(w, fleet, 2).Wait(), api.Abandoned)
	assert.False(t, hasRow(w, 4))
}

func TestCancellingAStuckFleetUndoesWhatCanBe(t *testing.T) {
	w := newWorld(t)
	fleet := stuckFleet(w, "100%")
	harness.Expect(t, fleet.Wait(), api.Stuck)
	fleet.Cancel()
	report := fleet.Until("the fleet ends", func(api.Report) bool { return false })
	expectFleet(t, report, api.Partial, counts{api.Done: 2, api.RolledBack: 2}, 0)
	assertNoTrace(w, 2)
	assertNoTrace(w, 3)
}

func TestStuckMachinesCanBeSteeredWhileTheFleetRuns(t *testing.T) {
	w := newWorld(t)
	setFaults(w, maas.Faults{CommissioningHangs: true}, 4)
	fleet := stuckFleet(w, "100%")
	untilCommissioning(w, 4)
	setFaults(w, maas.Faults{}, 2, 3)
	harness.Expect(t, member(w, fleet, 2).Retry(), api.Done)
	harness.Eventually(t, "the fleet takes an abandon", func() bool { return fleet.Update(api.UpdateAbandon) == nil })
	harness.Expect(t, member(w, fleet, 3).Until("it ends", func(api.Report) bool { return false }), api.Abandoned)
	setFaults(w, maas.Faults{}, 4)
	expectFleet(t, fleet.Wait(), api.Abandoned, counts{api.Done: 3, api.Abandoned: 1}, 0)
}

func TestATerminatedMachineFreesItsSlot(t *testing.T) {
	w := newWorld(t)
	setFaults(w, maas.Faults{CommissioningHangs: true}, 2)
	in := fleetOf(w, 3)
	in.Parallel, in.MaxFailures = 1, "100%"
	fleet := w.Start(in)
	untilCommissioning(w, 2)
	member(w, fleet, 2).Terminate()
	output := expectFleet(t, fleet.Wait(), api.Abandoned, counts{api.Done: 2, api.Abandoned: 1}, 0)
	assert.Equal(t, api.RunTerminated, output.Failures[0].Error.Type)
}

func TestATerminatedFleetUndoesThoseInFlight(t *testing.T) {
	w := newWorld(t)
	setFaults(w, maas.Faults{CommissioningHangs: true}, 2)
	in := fleetOf(w, 3)
	in.Parallel = 1
	fleet := w.Start(in)
	untilCommissioning(w, 2)
	fleet.Terminate()
	harness.Expect(t, member(w, fleet, 2).Wait(), api.RolledBack)
	assertNoTrace(w, 2)
	assertNoTrace(w, 3)
}

func TestFleetDryRunPlansEveryMachineAndItsHashHolds(t *testing.T) {
	w := newWorld(t)
	harness.Expect(t, w.Run(enrollment(w, 1)), api.Done)
	calls := len(w.Tap.Calls())
	in := fleetOf(w, 3)
	in.DryRun = true
	plan := w.Run(in)
	expectFleet(t, plan, api.Planned, counts{api.Unchanged: 1, api.Planned: 2}, 0)

	other := fleetOf(w, 3, 3)
	other.ExpectPlan = plan.PlanHash
	harness.Expect(t, w.Run(other), api.Refused, api.PlanChanged)
	assert.Empty(t, w.Writes(calls))

	same := fleetOf(w, 3)
	same.ExpectPlan, same.RequireApproval = plan.PlanHash, true
	fleet := w.Start(same)
	fleet.UntilWaitingFor("approval")
	assert.Empty(t, w.Writes(calls))
	require.NoError(t, fleet.Update(api.UpdateApprove, plan.PlanHash))
	expectFleet(t, fleet.Wait(), api.Done, counts{api.Unchanged: 1, api.Done: 2}, 0)
	recordFleet(w, fleet, "approved")
	assert.Empty(t, w.Run(in).Steps, "a dry run with nothing to do has no steps")
}

func TestFleetPicksByZoneAndTag(t *testing.T) {
	w := newWorld(t)
	for i, seed := range []maas.Seed{{Zone: "rack1", Tags: []string{"old"}}, {Zone: "rack1", Tags: []string{"old"}}, {Zone: "rack1"}, {Tags: []string{"old"}}} {
		seed.Server, seed.Status = i+1, maas.Ready
		w.MAAS.Seed(seed)
	}
	in := &api.FleetInput{Select: &api.Selection{Zone: "rack1", Tags: []string{"olde"}}}
	in.Add(&api.DecommissionInput{})
	harness.Expect(t, w.Run(in), api.Refused, api.NotFound)

	in.Select.Tags = []string{"old"}
	fleet := w.Start(in)
	expectFleet(t, fleet.Wait(), api.Done, counts{api.Done: 2}, 0)
	recordFleet(w, fleet, "picked")
	assert.Equal(t, []bool{false, false, true, true}, []bool{hasRow(w, 1), hasRow(w, 2), hasRow(w, 3), hasRow(w, 4)})
	report := w.Run(in)
	harness.Expect(t, report, api.Unchanged)
	assert.Contains(t, report.Warnings[0], "no machine with zone rack1 and tag old")
}

func TestRawFleetIsCheckedAsAWhole(t *testing.T) {
	w := newWorld(t)
	for input, says := range map[string]string{
		`{}`: "there are no machines",
		`{"decommission": [{"machine": "a"}, {"machine": "A.maas"}]}`:           "decommission[1].machine: duplicate machine",
		`{"decommission": [{"machine": "a", "dry_run": true}]}`:                 "is for the whole fleet",
		`{"decommission": [{"machine": "a", "eraze": "none"}]}`:                 `did you mean "erase"`,
		`{"decommission": [{}], "select": {}}`:                                  "would pick every machine",
		`{"decommission": [{"machine": "a"}], "max_failures": "most"}`:          "max_failures",
		`{"decommission": [{"machine": "a"}], "configure": [{"machine": "b"}]}`: "a fleet does one thing",
	} {
		report := w.StartRaw(api.RunFleet, input).Wait()
		harness.Expect(t, report, api.Invalid)
		assert.Contains(t, report.Error.Message, says)
	}
	report := w.StartRaw(api.RunFleet, `{"decommission": [{"machine": "a"}`+strings.Repeat(`,{"machine": "a"}`, 20_000)+`]}`).Wait()
	harness.Expect(t, report, api.Invalid)
	assert.Contains(t, report.Error.Message, "more problems")
	report = w.Run(&api.FleetInput{Pages: &api.Pages{Prefix: "nowhere", Count: 1, Action: api.EnrollMachine}})
	harness.Expect(t, report, api.Refused, api.NotFound)
	assert.Empty(t, w.Tap.Calls())
}

func TestFleetPlanNamesTheRisksThatRowsAccept(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1, 2)
	report := w.StartRaw(api.RunFleet, `{"dry_run": true, "canary": 0,
		"decommission": [{"machine": "node01", "evacuate": {"allow_volume_loss": true}}, {"machine": "node02", "erase": "none"}]}`).Wait()
	harness.Expect(t, report, api.Planned)
	assert.Subset(t, report.Steps[0].Details, []string{"lose local volumes and hostPath data: 1 of 2", "ask for no erase of the disks: 1 of 2"})
}

// The machines that hang are still running when the window continues as new, and must be neither lost nor started again.
// It has the engine to itself, or it would outlast the harness's patience.
func TestLongFleetWindowContinuesAsNew(t *testing.T) {
	harness.Long(t)
	const rows = 900
	w := harness.NewWith(t, sandbox.Options{Systems: []string{"maas"}, Phase: harness.Phase, Machines: rows})
	w.Env["SLIPWAY_MAAS_RATE_LIMIT"] = "10000"
	in := &api.FleetInput{Canary: new(0), Parallel: 20}
	for i := 1; i <= 2; i++ {
		w.MAAS.Seed(maas.Seed{Server: i, Status: maas.Deployed, Hostname: fmt.Sprint("slow", i)})
		in.Add(&api.DecommissionInput{Machine: fmt.Sprint("slow", i), AllowDeployed: true})
	}
	setFaults(w, maas.Faults{EraseHangs: true}, 1, 2)
	for i := 3; i <= rows; i++ {
		in.Add(&api.DecommissionInput{Machine: w.MAAS.Seed(maas.Seed{Server: i, Status: maas.Ready}).SystemID, RecordOnly: true})
	}
	fleet := w.Start(in)
	harness.Eventually(t, "the window has continued as new", func() bool {
		described, err := w.Client().DescribeWorkflowExecution(t.Context(), window.ID(fleet.RunID), "")
		info := described.GetWorkflowExecutionInfo()
		continued := err == nil && info.GetFirstRunId() != info.GetExecution().GetRunId()
		require.True(t, continued || len(w.MAAS.Machines()) > 2, "%d events were too few to continue as new", info.GetHistoryLength())
		return continued
	})
	setFaults(w, maas.Faults{}, 1, 2)
	report := fleet.Wait()
	expectFleet(t, report, api.Done, counts{api.Done: rows}, 0)
	assert.Empty(t, w.MAAS.Machines())
	assert.Less(t, len(fleet.History().GetEvents()), 600)
	recordFleet(w, fleet, "continued")
}
