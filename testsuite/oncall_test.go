package testsuite_test

import (
	"context"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkpb "go.temporal.io/api/sdk/v1"
	"go.temporal.io/sdk/client"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/starter/view"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// stickEnrollment leaves a command's own run stuck, with the cause mended.
func stickEnrollment(w *harness.World, sh *harness.Shell) {
	w.MAAS.SetFaults(1, maas.Faults{CommissioningFails: true})
	sh.Run(enrollCommand(w.T, "--yes", "--keep-on-failure")...).Expect(api.ExitStuck)
	w.MAAS.SetFaults(1, maas.Faults{})
}

// leaveEnrollment kills a command in the middle of its run, which could then go on.
func leaveEnrollment(w *harness.World, sh *harness.Shell) {
	hangEnrollment(w, sh).Signal(syscall.SIGKILL).Wait()
	w.MAAS.SetFaults(1, maas.Faults{})
}

func throughServe(sh *harness.Shell, identity string) client.Client {
	return dial(sh.Source(sh.Run("env").Expect(0).Stdout), identity)
}

func sendUpdate(ctx context.Context, temporal client.Client, id, name string, args ...any) error {
	handle, err := temporal.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: id, UpdateName: name, Args: args, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err != nil {
		return err
	}
	return handle.Get(ctx, nil)
}

func statusOf(sh *harness.Shell, id string, flags ...string) view.Status {
	return printed[view.Status](sh.T, sh.Run(append([]string{"status", id, "--json"}, flags...)...).Expect(0))
}

// withoutCredentials shares only the state directory.
func withoutCredentials(sh *harness.Shell) *harness.Shell {
	return harness.NewShell(sh.T).With("SLIPWAY_STATE_DIR", sh.Env["SLIPWAY_STATE_DIR"])
}

func TestOnCallServeCarriesOutAnOrderFromAnotherProgram(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell().With("SLIPWAY_USER", "ada")
	startServe(sh)
	stickEnrollment(w, sh)
	temporal := throughServe(sh, "grace@pager")

	answer, err := temporal.QueryWorkflow(t.Context(), enrollID, "", "__temporal_workflow_metadata")
	require.NoError(t, err)
	metadata := &sdkpb.WorkflowMetadata{}
	require.NoError(t, answer.Get(&metadata))
	assert.Contains(t, metadata.GetCurrentDetails(), string(api.CommissioningFailed))
	require.ErrorContains(t, sendUpdate(t.Context(), temporal, enrollID, api.UpdateApprove, "abc"), "not waiting for approval")
	require.ErrorContains(t, sendUpdate(t.Context(), temporal, enrollID, "rerty"), "there is no update")

	require.NoError(t, sendUpdate(t.Context(), temporal, enrollID, api.UpdateRetry))
	untilOutcome(sh, enrollID, api.Done)
	assert.Equal(t, maas.Ready, row(w, "node01").Status)
	report := statusOf(sh, enrollID)
	require.Len(t, report.Orders, 1)
	assert.Equal(t, []string{"ada", api.UpdateRetry, "grace@pager"}, []string{report.StartedBy, report.Orders[0].Order, report.Orders[0].By})
	assert.Contains(t, report.Orders[0].Cause, string(api.CommissioningFailed))
}

func TestOnCallServeMovesNoRunUnasked(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	_, metrics := startObserved(sh)
	command := hangEnrollment(w, sh)
	assert.True(t, statusOf(sh, enrollID).Attended)
	command.Signal(syscall.SIGKILL).Wait()
	w.MAAS.SetFaults(1, maas.Faults{})
	untilMetrics(t, metrics, `slipway_runs_unattended{workflow="EnrollMachine"} 1`)
	calls := len(w.Tap.Calls())

	temporal := throughServe(sh, "grace")
	_, err := temporal.QueryWorkflow(t.Context(), enrollID, "", api.QueryReport)
	require.NoError(t, err)
	require.ErrorContains(t, sendUpdate(t.Context(), temporal, enrollID, api.UpdateRetry), "not stuck")
	assert.False(t, listed(t, sh)[0].Attended)
	assert.Contains(t, sh.Run("list").Stdout, "nothing is working on it")
	first, _, _ := strings.Cut(sh.Run("status", enrollID).Stdout, "\n\n")
	assert.Contains(t, first, "slipway resume "+enrollID)
	assert.Len(t, w.Tap.Calls(), calls, "looking at a run has moved it")

	require.NoError(t, temporal.CancelWorkflow(t.Context(), enrollID, ""))
	untilOutcome(sh, enrollID, api.RolledBack)
	assert.False(t, hasRow(w, 1))
	assert.Equal(t, "grace", statusOf(sh, enrollID).Orders[0].By)
}

func TestOnCallAShellWithoutCredentials(t *testing.T) {
	for order, c := range map[string]struct {
		prepare func(*harness.World, *harness.Shell)
		code    int
	}{
		"retry": {stickEnrollment, 0}, "resume": {leaveEnrollment, 0}, "cancel": {leaveEnrollment, api.ExitRolledBack},
	} {
		t.Run(order, func(t *testing.T) {
			w := newWorld(t)
			sh := w.Shell()
			c.prepare(w, sh)
			bare := withoutCredentials(sh)
			bare.Run(order, enrollID).Expect(api.ExitInvalid, "the run needs maas http://", "start `slipway serve`")
			startServe(sh)
			bare.Run(order, enrollID).Expect(c.code)
			assert.Equal(t, c.code == 0, hasRow(w, 1))
		})
	}
}

func TestOnCallAnOrderThatServeCannotCarryOutNeverFires(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	stickEnrollment(w, sh)
	startServe(withoutCredentials(sh))
	temporal := throughServe(sh, "grace")
	require.ErrorContains(t, sendUpdate(t.Context(), temporal, enrollID, api.UpdateRetry), "not set up in `slipway serve`")
	require.ErrorContains(t, temporal.CancelWorkflow(t.Context(), enrollID, ""), "not set up in `slipway serve`")

	calls := len(w.Tap.Calls())
	report := sh.Run("abandon", enrollID, "--json").Expect(api.ExitStuck).Report()
	assert.Equal(t, api.Abandoned, report.Outcome)
	assert.Len(t, report.Orders, 1)
	assert.Empty(t, w.Writes(calls))
}

// Temporal keeps an update for the next worker, long after its caller has gone.
func TestOnCallAnOrderLapses(t *testing.T) {
	w := newWorld(t)
	outside := w.Shell().With(harness.OutsideCluster(t)...)
	outside.Env["SLIPWAY_AGE_KEY_FILE"] = outside.Dir + "/key"
	outside.Run("key", "rotate").Expect(0)
	serve := startServe(outside)
	stickEnrollment(w, outside)
	serve.Signal(syscall.SIGTERM).Wait()

	impatient, giveUp := context.WithTimeout(t.Context(), time.Second)
	defer giveUp()
	lapse, _ := impatient.Deadline()
	require.Error(t, sendUpdate(impatient, dial(outside, "grace"), enrollID, api.UpdateRetry, api.Order{NotAfter: lapse}))

	calls := len(w.Tap.Calls())
	startServe(outside)
	assert.Equal(t, api.Abandoned, outside.Run("abandon", enrollID, "--json").Expect(api.ExitStuck).Report().Outcome)
	assert.Empty(t, w.Writes(calls))
}

func TestOnCallDetachHandsOverARunThatWasLeft(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	startServe(sh)
	leaveEnrollment(w, sh)
	sh.Run(enrollCommand(t, "--yes", "--detach")...).Expect(0, "already open")
	untilOutcome(sh, enrollID, api.Done)
}

func TestOnCallPolicyHoldsARunHoweverItWasStarted(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	startServe(sh.With("SLIPWAY_CONFIG", sh.File("strict.yaml", "policy: {require_approval: Irreversible}")))
	for i, name := range []string{"node02", "node03", "node04", "node05"} {
		w.MAAS.Seed(maas.Seed{Server: i + 2, Status: maas.Ready, Hostname: name})
	}
	sh.Run(enrollCommand(t, "--yes")...).Expect(0)

	calls := len(w.Tap.Calls())
	// This shell lacks the service's config file.
	command := sh.Start("machine", "decommission", "node02", "--yes").Until("policy holds this run")
	fleet := sh.Start("fleet", "decommission", "-f", sh.File("old.txt", "node04\nnode05\n"), "--yes").Until("policy holds this run")
	temporal := throughServe(sh, "a program")
	_, err := temporal.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: "raw", TaskQueue: api.TaskQueue},
		api.DecommissionMachine, api.DecommissionInput{Machine: "node03"})
	require.NoError(t, err)
	harness.Eventually(t, "the raw start waits", func() bool { return strings.Contains(sh.Run("status", "raw").Stdout, "slipway approve raw --plan") })
	assert.Empty(t, w.Writes(calls))

	sh.With("SLIPWAY_USER", "grace").Run("approve", "decommission-machine/node02", "--yes").Expect(0)
	command.Wait().Expect(0)
	sh.Run("approve", "run-fleet/decommission-old", "--yes").Expect(0)
	fleet.Wait().Expect(0)
	require.NoError(t, sendUpdate(t.Context(), temporal, "raw", api.UpdateApprove, statusOf(sh, "raw").PlanHash))
	untilOutcome(sh, "raw", api.Done)
	assert.Len(t, w.MAAS.Deleted(), 4)
	assert.Equal(t, api.People{StartedBy: "a program", ApprovedBy: "a program"}, statusOf(sh, "raw").People)
	assert.Contains(t, sh.Run("list", "--resource", "node03").Stdout, "a program")

	sh.With("SLIPWAY_CONFIG", sh.File("typo.yaml", "policy: {require_approval: yes}")).Run("list").Expect(api.ExitInvalid, "irreversible")
}

