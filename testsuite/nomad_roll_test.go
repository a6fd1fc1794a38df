package testsuite_test

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
)

var nomadRollScenarios = map[string]func(nomadSite){
	"a roll restarts both clients under a job with a volume": func(s nomadSite) {
		s.runWeb(nomad.Behaviour{Unmount: 300 * time.Millisecond})
		fleet := s.slipway.Start(rollOf(&api.MaintainInput{Hold: true}))
		for _, name := range []string{nt.Node1, nt.Node2} {
			run := fleet.Machine(api.MaintainNode, name)
			run.UntilWaitingFor("slipway proceed")
			assert.NotContains(s, s.Disk("data").Attached, name)
			assert.NotContains(s, s.Running(nomad.Plugin), name)

			// Nomad still lists it as ready when the word is given.
			require.True(s, s.Cluster.SetPower(name, false))
			require.NoError(s, run.Update(api.UpdateProceed))
			run.UntilWaitingFor("to hear from")
			assert.False(s, s.Eligible(name))
			require.True(s, s.Cluster.SetPower(name, true))
			s.ends(run, api.Done)
		}
		expectFleet(s, fleet.Wait(), api.Done, counts{api.Done: 2}, 0)
		assert.Equal(s, 2, s.PluginNodes())
		assert.Equal(s, []string{nt.Node1}, s.Running("web"))
		assert.Equal(s, []string{nt.Node1}, s.Disk("data").Attached)
	},
	"a client that was closed by hand after a drain is not returned": func(s nomadSite) {
		s.expect(&api.DrainNodeInput{Node: nt.Node2}, api.Done)
		s.expect(&api.ReturnInput{Node: nt.Node2}, api.Done)
		assert.Equal(s, 2, s.PluginNodes())
		s.SetEligible(nt.Node2, false)
		s.refuses(&api.ReturnInput{Node: nt.Node2}, api.ForeignDrain)
	},
}
