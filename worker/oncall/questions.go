package oncall

import (
	"context"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	sdkpb "go.temporal.io/api/sdk/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

// metadataQuery is how the Web UI asks for a run's details and updates.
const metadataQuery = "__temporal_workflow_metadata"

// query answers for a run that has no worker. A worker that came for a query would also move the run on.
func (d *Desk) query(ctx context.Context, request *workflowservice.QueryWorkflowRequest, reply *workflowservice.QueryWorkflowResponse, pass func() error) (err error) {
	found, status := d.find(ctx, request.GetExecution())
	// The command that follows a stuck run is about to exit.
	if found == nil || status.Queue == api.TaskQueue || status.Attended && status.Outcome != api.Stuck {
		return pass()
	}
	switch request.GetQuery().GetQueryType() {
	case api.QueryReport:
		reply.QueryResult, err = converter.GetDefaultDataConverter().ToPayloads(status.Report)
	case metadataQuery:
		reply.QueryResult, err = converter.GetDefaultDataConverter().ToPayloads(metadataOf(status))
	default:
		err = pass()
	}
	return err
}

func metadataOf(status client.Status) *sdkpb.WorkflowMetadata {
	define := func(name string) *sdkpb.WorkflowInteractionDefinition {
		return &sdkpb.WorkflowInteractionDefinition{Name: name, Description: run.Descriptions[name]}
	}
	definition := &sdkpb.WorkflowDefinition{Type: status.Workflow, QueryDefinitions: []*sdkpb.WorkflowInteractionDefinition{define(api.QueryReport)}}
	for _, name := range updates {
		if status.CheckOrder(name) == nil {
			definition.UpdateDefinitions = append(definition.UpdateDefinitions, define(name))
		}
	}
	details := run.Markdown(status.Report)
	if status.Stalled() {
		details = "**Nothing is working on this run.** " + text.Markdown("Send the update resume, or cancel it.") + "\n\n" + details
	}
	return &sdkpb.WorkflowMetadata{Definition: definition, CurrentDetails: details}
}

// describeQueue lists serve as answering on a command's task queue. The Web UI asks a run nothing while it sees no worker.
func describeQueue(request *workflowservice.DescribeTaskQueueRequest, reply *workflowservice.DescribeTaskQueueResponse, pass func() error) error {
	err := pass()
	ofCommand := strings.HasPrefix(request.GetTaskQueue().GetName(), api.TaskQueue+"-")
	if err == nil && ofCommand && request.GetTaskQueueType() != enumspb.TASK_QUEUE_TYPE_ACTIVITY {
		reply.Pollers = append(reply.Pollers, &taskqueuepb.PollerInfo{Identity: "slipway serve, on call", LastAccessTime: timestamppb.Now()})
	}
	return err
}
