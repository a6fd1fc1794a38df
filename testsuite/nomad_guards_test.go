package testsuite_test

import (
	"os"

	nomadapi "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/testsuite/harness"
	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
)

func (s nomadSite) underDocumentedPolicy() nomadSite {
	rules, err := os.ReadFile("../examples/nomad/policy.hcl")
	require.NoError(s, err)
	return s.under(string(rules))
}

var volumeGuardScenarios = map[string]func(nomadSite){
	"a volume in use survives a plugin that never refuses": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{NeverRefuse: true}, nt.Only(nt.Node1))
		s.refuses(deleteData(), api.VolumeInUse, "volume data is in use by job web on n-1", "stop_jobs")
		s.Run("other", nt.Mounts("data"))
		s.refuses(deleteData("web"), api.VolumeInUse, "job other on n-")
		assertVolumesKept(s.World, "data")
	},
	"a job that only names the volume protects it": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{})
		s.Register(nt.NewJob("blocked", nt.Mounts("data"), nt.Only("nowhere")))
		s.Register(nt.NewJob("nightly", nt.Mounts("data"), nt.Periodic))
		s.refuses(deleteData("web"), api.VolumeInUse, "job blocked (which names it", "job nightly (which names it")
	},
	"storage that another volume shares is refused": func(s nomadSite) {
		s.CreateVolumes("data")
		s.CreateVolumeOn("twin", "data")
		s.Behave("data", nomad.Behaviour{NeverRefuse: true, Unlisted: true})
		s.Run("other", nt.Mounts("twin"))
		s.refuses(deleteData(), api.VolumeInUse, "is also registered as "+s.Namespace+"/twin")
		assertVolumesKept(s.World, "data")

		s.expect(&api.DeleteVolumesInput{Volumes: []string{"data", "twin"}, StopJobs: []string{"other"}}, api.Done)
		assertVolumesDeleted(s.World, "data")
		assert.Nil(s, s.Volume("twin"))
	},
	"storage that is claimed under a new ID during the run survives": func(s nomadSite) {
		s.runWeb(heldMount)
		run := s.startUntil(deleteData("web"), "data is held by")
		s.CreateVolumeOn("twin", "data")
		s.Run("other", nt.Mounts("twin"))
		s.Behave("data", nomad.Behaviour{NeverRefuse: true, Unlisted: true})
		s.ends(run, api.RolledBack, api.VolumeInUse)
		assertVolumesKept(s.World, "data")
		s.AwaitRunning("web")
	},
	"an attachment that comes after the wait holds the delete back": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{SlowSnapshot: true})
		in := deleteData("web")
		in.Snapshot = true
		run := s.startUntil(in, "is not ready")
		s.Behave("data", nomad.Behaviour{SlowSnapshot: true, Lag: true})
		s.Run("visitor", nt.Mounts("data"), nt.Only(nt.Node2))
		s.Stop("visitor")
		nt.Eventually(s, "the claim to go", func() bool { return s.Claims("data") == 0 })
		s.Behave("data", nomad.Behaviour{Lag: true, NeverRefuse: true})
		assert.Contains(s, s.ends(run, api.Stuck, api.VolumeStillMounted).Error.Message, "attached to n-2")
		assertVolumesKept(s.World, "data")

		s.letGo("data")
		harness.Expect(s, run.Retry(), api.Done)
		assertVolumesDeleted(s.World, "data")
	},
	"a mistyped name is refused, never taken for gone": func(s nomadSite) {
		s.CreateVolumes("listed")
		s.refuses(&api.DeleteVolumesInput{Volumes: []string{"listed,other"}, MissingOK: true}, api.NotFound, "looks like a list")
		s.runWeb(nomad.Behaviour{})
		s.refuses(&api.DeleteVolumesInput{Volumes: []string{"dta"}, StopJobs: []string{"web"}}, api.NotFound, `did you mean "data"?`)
		s.refuses(&api.DeleteVolumesInput{Volumes: []string{"data?x"}}, api.NotFound)
		s.refuses(deleteData("wbe"), api.NotFound, `did you mean "web"?`)
		s.refuses(&api.DeleteVolumesInput{Job: "wbe"}, api.NotFound)
		s.refuses(&api.DeleteVolumesInput{Volumes: []string{"data"}, Namespace: "teem", MissingOK: true}, api.NotFound, `no Nomad namespace "teem"`)
		s.refuses(&api.DeleteVolumesInput{Volumes: []string{"data"}, Namespace: "default", MissingOK: true}, api.NotFound, "has one")

		report := s.expect(&api.DeleteVolumesInput{Volumes: []string{"dta"}, StopJobs: []string{"web"}, MissingOK: true}, api.Unchanged)
		assert.Equal(s, api.VolumeMissing, s.states(report)["dta"])
		assert.Empty(s, s.writes())
	},
	"an odd ID reaches only its own volume": func(s nomadSite) {
		const odd = "a?b #c%41"
		s.CreateVolumes("a", odd)
		s.expect(&api.DeleteVolumesInput{Volumes: []string{odd}}, api.Done)
		assertVolumesDeleted(s.World, odd)
		assertVolumesKept(s.World, "a")
	},
	"a new volume of the same ID is neither deleted nor handed to the job": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{Lag: true})
		run := s.startUntil(deleteData("web"), "still has data attached")
		replaced := make(chan struct{})
		s.before("GET jobs", func() {
			defer close(replaced)
			require.NoError(s, s.API.CSIVolumes().Deregister("data", false, nil))
			s.CreateVolumes("data")
		})
		report := s.ends(run, api.Stuck, api.ChangedMeanwhile)
		<-replaced
		assert.Contains(s, report.Error.Message, "job web stays stopped")
		assert.Contains(s, report.Leftovers[0], "job web may be stopped")
		assert.True(s, *s.Job("web").Stop)
		assertVolumesKept(s.World, "data")
	},
	"a new job of the same ID is not stopped": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{})
		s.after("GET plugin/csi/{id}", func() {
			s.Purge("web")
			s.Run("web")
		})
		s.expect(deleteData("web"), api.RolledBack, api.ChangedMeanwhile)
		assert.Empty(s, s.writes())
	},
	"a job that is started again is neither robbed nor reverted": func(s nomadSite) {
		s.runWeb(heldMount)
		run := s.startUntil(deleteData("web"), "data is held by")
		s.Register(nt.NewJob("web", nt.Mounts("data"), nt.Memory(80)))
		report := s.ends(run, api.RolledBack, api.VolumeInUse)
		assert.Contains(s, nomadWarnings(report), "job web was left as it is: someone else started it again")
		assert.EqualValues(s, 2, *s.Job("web").Version)
		assertVolumesKept(s.World, "data")
	},
	"a token that could stop but not finish or undo is refused": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{})
		const plugin = `plugin { policy = "read" }`
		with := func(more string) string {
			return `namespace "team-*" { capabilities = ["list-jobs", "read-job", "submit-job", "` + more + `"] }`
		}
		s.under(with("csi-write-volume"), plugin).refuses(deleteData("web"), api.PermissionDenied, "start it again", "csi-mount-volume")
		s.under(with("csi-mount-volume"), plugin).refuses(deleteData("web"), api.PermissionDenied, "csi-write-volume")
		s.under(`namespace "*" { policy = "write" }`).refuses(deleteData("web"), api.PermissionDenied, "plugin read")
		newNomadSite(s.World, "00000000-0000-4000-8000-000000000000").refuses(deleteData("web"), api.PermissionDenied)

		s.under(with("csi-write-volume"), with("csi-mount-volume"), plugin).expect(deleteData("web"), api.Done)
	},
	"the documented policy is enough to undo and to delete": func(s nomadSite) {
		s = s.underDocumentedPolicy()
		s.runWeb(heldMount, nt.HostVolume("logs"))
		in := &api.DeleteVolumesInput{Job: "web", Snapshot: true, PurgeJobs: true}
		run := s.startUntil(in, "data is held by")
		run.Cancel()
		s.ends(run, api.RolledBack)
		s.letGo("data")
		s.AwaitRunning("web")
		s.expect(in, api.Done)
		assertVolumesDeleted(s.World, "data")
	},
	"tokens, CSI secrets and job bodies stay out of history and logs": func(s nomadSite) {
		const right, wrong, inJob = "right-csi-key", "wrong-csi-key", "password-in-the-job"
		s.slipway.Secrets = append(s.slipway.Secrets, inJob)
		s.runWeb(nomad.Behaviour{Secret: right}, func(_ *nomadapi.Job, g *nomadapi.TaskGroup) {
			g.Tasks[0].Env = map[string]string{"PASSWORD": inJob}
		})
		withKey := func(value string) api.Input {
			in := deleteData("web")
			in.CSISecrets = []api.CSISecret{{Name: "key", Value: s.slipway.Seal(value)}}
			return in
		}
		s.expect(withKey("cut,short"), api.Invalid)

		// The plugin repeats a wrong key in its error.
		report := s.expect(withKey(wrong), api.RolledBack, api.RequestRejected)
		assert.Contains(s, report.Error.Message, "wrong key")
		assert.NotContains(s, harness.JSON(report), wrong)
		s.AwaitRunning("web")

		s.expect(withKey(right), api.Done)
		assertVolumesDeleted(s.World, "data")
	},
}

