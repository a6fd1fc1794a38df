package testsuite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// These test what every workflow shares, on the real engine, with EnrollMachine as the example.

func TestRawStartIsValidatedStrictly(t *testing.T) {
	const valid = `"hostname": "node01", "pxe_mac_address": "52:54:00:00:00:01", "power_type": "ipmi"`
	const power = `"power_parameters": {"power_address": "198.18.0.1"}`
	for input, words := range map[string]string{
		`{` + valid + `,` + power + `, "dry_rnu": true}`:      `dry_rnu: unknown field; did you mean "dry_run"?`,
		`{` + valid + `,` + power + `, "dryRun": true}`:       `did you mean "dry_run"?`,
		`{` + valid + `,` + power + `, "timeout": 600}`:       "write it with a unit",
		`{` + valid + `,` + power + `, "connection": "prod"}`: `no connection "prod"`,
		`[]`:   "must be an object",
		`null`: "hostname: is required",
		`{` + valid + `, "power_parameters": {"power_address": "a", "power_pass": "hunter2"}}`:            "rotate it",
		`{` + valid + `, "power_parameters": {"power_address": "a", "power_pass": {"secret": "NOPE"}}}`:   "is not set, or cannot be read",
		`{` + valid + `, "power_parameters": {"power_address": "a", "power_pass": {"secret": "../key"}}}`: "may hold only",
		`{` + valid + `, "power_parameters": {"power_address": "a", "power_pass": {"sealed": "AAAA"}}}`:   "seal it again",
	} {
		t.Run(words, func(t *testing.T) {
			w := newWorld(t)
			run := w.StartRaw(api.EnrollMachine, input)
			report := run.Wait()
			harness.Expect(t, report, api.Invalid)
			assert.Contains(t, report.Error.Message+report.Error.Hint, words)
			assert.NotContains(t, harness.JSON(report), "hunter2")
			assert.Equal(t, enumspb.WORKFLOW_EXECUTION_STATUS_FAILED, run.Info().GetStatus())
			assert.Empty(t, w.Writes(0))
		})
	}
}

func TestLocksExcludeByHostnameAndByMAC(t *testing.T) {
	w := newWorld(t)
	holder := startHung(w, enrollment(w, 1))
	sameName, sameMAC := enrollment(w, 2), enrollment(w, 1)
	sameName.Hostname, sameMAC.Hostname = "NODE01", "another"
	for _, in := range []*api.EnrollInput{enrollment(w, 1), sameName, sameMAC} {
		report := w.Run(in)
		harness.Expect(t, report, api.Busy, api.ResourceBusy)
		assert.Contains(t, report.Error.Message, holder.ID)
		assert.Contains(t, report.Error.Hint, "slipway cancel "+holder.ID)
	}
	harness.Expect(t, w.Run(enrollment(w, 2)), api.Done)

	brief, patient := enrollment(w, 1), enrollment(w, 1)
	brief.WaitForLock, patient.WaitForLock = api.LockWait(100*time.Millisecond), api.LockWait(time.Hour)
	harness.Expect(t, w.RunAndRecord("lock-wait-ran-out", brief), api.Busy)
	waiter := w.Start(patient)
	waiter.UntilWaitingFor("the lock on hostname node01")
	assert.Empty(t, waiter.HeldLocks(), "all or none")
	waiter.Record("open-waiting-for-lock")
	w.MAAS.SetFaults(1, maas.Faults{})
	harness.Expect(t, holder.Wait(), api.Done)
	harness.Expect(t, waiter.Wait(), api.Unchanged)
	waiter.Record("waited-for-lock")
}

func TestApproval(t *testing.T) {
	waiting := func(t *testing.T, env ...string) (*harness.World, *harness.Run, string) {
		w := newWorld(t)
		if len(env) > 0 {
			w.Env[env[0]] = env[1]
		}
		in := enrollment(w, 1)
		in.RequireApproval, in.Adopt = true, true
		run := w.Start(in)
		return w, run, run.Until("it has a plan", func(r api.Report) bool { return r.Waiting != nil && r.Waiting.Approval }).PlanHash
	}
	t.Run("only the plan's own hash approves it", func(t *testing.T) {
		w, run, hash := waiting(t)
		require.ErrorContains(t, run.Update(api.UpdateApprove, api.Approval{PlanHash: "0123"}), hash)
		require.ErrorContains(t, run.Update(api.UpdateRetry), "not stuck")
		assert.Empty(t, w.Writes(0))
		require.NoError(t, run.Update(api.UpdateApprove, hash))
		harness.Expect(t, run.Wait(), api.Done)
		assertEnrolled(w, 1)
	})
	t.Run("a plan that changed meanwhile needs approval again", func(t *testing.T) {
		w := newWorld(t)
		w.MAAS.Seed(maas.Seed{Server: 1})
		in := enrollment(w, 1)
		in.RequireApproval, in.Adopt = true, true
		run := w.Start(in)
		hash := run.UntilWaitingFor("approval").PlanHash
		require.NoError(t, w.MAAS.Delete(rack.MAC(1, 0)))
		require.NoError(t, run.Update(api.UpdateApprove, hash))
		report := run.Until("it has another plan", func(r api.Report) bool { return r.Waiting != nil && r.PlanHash != hash })
		assert.Equal(t, "create-machine", report.Steps[0].Name)
		assert.Empty(t, w.Writes(0))
		harness.Expect(t, run.Abandon(), api.Refused, api.NotApproved)
	})
	t.Run("silence refuses it", func(t *testing.T) {
		w, run, _ := waiting(t, "SLIPWAY_APPROVAL_TIMEOUT", "200ms")
		harness.Expect(t, run.Wait(), api.Refused, api.NotApproved)
		assert.Empty(t, w.Writes(0))
	})
}

