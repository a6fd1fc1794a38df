package audit

import (
	"context"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/worker"
)

// pollLimit outlasts a worker's long poll. Temporal goes on listing a dead worker for minutes.
const pollLimit = 75 * time.Second

func (a Auditor) openRuns(ctx context.Context) (found []suspect, err error) {
	for info, err := range a.Session.Search(ctx, worker.Filter{Open: true}) {
		if err != nil {
			return nil, err
		}
		// The index lags.
		s, err := a.Session.Runs.Describe(ctx, info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId())
		if err != nil && !api.IsType(err, api.NotFound) {
			return nil, err
		}
		finding := Finding{Resource: s.ID}
		switch needsPerson := s.Waiting != nil && (s.Waiting.Approval || s.Waiting.Proceed); {
		case s.Open && s.Outcome == api.Stuck:
			finding.Kind, finding.Message, finding.Fix = StuckRun, "it holds its locks until it is retried or abandoned", slipway("", "retry", s.ID)
			if s.Error != nil {
				finding.Message += ": " + s.Error.Message
			}
		case !s.Open || needsPerson || s.Fleet != "":
			// A fleet's machines go on with their fleet.
			continue
		default:
			if working, err := a.attended(ctx, s); err != nil {
				return nil, err
			} else if working {
				continue
			}
			finding.Kind, finding.Message, finding.Fix = UnattendedRun, "it is open and holds its locks, but nothing is working on it", slipway("", "resume", s.ID)
			if s.Queue == api.TaskQueue {
				finding.Fix = slipway("", "serve")
			}
		}
		found = append(found, suspect{Finding: finding, id: s.RunID})
	}
	return found, nil
}

// attended reports whether a run's task queue has a live worker.
func (a Auditor) attended(ctx context.Context, s client.Status) (bool, error) {
	queue, err := a.Session.Client.DescribeTaskQueue(ctx, s.Queue, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
	return slices.ContainsFunc(queue.GetPollers(), func(p *taskqueuepb.PollerInfo) bool {
		return time.Since(p.GetLastAccessTime().AsTime()) < pollLimit
	}), err
}
