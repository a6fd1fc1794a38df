package receipts

import (
	"context"
	"errors"
	"slices"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/memo"
	"github.com/slipway-dev/slipway/workflows/run"
)

// A run has no file if it is of an earlier release, if its worker saves elsewhere, or if saving failed.
// Its file is out of date if it was terminated while it was stuck.

func (a *Archive) addRetainedMachines(ctx context.Context, machines map[string]api.Receipt) error {
	retained, err := a.runs.Search(ctx, runs.Search{Workflow: api.DecommissionMachine})
	for _, earlier := range retained {
		if saved, has := machines[earlier.RunID()]; has && (!saved.EndedAt.IsZero() || earlier.Open) || !earlier.Began("") {
			continue
		}
		record, unread := a.recordOf(ctx, earlier)
		if unread != nil {
			err = errors.Join(err, unread)
			continue
		}
		// A run that is under way has no output to read.
		if receipt, unread := machineOf(record); unread == nil && receipt.SystemID != "" {
			a.name(ctx, &receipt)
			machines[earlier.RunID()] = receipt
		}
	}
	return err
}

func (a *Archive) addRetainedFleets(ctx context.Context, fleets map[string]api.FleetReceipt, names []string) error {
	retained, err := a.runs.Search(ctx, runs.Search{Workflow: api.RunFleet})
	for _, earlier := range retained {
		asked := slices.Contains(names, earlier.ID()) || slices.Contains(names, earlier.RunID())
		if !asked || !fleets[earlier.RunID()].EndedAt.IsZero() || !earlier.Began("") {
			continue
		}
		record, err := a.recordOf(ctx, earlier)
		if err != nil {
			return err
		}
		stored, err := a.runs.ReadFleet(ctx, record.Report, earlier.RunID())
		if err != nil {
			return err
		}
		if stored.Output.Pages.Action == api.DecommissionMachine {
			fleet := api.FleetReceipt{ReceiptRun: runOf(record), Progress: stored.Output.FleetProgress}
			a.nameFromHistory(ctx, &fleet.ReceiptRun)
			fleets[earlier.RunID()] = fleet
		}
	}
	return err
}

func (a *Archive) recordOf(ctx context.Context, earlier runs.Earlier) (run.Record, error) {
	report, err := a.runs.ReportOf(ctx, earlier)
	record := run.Record{Report: report, RunID: earlier.RunID(), StartedAt: earlier.Info.GetStartTime().AsTime()}
	if !earlier.Open {
		record.EndedAt = earlier.Info.GetCloseTime().AsTime()
	}
	if window := earlier.Info.GetParentExecution(); window != nil {
		record.Fleet, record.Window = memo.Text(earlier.Info.GetMemo(), api.MemoFleet), window.GetWorkflowId()
	}
	return record, err
}