func TestExpectPlan(t *testing.T) {
	w := newWorld(t)
	dry := enrollment(w, 1)
	dry.DryRun = true
	planning := w.Start(dry)
	planned := planning.Wait()
	harness.Expect(t, planned, api.Planned)
	assert.NotContains(t, planning.History().String(), runs.TakeLocks.Name, "a dry run takes no lock")

	// Each enrollment seals the password anew.
	other, same := enrollment(w, 1), enrollment(w, 1)
	other.ExpectPlan, same.ExpectPlan = planned.PlanHash, planned.PlanHash
	other.PowerParameters.User = "root"
	harness.Expect(t, w.Run(other), api.Refused, api.PlanChanged)
	assert.Empty(t, w.Writes(0))
	harness.Expect(t, w.Run(same), api.Done)
}

func TestTheQueryTheResultAndTheStatusAgree(t *testing.T) {
	w := newWorld(t)
	run := startHung(w, enrollment(w, 1))
	query := func() (report api.Report) {
		answer, err := w.Client().QueryWorkflow(t.Context(), run.ID, run.RunID, api.QueryReport)
		require.NoError(t, err)
		require.NoError(t, answer.Get(&report))
		return report
	}
	assert.Equal(t, "node01 to finish commissioning", query().Waiting.For)
	run.Cancel()
	assert.Equal(t, run.Wait(), query())
	assert.Equal(t, enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED, run.Info().GetStatus())
}

func TestATimeoutLooksOnceMore(t *testing.T) {
	w := newWorld(t)
	in := enrollment(w, 1)
	in.Timeout = api.Duration(8 * time.Second)
	run := startHung(w, in)
	w.StopWorker()
	time.Sleep(time.Duration(in.Timeout))
	w.MAAS.SetFaults(1, maas.Faults{})
	harness.Eventually(t, "the machine is Ready", func() bool { return row(w, "node01").Status == maas.Ready })
	w.StartWorker()
	harness.Expect(t, run.Wait(), api.Done)
}

func TestAWorkerWithAnotherConnectionDoesNothing(t *testing.T) {
	w := newWorld(t)
	w.StartWorker()
	pins := api.Pins{api.PinKey("maas", api.DefaultConnection): "http://production.invalid/MAAS"}
	started, err := w.Client().ExecuteWorkflow(t.Context(),
		client.StartWorkflowOptions{TaskQueue: w.Queue(), Memo: map[string]any{api.MemoPins: pins}}, api.EnrollMachine, enrollment(w, 1))
	require.NoError(t, err)
	report, err := runs.Result(t.Context(), started)
	require.NoError(t, err)
	harness.Expect(t, report, api.Refused, api.ConnectionMismatch)
	assert.Empty(t, w.Tap.Calls())
}

func TestARunThatWasResetChangesNothingMore(t *testing.T) {
	for name, before := range map[string]string{"to its start": "MAASFindByMAC", "into its steps": "MAASCommission"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			original := startHung(w, enrollment(w, 1))
			calls := len(w.Tap.Calls())
			run := original.ResetTo(before)
			harness.Expect(t, run.Wait(), api.Stuck, api.RunWasReset)
			harness.Expect(t, run.Retry(), api.Stuck, api.RunWasReset)
			assert.Empty(t, w.Writes(calls))
			require.NoError(t, run.Update(api.UpdateAbandon))

			w.MAAS.SetFaults(1, maas.Faults{})
			next := enrollment(w, 1)
			next.WaitForLock = api.LockWait(time.Minute)
			harness.Expect(t, w.Run(next), api.Done)
			assertEnrolled(w, 1)
		})
	}
}
