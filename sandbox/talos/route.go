package talos

import (
	"context"
	"errors"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/slipway-dev/slipway/sandbox/wire"
)

var (
	etcdReads = []string{"EtcdMemberList", "EtcdStatus", "EtcdAlarmList"}
	reads     = slices.Concat(etcdReads, []string{"Version", "Events", "ServiceList", "Disks", "Get", "List"})
	// rights lists the methods of each role but os:admin, which has all.
	rights = map[string][]string{
		"os:reader":      reads,
		"os:operator":    slices.Concat(reads, []string{"Reboot", "Shutdown", "EtcdSnapshot"}),
		"os:etcd:backup": slices.Concat(etcdReads, []string{"EtcdSnapshot"}),
	}
	writes = []string{"Reset", "Reboot", "Shutdown", "Upgrade", "ApplyConfiguration", "EtcdForfeitLeadership", "EtcdLeaveCluster", "EtcdRemoveMemberByID"}
)

func describe(method string) wire.Call {
	name := path.Base(method)
	if strings.HasPrefix(method, "/cosi.") {
		name = "COSI " + name
	}
	return wire.Call{System: "talos", Name: name, Write: slices.Contains(writes, name)}
}

// tapUnary tells a dry run, which changes nothing, from the write of the same name.
func tapUnary(tap *wire.Tap) grpc.UnaryServerInterceptor {
	plain := tap.Unary(describe)
	dry := tap.Unary(func(string) wire.Call { return wire.Call{System: "talos", Name: "ApplyConfiguration (dry run)"} })
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if apply, ok := request.(*machineapi.ApplyConfigurationRequest); ok && apply.GetDryRun() {
			return dry(ctx, request, info, handler)
		}
		return plain(ctx, request, info, handler)
	}
}

func (a *api) authorize(ctx context.Context, method string) error {
	name := path.Base(method)
	if a.maintenance && (slices.Contains(reads, name) || name == "ApplyConfiguration") {
		return nil
	}
	caller, _ := peer.FromContext(ctx)
	if certificates := caller.AuthInfo.(credentials.TLSInfo).State.PeerCertificates; !a.maintenance {
		for _, role := range certificates[0].Subject.Organization {
			if role == "os:admin" || slices.Contains(rights[role], name) {
				return nil
			}
		}
	}
	return status.Error(codes.PermissionDenied, "not authorized")
}

// destinations reads which nodes are to act; "" is the endpoint itself. Maintenance mode always answers for itself.
func (a *api) destinations(ctx context.Context, method string) (nodes []string, fanOut bool, err error) {
	one, many := metadata.ValueFromIncomingContext(ctx, "node"), metadata.ValueFromIncomingContext(ctx, "nodes")
	switch err := a.authorize(ctx, method); {
	case err != nil:
		return nil, false, err
	case a.maintenance || len(one)+len(many) == 0:
		return []string{""}, false, nil
	case len(one) > 0:
		return one[:1], false, nil
	case strings.HasPrefix(method, "/cosi."):
		return nil, false, status.Error(codes.InvalidArgument, "one-2-many proxying is not supported for COSI methods")
	default:
		return many, true, nil
	}
}

// forward finds the API that serves a node.
func (a *api) forward(node string) (*api, error) {
	self := a.machine
	c := self.cluster
	defer c.lock()()
	if a.ctx.Err() != nil {
		return nil, errGone
	}
	if _, _, err := net.SplitHostPort(node); err == nil {
		return nil, status.Errorf(codes.Internal, "invalid target %q", node)
	}
	i := slices.IndexFunc(c.machines, func(m *machine) bool {
		return slices.Contains(m.addresses(), node) || m.inCluster() && m.install.hostname == node
	})
	switch {
	case node == "" || i >= 0 && c.machines[i] == self:
		return a, nil
	case !self.isControlPlane():
		return nil, status.Error(codes.PermissionDenied, "no request forwarding")
	case i < 0 || c.machines[i].api == nil:
		return nil, status.Errorf(codes.Unavailable, `connection error: desc = "transport: Error while dialing: dial tcp %s:50000: connect: connection refused"`, node)
	case !c.machines[i].inCluster():
		return nil, status.Error(codes.Unavailable,
			`connection error: desc = "transport: authentication handshake failed: tls: failed to verify certificate: x509: certificate signed by unknown authority"`)
	default:
		return c.machines[i].api, nil
	}
}

var errGone = status.Error(codes.Unavailable, "error reading from server: EOF")

type targetKey struct{}

// target returns the machine that is to act on a call.
func target(ctx context.Context) *machine { return ctx.Value(targetKey{}).(*machine) }

// deliver runs a handler on a node, for as long as that node's API lasts.
func (a *api) deliver(ctx context.Context, node string, handle func(context.Context) error) error {
	to, err := a.forward(node)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithValue(ctx, targetKey{}, to.machine))
	defer cancel()
	defer context.AfterFunc(to.ctx, cancel)()
	if err = handle(ctx); errors.Is(err, context.Canceled) {
		return errGone
	}
	return err
}

func (a *api) routeUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	nodes, fanOut, err := a.destinations(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}
	var merged proto.Message
	for _, node := range nodes {
		var reply any
		err := a.deliver(ctx, node, func(ctx context.Context) (err error) {
			reply, err = handler(ctx, request)
			return err
		})
		if !fanOut {
			return reply, err
		}
		// A call to several nodes succeeds, with each failure in a message's metadata.
		if merged == nil {
			merged = emptyReply(info.FullMethod)
		}
		field := merged.ProtoReflect().Descriptor().Fields().ByName("messages")
		messages := merged.ProtoReflect().Mutable(field).List()
		message := messages.NewElement()
		if err == nil {
			message = reply.(proto.Message).ProtoReflect().Get(field).List().Get(0)
		}
		stamp(message.Message(), node, err)
		messages.Append(message)
	}
	return merged, nil
}

func emptyReply(method string) proto.Message {
	name := protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(method, "/"), "/", "."))
	descriptor, _ := protoregistry.GlobalFiles.FindDescriptorByName(name) // a method that gRPC routed here is registered
	reply, _ := protoregistry.GlobalTypes.FindMessageByName(descriptor.(protoreflect.MethodDescriptor).Output().FullName())
	return reply.New().Interface()
}

func stamp(message protoreflect.Message, node string, err error) {
	about := &common.Metadata{Hostname: node}
	if err != nil {
		about.Error, about.Status = err.Error(), status.Convert(err).Proto()
	}
	message.Set(message.Descriptor().Fields().ByName("metadata"), protoreflect.ValueOfMessage(about.ProtoReflect()))
}

func (a *api) routeStream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	nodes, fanOut, err := a.destinations(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	if len(nodes) > 1 {
		return status.Error(codes.Unimplemented, "the sandbox streams from one node at a time")
	}
	return a.deliver(stream.Context(), nodes[0], func(ctx context.Context) error {
		routed := &routedStream{ServerStream: stream, ctx: ctx}
		if fanOut {
			routed.node = nodes[0]
		}
		return handler(server, routed)
	})
}

type routedStream struct {
	grpc.ServerStream
	ctx  context.Context
	node string
}

func (s *routedStream) Context() context.Context { return s.ctx }

func (s *routedStream) SendMsg(message any) error {
	if s.node != "" {
		stamp(message.(proto.Message).ProtoReflect(), s.node, nil)
	}
	return s.ServerStream.SendMsg(message)
}
