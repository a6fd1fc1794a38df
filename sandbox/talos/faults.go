package talos

import (
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"

	"github.com/slipway-dev/slipway/sandbox/etcd"
	"github.com/slipway-dev/slipway/sandbox/pki"
)

// Faults are the ways in which a machine misbehaves.
type Faults struct {
	// IgnoredResets is how many resets are accepted and never run, as during an upgrade.
	IgnoredResets int
	// WipeFails brings the machine back from a reset as it was.
	WipeFails bool
	// Unwipeable is a partition's label or a disk's device. A reset wipes the other partitions, fails, and reboots.
	Unwipeable string
	// DisksUnprobed keeps Talos from reading what is on the disks, as early in a boot.
	DisksUnprobed bool
	// LosesAddress makes a wiped machine unreachable, as when its address was static.
	LosesAddress bool
	// Reconfigures makes a wiped machine fetch its configuration again, from a source that nothing shows beforehand.
	Reconfigures bool
	// Firewalled lets the machine be reached only through a control plane.
	Firewalled bool
	// ShortSnapshots is how many etcd snapshots end early, without an error.
	ShortSnapshots int
	// NeverPromoted keeps a joining control plane a learner.
	NeverPromoted bool
	// KubeletFails keeps the kubelet from starting.
	KubeletFails bool
	// EtcdStaysDown keeps etcd from starting with a boot.
	EtcdStaysDown bool
	// IgnoredReboots is how many reboots are accepted and never run.
	IgnoredReboots int
	// UnmountHangs holds a shutdown, and NeverBoots the firmware, until the fault is cleared.
	UnmountHangs, NeverBoots bool
	// LosesConfig brings the machine back in maintenance mode, with nothing wiped.
	LosesConfig bool
	// ImageMissing fails each pull, and InstallerFails each installer, before it has written anything.
	ImageMissing, InstallerFails bool
	// BootsOldImage has the firmware start the old entry after an upgrade. With KeepsSchematic only the version changes.
	BootsOldImage, KeepsSchematic bool
}

// SetFaults replaces a machine's faults.
func (c *Cluster) SetFaults(name string, faults Faults) {
	defer c.lock()()
	c.named(name).faults = faults
}

// Machine is a machine as it is at one moment.
type Machine struct {
	Name, Address string
	On            bool
	// Role is Unconfigured once STATE is wiped.
	Role Role
	// NodeID names the installation, and MachineID is what its kubelet reports.
	NodeID, MachineID string
	// Maintenance and Running say how the machine answers, if it does.
	Maintenance, Running bool
	// Resets counts the resets that began.
	Resets int
	// Boots and Installs count those since the start.
	Boots, Installs int
	BootID          string
	// Partitions are the labels of those on the system disk that hold data.
	Partitions         []string
	Version, Schematic string
	Etcd               etcd.Host
}

// Machine describes a machine.
func (c *Cluster) Machine(name string) Machine {
	defer c.lock()()
	m := c.named(name)
	described := Machine{
		Name: name, Address: m.address, On: m.on, Resets: m.resets, Etcd: m.host(), Partitions: slices.Clone(m.partitions), Version: m.version(),
		Schematic: m.traits.Schematic, Boots: m.boots, Installs: m.installs, BootID: m.bootID,
		Maintenance: m.api != nil && m.stage == runtime.MachineStageMaintenance, Running: m.api != nil && m.stage == runtime.MachineStageRunning,
	}
	if m.install != nil {
		described.Role, described.NodeID, described.MachineID = m.install.role, m.install.nodeID, m.install.machineID
	}
	return described
}

// Names lists the machines, without the spares.
func (c *Cluster) Names() []string { return c.names(false) }

// Spares lists those.
func (c *Cluster) Spares() []string { return c.names(true) }

func (c *Cluster) names(spares bool) (names []string) {
	for i, m := range c.machines {
		if c.Machines[i].Spare == spares {
			names = append(names, m.server.Name)
		}
	}
	return names
}

// Mishaps lists the calls that would have damaged a machine's system.
func (c *Cluster) Mishaps() []string {
	defer c.lock()()
	return slices.Clone(c.mishaps)
}

// PowerOff cuts a machine's power, and returns once it is dead.
func (c *Cluster) PowerOff(name string) {
	for c.Rack.PowerOff(c.named(name).server.Index); c.Machine(name).On; {
		time.Sleep(time.Millisecond)
	}
}

// Hang stops everything on a machine but leaves its power on, as a kernel panic does.
func (c *Cluster) Hang(name string) {
	defer c.lock()()
	m := c.named(name)
	c.Etcd.Kill(m.host())
	m.stopServices()
	m.renew()
}

// PowerOn presses a machine's button.
func (c *Cluster) PowerOn(name string) { c.Rack.PowerOn(c.named(name).server.Index) }

// Reboot restarts a machine at once.
func (c *Cluster) Reboot(name string) {
	defer c.lock()()
	m := c.named(name)
	c.Etcd.Kill(m.host())
	m.reboot()
}

// Wipe is a reset by hand that is not graceful: the machine's member and its Node stay. It returns once the machine is in maintenance mode.
func (c *Cluster) Wipe(name string) {
	unlock := c.lock()
	m := c.named(name)
	c.Etcd.Kill(m.host())
	c.Etcd.Wipe(m.host())
	if m.install, m.partitions = nil, nil; m.on {
		m.reboot()
	}
	unlock()
	for c.PowerOn(name); !c.Machine(name).Maintenance; {
		time.Sleep(time.Millisecond)
	}
}

// Configure is a config applied by hand to a machine in maintenance mode.
func (c *Cluster) Configure(name string, role Role, hostname string) {
	defer c.lock()()
	m := c.named(name)
	m.install = newInstallation(hostname, role, &c.ca)
	m.reboot()
}

// FreezeEtcd makes a control plane's etcd hang, or lets it go on.
func (c *Cluster) FreezeEtcd(name string, frozen bool) { c.Etcd.Freeze(c.Machine(name).Etcd, frozen) }

// SwapAddresses gives each of two machines the other's address, as a DHCP server might. Kubernetes is not told.
func (c *Cluster) SwapAddresses(first, second string) {
	defer c.lock()()
	a, b := c.named(first), c.named(second)
	a.address, b.address = b.address, a.address
	a.restartAPI()
	b.restartAPI()
}

// JoinAnotherCluster makes a machine a worker of a cluster with another CA.
func (c *Cluster) JoinAnotherCluster(name string) {
	defer c.lock()()
	m := c.named(name)
	m.stopKubelet()
	m.install, m.stage = newInstallation(name, Worker, new(pki.NewCA("talos"))), runtime.MachineStageRunning
	m.restartAPI()
}

func (m *machine) restartAPI() {
	if m.api != nil {
		m.stopAPI()
		m.startAPI()
	}
}

// DisableDiscovery empties the list of cluster members, as some clusters have it.
func (c *Cluster) DisableDiscovery() {
	defer c.lock()()
	c.noDiscovery = true
}
