package testsuite_test

import (
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// assertPaced runs a request under a limit of two calls a second, and checks every six calls in a row.
// They need two seconds under the limit. Without it, one activity alone makes that many at once.
func assertPaced(w *harness.World, system, variable string, in api.Input) {
	w.Env[variable] = "2"
	var mu sync.Mutex
	var arrivals []time.Time
	w.Tap.Decide(func(call wire.Call) wire.Fate {
		mu.Lock()
		defer mu.Unlock()
		if call.System == system {
			arrivals = append(arrivals, time.Now())
		}
		return wire.Deliver
	})
	in.Common().DryRun = true
	harness.Expect(w.T, w.Run(in), api.Planned)
	mu.Lock()
	defer mu.Unlock()
	require.Greater(w.T, len(arrivals), 5)
	for i := 5; i < len(arrivals); i++ {
		// Half is slack for a call that a busy machine delivers late.
		assert.Greater(w.T, arrivals[i].Sub(arrivals[i-5]), time.Second, "calls %d to %d", i-5, i)
	}
}

func TestMAASIsKeptToItsRateLimit(t *testing.T) {
	w := newWorld(t)
	assertPaced(w, "maas", "SLIPWAY_MAAS_RATE_LIMIT", fleetOf(w, 6))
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
