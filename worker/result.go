package worker

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/client"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
)

// Result waits for a run to close and returns its report, however it ended.
func Result(ctx context.Context, run client.WorkflowRun) (api.Report, error) {
	var report api.Report
	err := run.Get(ctx, &report)
	if detail, found := runs.ReportIn(err); found {
		return detail, nil
	}
	if err != nil {
		return report, fmt.Errorf("get the report of run %s: %w", run.GetID(), err)
	}
	return report, nil
}
