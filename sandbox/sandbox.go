// Package sandbox serves every simulator on loopback, over one set of imaginary machines.
package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/sandbox/zos"
)

// MaxMachines is the most servers that a sandbox racks.
const MaxMachines = 10_000

// Options configure a Sandbox.
type Options struct {
	// Dir is where the simulators put the config files that their clients need.
	Dir string
	// Phase is the length of one slow hardware phase.
	Phase time.Duration
	// Machines is the number of servers that are racked but not enrolled. Cluster nodes come after them.
	Machines int
	// MoreWorkers are added to the Talos cluster's three.
	MoreWorkers int
	// Tap may be nil.
	Tap *wire.Tap
	// Systems picks simulators by name; none means all. MAAS is always there, since the others' nodes are its machines.
	Systems []string
}

// Sandbox is a running set of simulators.
type Sandbox struct {
	Rack  *rack.Rack
	MAAS  *maas.Server
	Nomad *nomad.Sim
	Cluster
	ZOS *zos.Grid
	// Env holds the variables that point slipway, or a vendor's client, at the simulators.
	Env map[string]string

	agents  agents
	options Options
	closers []func()
}

// simulator starts one system.
type simulator struct {
	name  string
	start func(*Sandbox, context.Context) error
}

var simulators = []simulator{
	{"maas", (*Sandbox).startMAAS},
	{nomad.System, (*Sandbox).startNomad},
	{"talos", (*Sandbox).startCluster},
	{"zos", (*Sandbox).startZOS},
}

// Start serves the simulators until Close.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	options.Phase = cmp.Or(options.Phase, time.Second)
	s := &Sandbox{Rack: rack.New(options.Machines), Env: map[string]string{}, options: options}
	for i, simulator := range simulators {
		if i > 0 && len(options.Systems) > 0 && !slices.Contains(options.Systems, simulator.name) {
			continue
		}
		if err := simulator.start(s, ctx); err != nil {
			s.Close()
			return nil, fmt.Errorf("start the %s simulator: %w", simulator.name, err)
		}
	}
	return s, nil
}

// Close stops the simulators.
func (s *Sandbox) Close() {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}

func (s *Sandbox) startMAAS(ctx context.Context) error {
	s.MAAS = maas.New(maas.Options{Rack: s.Rack, Phase: s.options.Phase, Tap: s.options.Tap, OnInstall: s.installed})
	s.closers = append(s.closers, s.MAAS.Close, s.Rack.Watch(s.powered))
	url, err := s.serveHTTP(ctx, s.MAAS.Handler())
	s.Env["MAAS_API_URL"], s.Env["MAAS_API_KEY"] = url+"/MAAS", s.MAAS.AdminKey()
	return err
}

// AddNode racks one more server as a cluster node: switched on, and Deployed in MAAS under that name.
func (s *Sandbox) AddNode(name string) (rack.Server, maas.Machine) {
	index := s.Rack.Add(rack.Named(name)).Index
	machine := s.MAAS.Seed(maas.Seed{Server: index, Status: maas.Deployed})
	return s.Rack.Server(index), machine
}

// serveHTTP serves a handler on a free loopback port, and returns its URL.
func (s *Sandbox) serveHTTP(ctx context.Context, handler http.Handler) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	s.closers = append(s.closers, func() { _ = server.Close() })
	return "http://" + listener.Addr().String(), nil
}
