package audit

import (
	"context"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/worker"
)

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
		if err := a.Session.Runs.Examine(ctx, &s); err != nil {
			return nil, err
		}
		switch {
		case s.Open && s.Outcome == api.Stuck:
			finding.Kind, finding.Message, finding.Fix = StuckRun, "it holds its locks until it is retried or abandoned", slipway("", "retry", s.ID)
			if s.Error != nil {
				finding.Message += ": " + s.Error.Message
			}
		case !s.Stalled() || s.Fleet != "":
			// A fleet's machines go on with their fleet.
			continue
		default:
			finding.Kind, finding.Message, finding.Fix = UnattendedRun, "it is open and holds its locks, but nothing is working on it", slipway("", "resume", s.ID)
			if s.Queue == api.TaskQueue {
				finding.Fix = slipway("", "serve")
			}
		}
		found = append(found, suspect{Finding: finding, id: s.RunID})
	}
	return found, nil
}
