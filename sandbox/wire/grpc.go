package wire

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// errBroken is what a gRPC client sees of a broken connection.
var errBroken = status.Error(codes.Unavailable, "error reading from server: EOF")

// Unary puts the tap in front of a simulator's unary gRPC methods.
func (t *Tap) Unary(describe func(method string) Call) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		call := describe(info.FullMethod)
		if call.Write {
			// A real server carries on with a write after its client hangs up.
			ctx = context.WithoutCancel(ctx)
		}
		var reply any
		var err error
		if !t.Carry(call, func() { reply, err = handler(ctx, request) }) {
			return nil, errBroken
		}
		return reply, err
	}
}

// Stream puts the tap in front of streams that only read: any fate but Deliver breaks them at the start.
// The handler of one that writes calls Carry itself.
func (t *Tap) Stream(describe func(method string) Call) grpc.StreamServerInterceptor {
	return func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		if call := describe(info.FullMethod); !call.Write && !t.Carry(call, func() {}) {
			return errBroken
		}
		return handler(server, stream)
	}
}
