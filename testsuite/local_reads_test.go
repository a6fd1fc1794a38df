package testsuite_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	maasactivities "github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func TestAFleetsEnrollmentSparesMAASAndTemporal(t *testing.T) {
	w := newWorld(t)
	var waits, began atomic.Int64
	around(w, maasactivities.PlanEnrollment.Name, func(run func()) {
		began.Store(int64(len(w.Tap.Calls())))
		run()
	})
	around(w, maasactivities.AwaitCommissioned.Name, func(run func()) {
		before := len(w.Tap.Calls())
		run()
		waits.Store(int64(len(w.Tap.Calls()) - before))
	})
	fleet := w.Start(fleetOf(w, 1))
	harness.Expect(t, fleet.Wait(), api.Done)
	assertEnrolled(w, 1)
	assert.LessOrEqual(t, len(w.Tap.Calls())-int(began.Load()+waits.Load()), 7, "%v", w.Tap.Calls()[began.Load():])

	var scheduled []string
	for _, event := range member(w, fleet, 1).History().GetEvents() {
		if activity := event.GetActivityTaskScheduledEventAttributes(); activity != nil {
			scheduled = append(scheduled, activity.GetActivityType().GetName())
		}
	}
	assert.Equal(t, []string{"MAASCreateMachine", "MAASCommission", "MAASAwaitCommissioned", "MAASUnmarkMachine"}, scheduled)
}

func TestAFleetsMachineRepeatsAReadThatFailed(t *testing.T) {
	w := newWorld(t)
	var asked atomic.Int32
	w.Tap.Decide(func(call wire.Call) wire.Fate {
		if call.Name == "GET machines/{id}/ query_power_state" && asked.Add(1) <= 3 {
			return wire.FrontEnds[0]
		}
		return wire.Deliver
	})
	harness.Expect(t, w.Run(fleetOf(w, 1)), api.Done)
	assert.EqualValues(t, 4, asked.Load())
	assertEnrolled(w, 1)
}

func TestAFleetsMachineCommissionsOnceThoughSomeoneElseCameFirst(t *testing.T) {
	w := newWorld(t)
	w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
	var once atomic.Bool
	around(w, maasactivities.Commission.Name, func(run func()) {
		if !once.Swap(true) {
			run() // stands for the other person
		}
		run()
	})
	fleet := w.Start(fleetOf(w, 1))
	harness.Eventually(t, "it is asked to commission", once.Load)
	member(w, fleet, 1).UntilWaitingFor("finish commissioning")
	w.MAAS.SetFaults(1, maas.Faults{})
	harness.Expect(t, fleet.Wait(), api.Done)
	assert.Equal(t, 1, row(w, "node01").Commissionings)
}

func TestACancelDuringALocalReadComesBeforeThePointOfNoReturn(t *testing.T) {
	w := newWorld(t)
	before := seedNode(w, maas.Ready)
	started := make(chan *harness.Run, 1)
	around(w, maasactivities.PlanDecommission.Name, func(run func()) {
		select {
		case fleet := <-started:
			assert.NoError(t, w.Client().CancelWorkflow(t.Context(), api.FleetMachineRunID(api.DecommissionMachine, "node01", fleet.RunID), ""))
		default:
		}
		run()
	})
	fleet := w.StartRaw(api.RunFleet, `{"decommission": [{"machine": "node01", "record_only": true}], "require_approval": true}`)
	hash := fleet.UntilWaitingFor("approval").PlanHash
	started <- fleet
	require.NoError(t, fleet.Update(api.UpdateApprove, hash))
	fleet.Wait()
	require.Empty(t, started)
	assert.Equal(t, before, row(w, "node01"))
	assert.Empty(t, w.Writes(0))
}
