package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"

	"github.com/slipway-dev/slipway/internal/text"
)

// pollGap is longer than the minute for which a worker's poll stays open.
const pollGap = 75 * time.Second

// Examine sets Attended and ReplayFailure in statuses that come from Describe.
func (c *Client) Examine(ctx context.Context, statuses ...*Status) error {
	attended := map[string]bool{}
	for _, s := range statuses {
		if !s.Open {
			continue
		}
		if _, asked := attended[s.Queue]; !asked {
			found, err := c.hasWorker(ctx, s.Queue)
			if err != nil {
				return err
			}
			attended[s.Queue] = found
		}
		s.Attended = attended[s.Queue]
		if s.taskFails {
			s.ReplayFailure = c.taskFailure(ctx, *s)
		}
	}
	return nil
}

// Stalled reports whether an examined run has work to do, and no worker to do it.
func (s Status) Stalled() bool { return s.Open && !s.Attended && !s.AwaitsPerson() }

func (c *Client) hasWorker(ctx context.Context, queue string) (bool, error) {
	described, err := c.temporal.DescribeTaskQueue(ctx, queue, enumspb.TASK_QUEUE_TYPE_ACTIVITY)
	if err != nil {
		return false, fmt.Errorf("look for the workers of task queue %s: %w", queue, err)
	}
	return slices.ContainsFunc(described.GetPollers(), func(p *taskqueuepb.PollerInfo) bool {
		return time.Since(p.GetLastAccessTime().AsTime()) < pollGap
	}), nil
}

// taskFailure is why the run's latest workflow task failed, or "" if it only timed out, as after a crash.
func (c *Client) taskFailure(ctx context.Context, s Status) (failure string) {
	for event := range c.history(ctx, s) {
		failed := event.GetWorkflowTaskFailedEventAttributes()
		switch {
		case event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
			failure = ""
		case failed.GetCause() == enumspb.WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR,
			failed.GetCause() == enumspb.WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE:
			failure = text.Clip(cmp.Or(failed.GetFailure().GetMessage(), failed.GetCause().String()), 300)
		}
	}
	return failure
}
