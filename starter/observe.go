package starter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/memo"
	"github.com/slipway-dev/slipway/workflows"
)

// observation is a run as Temporal describes it, which needs no worker.
type observation struct {
	report  api.Report
	runID   string
	queue   string
	open    bool
	started time.Time
	pins    api.Pins
	request string
	// fleet is the ID of the fleet that the run is a machine of, if it is.
	fleet string
	// trouble is the failure that the activity in hand is being retried for.
	trouble string
}

func observed(info *workflowpb.WorkflowExecutionInfo) *observation {
	mirror, open := runs.MemoOf(info)
	return &observation{
		report: mirror.Report(info.GetType().GetName(), info.GetExecution().GetWorkflowId()),
		open:   open, runID: info.GetExecution().GetRunId(), queue: info.GetTaskQueue(), started: info.GetStartTime().AsTime(),
		pins: mirror.Pins, request: memo.Text(info.GetMemo(), api.MemoRequest), fleet: memo.Text(info.GetMemo(), api.MemoFleet),
	}
}

func (o *observation) awaitsApproval() bool {
	return o.report.Waiting != nil && o.report.Waiting.Approval
}

// observe describes a run. An empty runID means the latest with that ID.
func (s *session) observe(ctx context.Context, id, runID string) (*observation, error) {
	described, err := s.Client.DescribeWorkflowExecution(ctx, id, runID)
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		return nil, api.Errorf(api.NotFound, "there is no run %s", id)
	}
	if err != nil {
		return nil, fmt.Errorf("look up run %s: %w", id, err)
	}
	o := observed(described.GetWorkflowExecutionInfo())
	o.queue = described.GetExecutionConfig().GetTaskQueue().GetName()
	for _, activity := range described.GetPendingActivities() {
		if wait := o.report.Waiting; wait != nil {
			wait.Seen = cmp.Or(sighting(activity, wait.For), wait.Seen)
		}
		// An activity whose worker was stopped is in no trouble, nor is a wait that is running again.
		if failure := activity.GetLastFailure(); failure != nil && failure.GetMessage() != context.Canceled.Error() &&
			(o.report.Waiting == nil || activity.GetState() == enumspb.PENDING_ACTIVITY_STATE_SCHEDULED && failure.GetMessage() != o.report.Waiting.Seen) {
			o.trouble = failure.GetMessage()
		}
	}
	s.observeWindow(ctx, o)
	return o, nil
}

// sighting is what an activity last saw, unless it waits for something else. A call that meets an outage does not say what it waits for.
func sighting(activity *workflowpb.PendingActivityInfo, waitingFor string) (seen string) {
	details, its := activity.GetHeartbeatDetails().GetPayloads(), waitingFor
	if len(details) > 1 {
		_ = json.Unmarshal(details[1].GetData(), &its)
	}
	if len(details) > 0 && its == waitingFor {
		_ = json.Unmarshal(details[0].GetData(), &seen)
	}
	return seen
}

// observeWhole is observe with the output of a closed run, which only its result has.
func (s *session) observeWhole(ctx context.Context, id, runID string) (*observation, error) {
	o, err := s.observe(ctx, id, runID)
	if err != nil || o.open || o.report.Outcome == "" {
		return o, err
	}
	o.report, err = runs.Result(ctx, s.Client.GetWorkflow(ctx, id, o.runID))
	return o, err
}

// find is observeWhole for an ID that a person typed.
func (s *session) find(ctx context.Context, id string) (*observation, error) {
	s.about.ID = id
	o, err := s.observeWhole(ctx, id, "")
	if err == nil {
		if _, known := workflows.Named(o.report.Workflow); !known {
			err = api.Errorf(api.NotFound, "%s is a %s, not a run", id, o.report.Workflow)
		}
	}
	if api.IsType(err, api.NotFound) {
		return nil, api.Errorf(api.InvalidInput, "%v", err).WithHint("`slipway list` shows the runs and their IDs")
	}
	return o, err
}
