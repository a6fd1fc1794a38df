package testsuite_test

import (
	"strings"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
)

// heldMount keeps a volume mounted until the scenario lets go, under a plugin that would delete it regardless.
var heldMount = nomad.Behaviour{HoldUnmount: true, NeverRefuse: true, Unlisted: true}

func deleteData(stop ...string) *api.DeleteVolumesInput {
	return &api.DeleteVolumesInput{Volumes: []string{"data"}, StopJobs: stop}
}

func (s nomadSite) letGo(volume string) { s.Behave(volume, nomad.Behaviour{NeverRefuse: true}) }

func (s nomadSite) deleteAtOnce(volume string) error {
	return s.API.CSIVolumes().DeleteOpts(&nomadapi.CSIVolumeDeleteRequest{ExternalVolumeID: volume}, nil)
}

func (s nomadSite) deleted(report api.Report) api.DeleteVolumesOutput {
	return harness.Output[api.DeleteVolumesOutput](s, report)
}

func (s nomadSite) states(report api.Report) map[string]api.VolumeState {
	states := map[string]api.VolumeState{}
	for _, v := range s.deleted(report).Volumes {
		states[v.ID] = v.State
	}
	return states
}

func (s nomadSite) dispatch(job string) string {
	reply, _, err := s.API.Jobs().Dispatch(job, map[string]string{"order": "7"}, []byte("payload"), "", nil)
	require.NoError(s, err)
	s.AwaitRunning(reply.DispatchedJobID)
	return reply.DispatchedJobID
}

