// Package engine runs the real Temporal server inside slipway, on SQLite.
//
// Every process that uses a state directory joins its engine. A file lock elects
// the one that hosts the server; the others reach it over loopback, and one of
// them takes over when the host exits. Every port demands the directory's Credential.
package engine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/gofrs/flock"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"

	"github.com/slipway-dev/slipway/worker/statedir"
)

// Namespace is the embedded engine's only namespace, and the one that the temporal CLI assumes.
const Namespace = "default"

const (
	hostLock = "engine.lock"
	// addressFile holds the present host's address.
	addressFile = "engine.address"

	electionInterval = 100 * time.Millisecond
	joinLimit        = time.Minute

	// target stands for the host, whose address dial looks up.
	target   = "passthrough:///embedded"
	maxReply = 64 << 20
)

// Options say how the server runs if this process comes to host it.
type Options struct {
	// SystemWorker runs the service that Schedules need, which adds over a second to a start and stop.
	SystemWorker bool
}

// Process is this process's place in an engine.
type Process struct {
	dir  statedir.Dir
	ctx  context.Context
	stop context.CancelCauseFunc
	left chan struct{}
	// credential is nil only if Join has failed.
	credential *Credential
}

// Join hosts the engine of a state directory, or joins the process that does.
func Join(dir statedir.Dir, options Options) *Process {
	ctx, stop := context.WithCancelCause(context.Background())
	m := &Process{dir: dir, ctx: ctx, stop: stop, left: make(chan struct{})}
	var err error
	if m.credential, err = LoadCredential(dir); err != nil {
		stop(err)
		close(m.left)
		return m
	}
	go func() {
		defer close(m.left)
		stop(m.hostWhenElected(options))
	}()
	return m
}

func (m *Process) hostWhenElected(options Options) error {
	lock := flock.New(m.dir.Path(hostLock))
	defer func() { _ = lock.Close() }()
	if _, err := lock.TryLockContext(m.ctx, electionInterval); err != nil {
		return m.dir.Explain(err)
	}
	// A host that was killed left its address, and another program may have that port by now.
	_ = os.Remove(m.dir.Path(addressFile))
	database, err := openDatabase(m.ctx, m.dir)
	if err != nil {
		return err
	}
	var server *server
	if err = keepStatements(database); err == nil {
		server, err = startServer(m.ctx, database, m.credential, options, openLog(m.dir, m.stop))
	}
	if err != nil {
		return errors.Join(storageFault(m.dir, err.Error()), fmt.Errorf("start the embedded engine: %w", err))
	}
	defer func() { _ = server.Stop() }()
	if err := m.dir.Write(addressFile, []byte(server.address)); err != nil {
		return err
	}
	<-m.ctx.Done()
	return os.Remove(m.dir.Path(addressFile))
}

// Context ends at Close, or when the engine fails; context.Cause says why.
func (m *Process) Context() context.Context { return m.ctx }

// Close leaves the engine, and stops the server if this process hosts it.
func (m *Process) Close() {
	m.stop(nil)
	<-m.left
}

// dial connects to whoever hosts the server now, waiting through an election.
func (m *Process) dial(ctx context.Context, _ string) (net.Conn, error) {
	for {
		address, err := os.ReadFile(m.dir.Path(addressFile))
		if err == nil {
			var conn net.Conn
			if conn, err = new(net.Dialer).DialContext(ctx, "tcp", string(address)); err == nil {
				return conn, nil
			}
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-m.ctx.Done():
			return nil, context.Cause(m.ctx)
		case <-time.After(electionInterval / 10):
		}
	}
}

// dialOptions make a connection follow the server from host to host.
func (m *Process) dialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithContextDialer(m.dial),
		grpc.WithConnectParams(grpc.ConnectParams{
			MinConnectTimeout: joinLimit,
			Backoff:           backoff.Config{BaseDelay: electionInterval, Multiplier: 1.2, MaxDelay: time.Second},
		}),
	}
}

// Conn returns a bare gRPC connection, once Dial has succeeded.
func (m *Process) Conn(interceptors ...grpc.UnaryClientInterceptor) (*grpc.ClientConn, error) {
	return grpc.NewClient(target, append(m.dialOptions(), grpc.WithChainUnaryInterceptor(interceptors...),
		grpc.WithTransportCredentials(credentials.NewTLS(m.credential.TLS())),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReply)))...)
}

// Dial returns a client of the engine.
func (m *Process) Dial(ctx context.Context, options client.Options) (client.Client, error) {
	if m.ctx.Err() != nil {
		return nil, context.Cause(m.ctx)
	}
	options.HostPort, options.Namespace = target, Namespace
	options.ConnectionOptions.GetSystemInfoTimeout = joinLimit
	options.ConnectionOptions.GrpcCompression = &client.GrpcCompressionNone{} // on loopback it only costs time
	options.ConnectionOptions.TLS = m.credential.TLS()
	options.ConnectionOptions.DialOptions = append(m.dialOptions(), options.ConnectionOptions.DialOptions...)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.ctx, cancel)()
	for giveUp := time.Now().Add(joinLimit); ; time.Sleep(electionInterval) {
		c, err := client.DialContext(ctx, options)
		switch {
		case err == nil:
			return c, nil
		case m.ctx.Err() != nil:
			return nil, context.Cause(m.ctx)
		case ctx.Err() != nil || time.Now().After(giveUp):
			return nil, fmt.Errorf("the process that hosts the engine of %s does not answer; is it suspended? %w", m.dir, err)
		}
	}
}
