package testsuite_test

import (
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func TestAPausedFleetFinishesThoseUnderWayAndStartsNoOther(t *testing.T) {
	w := newWorld(t)
	setFaults(w, maas.Faults{CommissioningHangs: true}, 2)
	in := fleetOf(w, 4)
	in.Parallel = 1
	fleet := w.Start(in)
	untilCommissioning(w, 2)
	require.NoError(t, fleet.Update(api.UpdatePause))
	setFaults(w, maas.Faults{}, 2)
	harness.Expect(t, member(w, fleet, 2).Wait(), api.Done)
	// A whole run of another machine gives the fleet the time to go wrong.
	harness.Expect(t, w.Run(enrollment(w, 5)), api.Done)
	assert.True(t, fleet.UntilWaitingFor("slipway proceed").Waiting.Proceed)
	assert.False(t, hasRow(w, 3))
	expectFleet(t, proceed(fleet), api.Done, counts{api.Done: 4}, 0)
	recordFleet(w, fleet, "paused")
}

func TestCancellingAPausedFleetEndsIt(t *testing.T) {
	w := newWorld(t)
	fleet := pausedAtItsStart(w, fleetOf(w, 2))
	fleet.Cancel()
	expectFleet(t, fleet.Wait(), api.RolledBack, counts{}, 2)
	assert.Empty(t, w.Writes(0))
}

// killedFleet leaves a fleet of five with two machines under way, whose hardware then finishes.
func killedFleet(w *harness.World, sh *harness.Shell) (firstMachine string) {
	setFaults(w, maas.Faults{CommissioningHangs: true}, 1, 2)
	process := sh.Start("fleet", "enroll", "-f", sh.File("rack.csv", inventoryCSV(w, 5, nil)), "--canary", "0", "--parallel", "2", "--max-failures", "100%", "--yes")
	untilCommissioning(w, 1, 2)
	process.Signal(syscall.SIGKILL).Wait()
	setFaults(w, maas.Faults{}, 1, 2)
	return regexp.MustCompile(`enroll-machine/node01@\w+`).FindString(sh.Run("fleet", "report", "run-fleet/enroll-rack").Expect(0).Stdout)
}

func TestSteeringOneMachineMovesOnlyThatMachine(t *testing.T) {
	for verb, code := range map[string]int{"cancel": api.ExitRolledBack, "resume": api.ExitOK} {
		t.Run(verb, func(t *testing.T) {
			w := newWorld(t)
			sh := w.Shell()
			sh.Run(verb, killedFleet(w, sh)).Expect(code)
			assert.Equal(t, verb == "resume", hasRow(w, 1))
			assert.NotEmpty(t, row(w, "node02").Description, "its run has gone on")
			assert.False(t, hasRow(w, 3))

			sh.Run("resume", "run-fleet/enroll-rack").Expect(code)
			for i := 2; i <= 5; i++ {
				assertEnrolled(w, i)
			}
		})
	}
}

func TestACommandThatIsTurnedDownOrPausesMovesNothing(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	machine := killedFleet(w, sh)
	calls := len(w.Tap.Calls())
	sh.Run("retry", "run-fleet/enroll-rack").Expect(api.ExitRefused, "not stuck")
	sh.Run("abandon", "run-fleet/enroll-rack").Expect(api.ExitRefused, "not stuck")
	sh.Run("pause", machine).Expect(api.ExitInvalid, "slipway pause run-fleet/enroll-rack")
	sh.Run("pause", "run-fleet/enroll-rack").Expect(0, "is paused")
	assert.Contains(t, sh.Run("status", "run-fleet/enroll-rack").Expect(0).Stdout, "next: go on with `slipway proceed run-fleet/enroll-rack`")
	assert.Empty(t, w.Writes(calls))

	sh.Run("proceed", "run-fleet/enroll-rack").Expect(0, "5 done")
}
