package testsuite_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// outage gives every call a fate, from the first call of some name on.
type outage struct {
	w     *harness.World
	calls atomic.Int32
}

func outageFrom(w *harness.World, name string, fate wire.Fate) *outage {
	o := &outage{w: w}
	w.Tap.Decide(func(call wire.Call) wire.Fate {
		if call.Name != name && o.calls.Load() == 0 {
			return wire.Deliver
		}
		o.calls.Add(1)
		return fate
	})
	return o
}

// outlast ends the outage once the run has shown it as a wait, for longer than a step's attempts would last.
func (o *outage) outlast(run *harness.Run, system string) api.Report {
	run.UntilWaitingFor(system + " to answer again")
	harness.Eventually(o.w.T, "many attempts have failed", func() bool { return o.calls.Load() > 13 })
	o.w.Tap.Decide(nil)
	return run.Wait()
}

func TestAFrontEndIsWaitedOutAndNeverBelieved(t *testing.T) {
	for _, fate := range wire.FrontEnds {
		t.Run(fmt.Sprint(fate, " at a BMC test"), func(t *testing.T) {
			w := newWorld(t)
			o := outageFrom(w, "GET machines/{id}/ query_power_state", fate)
			harness.Expect(t, o.outlast(w.Start(enrollment(w, 1)), "MAAS"), api.Done)
			assertEnrolled(w, 1)
		})
		t.Run(fmt.Sprint(fate, " at a record's deletion"), func(t *testing.T) {
			w := newWorld(t)
			seedNode(w, maas.Deployed)
			o := outageFrom(w, "DELETE machines/{id}/", fate)
			run := w.Start(retirement(""))
			harness.Expect(t, o.outlast(run, "MAAS"), api.Done)
			assertRetired(w, rack.QuickErase)
			run.Record("outage-done")
		})
		t.Run(fmt.Sprint(fate, " at a volume's deletion"), func(t *testing.T) {
			w := newWorld(t, nomad.System)
			n := sandboxNomad(w)
			o := outageFrom(w, nomadDeleteCall, fate)
			harness.Expect(t, o.outlast(w.Start(&api.DeleteVolumesInput{Job: "web"}), "Nomad"), api.Done)
			assertVolumesDeleted(n, "my-volume")
		})
		t.Run(fmt.Sprint(fate, " at an undo"), func(t *testing.T) {
			w := newWorld(t, nomad.System)
			n := sandboxNomad(w)
			n.Behave("my-volume", nomad.Behaviour{HoldUnmount: true})
			run := w.Start(&api.DeleteVolumesInput{Job: "web"})
			run.UntilWaitingFor("to detach")
			o := outageFrom(w, "GET job/{id}/versions", fate)
			run.Cancel()
			harness.Expect(t, o.outlast(run, "Nomad"), api.RolledBack, api.Cancelled)
			assert.False(t, *n.Job("web").Stop)
		})
		t.Run(fmt.Sprint(fate, " at a plan"), func(t *testing.T) {
			w := newWorld(t)
			seedNode(w, maas.Ready)
			w.Tap.Decide(func(wire.Call) wire.Fate { return fate })
			harness.Expect(t, w.Run(&api.DecommissionInput{Machine: "node01", MissingOK: true}), api.Refused, api.SystemUnavailable)
		})
	}
}

func TestAnOutageThatOutlastsTheTimeoutLeavesTheRunStuck(t *testing.T) {
	w := newWorld(t)
	outageFrom(w, "GET machines/{id}/ query_power_state", wire.NoRoute)
	in := enrollment(w, 1)
	in.Timeout = api.Duration(time.Second)
	run := w.Start(in)
	report := run.Wait()
	harness.Expect(t, report, api.Stuck, api.SystemUnavailable)
	assert.Contains(t, report.Leftovers[0], "MAAS has a row for node01")
	w.Tap.Decide(nil)
	harness.Expect(t, run.Retry(), api.RolledBack, api.SystemUnavailable)
	assertNoTrace(w, 1)
}

func TestASystemsOwnErrorIsNotWaitedOut(t *testing.T) {
	w := newWorld(t)
	for range 8 {
		w.MAAS.AnswerNext(callCreate, maas.Answer{Status: 503, Body: "No rack controllers are connected", RetryAfter: 1})
	}
	harness.Expect(t, w.Run(enrollment(w, 1)), api.RolledBack, api.SystemUnavailable)
	assertNoTrace(w, 1)
}

func TestAWriteSettlesBeforeItIsSentAgain(t *testing.T) {
	const settle = 6 * time.Second // twice what it takes to notice a lost worker
	w := newWorld(t)
	w.Env["SLIPWAY_SETTLE_TIME"], w.Tap.LateBy = settle.String(), settle-time.Second
	w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
	w.Tap.Once(callCommission, wire.Late)
	loseFirstAttempt(w, "MAASCommission")
	run := w.Start(enrollment(w, 1))
	run.UntilWaitingFor("finish commissioning")
	require.True(t, w.Tap.Quiet())
	assert.Equal(t, 1, countCalls(w, callCommission))
}
