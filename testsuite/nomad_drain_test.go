package testsuite_test

import (
	"sync/atomic"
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

func nomadDrain(node string) *api.DrainNodeInput { return &api.DrainNodeInput{Node: node} }

// nomadFirstPhase spares the plugin, which takes a real cluster many seconds to start again.
func nomadFirstPhase(node string) *api.DrainNodeInput {
	return &api.DrainNodeInput{Node: node, DrainOptions: api.DrainOptions{KeepSystemJobs: true}}
}

func (s nomadSite) drained(report api.Report) api.DrainNodeOutput {
	return harness.Output[api.DrainNodeOutput](s, report)
}

func (s nomadSite) drainByHand(node string) {
	s.Drain(node, nomadapi.DrainOptions{
		DrainSpec: &nomadapi.DrainSpec{Deadline: time.Hour, IgnoreSystemJobs: true}, Meta: map[string]string{"message": "kernel update"},
	})
}

// startSlowDrain starts a drain of n-1 that a batch job holds up.
func (s nomadSite) startSlowDrain() *harness.Run {
	if s.Job("slow") == nil {
		s.Run("slow", nt.Batch, nt.Only(nt.Node1))
	}
	return s.startUntil(nomadFirstPhase(nt.Node1), "slow.app[0] (stopped by force at")
}

var nomadDrainScenarios = map[string]func(nomadSite){
	"the plugin outlives the unmounts, and the last controller stays": func(s nomadSite) {
		s = s.underDocumentedPolicy()
		s.CreateVolumes("db[0]", "cache")
		s.Behave("db[0]", nomad.Behaviour{HoldUnmount: true})
		s.Behave("cache", nomad.Behaviour{HoldUnmount: true})
		s.RunOn(nt.Node1, "db", nt.PerAlloc("db", 1))
		s.Run("agent", nt.System, nt.Mounts("cache"), nt.Only(nt.Node1))
		node := s.Node(nt.Node1)

		run := s.startUntil(nomadDrain(node.ID[:8]), "db[0] is held by job db on n-1")
		assert.Equal(s, nomadapi.DrainStatusComplete, s.Node(nt.Node1).LastDrain.Status, "Nomad calls it complete already")
		s.Behave("db[0]", nomad.Behaviour{Lag: true})
		s.untilSeen(run, "db[0] attached to n-1")
		s.letGo("db[0]")
		s.untilSeen(run, "cache is held by job agent on n-1")
		assert.Equal(s, 2, s.PluginNodes())
		s.letGo("cache")

		out := s.drained(s.ends(run, api.Done))
		run.Record("system-holder-done")
		require.Len(s, out.Moved, 1)
		assert.Equal(s, []string{"db.app[0]", nt.Node2}, []string{out.Moved[0].Allocation, out.Moved[0].To})
		assert.Equal(s, "nomad node eligibility -enable "+node.ID, out.MakeEligible)
		assert.Equal(s, nt.Node2, s.AwaitRunning("db"))
		assert.Equal(s, []string{nt.Node2}, s.Disk("db[0]").Attached)
		assert.Len(s, s.Disk("db[0]").Mounts, 1)
		assert.False(s, s.Disk("cache").InUse())
		nt.Eventually(s, "the plugin to leave n-1", func() bool { return s.PluginNodes() == 1 })

		assert.Equal(s, out.MakeEligible, s.drained(s.expect(nomadDrain(nt.Node1), api.Unchanged)).MakeEligible)
		last := nomadDrain(nt.Node2)
		last.AllowUnplaced = true
		s.refuses(last, api.OnlyController, nomad.Plugin)
		last.AllowOnlyController = true
		assert.Contains(s, nomadWarnings(s.expect(last, api.Done)), "has no other controller")
		assert.False(s, s.Disk("db[0]").InUse())
	},
	"work with nowhere to go is refused, or reported once accepted": func(s nomadSite) {
		s.Run("pinned", nt.Only(nt.Node1))
		s.Run("report", nt.Batch, nt.Only(nt.Node1))
		in := nomadFirstPhase(nt.Node1)
		s.refuses(in, api.NowhereToGo, "pinned.app (${node.unique.name} = n-1)", "allow_unplaced")

		in.AllowUnplaced, in.Deadline = true, api.Duration(time.Second)
		out := s.drained(s.expect(in, api.Done))
		assert.Equal(s, api.Evictions{
			Blocked:  []api.Eviction{{Namespace: s.Namespace, Job: "pinned", Allocation: "pinned.app[0]"}},
			CutShort: []api.Eviction{{Namespace: s.Namespace, Job: "report", Allocation: "report.app[0]"}},
		}, out.Evictions)
	},
	"services that fit elsewhere only one at a time roll the drain back": func(s nomadSite) {
		s.Run("filler", nt.Memory(2000), nt.Only(nt.Node2))
		s.RunOn(nt.Node1, "a", nt.Memory(1500))
		s.RunOn(nt.Node1, "b", nt.Memory(1500))
		report := s.expect(nomadFirstPhase(nt.Node1), api.RolledBack, api.NowhereToGo)
		assert.Contains(s, nomadWarnings(report), "moved off n-1, and not moved back")
		assert.ElementsMatch(s, []string{nt.Node1, nt.Node2}, []string{s.AwaitRunning("a"), s.AwaitRunning("b")})
		s.refuses(nomadFirstPhase(nt.Node1), api.NowhereToGo, "not enough memory")
	},
	"the undo restores the eligibility that was found": func(s nomadSite) {
		for _, eligible := range []bool{true, false} {
			s.SetEligible(nt.Node1, eligible)
			run := s.startSlowDrain()
			run.Cancel()
			s.ends(run, api.RolledBack, api.Cancelled)
			assert.Nil(s, s.Node(nt.Node1).DrainStrategy)
			assert.Equal(s, eligible, s.Eligible(nt.Node1))
			assert.Equal(s, []string{nt.Node1}, s.Running("slow"))
		}
	},
	"an undone drain has its system jobs back": func(s nomadSite) { undoDrainOfSystemJobs(s) },
	"a token that would expire before the undo is refused": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{})
		token, _, err := s.API.ACLTokens().Create(&nomadapi.ACLToken{Type: "management", ExpirationTTL: 20 * time.Minute}, nil)
		require.NoError(s, err)
		s = newNomadSite(s.World, token.SecretID)
		s.refuses(nomadDrain(nt.Node1), api.PermissionDenied, "token expires in")
		in := &api.DeleteVolumesInput{Job: "web"}
		s.refuses(in, api.PermissionDenied, "token expires in")
		in.Timeout = api.Duration(10 * time.Minute)
		s.expect(in, api.Done)
	},
	"someone else's drain is left alone": func(s nomadSite) {
		run := s.startSlowDrain()
		s.drainByHand(nt.Node1)
		theirs := s.Node(nt.Node1).DrainStrategy
		report := s.ends(run, api.RolledBack, api.ChangedMeanwhile)
		assert.Contains(s, nomadWarnings(report), "`nomad node drain -disable "+s.Node(nt.Node1).ID+"` reverses that")

		s.refuses(nomadDrain(nt.Node1), api.ForeignDrain)
		assert.Equal(s, theirs, s.Node(nt.Node1).DrainStrategy)
	},
	"a drain that someone cancels is not taken for complete": func(s nomadSite) {
		run := s.startSlowDrain()
		s.Drain(nt.Node1, nomadapi.DrainOptions{})
		assert.Contains(s, s.ends(run, api.RolledBack, api.ChangedMeanwhile).Error.Message, "cancelled the drain")
		assert.False(s, s.Eligible(nt.Node1), "they chose to keep it ineligible")
	},
	"a retry does not extend the deadline, and a new run takes over from a dead one": func(s nomadSite) {
		s.Tap.Once(nomadDrainCall, wire.LoseReply)
		run := s.startSlowDrain()
		drain := s.Node(nt.Node1).DrainStrategy
		assert.Equal(s, drain.StartedAt.Add(time.Hour), drain.ForceDeadline)
		s.expect(nomadDrain(s.Node(nt.Node1).ID), api.Busy)

		run.Terminate()
		in := nomadFirstPhase(nt.Node1)
		in.Deadline = api.Duration(time.Second)
		assert.Len(s, s.drained(s.expect(in, api.Done)).CutShort, 1)
	},
	"a token that sees only some namespaces cannot drain": func(s nomadSite) {
		const rest = `node { policy = "write" }` + "\n" + `plugin { policy = "read" }`
		s.under(`namespace "default" { policy = "write" }`, rest).refuses(nomadDrain(nt.Node1), api.PermissionDenied, "read-job in namespace *")
		s.under(`namespace "*" { policy = "write" }`, `namespace "team-*" { policy = "deny" }`, rest).
			refuses(nomadDrain(nt.Node1), api.PermissionDenied, "read-job in namespace team-*")
		s.refuses(nomadDrain("n1"), api.NotFound, "the nearest names are n-1")
		s.expect(&api.DrainNodeInput{Node: "n1", MissingOK: true}, api.Unchanged)
	},
	"only a down node with no claims is purged": func(s nomadSite) {
		in := &api.DrainNodeInput{Node: nt.Node2, Purge: true}
		s.runWeb(nomad.Behaviour{HoldDetach: true}, nt.Only(nt.Node2))
		s.refuses(in, api.NodeAlive, "node n-2 is ready")

		s.Silence(nt.Node2, nomadapi.NodeStatusDown)
		s.Cluster.Storage().Crash(nt.Node2)
		s.Tap.Once(nomadPurgeCall, wire.LoseReply)
		run := s.startUntil(in, "data is held by job web on n-2 (the node is down")
		assert.NotNil(s, s.Node(nt.Node2))
		s.letGo("data")
		assert.True(s, s.drained(s.ends(run, api.Done)).Purged)
		assert.Nil(s, s.Node(nt.Node2))
		assert.False(s, s.Disk("data").InUse())
	},
	"a purged node that comes back is noticed": func(s nomadSite) {
		s.Silence(nt.Node2, nomadapi.NodeStatusDown)
		var purged atomic.Bool
		s.after(nomadPurgeCall, func() {
			purged.Store(s.Node(nt.Node2) == nil)
			s.Cluster.Silence(nt.Node2, false)
			nt.Eventually(s, "the node to register again", func() bool { return s.Node(nt.Node2) != nil })
		})
		report := s.expect(&api.DrainNodeInput{Node: nt.Node2, Purge: true}, api.Stuck, api.NodeAlive)
		assert.True(s, purged.Load())
		assert.Contains(s, report.Error.Message, "registered again after the purge")
		assert.False(s, s.drained(report).Purged)
	},
}