func TestOnCallListShowsWhatPeopleStarted(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	startServe(sh)
	w.MAAS.Seed(maas.Seed{Server: 2, Status: maas.Ready, Hostname: "node02"})
	sh.Run(enrollCommand(t, "--dry-run")...).Expect(0)
	sh.Run(enrollCommand(t, "--yes")...).Expect(0, "on connection default: maas http://")
	sh.Run(enrollCommand(t, "--yes")...).Expect(0)
	sh.Run("fleet", "decommission", "-f", sh.File("old.txt", "node02\n"), "--yes").Expect(0)
	harness.Eventually(t, "the index has every run", func() bool { return len(listed(t, sh)) == 5 })

	ids := func(flags ...string) (ids []string) {
		for _, run := range printed[view.Listing](t, sh.Run(append([]string{"list", "--json"}, flags...)...).Expect(0)).Runs {
			ids = append(ids, run.ID)
			assert.Equal(t, api.DefaultConnection, run.Connection)
		}
		return ids
	}
	assert.Equal(t, []string{"run-fleet/decommission-old", enrollID, enrollID}, ids())
	assert.Contains(t, strings.Join(ids("--resource", "node02"), " "), "decommission-machine/node02@")
	assert.Len(t, ids("--outcome", "planned"), 1)

	assert.Equal(t, api.Unchanged, statusOf(sh, enrollID).Outcome)
	assert.Equal(t, api.Done, statusOf(sh, enrollID, "--earlier", "1").Outcome)
	sh.Run("status", enrollID, "--earlier", "2").Expect(api.ExitInvalid, "keeps 1 earlier run")
}

