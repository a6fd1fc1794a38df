package testsuite_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
)

func TestDeleteVolumesCancelledDuringTheFirstSparesTheRest(t *testing.T) {
	w := newWorld(t, nomad.System)
	n := sandboxNomad(w)
	n.CreateVolumes("a", "b", "c")
	runs := make(chan *harness.Run, 1)
	cancel := sync.OnceFunc(func() { (<-runs).Cancel() })
	around(w, "NomadDeleteVolume", func(run func()) {
		cancel()
		run()
	})
	run := w.Start(&api.DeleteVolumesInput{Volumes: []string{"a", "b", "c", "my-volume"}, StopJobs: []string{"web"}, Snapshot: true})
	runs <- run
	report := run.Wait()
	harness.Expect(t, report, api.Partial, api.Cancelled)
	assertVolumesDeleted(n, "a")
	assertVolumesKept(n, "b", "c", "my-volume")
	assert.Len(t, n.Disk("a").Snapshots, 1, "the snapshot of a deleted volume is its only copy")
	assert.Empty(t, n.Disk("b").Snapshots)
	n.AwaitRunning("web")
	run.Record("cancelled-partial")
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
	in := deleteData()
	in.Timeout = api.Duration(time.Second)
	run := w.Start(in)
	report := run.Wait()
	harness.Expect(t, report, api.Stuck, api.SystemUnavailable)
	assert.Contains(t, report.Leftovers, "may or may not be done: Delete volume data")

	w.Tap.Decide(nil)
	report = run.Retry()
	harness.Expect(t, report, api.Done)
	assertVolumesDeleted(n, "data")
	assert.Equal(t, 1, n.Disk("data").Deletes)
	assert.Equal(t, api.VolumeDeleted, harness.Output[api.DeleteVolumesOutput](t, report).Volumes[0].State)
	run.Record("outage-stuck-then-retried")
}

func TestAnotherPersonsStopOrDeleteIsNotClaimedAfterARetry(t *testing.T) {
	t.Run("a stop", func(t *testing.T) {
		w := newWorld(t, nomad.System)
		n := sandboxNomad(w)
		n.Behave("my-volume", nomad.Behaviour{HoldUnmount: true})
		w.Tap.Once(nomadStopCall, wire.NoRoute)
		afterFirst(w, "NomadStopJobs", func() { n.Stop("web") })
		run := w.Start(&api.DeleteVolumesInput{Job: "web"})
		run.UntilWaitingFor("to detach")
		run.Cancel()
		report := run.Wait()
		harness.Expect(t, report, api.RolledBack)
		assert.Empty(t, harness.Output[api.DeleteVolumesOutput](t, report).Stopped)
		assert.True(t, *n.Job("web").Stop)
	})
	t.Run("a delete", func(t *testing.T) {
		w := newWorld(t, nomad.System)
		n := sandboxNomad(w)
		n.CreateVolumes("data")
		w.Tap.Once(nomadDeleteCall, wire.NoRoute)
		afterFirst(w, "NomadDeleteVolume", func() {
			assert.NoError(t, n.API.CSIVolumes().DeleteOpts(&nomadapi.CSIVolumeDeleteRequest{ExternalVolumeID: "data"}, nil))
		})
		report := w.Run(deleteData())
		harness.Expect(t, report, api.Done)
		assert.Equal(t, api.VolumeMissing, harness.Output[api.DeleteVolumesOutput](t, report).Volumes[0].State)
	})
}

func TestAJobThatIsGoneIsNotCalledRolledBack(t *testing.T) {
	w := newWorld(t, nomad.System)
	n := sandboxNomad(w)
	n.Behave("my-volume", nomad.Behaviour{HoldUnmount: true})
	run := w.Start(&api.DeleteVolumesInput{Job: "web"})
	run.UntilWaitingFor("to detach")
	n.Purge("web")
	run.Cancel()
	report := run.Wait()
	harness.Expect(t, report, api.Stuck, api.ChangedMeanwhile)
	assert.Contains(t, report.Error.Message, "job web cannot be started again")
}

func TestAJobThatNeedsAVaultTokenIsNotStopped(t *testing.T) {
	w := newWorld(t, nomad.System)
	n := sandboxNomad(w)
	n.CreateVolumes("data")
	n.Run("secretive", nt.Mounts("data"), func(_ *nomadapi.Job, g *nomadapi.TaskGroup) { g.Tasks[0].Vault = &nomadapi.Vault{} })
	w.Nomad.Configure(func(s *nomad.Settings) { s.NeedsVaultToken = true })
	report := w.Run(&api.DeleteVolumesInput{Job: "secretive"})
	harness.Expect(t, report, api.Refused, api.RequestRejected)
	assert.Contains(t, report.Error.Message, "missing Vault token")
	assert.False(t, *n.Job("secretive").Stop)
}

func TestNomad1112NeedsTheRightToEvaluate(t *testing.T) {
	w := newWorld(t, nomad.System)
	n := sandboxNomad(w)
	w.Env["NOMAD_TOKEN"] = n.Token(`namespace "*" { policy = "read" }`, `node { policy = "write" }`, `plugin { policy = "read" }`)
	in := nomadDrain(nt.Node2)
	in.DryRun, in.AllowUnplaced = true, true
	harness.Expect(t, w.Run(in), api.Planned)
	w.Nomad.Configure(func(s *nomad.Settings) { s.Version = "1.11.2" })
	harness.Expect(t, w.Run(in), api.Refused, api.PermissionDenied)
}

func TestAnUndoneDrainHasItsSystemJobsBackOnNomad1112(t *testing.T) {
	w := newWorld(t, nomad.System)
	w.Nomad.Configure(func(s *nomad.Settings) { s.Version = "1.11.2" })
	undoDrainOfSystemJobs(nomadSite{sandboxNomad(w), w}).Record("undone-after-system-jobs")
}

// undoDrainOfSystemJobs cancels a drain that has stopped a system job.
func undoDrainOfSystemJobs(s nomadSite) *harness.Run {
	s.CreateVolumes("cache")
	s.Behave("cache", nomad.Behaviour{HoldUnmount: true})
	s.Run("agent", nt.System, nt.Mounts("cache"), nt.Only(nt.Node2))
	run := s.startUntil(nomadDrain(nt.Node2), "cache is held by job agent")
	run.Cancel()
	nt.Eventually(s, "the drain to be undone", func() bool { return s.Eligible(nt.Node2) })
	s.letGo("cache")
	s.ends(run, api.RolledBack, api.Cancelled)
	assert.Equal(s, []string{nt.Node2}, s.Running("agent"))
	return run
}
