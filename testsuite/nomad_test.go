package testsuite_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
)

// The calls that scenarios hook into.
const (
	nomadDeleteCall = "DELETE volume/csi/{id}/delete"
	nomadStopCall   = "DELETE job/{id}"
	nomadDrainCall  = "PUT node/{id}/drain"
	nomadPurgeCall  = "PUT node/{id}/purge"
)

// nomadScenarios run on the simulator here, and on real agents under the tag real.
var nomadScenarios = nt.Scenarios{
	Shared: onNomadSites(volumeScenarios, volumeGuardScenarios),
	Alone:  onNomadSites(nomadOutageScenarios, nomadDrainScenarios, evacuationScenarios, nomadRollScenarios),
}

func TestNomad(t *testing.T) { nomadScenarios.OnSimulator(t) }

// nomadSite is a namespace of a Nomad cluster, with a slipway worker that is connected to it.
type nomadSite struct {
	*nt.World
	slipway *harness.World
}

func onNomadSites(groups ...map[string]func(nomadSite)) map[string]func(*nt.World) {
	all := map[string]func(*nt.World){}
	for _, group := range groups {
		for name, scenario := range group {
			all[name] = func(w *nt.World) { scenario(newNomadSite(w, w.Cluster.Token())) }
		}
	}
	return all
}

func newNomadSite(w *nt.World, token string) nomadSite {
	slipway := harness.New(w.TB)
	slipway.Env["NOMAD_ADDR"], slipway.Env["NOMAD_TOKEN"], slipway.Env["NOMAD_NAMESPACE"] = w.Address, token, w.Namespace
	slipway.Secrets = append(slipway.Secrets, token)
	return nomadSite{w, slipway}
}

// under is the same site with a token that has only these policies.
func (s nomadSite) under(rules ...string) nomadSite { return newNomadSite(s.World, s.Token(rules...)) }

// runWeb runs job web with volume data.
func (s nomadSite) runWeb(b nomad.Behaviour, options ...nt.JobOption) {
	s.CreateVolumes("data")
	s.Behave("data", b)
	s.Run("web", append(options, nt.Mounts("data"))...)
}

// expect runs a request to an outcome.
func (s nomadSite) expect(in api.Input, outcome api.Outcome, kind ...api.ErrorType) api.Report {
	s.Helper()
	return s.ends(s.slipway.Start(in), outcome, kind...)
}

func (s nomadSite) ends(run *harness.Run, outcome api.Outcome, kind ...api.ErrorType) api.Report {
	s.Helper()
	report := run.Wait()
	harness.Expect(s, report, outcome, kind...)
	return report
}

// refuses expects a refusal that says these words, and that nothing was sent that could change Nomad.
func (s nomadSite) refuses(in api.Input, kind api.ErrorType, words ...string) {
	s.Helper()
	before := s.writes()
	report := s.expect(in, api.Refused, kind)
	for _, said := range words {
		assert.Contains(s, report.Error.Message+"\n"+report.Error.Hint, said)
	}
	assert.Equal(s, before, s.writes())
}

func (s nomadSite) writes() (names []string) {
	for _, call := range s.Tap.Calls() {
		if call.Write {
			names = append(names, call.Name)
		}
	}
	return names
}

// startUntil starts a run and waits until its wait says these words.
func (s nomadSite) startUntil(in api.Input, words string) *harness.Run {
	s.Helper()
	run := s.slipway.Start(in)
	s.untilSeen(run, words)
	return run
}

func (s nomadSite) untilSeen(run *harness.Run, words string) {
	s.Helper()
	var seen string
	report := run.Until("the wait says "+words, func(report api.Report) bool {
		described, err := s.slipway.Client().DescribeWorkflowExecution(s.Context(), run.ID, run.RunID)
		require.NoError(s, err)
		for _, pending := range described.GetPendingActivities() {
			require.NoError(s, converter.GetDefaultDataConverter().FromPayloads(pending.GetHeartbeatDetails(), &seen))
		}
		return strings.Contains(seen, words) || report.Outcome != ""
	})
	require.Contains(s, seen, words, harness.JSON(report))
}

// before has someone else act while the first call of that name is on its way.
func (s nomadSite) before(name string, act func()) {
	var once sync.Once
	s.Tap.Decide(func(call wire.Call) wire.Fate {
		if call.Name == name {
			once.Do(act)
		}
		return wire.Deliver
	})
}

// after has someone else act between the first call of that name and the next call.
func (s nomadSite) after(name string, act func()) {
	s.before(name, func() {
		var once sync.Once
		s.Tap.Decide(func(wire.Call) wire.Fate {
			once.Do(act)
			return wire.Deliver
		})
	})
}

// assertVolumesDeleted checks that the volumes are gone, and that no delete came while one was in use.
func assertVolumesDeleted(w *nt.World, volumes ...string) {
	w.Helper()
	for _, id := range volumes {
		assert.Nil(w, w.Volume(id), "Nomad still has %s", id)
		assert.True(w, w.Disk(id).Deleted, "the storage still has %s", id)
		assert.Zero(w, w.Disk(id).DeletesInUse, "a delete of %s came while it was in use", id)
	}
}

// assertVolumesKept checks that no delete of the volumes reached the plugin.
func assertVolumesKept(w *nt.World, volumes ...string) {
	w.Helper()
	for _, id := range volumes {
		assert.NotNil(w, w.Volume(id), "Nomad has lost %s", id)
		assert.Zero(w, w.Disk(id).Deletes, "a delete of %s reached the plugin", id)
	}
}

func nomadWarnings(report api.Report) string { return strings.Join(report.Warnings, "\n") }
