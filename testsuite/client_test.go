package testsuite_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/worker/session"
)

func TestAProgramStartsFindsAndSteersARun(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell().With("SLIPWAY_USER", "rack-bot")
	s, err := session.Open(t.Context(), func(name string) string { return sh.Env[name] }, session.Options{})
	require.NoError(t, err)
	defer s.Close()
	ctx := s.Context()
	w.MAAS.SetFaults(1, maas.Faults{CommissioningFails: true})
	in := enrollment(w, 1)
	in.KeepOnFailure = true
	require.NoError(t, in.PowerParameters.Pass.SetShorthand(rack.BMCPassword))

	_, err = client.New(s.Client, client.Options{}).Start(ctx, in, client.StartOptions{})
	assert.True(t, api.IsType(err, api.InvalidSettings), "a plain secret needs keys: %v", err)

	first, err := s.Runs.Start(ctx, in, client.StartOptions{AwaitApproval: true})
	require.NoError(t, err)
	defer first.Close()
	require.NoError(t, first.Resume(ctx))
	for status, err := range first.Watch(ctx) {
		require.NoError(t, err)
		if status.AwaitsApproval() {
			break
		}
	}
	assert.True(t, api.IsType(first.Retry(ctx), api.RequestRejected))
	assert.Empty(t, w.Writes(0))
	require.NoError(t, first.Approve(ctx, first.Status().PlanHash))
	report, err := first.Wait(ctx)
	require.NoError(t, err)
	assert.Equal(t, api.Stuck, report.Outcome)
	first.Close()

	w.MAAS.SetFaults(1, maas.Faults{})
	again, err := s.Runs.Start(ctx, in, client.StartOptions{})
	require.NoError(t, err)
	defer again.Close()
	require.True(t, again.Attached)
	require.NoError(t, again.Retry(ctx))
	report, err = again.Wait(ctx)
	require.NoError(t, err)
	harness.Expect(t, report, api.Done)
	assert.Equal(t, api.People{StartedBy: "rack-bot", ApprovedBy: "rack-bot"}, report.People)
	assert.Equal(t, maas.Ready, row(w, "node01").Status)
}
