package starter

import (
	"context"
	"log/slog"
	"time"

	activitypb "go.temporal.io/api/activity/v1"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/slipway-dev/slipway/api"
)

// A fleet and its machines share a task queue, so on the embedded engine a plain worker for
// one machine would move them all. A command that steers one takes only that run's workflow
// tasks from the queue, and moves that run's activities to a second queue to work on them there.

// steeredQueue is that second queue.
func steeredQueue(queue string) string { return queue + "-steered" }

// moveInterval is how often a steered machine's new activities are looked for.
const moveInterval = 50 * time.Millisecond

// workOn sees to it that a run has a worker. Without steps it takes no activities.
func (s *session) workOn(ctx context.Context, o *observation, steps bool) error {
	if o.fleet != "" {
		return s.workAlone(ctx, o, steps)
	}
	err := s.work(o.queue, steps)
	if err == nil && o.report.Workflow == api.RunFleet && s.worksItself(o) {
		// For what a command that steered a machine has left there.
		return s.workSteered(o.queue)
	}
	return err
}

// worksItself is false where `serve` or an outside worker does the work, and the fleet therefore moves anyway.
func (s *session) worksItself(o *observation) bool {
	return s.member != nil && o.queue != api.TaskQueue
}

// workAlone is workOn that moves no other run of the same queue.
func (s *session) workAlone(ctx context.Context, o *observation, steps bool) error {
	if !s.worksItself(o) {
		return s.work(o.queue, steps)
	}
	host := *s.Host
	var err error
	host.Client, err = s.member.Dial(ctx, client.Options{
		Logger:            log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
		ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(onlyTasksOf(o.report.ID))}},
	})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, host.Client.Close)
	options := host.Options()
	options.LocalActivityWorkerOnly = true
	w, err := host.Start(o.queue, options)
	if err != nil {
		return err
	}
	if s.closers = append(s.closers, w.Stop); !steps {
		return nil
	}
	moving, stop := context.WithCancel(ctx)
	go s.moveActivities(moving, o)
	err = s.workSteered(o.queue)
	s.closers = append(s.closers, stop)
	return err
}

func (s *session) workSteered(queue string) error {
	options := s.Options()
	options.DisableWorkflowWorker = true
	w, err := s.Start(steeredQueue(queue), options)
	if err == nil {
		s.closers = append(s.closers, w.Stop)
	}
	return err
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
func (s *session) moveActivities(ctx context.Context, o *observation) {
	queue := &taskqueuepb.TaskQueue{Name: steeredQueue(o.queue)}
	for ; ctx.Err() == nil; time.Sleep(moveInterval) {
		described, _ := s.Client.DescribeWorkflowExecution(ctx, o.report.ID, o.runID)
		for _, pending := range described.GetPendingActivities() {
			if pending.GetState() == enumspb.PENDING_ACTIVITY_STATE_SCHEDULED && pending.GetActivityOptions().GetTaskQueue().GetName() != queue.Name {
				_, _ = s.Client.WorkflowService().UpdateActivityOptions(ctx, &workflowservice.UpdateActivityOptionsRequest{
					Namespace: s.Namespace, Execution: &commonpb.WorkflowExecution{WorkflowId: o.report.ID, RunId: o.runID},
					Activity:        &workflowservice.UpdateActivityOptionsRequest_Id{Id: pending.GetActivityId()},
					ActivityOptions: &activitypb.ActivityOptions{TaskQueue: queue},
					UpdateMask:      &fieldmaskpb.FieldMask{Paths: []string{"task_queue.name"}},
				})
			}
		}
	}
}
