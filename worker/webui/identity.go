package webui

import (
	"cmp"
	"context"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
)

// Identity is what Temporal records for whoever uses the UI, which has no accounts.
const Identity = "Web UI"

// Identify is a grpc.UnaryClientInterceptor that puts Identity on a start, an update or a cancellation.
func Identify(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	switch r := request.(type) {
	case *workflowservice.StartWorkflowExecutionRequest:
		r.Identity = cmp.Or(r.Identity, Identity)
	case *workflowservice.RequestCancelWorkflowExecutionRequest:
		r.Identity = cmp.Or(r.Identity, Identity)
	case *workflowservice.UpdateWorkflowExecutionRequest:
		if meta := r.GetRequest().GetMeta(); meta != nil {
			meta.Identity = cmp.Or(meta.Identity, Identity)
		}
	}
	return invoke(ctx, method, request, reply, conn, options...)
}
