package engine

import (
	"context"
	"sync"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
)

// betweenPolls is how long a live worker may be between two polls.
const betweenPolls = time.Second

// polls knows which task queues have a worker now. Temporal itself lists a dead one for five minutes.
type polls struct {
	mu   sync.Mutex
	open map[queue]int
}

type queue struct {
	namespace, name string
	kind            enumspb.TaskQueueType
}

func newPolls() *polls { return &polls{open: map[queue]int{}} }

// count changes the number of a queue's polls, and returns it.
func (p *polls) count(q queue, change int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.open[q] + change
	if p.open[q] = n; n == 0 {
		delete(p.open, q)
	}
	return n
}

func (p *polls) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	switch r := request.(type) {
	case *workflowservice.PollActivityTaskQueueRequest:
		defer p.begin(ctx, queue{r.GetNamespace(), r.GetTaskQueue().GetName(), enumspb.TASK_QUEUE_TYPE_ACTIVITY})()
	case *workflowservice.DescribeTaskQueueRequest:
		reply, err := handle(ctx, request)
		described, _ := reply.(*workflowservice.DescribeTaskQueueResponse)
		asked := queue{r.GetNamespace(), r.GetTaskQueue().GetName(), r.GetTaskQueueType()}
		if described != nil && asked.kind == enumspb.TASK_QUEUE_TYPE_ACTIVITY && p.count(asked, 0) == 0 {
			described.Pollers = nil
		}
		return reply, err
	}
	return handle(ctx, request)
}

func (p *polls) begin(ctx context.Context, q queue) (end func()) {
	p.count(q, 1)
	return func() {
		if workerLeft := ctx.Err() != nil; workerLeft {
			p.count(q, -1)
			return
		}
		time.AfterFunc(betweenPolls, func() { p.count(q, -1) })
	}
}
