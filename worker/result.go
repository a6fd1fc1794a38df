package worker

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-dev/slipway/api"
)

// Result waits for a run to close and returns its report, however it ended.
func Result(ctx context.Context, run client.WorkflowRun) (api.Report, error) {
	var report api.Report
	err := run.Get(ctx, &report)
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok && failed.HasDetails() {
		err = failed.Details(&report)
	} else if cancelled, ok := errors.AsType[*temporal.CanceledError](err); ok && cancelled.HasDetails() {
		err = cancelled.Details(&report)
	}
	if err != nil {
		return report, fmt.Errorf("get the report of run %s: %w", run.GetID(), err)
	}
	return report, nil
}
