package testsuite_test

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/starter/view"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/engine"
)

// found lists runs as "ID outcome".
func found(sh *harness.Shell, filters ...string) []string {
	var listing view.Listing
	require.NoError(sh.T, json.Unmarshal([]byte(sh.Run(append([]string{"list", "--json", "--all"}, filters...)...).Expect(0).Stdout), &listing))
	var runs []string
	for _, run := range listing.Runs {
		runs = append(runs, run.ID+" "+string(run.Outcome))
	}
	return runs
}

// dial connects as another program would, with a shell's TEMPORAL_* variables.
func dial(sh *harness.Shell, identity string) client.Client {
	settings, err := worker.Load(func(name string) string {
		if name == worker.OwnAddressVariable {
			return ""
		}
		return sh.Env[name]
	})
	require.NoError(sh.T, err)
	options, err := settings.Outside.ToClientOptions(envconfig.ToClientOptionsRequest{})
	require.NoError(sh.T, err)
	options.Identity, options.Logger = identity, log.NewStructuredLogger(slog.New(slog.DiscardHandler))
	c, err := client.DialContext(sh.T.Context(), options)
	require.NoError(sh.T, err)
	sh.T.Cleanup(c.Close)
	return c
}

func TestListFilters(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	other := w.MAAS.Seed(maas.Seed{Server: 2, Status: maas.Ready, Hostname: "node01-old"})
	sh.Run("machine", "decommission", other.SystemID, "--yes").Expect(0)
	gone := "decommission-machine/" + other.SystemID + " done"
	assert.Equal(t, []string{gone}, found(sh, "--outcome", "done"), "although the engine stopped right after the run")

	startServe(sh)
	sh.Run(enrollCommand(t, "--yes", "--zone", "nowhere")...).Expect(api.ExitRefused)
	w.MAAS.SetFaults(1, maas.Faults{CommissioningFails: true})
	sh.Run(enrollCommand(t, "--yes", "--keep-on-failure")...).Expect(api.ExitStuck)
	stuck, refused := enrollID+" stuck", enrollID+" refused"
	harness.Eventually(t, "the index has all three", func() bool { return len(found(sh, "--resource", "node01,node01-old")) == 3 })

	for filters, wanted := range map[string][]string{
		"":                                      {stuck, refused, gone},
		"--outcome stuck":                       {stuck},
		"--outcome Refused,DONE":                {refused, gone},
		"--outcome rolled-back":                 nil,
		"--workflow decommission-machine":       {gone},
		"--resource NODE01":                     {stuck, refused},
		"--resource node01-old":                 {gone},
		"--resource " + rack.MAC(1, 0):          {stuck, refused},
		"--resource node01 --outcome done":      nil,
		"--resource node01 --open":              {stuck},
		`--resource x')OR('1'='1 --resource \'`: nil,
		`--resource "x""OR""node01"`:            nil,
	} {
		assert.Equal(t, wanted, found(sh, strings.Fields(filters)...), filters)
	}
	sh.Run("list", "--outcome", "stuk").Expect(api.ExitInvalid, `did you mean "stuck"?`)
	sh.Run("list", "--workflow", api.LockWorkflow).Expect(api.ExitInvalid, "there is no workflow")
	sh.Run("list", "--resource", "").Expect(api.ExitInvalid, "--resource is empty")

	c := dial(sh.Source(sh.Run("env").Expect(0).Stdout), "test")
	described, err := c.WorkflowService().DescribeNamespace(t.Context(), &workflowservice.DescribeNamespaceRequest{Namespace: engine.Namespace})
	require.NoError(t, err)
	assert.Equal(t, 90*24*time.Hour, described.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration())
	require.NoError(t, c.TerminateWorkflow(t.Context(), enrollID, "", "test"))
	assert.Empty(t, found(sh, "--outcome", "stuck"))
}

func TestListOnANamespaceWithoutSearchAttributes(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell().With(harness.OutsideCluster(t)...).With("TEMPORAL_NAMESPACE", "plain")
	_, err := dial(sh, "test").WorkflowService().RegisterNamespace(t.Context(),
		&workflowservice.RegisterNamespaceRequest{Namespace: "plain", WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour)})
	require.NoError(t, err)
	sh = sh.With("SLIPWAY_AGE_KEY_FILE", "age.key")
	sh.Run("key", "rotate").Expect(0)
	harness.Eventually(t, "the namespace is there", func() bool { return sh.Run("list").Code == 0 })

	serve, address := startObserved(sh)
	assert.Contains(t, serve.Stderr.String(), "temporal operator search-attribute create --namespace plain")
	w.MAAS.SetFaults(1, maas.Faults{CommissioningFails: true})
	sh.Run(enrollCommand(t, "--yes", "--keep-on-failure")...).Expect(api.ExitStuck)
	untilMetrics(t, address, `slipway_runs_stuck{workflow="EnrollMachine"} 1`)
	assert.Equal(t, []string{enrollID + " stuck"}, found(sh, "--workflow", api.EnrollMachine))
	sh.Run("list", "--outcome", "stuck").Expect(api.ExitInvalid, "search-attribute create")
	sh.Run("cancel", enrollID).Expect(api.ExitRolledBack)
}

func TestListRunsRecordWhoStartedAndApproved(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	startServe(sh)
	sh = sh.Source(sh.Run("env").Expect(0).Stdout)
	planOf := func(id string) (report api.Report) {
		harness.Eventually(t, id+" waits for approval", func() bool {
			report = sh.Run("status", id, "--json").Report()
			return report.Waiting != nil && report.Waiting.Approval
		})
		return report
	}

	sh.With("SUDO_USER", "ada").Run(enrollCommand(t, "--yes", "--require-approval", "--detach")...).Expect(0)
	report := sh.With("SLIPWAY_USER", "grace").Run("approve", enrollID, "--plan", planOf(enrollID).PlanHash, "--json").Expect(0).Report()
	assert.Regexp(t, `^ada@.`, report.StartedBy)
	assert.Equal(t, "grace", report.ApprovedBy)
	assert.Contains(t, sh.Run("status", enrollID).Stdout, "approved by: grace")
	harness.Eventually(t, "the list names both", func() bool { return listed(t, sh)[0].People == report.People })

	in := &api.DecommissionInput{Machine: "node01", Options: api.Options{RequireApproval: true}}
	raw, err := dial(sh, "a-program").ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: "raw", TaskQueue: api.TaskQueue}, in.Workflow(), in)
	require.NoError(t, err)
	_, err = dial(sh, "a-bot").UpdateWorkflow(t.Context(), client.UpdateWorkflowOptions{
		WorkflowID: "raw", UpdateName: api.UpdateApprove, Args: []any{planOf("raw").PlanHash}, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	require.NoError(t, err)
	require.NoError(t, raw.Get(t.Context(), nil))
	assert.Equal(t, api.People{StartedBy: "a-program", ApprovedBy: "a-bot"}, sh.Run("status", "raw", "--json").Report().People)
}
