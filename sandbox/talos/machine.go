package talos

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"

	"github.com/slipway-dev/slipway/sandbox/etcd"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/pki"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

// The states of a service.
const (
	servicePreparing = "Preparing"
	serviceRunning   = "Running"
	serviceWaiting   = "Waiting"
	serviceFinished  = "Finished"
)

// installation is what the STATE partition holds.
type installation struct {
	nodeID, machineID string
	hostname          string
	role              Role
	// ca is the cluster's own, unless the machine belongs to another cluster.
	ca *pki.Pair
}

func newInstallation(hostname string, role Role, ca *pki.Pair) *installation {
	return &installation{nodeID: rand.Text(), machineID: randomHex(16), hostname: hostname, role: role, ca: ca}
}

func (i *installation) nodename() string {
	return strings.ReplaceAll(strings.ToLower(i.hostname), "_", "-")
}

// machine is one server that runs Talos. The cluster's lock guards it.
type machine struct {
	cluster *Cluster
	server  rack.Server
	address string
	faults  Faults
	traits  Traits
	// partitions are the labels of those on the system disk that hold data.
	partitions []string
	// install is nil in maintenance mode.
	install *installation
	on      bool
	// listedUntil is when discovery forgets a machine that fell silent.
	listedUntil time.Time
	resets      int
	// boots and installs count those since the start. next is an image that is installed, and has not been started.
	boots, installs int
	next            *image

	// life ends when the machine reboots or loses power. The rest belongs to one boot.
	life      context.Context
	endLife   context.CancelFunc
	bootID    string
	stage     runtime.MachineStage
	api       *api
	kubelet   string
	etcdState string
	// busy is true during a sequence that a reset cannot interrupt.
	busy       bool
	installing bool
	pulled     []string
	events     []*machineapi.Event
}

func (m *machine) host() etcd.Host {
	host := etcd.Host{Index: m.server.Index, Address: m.address}
	if m.install != nil {
		host.Name = m.install.hostname
	}
	return host
}

func (m *machine) inCluster() bool { return m.install != nil && m.install.ca == &m.cluster.ca }

func (m *machine) isControlPlane() bool { return m.install != nil && m.install.role == ControlPlane }

// renew ends whatever the machine was doing, and begins a new boot.
func (m *machine) renew() {
	if m.endLife != nil {
		m.endLife()
	}
	m.life, m.endLife = context.WithCancel(context.Background())
	m.bootID, m.stage, m.etcdState, m.busy, m.events = randomUUID(), runtime.MachineStageBooting, serviceWaiting, false, nil
	m.installing, m.pulled = false, nil
}

// sequence is a piece of work that takes time and ends with the machine's boot.
// It holds the cluster's lock, except in pause and outside.
type sequence struct {
	*machine
	ctx   context.Context
	actor string
}

func (m *machine) run(actor string, work func(sequence)) {
	if m.cluster.closed {
		return
	}
	s := sequence{m, m.life, actor}
	m.cluster.sequences.Go(func() {
		defer m.cluster.lock()()
		if s.ctx.Err() == nil {
			work(s)
		}
	})
}

// outside does slow work without the lock, and reports whether the sequence may go on.
func (s sequence) outside(work func()) bool {
	s.cluster.mu.Unlock()
	work()
	s.cluster.mu.Lock()
	return s.ctx.Err() == nil
}

// pause waits for a number of phases.
func (s sequence) pause(phases float64) bool {
	return s.outside(func() {
		select {
		case <-s.ctx.Done():
		case <-time.After(time.Duration(phases * float64(s.cluster.Phase))):
		}
	})
}

// outlast waits until a fault has been cleared.
func (s sequence) outlast(fault *bool) bool {
	for *fault {
		if !s.pause(0.5) {
			return false
		}
	}
	return true
}

func (c *Cluster) powerChanged(change rack.PowerChange) {
	defer c.lock()()
	i := slices.IndexFunc(c.machines, func(m *machine) bool { return m.server.Index == change.Index })
	if i < 0 || c.closed {
		return
	}
	m := c.machines[i]
	if m.on = change.On; m.on && !change.FromNetwork {
		m.reboot()
		return
	}
	c.Etcd.Kill(m.host())
	m.stopServices()
	m.renew()
}

func (m *machine) stopServices() {
	m.cluster.Etcd.Stop(m.host())
	m.stopKubelet()
	m.stopAPI()
}

func (m *machine) reboot() {
	m.stopServices()
	m.renew()
	m.boots++
	m.run("", sequence.boot)
}

func (s sequence) boot() {
	if !s.pause(1) || !s.outlast(&s.faults.NeverBoots) {
		return
	}
	if s.startInstalled(); s.faults.LosesConfig {
		s.install = nil
	}
	if disks := s.cluster.Rack.Server(s.server.Index).Disks; len(disks) == 0 || !disks[0].HasData {
		// With its system disk erased, the machine has nothing to boot.
		s.install, s.partitions = nil, nil
		s.cluster.Etcd.Wipe(s.host())
		return
	}
	if s.faults.LosesAddress && s.install == nil {
		return
	}
	if s.install != nil {
		s.provision()
	}
	if s.startAPI(); s.install == nil {
		return
	}
	if s.inCluster() && s.isControlPlane() && !s.faults.EtcdStaysDown && !s.startEtcd() {
		return
	}
	if s.inCluster() {
		s.startKubelet()
	}
	if !s.busy {
		s.stage = runtime.MachineStageRunning
	}
}

func (m *machine) startKubelet() {
	if m.faults.KubeletFails || m.busy {
		return
	}
	m.kubelet = m.install.nodename()
	m.cluster.Kubelets.StartKubelet(kube.Kubelet{
		Name: m.kubelet, Address: m.address, ControlPlane: m.isControlPlane(),
		MachineID: m.install.machineID, BootID: m.bootID, SystemUUID: m.uuid(), OS: "Talos (" + m.version() + ")",
	})
}

func (m *machine) stopKubelet() {
	if m.kubelet != "" {
		m.cluster.Kubelets.StopKubelet(m.kubelet)
		m.kubelet = ""
	}
}

func (m *machine) uuid() string { return m.cluster.Rack.Server(m.server.Index).UUID }

// etcdService is the state of the service. Talos keeps restarting an etcd that exits, which shows as Waiting.
func (m *machine) etcdService() string {
	if _, running := m.cluster.Etcd.State(m.host()); m.etcdState == serviceRunning && !running {
		return serviceWaiting
	}
	return m.etcdState
}
