package talos

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	storageapi "github.com/siderolabs/talos/pkg/machinery/api/storage"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/slipway-dev/slipway/sandbox/pki"
)

// port is port 50000 of an address. It stays bound while no machine answers there, so that nothing else gets it.
type port struct {
	address  string
	listener net.Listener
}

func (c *Cluster) listen(address string) (*port, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen for Talos: %w", err)
	}
	p := &port{address, listener}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if a := c.apiAt(p.address); a == nil || !a.take(conn) {
				_ = conn.Close() // the client only needs to see it fail
			}
		}
	}()
	return p, nil
}

// Route makes one more address reachable, whichever machine comes to have it, and returns the loopback address that does.
func (c *Cluster) Route(address string) (string, error) {
	p, err := c.listen(address)
	if err != nil {
		return "", err
	}
	defer c.lock()()
	c.ports = append(c.ports, p)
	return p.listener.Addr().String(), nil
}

func (c *Cluster) apiAt(address string) *api {
	defer c.lock()()
	if m := c.at(address); m != nil && (!m.faults.Firewalled || address != m.address) {
		return m.api
	}
	return nil
}

// api is apid during one boot. It is its gRPC server's listener.
type api struct {
	machine     *machine
	maintenance bool
	// ctx ends with the API, and so does every call to or through it.
	ctx   context.Context
	stop  context.CancelFunc
	conns chan net.Conn
}

func (a *api) take(conn net.Conn) bool {
	select {
	case a.conns <- conn:
		return true
	case <-a.ctx.Done():
		return false
	}
}

func (a *api) Accept() (net.Conn, error) {
	select {
	case conn := <-a.conns:
		return conn, nil
	case <-a.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (a *api) Close() error { return nil }

func (a *api) Addr() net.Addr { return &net.TCPAddr{} }

func (m *machine) startAPI() {
	a := &api{machine: m, maintenance: m.install == nil, conns: make(chan net.Conn)}
	a.ctx, a.stop = context.WithCancel(context.Background())
	var config *tls.Config
	if a.maintenance {
		config, m.stage = pki.NewCA("maintenance").Server(m.addresses()...).TLS(), runtime.MachineStageMaintenance
	} else {
		config = m.install.ca.Server(append(m.addresses(), m.install.hostname)...).TLS()
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, m.install.ca.Pool()
	}
	tap := m.cluster.Tap
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)),
		grpc.ChainUnaryInterceptor(tapUnary(tap), a.routeUnary), grpc.ChainStreamInterceptor(tap.Stream(describe), a.routeStream))
	machineapi.RegisterMachineServiceServer(server, service{})
	machineapi.RegisterImageServiceServer(server, images{})
	machineapi.RegisterLifecycleServiceServer(server, lifecycle{})
	storageapi.RegisterStorageServiceServer(server, storage{})
	cosiapi.RegisterStateServer(server, resources{})
	go func() { _ = server.Serve(a) }() // ends with the API
	context.AfterFunc(a.ctx, server.Stop)
	m.api = a
}

func (m *machine) stopAPI() {
	if m.api != nil {
		m.api.stop()
		m.api, m.listedUntil = nil, time.Now().Add(30*time.Minute)
	}
}