// nomadOutageScenarios take away a node or the plugin.
var nomadOutageScenarios = map[string]func(nomadSite){
	"a holder on a down node is waited for, never forced": func(s nomadSite) {
		// The detach fails to finish until the scenario has seen the explanation.
		s.runWeb(nomad.Behaviour{NeverRefuse: true, HoldDetach: true}, nt.Only(nt.Node2))
		s.Silence(nt.Node2, nomadapi.NodeStatusDown)
		run := s.startUntil(deleteData("web"), "the node is down; Nomad takes up to 10 minutes")
		assertVolumesKept(s.World, "data")
		s.Cluster.Storage().Crash(nt.Node2)
		s.letGo("data")
		assert.Contains(s, nomadWarnings(s.ends(run, api.Done)), "the task may still be writing")
		assertVolumesDeleted(s.World, "data")
	},
	"a holder on a disconnected node is waited for, and its return restarts the plugin": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{NeverRefuse: true}, nt.Only(nt.Node2), nt.Disconnects)
		s.Silence(nt.Node2, nomadapi.NodeStatusDisconnected)
		run := s.startUntil(deleteData("web"), "the node is disconnected")
		s.Cluster.Silence(nt.Node2, false)
		s.ends(run, api.RolledBack, api.PluginUnhealthy)
		assertVolumesKept(s.World, "data")
		s.AwaitRunning("web")
	},
	"a claim that is freed without the plugin proves nothing": func(s nomadSite) {
		s.runWeb(heldMount)
		run := s.startUntil(deleteData("web"), "data is held by")
		s.StopPlugin()
		s.ends(run, api.RolledBack, api.PluginUnhealthy)
		assert.False(s, *s.Job("web").Stop)
		assert.True(s, s.Disk("data").InUse())

		s.refuses(deleteData("web"), api.PluginUnhealthy)
		assertVolumesKept(s.World, "data")
		s.Stop("web")
		s.letGo("data")
		s.Repair()
	},
}
