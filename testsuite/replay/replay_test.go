package replay_test

import (
	"path/filepath"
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

func TestStoredHistoriesReplay(t *testing.T) {
	for _, path := range fixtures(t, "") {
		t.Run(strings.TrimSuffix(filepath.Base(path), replay.Suffix), func(t *testing.T) {
			history, err := replay.Load(path)
			require.NoError(t, err)
			assert.NoError(t, replay.Check(history), "guard the change with workflow.GetVersion; never record a fixture again")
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