var volumeScenarios = map[string]func(nomadSite){
	"a delete right after the stop fails, and slipway's waits": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{HoldUnmount: true}, nt.Only(nt.Node1))
		s.Stop("web")
		require.ErrorContains(s, s.deleteAtOnce("data"), "code = Aborted")
		s.AwaitEnded("web")

		run := s.startUntil(deleteData(), "data is held by job web on n-1")
		s.Behave("data", nomad.Behaviour{Detach: 200 * time.Millisecond})
		report := s.ends(run, api.Done)
		assert.Contains(s, s.deleted(report).Volumes[0].Holders[0], "job web on n-1")
		assert.Empty(s, s.deleted(report).Stopped)
		disk := s.Disk("data")
		assert.True(s, disk.Deleted)
		assert.Equal(s, []int{2, 1}, []int{disk.Deletes, disk.DeletesInUse}, "slipway sent one delete, after the detach")
	},
	"detach_only waits, and deletes nothing": func(s nomadSite) {
		s.runWeb(heldMount)
		in := deleteData()
		in.DetachOnly = true
		s.refuses(in, api.VolumeInUse, "web")
		s.Stop("web")
		run := s.startUntil(in, "data is held by job web")
		s.letGo("data")
		assert.Equal(s, map[string]api.VolumeState{"data": api.VolumePresent}, s.states(s.ends(run, api.Done)))
		assert.Zero(s, s.Claims("data"))
		assert.Empty(s, s.writes())
		run.Record("detach-only")

		in.Snapshot = true
		s.expect(in, api.Invalid, api.InvalidInput)
	},
	"the plan names the holder and changes nothing": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{}, nt.Only(nt.Node2))
		in := deleteData("web")
		in.DryRun = true
		plan := s.expect(in, api.Planned)
		assert.Equal(s, []string{"data is held by job web on n-2"}, plan.Steps[1].Details)
		assert.Empty(s, s.writes())

		in.DryRun, in.ExpectPlan = false, plan.PlanHash
		assert.Equal(s, []string{"web"}, s.deleted(s.expect(in, api.Done)).Stopped)
		assertVolumesDeleted(s.World, "data")
	},
	"a holder that lets go during the approval does not change the plan": func(s nomadSite) {
		s.runWeb(heldMount)
		s.Stop("web")
		in := deleteData()
		in.RequireApproval = true
		run := s.slipway.Start(in)
		plan := run.UntilWaitingFor("approval")
		assert.Contains(s, nomadWarnings(plan), "has to wait for job web on n-")
		s.letGo("data")
		nt.Eventually(s, "the claim to go", func() bool { return s.Claims("data") == 0 })
		require.NoError(s, run.Update(api.UpdateApprove, plan.PlanHash))
		s.ends(run, api.Done)
	},
	"a purged job's claim is still a claim": func(s nomadSite) {
		s.runWeb(heldMount)
		s.Purge("web")
		run := s.startUntil(deleteData(), "of a purged job")
		assertVolumesKept(s.World, "data")
		s.letGo("data")
		s.ends(run, api.Done)
		assertVolumesDeleted(s.World, "data")
	},
	"the plugin's listing must agree": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{Lag: true, NeverRefuse: true}, nt.Only(nt.Node1))
		run := s.startUntil(deleteData("web"), "still has data attached to n-1")
		s.letGo("data")
		s.ends(run, api.Done)
		assertVolumesDeleted(s.World, "data")
	},
	"a plugin that keeps refusing leaves the run stuck with its words": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{Lag: true, Unlisted: true})
		run := s.slipway.Start(deleteData("web"))
		report := s.ends(run, api.Stuck, api.VolumeStillMounted)
		assert.Contains(s, report.Error.Message, "is still mounted")
		// On a busy machine one of the many tries may go unanswered, and the run then says no more than it knows.
		assert.Regexp(s, `(?m)^(not|may or may not be) done: Delete volume data$`, strings.Join(report.Leftovers, "\n"))
		assert.Greater(s, s.Disk("data").Deletes, 1)

		s.Behave("data", nomad.Behaviour{})
		harness.Expect(s, run.Retry(), api.Done)
		assert.True(s, s.Disk("data").Deleted)
	},
	"a stuck run names the stopped job, and takes no credit for a delete by hand": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{Lag: true, Unlisted: true})
		run := s.slipway.Start(deleteData("web"))
		assert.Contains(s, strings.Join(s.ends(run, api.Stuck, api.VolumeStillMounted).Leftovers, "\n"), "stopped, and not started again: job web")

		s.letGo("data")
		require.NoError(s, s.deleteAtOnce("data"))
		report := run.Retry()
		harness.Expect(s, report, api.Done)
		assert.Equal(s, api.VolumeMissing, s.states(report)["data"])
	},
	"the claims are read again before a second attempt": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{Lag: true, Unlisted: true})
		s.after(nomadDeleteCall, func() {
			s.Run("other", nt.Mounts("data"))
			s.letGo("data")
		})
		s.expect(deleteData("web"), api.Stuck, api.VolumeInUse)
		assert.False(s, s.Disk("data").Deleted)
		assert.Equal(s, 1, s.Disk("data").Deletes)
	},
	"a claim that beats the delete is reported as data lost": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{NeverRefuse: true})
		s.before(nomadDeleteCall, func() { s.Run("other", nt.Mounts("data")) })
		run := s.slipway.Start(deleteData("web"))
		s.ends(run, api.Stuck, api.VolumeDataLost)
		assert.True(s, *s.Job("web").Stop, "no job is restarted onto a deleted volume")

		s.Stop("other")
		nt.Eventually(s, "the claim to go", func() bool { return s.Claims("data") == 0 })
		harness.Expect(s, run.Retry(), api.Done)
		assert.Nil(s, s.Volume("data"))
	},
	"a delete whose reply is lost is recognised": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{})
		s.Tap.Once(nomadDeleteCall, wire.LoseReply)
		assert.Equal(s, api.VolumeDeleted, s.states(s.expect(deleteData("web"), api.Done))["data"])
		assert.Equal(s, 1, s.Disk("data").Deletes)
	},
	"a volume that someone else deregisters is not reported as deleted": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{Lag: true})
		run := s.startUntil(deleteData("web"), "still has data attached")
		require.NoError(s, s.API.CSIVolumes().Deregister("data", false, nil))
		report := s.ends(run, api.Done)
		assert.Equal(s, api.VolumeMissing, s.states(report)["data"])
		assert.Contains(s, nomadWarnings(report), "still lists its storage")
	},
	"a record whose storage is gone is deregistered": func(s nomadSite) {
		s.CreateVolumes("data")
		s.Cluster.Storage().Destroy(s.ExternalID("data"))
		assert.Equal(s, api.VolumeDeregistered, s.states(s.expect(deleteData(), api.Done))["data"])
		assert.Nil(s, s.Volume("data"))
	},
	"a job takes all its per_alloc volumes and no others": func(s nomadSite) {
		s.CreateVolumes("db[0]", "db[1]", "db[2]", "db-backup", "logs")
		s.Run("db", nt.PerAlloc("db", 2), nt.HostVolume("logs"))
		in := &api.DeleteVolumesInput{Job: "db", PurgeJobs: true}
		assert.Len(s, s.states(s.expect(in, api.Done)), 3)
		assertVolumesDeleted(s.World, "db[0]", "db[1]", "db[2]")
		assertVolumesKept(s.World, "db-backup", "logs")
		assert.Nil(s, s.Job("db"))

		in.MissingOK = true
		s.expect(in, api.Unchanged)
	},
	"children are stopped too, even one launched during the stop": func(s nomadSite) {
		s.CreateVolumes("data")
		s.Register(nt.NewJob("cron", nt.Periodic, nt.Mounts("data")))
		s.Register(nt.NewJob("work", nt.Parameterized, nt.Mounts("data")))
		s.Run("cron-neighbour")
		_, _, err := s.API.Jobs().PeriodicForce("cron", nil)
		require.NoError(s, err)
		s.dispatch("work")
		s.refuses(deleteData("work"), api.VolumeInUse, "job cron/periodic-", "if cron should stop")

		s.before(nomadStopCall, func() { s.dispatch("work") })
		stopped := s.deleted(s.expect(deleteData("cron", "work"), api.Done)).Stopped
		assert.Len(s, stopped, 5, "two parents and three children")
		assertVolumesDeleted(s.World, "data")
		assert.False(s, *s.Job("cron-neighbour").Stop)
	},
	"a cancel restarts exactly what the run stopped": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{})
		s.Run("stopped", nt.Mounts("data"))
		s.Stop("stopped")
		s.Register(nt.NewJob("finished", nt.Exits, nt.Mounts("data")))
		nt.Eventually(s, "the batch job to finish", func() bool { return *s.Job("finished").Status == "dead" && s.Claims("data") == 1 })
		s.Register(nt.NewJob("work", nt.Parameterized, nt.Mounts("data")))
		child := s.dispatch("work")
		s.Behave("data", heldMount)

		run := s.startUntil(deleteData("web", "stopped", "finished", "work"), "data is held by")
		s.Tap.Once("PUT job/{id}/dispatch", wire.LoseReply)
		run.Cancel()
		report := s.ends(run, api.RolledBack, api.Cancelled)
		s.letGo("data")
		assert.ElementsMatch(s, []string{"web", "work", child}, s.deleted(report).Restarted)
		s.AwaitRunning("web")
		_, again, _ := strings.Cut(nomadWarnings(report), child+" was cut short, and starts again from its beginning as ")
		again, _, _ = strings.Cut(again, "\n")
		s.AwaitRunning(again)
		assert.Equal(s, []string{"payload", "7"}, []string{string(s.Job(again).Payload), s.Job(again).Meta["order"]})
		children, _, err := s.API.Jobs().PrefixList("work/")
		require.NoError(s, err)
		assert.Len(s, children, 2, "it was dispatched again once")
		assert.EqualValues(s, 2, *s.Job("web").Version, "one stop and one revert")
		assert.True(s, *s.Job("stopped").Stop)
		assert.Zero(s, *s.Job("finished").Version)
		assertVolumesKept(s.World, "data")
	},
	"a timeout restarts the job and names the holder": func(s nomadSite) {
		s.runWeb(heldMount)
		in := deleteData("web")
		in.Timeout = api.Duration(time.Second)
		assert.Contains(s, s.expect(in, api.RolledBack, api.TimedOut).Error.Message, "data is held by job web on n-")
		s.letGo("data")
		s.AwaitRunning("web")
		assertVolumesKept(s.World, "data")
	},
	"a cancel during the first delete spares the second volume": func(s nomadSite) {
		s.CreateVolumes("logs")
		s.runWeb(nomad.Behaviour{}, nt.Mounts("logs"))
		started := make(chan *harness.Run, 1)
		s.before(nomadDeleteCall, func() { (<-started).Cancel() })
		run := s.slipway.Start(&api.DeleteVolumesInput{Job: "web"})
		started <- run
		report := s.ends(run, api.Partial)
		assert.Equal(s, map[string]api.VolumeState{"data": api.VolumeDeleted, "logs": api.VolumePresent}, s.states(report))
		assertVolumesDeleted(s.World, "data")
		assertVolumesKept(s.World, "logs")
		assert.Contains(s, nomadWarnings(report), "job web stays stopped")
		assert.Equal(s, api.StepDone, report.Steps[0].State, "the stop is not undone")
		assert.True(s, *s.Job("web").Stop)
	},
	"a failure after the first delete reports each volume, and a new run carries on": func(s nomadSite) {
		s.CreateVolumes("logs")
		s.Behave("logs", nomad.Behaviour{Secret: "needed"})
		s.runWeb(nomad.Behaviour{}, nt.Mounts("logs"))
		in := &api.DeleteVolumesInput{Job: "web"}
		run := s.slipway.Start(in)
		assert.Equal(s, map[string]api.VolumeState{"data": api.VolumeDeleted, "logs": api.VolumeFailed}, s.states(s.ends(run, api.Stuck)))
		s.expect(&api.DeleteVolumesInput{Volumes: []string{"logs"}}, api.Busy)
		harness.Expect(s, run.Abandon(), api.Abandoned)
		assert.True(s, *s.Job("web").Stop)

		s.letGo("logs")
		assert.Equal(s, map[string]api.VolumeState{"data": api.VolumeMissing, "logs": api.VolumeDeleted}, s.states(s.expect(in, api.Done)))
	},
	"nothing is deleted until the snapshot is ready": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{SlowSnapshot: true})
		in := deleteData("web")
		in.Snapshot = true
		run := s.startUntil(in, "is not ready")
		assertVolumesKept(s.World, "data")
		s.letGo("data")
		assert.Equal(s, []string{s.deleted(s.ends(run, api.Done)).Volumes[0].Snapshot}, s.Disk("data").Snapshots)
		run.Record("slow-snapshot-done")
		assertVolumesDeleted(s.World, "data")
	},
	"a cancel takes back the snapshot": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{SlowSnapshot: true})
		in := deleteData("web")
		in.Snapshot = true
		run := s.startUntil(in, "is not ready")
		run.Cancel()
		s.ends(run, api.RolledBack)
		assert.Empty(s, s.Disk("data").Snapshots)
		run.Record("slow-snapshot-cancelled")
		s.AwaitRunning("web")
	},
}
