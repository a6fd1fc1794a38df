package testsuite_test

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// startObserved starts `serve` with metrics, and returns their address.
func startObserved(sh *harness.Shell, more ...string) (*harness.Process, string) {
	serve := sh.Start(append([]string{"serve", "--port", "0", "--ui-port", "0", "--metrics-address", "127.0.0.1:0"}, more...)...).Until("Ready")
	return serve, regexp.MustCompile(`Metrics: http://([\d.:]+)`).FindStringSubmatch(serve.Stderr.String())[1]
}

func untilMetrics(t *testing.T, address string, lines ...string) (page string) {
	t.Helper()
	for _, line := range lines {
		harness.Eventually(t, "the metrics have "+line, func() bool {
			_, _, page = fetch(t, http.MethodGet, "http://"+address+"/metrics")
			return strings.Contains(page, "\n"+line)
		})
	}
	return page
}

func untilOutcome(sh *harness.Shell, id string, outcome api.Outcome) {
	sh.T.Helper()
	harness.Eventually(sh.T, id+" is "+string(outcome), func() bool { return sh.Run("status", id, "--json").Report().Outcome == outcome })
}

func TestServeMetricsAndLogs(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell().With("SLIPWAY_USER", "ada")
	serve, address := startObserved(sh, "--log-format", "json", "--audit-interval", "1h")

	// A command carries this one out by itself, and serve must see it all the same.
	w.MAAS.SetFaults(1, maas.Faults{CommissioningFails: true})
	sh.Run(enrollCommand(t, "--yes", "--keep-on-failure")...).Expect(api.ExitStuck)
	untilMetrics(t, address, `slipway_runs_stuck{workflow="EnrollMachine"} 1`, `slipway_runs{outcome="stuck"} 1`)
	sh.Run("cancel", enrollID).Expect(api.ExitRolledBack)

	w.MAAS.SetFaults(1, maas.Faults{})
	w.MAAS.AnswerNext("POST machines/{id}/ commission", maas.Answer{Status: http.StatusServiceUnavailable, RetryAfter: 1})
	sh.Run(enrollCommand(t, "--yes", "--detach")...).Expect(0)
	page := untilMetrics(t, address,
		`slipway_runs{outcome="done"} 1`, `slipway_runs{outcome="rolled_back"} 1`, `slipway_runs_stuck{workflow="EnrollMachine"} 0`,
		`slipway_runs_ended_total{outcome="done",workflow="EnrollMachine"} 1`,
		`slipway_step_duration_seconds_count{state="done",step="create-machine",workflow="EnrollMachine"} 1`,
		`slipway_backend_errors_total{system="maas",type="SystemUnavailable"} 1`, "slipway_audit_findings")
	assert.NotContains(t, page, "node01", "anyone on the host can read the metrics")

	alerts, err := os.ReadFile("../deploy/alerts.yaml")
	require.NoError(t, err)
	for _, name := range regexp.MustCompile(`slipway_\w+`).FindAllString(string(alerts), -1) {
		assert.Contains(t, page, "# TYPE "+name+" ", "an example alert names a metric that is not there")
	}

	w.ScanForSecrets()
	token := strings.TrimSpace(strings.Split(sh.Run("ui").Expect(0).Stdout, "token=")[1])
	logged := serve.Signal(syscall.SIGTERM).Wait().Expect(0).Stderr
	assert.NotContains(t, logged, token)
	var story []string
	for line := range strings.Lines(logged) {
		var record struct {
			Msg, ID, Step, Outcome string
			RunID                  string `json:"run_id"`
			StartedBy              string `json:"started_by"`
		}
		require.NoError(t, json.Unmarshal([]byte(line), &record), line)
		if record.ID == enrollID && record.RunID != "" {
			story = append(story, record.Msg+": "+record.StartedBy+record.Step+record.Outcome)
		}
	}
	assert.Subset(t, story, []string{"run started: ada", "step ended: create-machine", "run ended: done"})
}

func TestServeCountsARunThatFailsReplay(t *testing.T) {
	t.Parallel()
	engineShell := harness.NewShell(t)
	startServe(engineShell)
	env := engineShell.Source(engineShell.Run("env").Expect(0).Stdout).Env
	options := client.Options{
		HostPort: env["TEMPORAL_ADDRESS"], Namespace: "upgraded", Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
		ConnectionOptions: client.ConnectionOptions{TLS: credentialOf(t, env["SLIPWAY_STATE_DIR"])},
	}
	temporal, err := client.Dial(options)
	require.NoError(t, err)
	defer temporal.Close()
	// A namespace of its own, where the engine's worker does not take the run first.
	_, err = temporal.WorkflowService().RegisterNamespace(t.Context(), &workflowservice.RegisterNamespaceRequest{
		Namespace: options.Namespace, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	require.NoError(t, err)
	harness.Eventually(t, "the namespace takes runs", func() bool {
		_, err := temporal.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: "old", TaskQueue: api.TaskQueue}, api.EnrollMachine, api.EnrollInput{})
		return err == nil
	})
	earlier := sdkworker.New(temporal, api.TaskQueue, sdkworker.Options{StickyScheduleToStartTimeout: time.Second})
	earlier.RegisterWorkflowWithOptions(func(ctx workflow.Context) error { return workflow.Sleep(ctx, time.Hour) }, workflow.RegisterOptions{Name: api.EnrollMachine})
	require.NoError(t, earlier.Start())
	harness.Eventually(t, "another release has begun the run", func() bool {
		described, err := temporal.DescribeWorkflowExecution(t.Context(), "old", "")
		return err == nil && described.GetWorkflowExecutionInfo().GetHistoryLength() >= 5
	})
	earlier.Stop()

	upgraded := harness.NewShell(t)
	for name, value := range env {
		if strings.HasPrefix(name, "TEMPORAL_") {
			upgraded.Env[name] = value
		}
	}
	_, address := startObserved(upgraded.With("TEMPORAL_NAMESPACE", options.Namespace))
	const failures = `slipway_workflow_task_failures_total{workflow="EnrollMachine"} `
	_, _, page := fetch(t, http.MethodGet, "http://"+address+"/metrics")
	require.Contains(t, page, failures+"0", "Prometheus sees no increase in a series that begins at 1")
	require.NoError(t, temporal.SignalWorkflow(t.Context(), "old", "", "wake", nil))
	// Twice, since the alert lasts only while the count rises.
	harness.Eventually(t, "the failures are counted", func() bool {
		_, _, page = fetch(t, http.MethodGet, "http://"+address+"/metrics")
		return regexp.MustCompile(regexp.QuoteMeta(failures) + `([2-9]|\d\d)`).MatchString(page)
	})
	untilMetrics(t, address, `slipway_runs_failing_replay{workflow="EnrollMachine"} 1`)
	for _, command := range [][]string{{"list"}, {"status", "old"}} {
		assert.Contains(t, upgraded.With("TEMPORAL_NAMESPACE", options.Namespace).Run(command...).Expect(0).Stdout, "it fails to replay")
	}
}

