package testsuite_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func TestDeleteVolumesCancelledDuringTheFirstDeletesAll(t *testing.T) {
	w := newWorld(t, nomad.System)
	n := sandboxNomad(w)
	n.CreateVolumes("a", "b", "c")
	runs := make(chan *harness.Run, 1)
	cancel := sync.OnceFunc(func() { (<-runs).Cancel() })
	around(w, "NomadDeleteVolume", func(run func()) {
		cancel()
		run()
	})
	run := w.Start(&api.DeleteVolumesInput{Volumes: []string{"a", "b", "c"}})
	runs <- run
	report := run.Wait()
	harness.Expect(t, report, api.Done)
	assertVolumesDeleted(n, "a", "b", "c")
	assert.Contains(t, nomadWarnings(report), "after the point of no return")
	run.Record("cancelled-during-first-of-three")
}

func TestDeleteVolumesSticksWhenNomadFallsSilentAfterTheDelete(t *testing.T) {
	w := newWorld(t, nomad.System)
	n := sandboxNomad(w)
	n.CreateVolumes("data")
	var sent atomic.Bool
	w.Tap.Decide(func(call wire.Call) wire.Fate {
		switch {
		case sent.Load():
			return wire.Drop
		case call.Name == nomadDeleteCall:
			sent.Store(true)
			return wire.LoseReply
		default:
			return wire.Deliver
		}
	})
	run := w.Start(deleteData())
	harness.Expect(t, run.Wait(), api.Stuck, api.SystemUnavailable)
	run.Record("open-stuck-after-lost-reply")

	w.Tap.Decide(nil)
	report := run.Retry()
	harness.Expect(t, report, api.Done)
	assertVolumesDeleted(n, "data")
	assert.Equal(t, 1, n.Disk("data").Deletes)
	assert.Equal(t, api.VolumeDeleted, harness.Output[api.DeleteVolumesOutput](t, report).Volumes[0].State)
	run.Record("lost-reply-stuck-then-retried")
}

func TestDeleteVolumesRollsBackWhenNoStopGetsThrough(t *testing.T) {
	w := newWorld(t, nomad.System)
	n := sandboxNomad(w)
	w.Tap.Decide(func(call wire.Call) wire.Fate {
		if call.Name == nomadStopCall {
			return wire.Drop
		}
		return wire.Deliver
	})
	var tries atomic.Int32
	around(w, "NomadStopJobs", func(run func()) {
		tries.Add(1)
		run()
	})
	run := w.Start(&api.DeleteVolumesInput{Job: "web"})
	harness.Expect(t, run.Wait(), api.RolledBack, api.SystemUnavailable)
	assert.EqualValues(t, 8, tries.Load())
	assertVolumesKept(n, "my-volume")
	n.AwaitRunning("web")
	run.Record("out-of-tries")
}
