package engine

import (
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Proxy serves the engine on a listener of the caller's, whoever hosts it, and demands the same credential.
// Each call passes through the interceptors.
func (m *Process) Proxy(listener net.Listener, interceptors ...grpc.UnaryClientInterceptor) (stop func(), err error) {
	conn, err := m.Conn(interceptors...)
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer(
		grpc.Creds(credentials.NewTLS(m.credential.TLS())), grpc.MaxRecvMsgSize(maxReply),
		// Temporal's clients ping more often than gRPC allows by default.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.UnknownServiceHandler(func(_ any, call grpc.ServerStream) error { return forward(conn, call) }),
	)
	go func() { _ = server.Serve(listener) }()
	return func() {
		server.Stop()
		_ = conn.Close()
	}, nil
}

func forward(conn *grpc.ClientConn, call grpc.ServerStream) error {
	name, _ := grpc.MethodFromServerStream(call)
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(name, "/"), "/", ".")))
	method, known := found.(protoreflect.MethodDescriptor)
	if !known || method.IsStreamingClient() || method.IsStreamingServer() {
		return status.Errorf(codes.Unimplemented, "the embedded engine has no %s", name)
	}
	request, reply := newMessage(method.Input()), newMessage(method.Output())
	if err := call.RecvMsg(request); err != nil {
		return err
	}
	headers, _ := metadata.FromIncomingContext(call.Context())
	if err := conn.Invoke(metadata.NewOutgoingContext(call.Context(), headers), name, request, reply); err != nil {
		return err
	}
	return call.SendMsg(reply)
}

func newMessage(described protoreflect.MessageDescriptor) proto.Message {
	kind, _ := protoregistry.GlobalTypes.FindMessageByName(described.FullName()) // generated code registers a service with its types
	return kind.New().Interface()
}