func TestServeHealthFollowsTemporal(t *testing.T) {
	t.Parallel()
	engineShell := harness.NewShell(t)
	engineShell.Run("health").Expect(1, "no `slipway serve`")
	temporal, _ := startObserved(engineShell)
	engineShell.Run("health").Expect(0)

	worker := harness.NewShell(t)
	for name, value := range engineShell.Source(engineShell.Run("env").Expect(0).Stdout).Env {
		if strings.HasPrefix(name, "TEMPORAL_") {
			worker.Env[name] = value
		}
	}
	_, address := startObserved(worker)
	_, port, _ := strings.Cut(address, ":")
	container := harness.NewShell(t).With("SLIPWAY_METRICS_ADDRESS", ":"+port)
	container.Run("health").Expect(0)

	temporal.Signal(syscall.SIGKILL).Wait()
	container.Run("health").Expect(1, "Temporal does not answer")
	code, _, _ := fetch(t, http.MethodGet, "http://"+address+"/healthz")
	assert.Equal(t, http.StatusOK, code, "restarting the worker would mend nothing")
	assert.NotContains(t, untilMetrics(t, address, "slipway_temporal_up 0"), "slipway_runs_stuck", "a zero would end an alert")
}

func TestServeLetsAChangeFinishOnSIGTERM(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	serve, address := startObserved(sh)
	const create = "POST machines/"
	arrived, release := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() {
		close(arrived)
		<-release
	})
	letGo := sync.OnceFunc(func() { close(release) })
	t.Cleanup(letGo)
	w.Tap.Decide(func(c wire.Call) wire.Fate {
		if c.Write {
			stall()
		}
		return wire.Deliver
	})
	w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
	sh.Run(enrollCommand(t, "--yes", "--detach")...).Expect(0)
	<-arrived

	serve.Signal(syscall.SIGTERM).Until("stopping")
	sh.Run("health", "--metrics-address", address).Expect(1, "stopping")
	require.False(t, serve.Exited(), "it left while its write was on the way")
	letGo()
	assert.NotContains(t, serve.Wait().Expect(0).Stderr, "level=ERROR")
	assert.True(t, hasRow(w, 1))

	// A wait does not hold a worker up, however long the limit.
	serve, _ = startObserved(sh, "--stop-timeout", "1h")
	harness.Eventually(t, "the run waits", func() bool { return strings.Contains(sh.Run("status", enrollID).Stdout, commissions) })
	serve.Signal(syscall.SIGTERM).Wait().Expect(0)

	w.MAAS.SetFaults(1, maas.Faults{})
	startServe(sh)
	untilOutcome(sh, enrollID, api.Done)
	assertEnrolled(w, 1)
	assert.Len(t, slices.DeleteFunc(w.Writes(0), func(name string) bool { return strings.TrimSpace(name) != create }), 1)
}

// Schedules are run by the server's own worker, which needs the credential like any other.
func TestServeRunsSchedules(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	startServe(sh)
	w.MAAS.Seed(maas.Seed{Server: 1, Status: maas.Ready, Hostname: "node01"})
	in := &api.DecommissionInput{Machine: "node01", Options: api.Options{DryRun: true}}
	_, err := dial(sh.Source(sh.Run("env").Expect(0).Stdout), "test").ScheduleClient().Create(t.Context(), client.ScheduleOptions{
		ID: "nightly", TriggerImmediately: true,
		Action: &client.ScheduleWorkflowAction{ID: "nightly", Workflow: in.Workflow(), Args: []any{in}, TaskQueue: api.TaskQueue},
	})
	require.NoError(t, err)
	harness.Eventually(t, "the schedule's run has ended", func() bool { return len(found(sh, "--outcome", "planned")) == 1 })
}

func TestServeRefusesBadSettings(t *testing.T) {
	t.Parallel()
	sh := harness.NewShell(t)
	sh.Run("serve", "--log-format", "xml").Expect(api.ExitInvalid, "text or json")
	sh.Run("serve", "--log-level", "loud").Expect(api.ExitInvalid, "debug, info")
	sh.Run("serve", "--port", "0", "--ui-port", "0", "--metrics-address", "9233", "--log-format", "json").Expect(api.ExitInvalid, `"hint":"give --metrics-address`)
}
