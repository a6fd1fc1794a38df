// Package talos simulates the machines of a Talos 1.13 cluster: the gRPC API
// with its roles and forwarding, maintenance mode, joining, upgrades, and the reset with
// all its traps. It drives an etcd and kubelets, which may be real ones.
package talos

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"

	"github.com/slipway-dev/slipway/sandbox/etcd"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/pki"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/wire"
)

// Etcd is the etcd on the control planes. Package etcd simulates it, and says what each method does.
type Etcd interface {
	Bootstrap(hosts []etcd.Host) error
	Start(host etcd.Host) error
	Stop(host etcd.Host)
	Kill(host etcd.Host)
	Freeze(host etcd.Host, frozen bool)
	Wipe(host etcd.Host)
	State(host etcd.Host) (hasData, running bool)

	Members(ctx context.Context, on etcd.Host) ([]etcd.Member, error)
	Status(ctx context.Context, on etcd.Host) (etcd.Status, error)
	Alarms(ctx context.Context, on etcd.Host) ([]etcd.Alarm, error)
	Remove(ctx context.Context, on etcd.Host, id uint64) error
	MoveLeader(ctx context.Context, on etcd.Host, to uint64) error
	AddLearner(ctx context.Context, on, joiner etcd.Host) (uint64, error)
	Promote(ctx context.Context, on etcd.Host, id uint64) error
	Snapshot(ctx context.Context, on etcd.Host) ([]byte, error)
}

// Kubelets are the machines' kubelets. Package kube simulates them.
type Kubelets interface {
	StartKubelet(kubelet kube.Kubelet)
	StopKubelet(name string)
	Drain(name string) (drained bool)
}

// Role is what a machine is configured as.
type Role string

// The roles. A machine without one is in maintenance mode.
const (
	Unconfigured Role = ""
	ControlPlane Role = "controlplane"
	Worker       Role = "worker"
)

// Seed is a machine that is there at the start.
type Seed struct {
	// Server is an index in the rack. The server's name is the machine's, here and as a node.
	Server  int
	Address string
	Role    Role
	// Spare marks one that has never been in the cluster.
	Spare bool
}

// Options configure a Cluster.
type Options struct {
	Name     string
	Rack     *rack.Rack
	Machines []Seed
	Etcd     Etcd
	Kubelets Kubelets
	// Phase is how long a machine takes to boot, install or wipe; the default is a second.
	Phase time.Duration
	// Tap may be nil.
	Tap *wire.Tap
}

// Cluster is the machines of one Talos cluster. It is safe for concurrent use.
// A method that is given the name of no machine panics.
type Cluster struct {
	Options
	id, token string
	ca        pki.Pair
	stopWatch func()
	sequences sync.WaitGroup

	mu          sync.Mutex
	closed      bool
	machines    []*machine
	ports       []*port
	noDiscovery bool
	mishaps     []string
}

// New starts the machines, with etcd bootstrapped and every node registered.
func New(o Options) (*Cluster, error) {
	o.Phase = cmp.Or(o.Phase, time.Second)
	c := &Cluster{Options: o, id: encode([]byte(rand.Text())), token: randomToken(), ca: pki.NewCA("talos"), stopWatch: func() {}}
	var founders []etcd.Host
	for _, seed := range o.Machines {
		o.Rack.Fill(seed.Server)
		m := &machine{cluster: c, server: o.Rack.Update(seed.Server, func(s *rack.Server) { s.On = true }), address: seed.Address, on: true}
		m.renew()
		if seed.Role != Unconfigured {
			m.install = newInstallation(m.server.Name, seed.Role, &c.ca)
			m.provision()
		}
		if seed.Role == ControlPlane {
			founders = append(founders, m.host())
		}
		p, err := c.listen(m.address)
		if err != nil {
			c.Close()
			return nil, err
		}
		c.machines, c.ports = append(c.machines, m), append(c.ports, p)
	}
	if err := o.Etcd.Bootstrap(founders); err != nil {
		c.Close()
		return nil, fmt.Errorf("bootstrap etcd: %w", err)
	}
	defer c.lock()()
	for _, m := range c.machines {
		if m.startAPI(); m.install != nil {
			m.startKubelet()
			m.stage, m.etcdState = runtime.MachineStageRunning, serviceRunning
		}
	}
	c.stopWatch = o.Rack.Watch(c.powerChanged)
	return c, nil
}

