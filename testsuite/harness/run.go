package harness

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/proto"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/memo"
	"github.com/slipway-dev/slipway/testsuite/replay"
	"github.com/slipway-dev/slipway/worker/engine"
)

// Run is a run that a test started.
type Run struct {
	w         *World
	ID, RunID string
}

// Run starts a run and waits for it.
func (w *World) Run(in api.Input) api.Report {
	w.T.Helper()
	return w.Start(in).Wait()
}

// RunAndRecord is Run, and then Record.
func (w *World) RunAndRecord(story string, in api.Input) api.Report {
	w.T.Helper()
	run := w.Start(in)
	report := run.Wait()
	run.Record(story)
	return report
}

// Start starts a run the way another program would, under an ID of its own choosing.
func (w *World) Start(in api.Input) *Run {
	w.T.Helper()
	raw, err := json.Marshal(in)
	require.NoError(w.T, err)
	return w.StartRaw(in.Workflow(), string(raw))
}

// StartRaw is Start for any JSON.
func (w *World) StartRaw(workflow, input string) *Run {
	w.T.Helper()
	w.StartWorker()
	options := client.StartWorkflowOptions{ID: "test/" + strings.ToLower(rand.Text()[:12]), TaskQueue: w.queue}
	started, err := w.Client().ExecuteWorkflow(w.T.Context(), options, workflow, json.RawMessage(input))
	require.NoError(w.T, err)
	return w.Attach(options.ID, started.GetRunID())
}

// Attach returns a run that was started some other way.
func (w *World) Attach(id, runID string) *Run {
	// An open run's locks name this sandbox's port, which a later world may get.
	w.T.Cleanup(func() { _ = w.Client().TerminateWorkflow(context.Background(), id, runID, "the test is over") })
	return &Run{w: w, ID: id, RunID: runID}
}

// Machine waits until a fleet has started the run of a machine, and returns it.
func (r *Run) Machine(action, machine string) *Run {
	r.w.T.Helper()
	id := api.FleetMachineRunID(action, machine, r.RunID)
	var runID string
	Eventually(r.w.T, "the fleet has started "+machine, func() bool {
		over := r.Info().GetCloseTime() != nil
		described, err := r.w.Client().DescribeWorkflowExecution(r.w.T.Context(), id, "")
		require.False(r.w.T, err != nil && over, "the fleet has ended without a run for %s", machine)
		runID = described.GetWorkflowExecutionInfo().GetExecution().GetRunId()
		return err == nil
	})
	return r.w.Attach(id, runID)
}

// Info is Temporal's description of the run.
func (r *Run) Info() *workflowpb.WorkflowExecutionInfo {
	described, err := r.w.Client().DescribeWorkflowExecution(r.w.T.Context(), r.ID, r.RunID)
	require.NoError(r.w.T, err)
	return described.GetWorkflowExecutionInfo()
}

// Until waits until the report in the memo satisfies a condition or the run closes, and returns the report.
func (r *Run) Until(what string, holds func(api.Report) bool) (report api.Report) {
	r.w.T.Helper()
	defer func() {
		if r.w.T.Failed() {
			r.w.T.Logf("the last report: %s", JSON(report))
		}
	}()
	Eventually(r.w.T, what, func() bool {
		info := r.Info()
		report = memo.Read(info.GetMemo()).Report(info.GetType().GetName(), r.ID)
		if info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
			return holds(report)
		}
		var err error
		report, err = runs.Result(r.w.T.Context(), r.w.Client().GetWorkflow(r.w.T.Context(), r.ID, r.RunID))
		require.NoError(r.w.T, err)
		return true
	})
	return report
}

// UntilWaitingFor waits until the run waits for something with these words in it.
func (r *Run) UntilWaitingFor(words string) api.Report {
	r.w.T.Helper()
	waits := func(report api.Report) bool {
		return report.Waiting != nil && strings.Contains(report.Waiting.For, words)
	}
	report := r.Until("the run waits for "+words, waits)
	require.True(r.w.T, waits(report), "the run ended without waiting for %s: %s", words, JSON(report))
	return report
}

// Wait waits until the run is closed or stuck. It then checks what holds for
// every run: no secret got out, the history replays, and only a stuck run has locks.
func (r *Run) Wait() api.Report {
	r.w.T.Helper()
	report := r.Until("the run is closed or stuck", func(report api.Report) bool { return report.Outcome == api.Stuck })
	history := r.History()
	stored, err := proto.Marshal(history)
	require.NoError(r.w.T, err)
	logged := logs.From(r.w.logsSince)
	for _, secret := range r.w.Secrets {
		assert.False(r.w.T, strings.Contains(string(stored), secret), "the history holds the secret %q", secret)
		assert.False(r.w.T, strings.Contains(logged, secret), "a log holds the secret %q", secret)
	}
	assert.NoError(r.w.T, replay.Check(history))
	if report.Outcome != api.Stuck && history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetParentWorkflowExecution() != nil {
		Eventually(r.w.T, "Temporal has ended the locks of a fleet's machine", func() bool { return len(r.heldLocks(history)) == 0 })
	} else if report.Outcome != api.Stuck {
		assert.Empty(r.w.T, r.heldLocks(history), "a closed run holds no lock")
	}
	return report
}

