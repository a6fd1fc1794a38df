package testsuite_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// BenchmarkClusterWaits measures, with the default timing, how long each wait goes on after its condition holds.
func BenchmarkClusterWaits(b *testing.B) {
	until := func(holds func() bool) {
		for !holds() {
			time.Sleep(time.Millisecond)
		}
	}
	for _, wait := range []struct {
		name, activity, words string
		// hold starts a run that has to wait. Its release returns once the condition holds.
		hold func(w talosWorld) (in api.Input, release func())
	}{
		{"budget", "KubeDrain", "to drain", func(w talosWorld) (api.Input, func()) {
			w.holdDrain("cp-3")
			return scaleDownOf("cp-3"), func() { w.Kube.Delete(kube.Budget("db", 0)) }
		}},
		{"volume", "KubeDrain", "to drain", func(w talosWorld) (api.Input, func()) {
			volume := kube.AttachedVolume("data", "cp-3")
			w.Kube.Put(volume...)
			return scaleDownOf("cp-3"), func() { w.Kube.Delete(volume[2]) }
		}},
		{"wipe", "TalosAwaitWipe", "maintenance mode", func(w talosWorld) (api.Input, func()) {
			w.Talos.SetFaults("w-1", talos.Faults{LosesAddress: true})
			return scaleDownOf("w-1"), func() {
				w.Talos.SetFaults("w-1", talos.Faults{})
				w.Talos.Wipe("w-1")
			}
		}},
		{"voter", "TalosAwaitJoined", "voter", func(w talosWorld) (api.Input, func()) {
			w.takeOut("cp-3")
			w.Talos.SetFaults("cp-3", talos.Faults{NeverPromoted: true})
			return w.joining("cp-3", talos.ControlPlane, "cp-3"), func() {
				w.Talos.SetFaults("cp-3", talos.Faults{})
				until(func() bool { return w.Etcd.Serves(w.Talos.Machine("cp-3").Etcd) })
			}
		}},
		{"lock", "AwaitTurn", "the lock", func(w talosWorld) (api.Input, func()) {
			w.takeOut("cp-3")
			w.Talos.SetFaults("cp-3", talos.Faults{NeverPromoted: true})
			holder := w.Start(w.joining("cp-3", talos.ControlPlane, "cp-3"))
			holder.UntilWaitingFor("voter")
			return scaleDownOf("cp-2"), holder.Terminate
		}},
		{"ready", "KubeAwaitReady", "to be Ready", func(w talosWorld) (api.Input, func()) {
			w.takeOut("w-1")
			w.Talos.SetFaults("w-1", talos.Faults{KubeletFails: true})
			return w.joining("w-1", talos.Worker, "w-1"), func() {
				w.Talos.SetFaults("w-1", talos.Faults{})
				w.Talos.Reboot("w-1")
				until(func() bool { return w.node("w-1") != nil })
			}
		}},
	} {
		b.Run(wait.name, func(b *testing.B) {
			var total, worst time.Duration
			for b.Loop() {
				w := withTalos(harness.New(b, "talos"))
				delete(w.Env, "SLIPWAY_POLL_INTERVAL")
				ended := make(chan time.Time, 10)
				around(w.World, wait.activity, func(run func()) {
					run()
					ended <- time.Now()
				})
				in, release := wait.hold(w)
				run := w.Start(in)
				run.UntilWaitingFor(wait.words)
				// At any point between two looks.
				time.Sleep(200*time.Millisecond + rand.N(500*time.Millisecond))
				release()
				released := time.Now()
				lag := (<-ended).Sub(released)
				for lag < 0 && len(ended) > 0 || lag < -100*time.Millisecond {
					// A drain's first call only lists the pods.
					lag = (<-ended).Sub(released)
				}
				total, worst = total+lag, max(worst, lag)
				run.Terminate()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(total.Milliseconds())/float64(b.N), "mean-ms")
			b.ReportMetric(float64(worst.Milliseconds()), "worst-ms")
		})
	}
}