// Close switches everything off, without a change to the rack.
func (c *Cluster) Close() {
	c.stopWatch()
	unlock := c.lock()
	c.closed = true
	for _, p := range c.ports {
		_ = p.listener.Close() // nothing is left to do about a listener that will not close
	}
	for _, m := range c.machines {
		m.endLife()
		m.stopAPI()
	}
	unlock()
	c.sequences.Wait()
}

func (c *Cluster) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

func (c *Cluster) named(name string) *machine {
	i := slices.IndexFunc(c.machines, func(m *machine) bool { return m.server.Name == name })
	if i < 0 {
		panic("talos: no machine is named " + name)
	}
	return c.machines[i]
}

// at returns the machine that has an address, or nil.
func (c *Cluster) at(address string) *machine {
	if i := slices.IndexFunc(c.machines, func(m *machine) bool { return slices.Contains(m.addresses(), address) }); i >= 0 {
		return c.machines[i]
	}
	return nil
}

// AddressMap maps each machine's address to the loopback address that reaches it.
func (c *Cluster) AddressMap() map[string]string {
	addresses := map[string]string{}
	for _, p := range c.ports {
		addresses[p.address] = p.listener.Addr().String()
	}
	return addresses
}

// Talosconfig returns a client's configuration with a role such as os:admin.
// Its endpoints are the named machines, or else those that began as control planes.
func (c *Cluster) Talosconfig(role string, endpoints ...string) []byte {
	config := []byte("context: " + c.Name + "\ncontexts:\n  " + c.Name + ":\n    endpoints:\n")
	for i, seed := range c.Machines {
		if slices.Contains(endpoints, c.machines[i].server.Name) || len(endpoints) == 0 && seed.Role == ControlPlane {
			config = fmt.Appendf(config, "      - %s\n", c.ports[i].listener.Addr())
		}
	}
	client := c.ca.Client(role)
	return fmt.Appendf(config, "    ca: %s\n    crt: %s\n    key: %s\n", encode(c.ca.CertificatePEM()), encode(client.CertificatePEM()), encode(client.KeyPEM()))
}

// MachineConfig returns a machine configuration that joins this cluster. The hostname may be empty.
func (c *Cluster) MachineConfig(role Role, hostname string) []byte {
	var key, naming string
	if role == ControlPlane {
		key = encode(c.ca.KeyPEM())
	}
	if hostname != "" {
		naming = "---\napiVersion: v1alpha1\nkind: HostnameConfig\nhostname: " + hostname + "\n"
	}
	return fmt.Appendf(nil, `version: v1alpha1
machine:
  type: %s
  token: %s
  ca:
    crt: %s
    key: %q
  install:
    disk: /dev/sda
cluster:
  id: %s
  clusterName: %s
  controlPlane:
    endpoint: https://kubernetes.sandbox.example:6443
%s`, role, c.token, encode(c.ca.CertificatePEM()), key, c.id, c.Name, naming)
}

// Token returns the secret with which machines join, for tests that it stays secret.
func (c *Cluster) Token() string { return c.token }

func encode(data []byte) string { return base64.StdEncoding.EncodeToString(data) }

func randomToken() string { return randomHex(3) + "." + randomHex(8) }

func randomHex(bytes int) string {
	data := make([]byte, bytes)
	_, _ = rand.Read(data) // never fails
	return fmt.Sprintf("%x", data)
}

func randomUUID() string {
	return randomHex(4) + "-" + randomHex(2) + "-" + randomHex(2) + "-" + randomHex(2) + "-" + randomHex(6)
}
