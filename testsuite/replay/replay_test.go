package replay_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/testsuite/replay"
	"github.com/slipway-dev/slipway/workflows"
)

func fixtures(t *testing.T, prefix string) []string {
	paths, err := filepath.Glob(filepath.Join("testdata", prefix+"*"+replay.Suffix))
	require.NoError(t, err)
	return paths
}

// withStaleEvents were recorded when a run that a retry got done still had the MAAS events of its failure in its output.
var withStaleEvents = []string{
	"ConfigureMachine-recommission-stuck-then-retried",
	"DecommissionMachine-deployed-stuck-then-retried",
	"DecommissionMachine-ready-stuck-then-retried",
	"DecommissionMachine-talos-stuck-then-retried",
	"EnrollMachine-deploy-stuck-then-retried",
	"EnrollMachine-new-stuck-then-retried",
}

func TestStoredHistoriesReplay(t *testing.T) {
	for _, path := range fixtures(t, "") {
		name := strings.TrimSuffix(filepath.Base(path), replay.Suffix)
		t.Run(name, func(t *testing.T) {
			history, err := replay.Load(path)
			require.NoError(t, err)
			replayed := &reporter{}
			require.NoError(t, replay.Check(history, replayed), "guard the change with workflow.GetVersion; never record a fixture again")
			var known []string
			if slices.Contains(withStaleEvents, name) {
				known = []string{"report.output.events is gone"}
			}
			assert.ElementsMatch(t, known, replayed.departures(t, history), "programs read the report: add fields, but keep those that it has")
		})
	}
}

func TestEveryWorkflowHasFixtures(t *testing.T) {
	for _, name := range workflows.Names() {
		assert.GreaterOrEqual(t, len(fixtures(t, name+"-")), 3, "%s: run `make fixtures`", name)
	}
}

func TestAChangedHistoryIsNoticed(t *testing.T) {
	history, err := replay.Load(fixtures(t, "EnrollMachine-*-done")[0])
	require.NoError(t, err)
	for _, event := range history.GetEvents() {
		if activity := event.GetActivityTaskScheduledEventAttributes().GetActivityType(); activity.GetName() == "MAASTestBMC" {
			activity.Name = "MAASSomethingElse"
		}
	}
	assert.ErrorContains(t, replay.Check(history), "nondeterministic")
}
