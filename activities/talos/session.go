package talos

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/reach"
)

// route is a way to one machine.
type route struct {
	// endpoint is dialled. Without node, it is the machine.
	endpoint, node string
	// insecure is for maintenance mode, which has no certificate to trust and asks for none.
	insecure bool
}

var errUnmapped = errors.New("the address map has no entry for it")

// open returns a client that talks to one machine only, so that a check and the call after it reach the same one.
func (c *Client) open(ctx context.Context, to route) (*client.Client, error) {
	dial, ok := c.addresses.Dial(to.endpoint, apiPort)
	if !ok && !slices.Contains(c.endpoints, to.endpoint) {
		return nil, errUnmapped
	} else if !ok {
		dial = reach.WithPort(to.endpoint, apiPort)
	}
	// A machine's certificate names its own address, not the one that NAT gives it.
	name, _, _ := net.SplitHostPort(reach.WithPort(to.endpoint, apiPort))
	config := &tls.Config{ServerName: name, RootCAs: c.roots, Certificates: []tls.Certificate{c.identity}, MinVersion: tls.VersionTLS12}
	if to.insecure {
		config = &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS12}
	}
	address := func(ctx context.Context) context.Context {
		if to.node == "" {
			return ctx
		}
		return metadata.AppendToOutgoingContext(ctx, "node", to.node)
	}
	return client.New(ctx, client.WithTLSConfig(config), client.WithEndpoints(dial), client.WithGRPCDialOptions(
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption) error {
			err := call(address(ctx), method, in, out, conn, options...)
			if err != nil {
				task.Hear(ctx, err.Error())
			}
			return err
		}),
		grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, call grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
			return call(address(ctx), desc, conn, method, options...)
		}),
	))
}

// probeTime is how long a machine or an etcd member gets to show that it is alive.
func probeTime(ctx context.Context) time.Duration {
	return min(task.TimingOf(ctx).Request/4, 5*time.Second)
}

// hedgeDelay is how long one control plane is asked before the next is asked too.
func hedgeDelay(ctx context.Context) time.Duration { return probeTime(ctx) / 10 }

// probe reads from a machine within probeTime. A broken connection gets a second try, so that one does not pass for death.
func probe[T any](ctx context.Context, c *Client, to route, read func(context.Context, *client.Client) (T, error)) (value T, err error) {
	if err := c.limiter.Wait(ctx); err != nil {
		return value, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTime(ctx))
	defer cancel()
	for range 2 {
		var talos *client.Client
		if talos, err = c.open(ctx, to); err != nil {
			return value, err
		}
		value, err = read(ctx, talos)
		_ = talos.Close() // the answer is in hand
		if client.StatusCode(err) != codes.Unavailable || untrusted(err) {
			break
		}
	}
	return value, err
}

// untrusted reports whether something answered with a certificate that is not this machine's in this cluster.
func untrusted(err error) bool { return err != nil && strings.Contains(err.Error(), "x509: ") }

// words is an error without gRPC's wrapping.
func words(err error) string {
	if client.StatusCode(err) == codes.DeadlineExceeded || errors.Is(err, context.DeadlineExceeded) {
		return "no answer in time"
	}
	said := status.Convert(err).Message()
	if _, inner, ok := strings.Cut(said, `desc = "transport: `); ok {
		return strings.TrimSuffix(inner, `"`)
	}
	return said
}

// badRequest matches the refusals that Talos gives no code: of a config up to 1.12, and of a reset's arguments.
var badRequest = regexp.MustCompile(`^(failed to parse config|failed to get volume status|failed to reset: volume|reset (user disk )?failed)`)

// classify judges the error of a call. In a change, one that is not final leaves the outcome unknown.
func classify(err error, call, node string) error {
	switch code := client.StatusCode(err); {
	case err == nil:
		return nil
	case code == codes.PermissionDenied:
		return api.Errorf(api.PermissionDenied, "%s refused to %s: %s", node, call, words(err)).WithHint("the talosconfig needs the role %s", adminRole)
	case code == codes.InvalidArgument || code == codes.Unimplemented || code == codes.Unknown && badRequest.MatchString(words(err)):
		return api.Errorf(api.RequestRejected, "%s refused to %s: %s", node, call, words(err))
	case code == codes.Unavailable || code == codes.DeadlineExceeded:
		return fmt.Errorf("%s did not answer the request to %s: %s", node, call, words(err))
	default:
		return fmt.Errorf("%s did not %s: %s", node, call, words(err))
	}
}

func readFile(ctx context.Context, talos *client.Client, path string) (string, error) {
	file, err := talos.Read(ctx, path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(file)
	if err == nil {
		// The reader reports a deadline as a clean end.
		err = ctx.Err()
	}
	return strings.TrimSpace(string(data)), err
}
