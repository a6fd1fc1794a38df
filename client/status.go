package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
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

	digest string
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
	for _, activity := range described.GetPendingActivities() {
		if s.Waiting != nil {
			s.Waiting.Seen = cmp.Or(lastSeen(activity, s.Waiting.For), s.Waiting.Seen)
		}
		s.Trouble = cmp.Or(troubleOf(activity, s.Waiting), s.Trouble)
	}
	if s.IsFleet() && s.Open && s.Outcome == "" && !s.AwaitsApproval() {
		// The latest counts of a running fleet are kept by its window.
		if progress := c.stored.WindowProgress(ctx, s.RunID); json.Valid(progress) {
			s.Output = progress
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

// People says who started and approved the run. For a program that gave no name, it is the identity that Temporal recorded.
func (r *Run) People(ctx context.Context) api.People {
	people := r.status.People
	approverUnnamed := people.ApprovedBy == api.Unnamed
	events := r.client.temporal.GetWorkflowHistory(ctx, r.id, r.runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for needed := people.StartedBy == "" || approverUnnamed; needed && events.HasNext(); needed = approverUnnamed {
		event, err := events.Next()
		if err != nil {
			break
		}
		people.StartedBy = cmp.Or(people.StartedBy, event.GetWorkflowExecutionStartedEventAttributes().GetIdentity())
		update := event.GetWorkflowExecutionUpdateAcceptedEventAttributes().GetAcceptedRequest()
		if update.GetInput().GetName() == api.UpdateApprove {
			people.ApprovedBy = cmp.Or(update.GetMeta().GetIdentity(), api.Unnamed)
		}
	}
	return people
}