func TestOnCallAHintNamesNoNodeOfAnotherSystem(t *testing.T) {
	t.Parallel()
	sh := harness.New(t, "talos", "nomad").Shell()
	assert.NotContains(t, sh.Run("cluster", "scale-down", "n-1", "--dry-run").Expect(api.ExitRefused, "slipway machine list").Stderr, "w-1")
	sh.Run("cluster", "scale-down", "w-9", "--dry-run").Expect(api.ExitRefused, "the nearest names are w-1")
}

// serve reads its config once, so a policy that was added since is only the shell's.
func TestOnCallDetachDoesNotEscapeTheShellsPolicy(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	seedReady(w, 1)
	startServe(sh)
	strict := sh.With("SLIPWAY_CONFIG", sh.File("strict.yaml", "policy: {require_approval: irreversible}"))
	strict.Run("machine", "decommission", "node01", "--yes", "--detach").Expect(api.ExitInvalid, "restart `slipway serve`")
	assert.Empty(t, listed(t, sh))

	const id = "decommission-machine/node01"
	strict.Run("machine", "decommission", "node01", "--require-approval", "--yes", "--detach").Expect(0)
	harness.Eventually(t, "the run waits", func() bool { return strings.Contains(sh.Run("status", id).Stdout, "slipway approve") })
	assert.True(t, hasRow(w, 1))
	sh.With("SLIPWAY_CONFIG", sh.File("lax.yaml", "policy: {require_approval: never}")).Run("machine", "decommission", "node09", "--yes", "--detach").Expect(0)
}

func TestOnCallHintsLeadFromADetachToItsApproval(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	seedReady(w, 1)
	startServe(sh.With("SLIPWAY_CONFIG", sh.File("strict.yaml", "policy: {require_approval: always}")))
	const id = "decommission-machine/node01"
	detached := sh.Run("machine", "decommission", "node01", "--yes", "--detach").Expect(0)
	assert.Contains(t, detached.Stderr, "which --yes does not give")

	_, hint, _ := strings.Cut(sh.Run("resume", id).Expect(api.ExitInvalid).Stderr, "hint:")
	hinted := strings.Split(hint, "`")
	require.Greater(t, len(hinted), 2, "no command in %q", hint)
	sh.Run(strings.Fields(hinted[1])[1:]...).Expect(0)
	assert.False(t, hasRow(w, 1))
}

func TestOnCallStatusOfADetachedRunAsksForServe(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	serve := startServe(sh)
	w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
	sh.Run(enrollCommand(t, "--yes", "--detach")...).Expect(0)
	serve.Signal(syscall.SIGTERM).Wait()
	w.MAAS.SetFaults(1, maas.Faults{})

	assert.Contains(t, sh.Run("status", enrollID).Stdout, "next: start `slipway serve`")
	// An audit that can ask no system must not pass for one of the whole site.
	withoutCredentials(sh).Run("audit").Expect(api.ExitDrift, "only runs were audited")
	startServe(sh)
	untilOutcome(sh, enrollID, api.Done)
}

// Exit 2 would say that nothing was changed.
func TestOnCallACancelWithoutServeSaysThatItIsRecorded(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	serve := startServe(sh)
	w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
	sh.Run(enrollCommand(t, "--yes", "--detach")...).Expect(0)
	harness.Eventually(t, "MAAS has the machine", func() bool { return hasRow(w, 1) })
	serve.Signal(syscall.SIGTERM).Wait()

	sh.Run("cancel", enrollID).Expect(api.ExitNoOutcome, "is recorded", "start `slipway serve`")
	assert.True(t, hasRow(w, 1))
	startServe(sh)
	untilOutcome(sh, enrollID, api.RolledBack)
	assert.False(t, hasRow(w, 1))
}
