package oncall

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	failurepb "go.temporal.io/api/failure/v1"
	updatepb "go.temporal.io/api/update/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
)

var updates = []string{api.UpdateApprove, api.UpdateRetry, api.UpdateAbandon, api.UpdatePause, api.UpdateProceed, api.UpdateResume}

// needsWorker is false for a run that serve's own worker or a running command takes care of.
// The command that follows a stuck run is about to exit.
func needsWorker(status client.Status) bool {
	return status.Queue != api.TaskQueue && (!status.Attended || status.Outcome == api.Stuck)
}

func (d *Desk) update(ctx context.Context, request *workflowservice.UpdateWorkflowExecutionRequest, reply *workflowservice.UpdateWorkflowExecutionResponse, pass func() error) error {
	run, status := d.find(ctx, request.GetWorkflowExecution())
	if run == nil {
		return pass()
	}
	name := request.GetRequest().GetInput().GetName()
	var refusal error
	switch {
	case !slices.Contains(updates, name):
		refusal = api.Errorf(api.InvalidInput, "there is no update %q; choose from %s", name, strings.Join(updates, ", "))
	case name != api.UpdateResume:
		refusal = sign(request.GetRequest())
	}
	// A shell that hands a run over may be its worker until then.
	attends := refusal == nil && (needsWorker(status) || name == api.UpdateResume && status.Queue != api.TaskQueue)
	if attends {
		refusal = run.Prepare(ctx, name)
	}
	var err error
	if refusal != nil || name == api.UpdateResume {
		answer(request, reply, status, refusal)
	} else {
		err = pass()
	}
	turnedDown := refusal != nil || reply.GetOutcome().GetFailure() != nil
	if attends && !turnedDown && name != api.UpdatePause {
		d.follow(run, name)
	} else {
		run.Close()
	}
	return err
}

// sign makes an order say who gave it, and when it lapses.
func sign(request *updatepb.Request) (err error) {
	data := converter.GetDefaultDataConverter()
	// An Approval reads as an Order too.
	var order api.Approval
	if err := data.FromPayloads(request.GetInput().GetArgs(), &order); err != nil && request.GetInput().GetName() == api.UpdateApprove {
		return api.Errorf(api.InvalidInput, `the input of approve is the plan's hash in quotes, or {"plan_hash": "...", "by": "..."}`)
	}
	order.By, order.NotAfter = cmp.Or(order.By, request.GetMeta().GetIdentity()), cmp.Or(order.NotAfter, time.Now().Add(api.OrderLife))
	request.Input.Args, err = data.ToPayloads(order)
	return err
}

// answer replies as a run does that has taken an update, or turned it down.
func answer(request *workflowservice.UpdateWorkflowExecutionRequest, reply *workflowservice.UpdateWorkflowExecutionResponse, status client.Status, refusal error) {
	reply.Stage = enumspb.UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED
	reply.UpdateRef = &updatepb.UpdateRef{
		WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: status.ID, RunId: status.RunID}, UpdateId: request.GetRequest().GetMeta().GetUpdateId(),
	}
	reply.Outcome = &updatepb.Outcome{Value: &updatepb.Outcome_Success{Success: &commonpb.Payloads{}}}
	if refusal != nil {
		reply.Outcome.Value = &updatepb.Outcome_Failure{Failure: &failurepb.Failure{
			Message:     withHint(refusal),
			FailureInfo: &failurepb.Failure_ApplicationFailureInfo{ApplicationFailureInfo: &failurepb.ApplicationFailureInfo{Type: string(api.AsError(refusal).Type)}},
		}}
	}
}

func withHint(err error) string {
	failure := api.AsError(err)
	return strings.TrimSuffix(failure.Message+"; "+failure.Hint, "; ")
}

// cancel refuses what serve cannot carry out: Temporal would keep the request for whoever next works on the run.
func (d *Desk) cancel(ctx context.Context, request *workflowservice.RequestCancelWorkflowExecutionRequest, pass func() error) error {
	run, status := d.find(ctx, request.GetWorkflowExecution())
	if run == nil || !status.Open || !needsWorker(status) {
		return pass()
	}
	if err := run.CheckSystems(); err != nil {
		return grpcstatus.Error(codes.FailedPrecondition, withHint(err))
	}
	// The caller's own request goes first, so that Temporal records their name.
	if err := pass(); err != nil {
		return err
	}
	// The cancellation stands now, whether or not the caller waits.
	err := run.Cancel(d.ctx)
	d.follow(run, api.OrderCancel)
	return err
}
