// Package oncall lets `slipway serve` answer for runs that a command started and left.
//
// On the embedded engine such a run has a task queue of its own, which nobody polls. The Desk sees each
// call from the Web UI and from serve's port. It answers questions from the run's memo, which
// moves nothing, and gives the run a worker only when someone gives it an order.
package oncall

import (
	"context"
	"log/slog"
	"sync"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/workflows"
)

// Desk is safe for concurrent use.
type Desk struct {
	runs      *client.Client
	namespace string
	log       *slog.Logger

	ctx       context.Context
	stop      context.CancelFunc
	following sync.WaitGroup
}

// Open returns a Desk that works on runs through a client.
func Open(ctx context.Context, runs *client.Client, namespace string, log *slog.Logger) *Desk {
	d := &Desk{runs: runs, namespace: namespace, log: log}
	d.ctx, d.stop = context.WithCancel(ctx)
	return d
}

// Close stops the work on every run. They stay open.
func (d *Desk) Close() {
	d.stop()
	d.following.Wait()
}

// Intercept is a grpc.UnaryClientInterceptor for the connection to the engine.
func (d *Desk) Intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	pass := func() error { return invoke(ctx, method, request, reply, conn, options...) }
	if addressed, ok := request.(interface{ GetNamespace() string }); !ok || addressed.GetNamespace() != d.namespace {
		return pass()
	}
	switch request := request.(type) {
	case *workflowservice.QueryWorkflowRequest:
		return d.query(ctx, request, reply.(*workflowservice.QueryWorkflowResponse), pass)
	case *workflowservice.DescribeTaskQueueRequest:
		return describeQueue(request, reply.(*workflowservice.DescribeTaskQueueResponse), pass)
	case *workflowservice.UpdateWorkflowExecutionRequest:
		return d.update(ctx, request, reply.(*workflowservice.UpdateWorkflowExecutionResponse), pass)
	case *workflowservice.RequestCancelWorkflowExecutionRequest:
		return d.cancel(ctx, request, pass)
	default:
		return pass()
	}
}

// find returns nil for what is no run of slipway's, or cannot be read. Temporal then has the last word.
func (d *Desk) find(ctx context.Context, execution *commonpb.WorkflowExecution) (*client.Run, client.Status) {
	run, err := d.runs.FindRun(ctx, execution.GetWorkflowId(), execution.GetRunId())
	if err != nil {
		return nil, client.Status{}
	}
	status := run.Status()
	if _, known := workflows.Named(status.Workflow); !known || d.runs.Examine(ctx, &status) != nil {
		return nil, client.Status{}
	}
	return run, status
}

// follow keeps a run's worker until the run has ended, or is stuck anew.
func (d *Desk) follow(run *client.Run, order string) {
	before := run.Status()
	d.log.Info("working on a run that a command has left", "id", before.ID, "order", order)
	d.following.Go(func() {
		defer run.Close()
		// A shell asks for the worker first, and sends its retry next.
		orderDue := time.Now().Add(api.OrderLife)
		for d.ctx.Err() == nil {
			var now client.Status
			for status, err := range run.Watch(d.ctx) {
				if now = status; err != nil {
					return
				}
			}
			sameStop := now.Open && before.Waiting != nil && now.Waiting != nil && now.Waiting.Since.Equal(before.Waiting.Since)
			if !sameStop || time.Now().After(orderDue) {
				return
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
}
