package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/memo"
)

// Status is a run as Temporal describes it, which needs no worker.
type Status struct {
	api.Report
	// RunID tells apart the runs that have had the same ID.
	RunID   string
	Queue   string
	Open    bool
	Started time.Time
	Pins    api.Pins
	// Fleet is the ID of the fleet that the run is a machine of, if it is.
	Fleet string
	// Trouble is a failure that is being retried.
	Trouble string
	// Attended is true if a worker is there for the open run. ReplayFailure says why workers cannot
	// carry it on, as when its history does not replay after an upgrade. Only Examine sets them.
	Attended      bool
	ReplayFailure string

	digest string
	// taskFails is true if the run's workflow task is being tried again.
	taskFails bool
}

// StatusOf reads an entry of Temporal's list of workflows.
func StatusOf(info *workflowpb.WorkflowExecutionInfo) Status {
	mirror, open := runs.MemoOf(info)
	return Status{
		Report: mirror.Report(info.GetType().GetName(), info.GetExecution().GetWorkflowId()),
		RunID:  info.GetExecution().GetRunId(), Queue: info.GetTaskQueue(), Open: open, Started: info.GetStartTime().AsTime(),
		Pins: mirror.Pins, Fleet: memo.Text(info.GetMemo(), api.MemoFleet), digest: memo.Text(info.GetMemo(), api.MemoRequest),
	}
}

// AwaitsApproval reports whether the run needs Approve to go on.
func (s Status) AwaitsApproval() bool { return s.Waiting != nil && s.Waiting.Approval }

// AwaitsPerson reports whether the run does nothing until someone gives it an order.
func (s Status) AwaitsPerson() bool {
	return s.Outcome == api.Stuck || s.Waiting != nil && (s.Waiting.Approval || s.Waiting.Proceed)
}

// IsDryRun reports whether the run only plans.
func (s Status) IsDryRun() bool {
	return strings.HasPrefix(s.ID, dryRunPrefix) || s.Outcome == api.Planned
}

// IsFleet reports whether the run is a whole fleet.
func (s Status) IsFleet() bool { return s.Workflow == api.RunFleet }

// Describe returns a run's status, but not the output of one that has ended. An empty runID means the latest with that ID.
func (c *Client) Describe(ctx context.Context, id, runID string) (Status, error) {
	described, err := c.temporal.DescribeWorkflowExecution(ctx, id, runID)
	if isNotFound(err) {
		return Status{}, api.Errorf(api.NotFound, "there is no run %s", id)
	}
	if err != nil {
		return Status{}, fmt.Errorf("look up run %s: %w", id, err)
	}
	s := StatusOf(described.GetWorkflowExecutionInfo())
	s.Queue = described.GetExecutionConfig().GetTaskQueue().GetName()
	s.taskFails = described.GetPendingWorkflowTask().GetAttempt() > 1
	for _, activity := range described.GetPendingActivities() {
		if s.Waiting != nil {
			s.Waiting.Seen = cmp.Or(lastSeen(activity, s.Waiting.For), s.Waiting.Seen)
		}
		s.Trouble = cmp.Or(troubleOf(activity, s.Waiting), s.Trouble)
	}
	if s.IsFleet() && s.Open && s.Outcome == "" && !s.AwaitsApproval() {
		// The latest counts of a running fleet are kept by its window.
		if progress := c.stored.WindowProgress(ctx, s.RunID); json.Valid(progress) {
			s.Output = c.withStages(ctx, progress)
		}
	}
	return s, nil
}

// describeWithOutput also reads the result of a run that has ended, since its memo has no output.
func (c *Client) describeWithOutput(ctx context.Context, id, runID string) (Status, error) {
	s, err := c.Describe(ctx, id, runID)
	if err == nil && !s.Open && s.Outcome != "" {
		s.Report, err = runs.Result(ctx, c.temporal.GetWorkflow(ctx, id, s.RunID))
	}
	return s, err
}

// lastSeen reads a heartbeat: what the activity last saw, then what it waits for, which a call that meets an outage leaves out.
// It returns "" for an activity that waits for something else.
func lastSeen(activity *workflowpb.PendingActivityInfo, waitingFor string) (seen string) {
	details, subject := activity.GetHeartbeatDetails().GetPayloads(), waitingFor
	if len(details) > 1 {
		_ = json.Unmarshal(details[1].GetData(), &subject)
	}
	if len(details) > 0 && subject == waitingFor {
		_ = json.Unmarshal(details[0].GetData(), &seen)
	}
	return seen
}

// troubleOf is the failure that an activity is being retried for, or "".
func troubleOf(activity *workflowpb.PendingActivityInfo, wait *api.Wait) string {
	failure := activity.GetLastFailure().GetMessage()
	workerStopped := failure == context.Canceled.Error()
	runningAgain := activity.GetState() != enumspb.PENDING_ACTIVITY_STATE_SCHEDULED
	if workerStopped || wait != nil && (runningAgain || failure == wait.Seen) {
		return ""
	}
	return failure
}

// withStages adds to the progress of a roll what each of its open runs is doing.
func (c *Client) withStages(ctx context.Context, progress json.RawMessage) json.RawMessage {
	var output api.FleetOutput
	if json.Unmarshal(progress, &output) != nil || len(output.InHand) == 0 {
		return progress
	}
	for i, stage := range output.InHand {
		run, _ := c.Describe(ctx, stage.ID, "") // it may not have started yet
		output.InHand[i].Step, output.InHand[i].Waiting = stageOf(run.Steps), run.Waiting
	}
	progress, _ = json.Marshal(output) // it has just been decoded
	return progress
}

// stageOf is the step that a run has last turned to. An undo goes backwards, so there that is the first one.
func stageOf(steps []api.Step) (stage string) {
	for _, step := range steps {
		switch step.State {
		case api.StepRunning, api.StepDone:
			stage = step.Summary
		case api.StepFailed, api.StepUndoing, api.StepUndone, api.StepUndoFailed:
			return strings.ReplaceAll(string(step.State), "_", " ") + ": " + step.Summary
		case api.StepPlanned, api.StepSkipped:
		}
	}
	return stage
}
