package testsuite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/workflows/fleet/window"
)

// rollOnInstantHardware reboots every node of a cluster with the default timing. It returns the time a node, and the longest history.
func rollOnInstantHardware(b *testing.B, nodes int) (each time.Duration, events int) {
	w := withTalos(harness.NewWith(b, sandbox.Options{Systems: []string{"talos"}, Phase: time.Millisecond, MoreWorkers: nodes - len(talosNodes)}))
	w.Tap.Record = false
	for _, name := range []string{"SLIPWAY_POLL_INTERVAL", "SLIPWAY_RETRY_INTERVAL", "SLIPWAY_SETTLE_TIME", "SLIPWAY_HEARTBEAT_TIMEOUT"} {
		delete(w.Env, name)
	}
	for _, name := range w.Talos.Names() {
		w.Kube.Put(kube.Pod("app-"+name, "app-"+name, name, kube.ControlledBy("ReplicaSet")))
	}
	began := time.Now()
	fleet := w.Start(rollOf(rebootOf("")))
	require.NoError(b, w.Client().GetWorkflow(b.Context(), fleet.ID, fleet.RunID).Get(b.Context(), nil))
	each = time.Since(began) / time.Duration(nodes)

	w.assertBack(1, oldTalos, w.Talos.Names()...)
	w.assertOutAtMost(1)
	for _, run := range []*harness.Run{fleet, w.Attach(window.ID(fleet.RunID), ""), memberNamed(w.World, fleet, api.MaintainNode, "w-1")} {
		events = max(events, len(run.History().GetEvents()))
	}
	return each, events
}

// The drain and the boot take no time here, so all the time is slipway's, or the sandbox's.
func BenchmarkFleetRoll(b *testing.B) {
	for b.Loop() {
		small, _ := rollOnInstantHardware(b, 30)
		large, events := rollOnInstantHardware(b, 300)
		b.ReportMetric(small.Seconds(), "s/node-of-30")
		b.ReportMetric(large.Seconds(), "s/node-of-300")
		b.ReportMetric(small.Seconds()/2, "added/target")
		b.ReportMetric(large.Seconds()/small.Seconds(), "300/30")
		b.ReportMetric(float64(events), "most-events")
	}
	b.ReportMetric(0, "ns/op")
}
