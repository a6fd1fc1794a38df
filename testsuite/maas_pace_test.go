package testsuite_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// These bound rates from above, which a slow test machine cannot break.

func TestMAASIsKeptToItsRateLimit(t *testing.T) {
	const limit = 3
	w := newWorld(t)
	w.Env["SLIPWAY_MAAS_RATE_LIMIT"] = "3"
	in := fleetOf(w, 6)
	in.DryRun = true
	began := time.Now()
	harness.Expect(t, w.Run(in), api.Planned)
	assert.LessOrEqual(t, float64(len(w.Tap.Calls())), limit*(1+time.Since(began).Seconds()))
}

func TestMAASRetryAfterHoldsEveryMachineBack(t *testing.T) {
	w := newWorld(t)
	w.MAAS.AnswerNext("GET users/ whoami", maas.Answer{Status: http.StatusTooManyRequests, RetryAfter: 3})
	in := fleetOf(w, 4)
	in.DryRun = true
	arrivals := make(chan time.Time, 100)
	w.Tap.Decide(func(wire.Call) wire.Fate {
		arrivals <- time.Now()
		return wire.Deliver
	})
	harness.Expect(t, w.Run(in), api.Planned)
	first := <-arrivals
	assert.GreaterOrEqual(t, (<-arrivals).Sub(first), 3*time.Second)
}

func TestWaitingMachinesShareOneWatcher(t *testing.T) {
	w := newWorld(t)
	all := []int{1, 2, 3, 4, 5, 6}
	setFaults(w, maas.Faults{CommissioningHangs: true}, all...)
	in := fleetOf(w, 6)
	in.Canary, in.MaxFailures = new(0), "100%"
	fleet := w.Start(in)
	untilCommissioning(w, all...)

	since := len(w.Tap.Calls())
	count := func(name string) int {
		return len(slices.DeleteFunc(w.Tap.Calls()[since:], func(call wire.Call) bool { return call.Name != name }))
	}
	harness.Eventually(t, "the watcher has had many turns", func() bool { return count("GET events/ query") >= 60 })
	// One read a turn at most, beside the few with which each wait begins.
	assert.LessOrEqual(t, count("GET machines/{id}/"), count("GET events/ query")+3*len(all))

	// A deleted machine has no event, so only the slow check behind the watcher finds it.
	assert.NoError(t, w.MAAS.Delete("node06"))
	setFaults(w, maas.Faults{}, all...)
	output := expectFleet(t, fleet.Wait(), api.Partial, counts{api.Done: 5, api.RolledBack: 1}, 0)
	assert.Equal(t, api.ChangedMeanwhile, output.Failures[0].Error.Type)
}
