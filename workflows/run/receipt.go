package run

import (
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/memo"
	"github.com/slipway-dev/slipway/internal/text"
)

// ReceiptActivity is the registered name of the local activity that takes a Record.
const ReceiptActivity = "KeepReceipt"

const (
	receiptAttempts = 3
	receiptPatience = 20 * time.Second
)

// Record is what a receipt is made from.
type Record struct {
	Report api.Report
	RunID  string
	// EndedAt is zero for a run that is open.
	StartedAt, EndedAt time.Time
	// Fleet and Window are the IDs of the workflows that a fleet's machine runs under.
	Fleet, Window string
}

// Began reports whether the run has started a step. One that has not leaves no receipt.
func (r Record) Began() bool {
	return slices.ContainsFunc(r.Report.Steps, func(s api.Step) bool { return s.State != api.StepPlanned && s.State != api.StepSkipped })
}

// LeavesReceipt is false in a run from before there were receipts, whose history has no activity for one.
func (r *Run) LeavesReceipt() bool { return r.setup.Receipt }

// keepReceipt is a local activity for the same reasons as notify.
func (r *Run) keepReceipt(kind api.EventKind) {
	if !r.setup.Receipt {
		return
	}
	info := workflow.GetInfo(r.root)
	record := Record{Report: r.report(), RunID: info.WorkflowExecution.RunID, StartedAt: info.WorkflowStartTime.UTC()}
	if !record.Began() {
		return
	}
	if kind == api.EventEnded {
		record.EndedAt = r.Now()
	}
	if r.setup.supervised() {
		record.Fleet, record.Window = memo.Text(info.Memo, api.MemoFleet), r.setup.Supervisor
	}
	ctx := workflow.WithLocalActivityOptions(r.detached().ctx, workflow.LocalActivityOptions{
		Summary: "Save the receipt", StartToCloseTimeout: receiptPatience, RetryPolicy: r.retryPolicy(receiptAttempts),
	})
	if err := workflow.ExecuteLocalActivity(ctx, ReceiptActivity, record).Get(ctx, nil); err != nil {
		reason := "that took too long"
		if said, ok := errors.AsType[*temporal.ApplicationError](err); ok {
			reason = said.Message()
		}
		r.Warn("the receipt could not be saved: %s; while Temporal keeps the run, save it with `slipway receipt %s --report FILE`", reason, text.Shell(r.setup.Owner.ID))
	}
}
