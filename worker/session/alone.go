package session

import (
	"context"
	"log/slog"
	"time"

	activitypb "go.temporal.io/api/activity/v1"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
)

// A fleet and its machines share a task queue, so on the embedded engine a plain worker for
// one machine would move them all. A program that steers one takes only that run's workflow
// tasks from the queue, and moves that run's activities to a second queue to work on them there.

// steeredQueue is that second queue.
func steeredQueue(queue string) string { return queue + "-steered" }

// moveInterval is how often a steered machine's new activities are looked for.
const moveInterval = 50 * time.Millisecond

// workAlone works on a run, and moves no other run of the same queue.
func (w workers) workAlone(run client.Status, scope client.Scope, started *cleanup) (err error) {
	filter := grpc.WithChainUnaryInterceptor(onlyTasksOf(run.ID))
	host := *w.Host
	host.Client, err = w.Engine.Dial(w.ctx, sdkclient.Options{
		Logger:            log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
		ConnectionOptions: sdkclient.ConnectionOptions{DialOptions: []grpc.DialOption{filter}},
	})
	if err != nil {
		return err
	}
	*started = append(*started, host.Client.Close)
	options := host.Options()
	options.LocalActivityWorkerOnly = true
	if err := started.startWorker(&host, run.Queue, options); err != nil || scope == client.OrdersOnly {
		return err
	}
	moving, stop := context.WithCancel(w.ctx)
	go w.moveActivities(moving, run)
	err = w.workOnSteeredQueue(run, started)
	*started = append(*started, stop)
	return err
}

func (w workers) workOnSteeredQueue(run client.Status, started *cleanup) error {
	options := w.Options()
	options.DisableWorkflowWorker = true
	return started.startWorker(w.Host, steeredQueue(run.Queue), options)
}

// onlyTasksOf drops the workflow tasks of other runs. Temporal hands such a task out again after 10 s, any number of times.
func onlyTasksOf(id string) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := invoke(ctx, method, request, reply, conn, options...)
		task, polled := reply.(*workflowservice.PollWorkflowTaskQueueResponse)
		if polled && task.GetWorkflowExecution().GetWorkflowId() != id && task.GetWorkflowType().GetName() != api.LockWorkflow {
			task.Reset()
		}
		return err
	}
}

// moveActivities moves each activity of a run that waits for a worker. Whatever fails is tried again at the next look.
func (w workers) moveActivities(ctx context.Context, run client.Status) {
	queue := &taskqueuepb.TaskQueue{Name: steeredQueue(run.Queue)}
	for ; ctx.Err() == nil; time.Sleep(moveInterval) {
		described, _ := w.Client.DescribeWorkflowExecution(ctx, run.ID, run.RunID)
		for _, pending := range described.GetPendingActivities() {
			waits := pending.GetState() == enumspb.PENDING_ACTIVITY_STATE_SCHEDULED
			if waits && pending.GetActivityOptions().GetTaskQueue().GetName() != queue.Name {
				_, _ = w.Client.WorkflowService().UpdateActivityOptions(ctx, &workflowservice.UpdateActivityOptionsRequest{
					Namespace: w.Namespace, Execution: &commonpb.WorkflowExecution{WorkflowId: run.ID, RunId: run.RunID},
					Activity:        &workflowservice.UpdateActivityOptionsRequest_Id{Id: pending.GetActivityId()},
					ActivityOptions: &activitypb.ActivityOptions{TaskQueue: queue},
					UpdateMask:      &fieldmaskpb.FieldMask{Paths: []string{"task_queue.name"}},
				})
			}
		}
	}
}
