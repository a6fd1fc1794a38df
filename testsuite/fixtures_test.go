package testsuite_test

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/slipway-dev/slipway/testsuite/replay"
)

// activityNames hears of each activity that a worker registers.
type activityNames struct {
	sdkworker.PluginBase
	names []string
}

func (*activityNames) Name() string { return "activity-names" }

func (a *activityNames) ConfigureWorker(_ context.Context, options sdkworker.PluginConfigureWorkerOptions) error {
	options.WorkerRegistryOptions.OnRegisterActivity = func(_ any, registered activity.RegisterOptions) {
		a.names = append(a.names, registered.Name)
	}
	return nil
}

// activityOf names the activity that an event schedules, or the local one that it records, if any.
func activityOf(t *testing.T, event *historypb.HistoryEvent) string {
	marker := event.GetMarkerRecordedEventAttributes()
	if marker.GetMarkerName() != "LocalActivity" {
		return event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName()
	}
	var local struct{ ActivityType string }
	require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(marker.GetDetails()["data"], &local))
	return local.ActivityType
}

func TestEveryActivityIsInAFixture(t *testing.T) {
	w := newWorld(t)
	registered, options := &activityNames{}, w.Host().Options()
	options.Plugins = append(options.Plugins, registered)
	started, err := w.Host().Start(w.Queue(), options)
	require.NoError(t, err)
	started.Stop()
	require.NotEmpty(t, registered.names)

	paths, err := filepath.Glob(filepath.Join(replay.Dir(), "*"+replay.Suffix))
	require.NoError(t, err)
	recorded := map[string]bool{}
	for _, path := range paths {
		history, err := replay.Load(path)
		require.NoError(t, err)
		for _, event := range history.GetEvents() {
			recorded[activityOf(t, event)] = true
		}
	}
	for _, name := range registered.names {
		assert.True(t, recorded[name], "no fixture has %s: call Record in a scenario that runs it, then `make fixtures`", name)
	}
}