// History returns the run's events so far.
func (r *Run) History() *historypb.History {
	history := &historypb.History{}
	events := r.w.Client().GetWorkflowHistory(r.w.T.Context(), r.ID, r.RunID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for events.HasNext() {
		event, err := events.Next()
		require.NoError(r.w.T, err)
		history.Events = append(history.Events, event)
	}
	return history
}

// Record keeps the history so far as the replay fixture "<workflow>-<story>", if fixtures are being recorded.
func (r *Run) Record(story string) {
	r.w.T.Helper()
	if replay.Recording() && !r.w.T.Failed() {
		require.NoError(r.w.T, replay.Record(r.Info().GetType().GetName()+"-"+story, r.History()))
	}
}

// HeldLocks lists the IDs of the locks that the run holds now.
func (r *Run) HeldLocks() []string { return r.heldLocks(r.History()) }

func (r *Run) heldLocks(history *historypb.History) []string {
	held, err := shared.locks.LocksOf(r.w.T.Context(), r.ID, r.RunID)
	require.NoError(r.w.T, err)
	for _, event := range history.GetEvents() {
		if child := event.GetChildWorkflowExecutionStartedEventAttributes(); child.GetWorkflowType().GetName() == api.LockWorkflow {
			lock := &Run{w: r.w, ID: child.GetWorkflowExecution().GetWorkflowId(), RunID: child.GetWorkflowExecution().GetRunId()}
			if lock.Info().GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
				held = append(held, lock.ID)
			}
		}
	}
	return held
}

// Update sends an update, and returns why it was rejected, if it was.
func (r *Run) Update(name string, args ...any) error {
	handle, err := r.w.Client().UpdateWorkflow(r.w.T.Context(), client.UpdateWorkflowOptions{
		WorkflowID: r.ID, RunID: r.RunID, UpdateName: name, Args: args, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err != nil {
		return err
	}
	return handle.Get(r.w.T.Context(), nil)
}

// Retry retries a stuck run and waits for it.
func (r *Run) Retry() api.Report {
	r.w.T.Helper()
	require.NoError(r.w.T, r.Update(api.UpdateRetry))
	return r.Wait()
}

// Abandon abandons a stuck run and waits for it.
func (r *Run) Abandon() api.Report {
	r.w.T.Helper()
	require.NoError(r.w.T, r.Update(api.UpdateAbandon))
	return r.Wait()
}

// Cancel asks the run to stop.
func (r *Run) Cancel() {
	require.NoError(r.w.T, r.w.Client().CancelWorkflow(r.w.T.Context(), r.ID, r.RunID))
}

// Terminate ends the run with no undo.
func (r *Run) Terminate() {
	require.NoError(r.w.T, r.w.Client().TerminateWorkflow(r.w.T.Context(), r.ID, r.RunID, "test"))
}

// ResetTo resets the run to just before it last started an activity or a child of that type, or with "" to its latest turn, and returns the new run.
func (r *Run) ResetTo(name string) *Run {
	var point int64
	for _, event := range r.History().GetEvents() {
		if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil && scheduled.GetActivityType().GetName() == name {
			point = scheduled.GetWorkflowTaskCompletedEventId()
		} else if child := event.GetStartChildWorkflowExecutionInitiatedEventAttributes(); child != nil && child.GetWorkflowType().GetName() == name {
			point = child.GetWorkflowTaskCompletedEventId()
		} else if name == "" && event.GetWorkflowTaskCompletedEventAttributes() != nil {
			point = event.GetEventId()
		}
	}
	reset, err := r.w.Client().ResetWorkflowExecution(r.w.T.Context(), &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: engine.Namespace, Reason: "test", RequestId: r.RunID, WorkflowTaskFinishEventId: point,
		WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: r.ID, RunId: r.RunID},
	})
	require.NoError(r.w.T, err)
	return r.w.Attach(r.ID, reset.GetRunId())
}

// Expect requires an outcome and, if one is given, an error type.
func Expect(t testing.TB, report api.Report, outcome api.Outcome, kind ...api.ErrorType) {
	t.Helper()
	require.Equal(t, outcome, report.Outcome, JSON(report))
	if len(kind) > 0 {
		require.NotNil(t, report.Error, JSON(report))
		require.Equal(t, kind[0], report.Error.Type, JSON(report))
	}
}

// Output decodes a report's output.
func Output[T any](t testing.TB, report api.Report) (output T) {
	t.Helper()
	require.NoError(t, json.Unmarshal(report.Output, &output))
	return output
}

// JSON writes a report for a failure message.
func JSON(report api.Report) string {
	data, _ := json.MarshalIndent(report, "", " ") // a decoded report encodes
	return string(data)
}
