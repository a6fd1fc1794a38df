package maas

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

// Machine is a deep copy of what MAAS holds about a machine. It has no times,
// events or stored power state, so it changes only when the machine is changed.
type Machine struct {
	SystemID, Hostname        string
	Status                    Status
	Description, Architecture string
	Domain, Zone, Pool        string
	Tags                      []string
	Owner, AgentName          string
	Locked                    bool

	PowerType string
	// Power holds the parameters that are not empty, with secrets and defaults.
	Power map[string]string
	// VMHost names the VM host that the machine is a guest of.
	VMHost string

	// Commissionings and Deployments count those started since it was seeded or created.
	Commissionings, Deployments int
	// Erases are those that finished, by the method really used.
	Erases []rack.Erasure
	// ReleaseScripts are those that ran on it, in order, whether or not MAAS kept their results.
	ReleaseScripts []string
	// CommissioningScripts are those of its latest commissioning.
	CommissioningScripts []string
	// UserData is decoded.
	OS, Series, Kernel, UserData string
	MinKernel                    string
	Ephemeral, HWSync            bool

	Interfaces []Interface
	// Disks holds the physical disks, RAID devices and logical volumes.
	Disks []Disk
	// Config is the same two lists in a form that compares across a re-commission or an undo.
	Config Config
}

// Config is a machine's configuration without IDs and kernel names, sorted by
// key. It leaves out what MAAS makes up by itself: link_up links, the addresses
// of auto links, and fabrics without a subnet.
type Config struct {
	Interfaces []Interface
	Disks      []Disk
}

// Interface is a NIC, bond, bridge or VLAN interface.
type Interface struct {
	// Key is a NIC's MAC, the name of a bond or bridge, or "PARENTKEY.VID".
	Key       string
	ID        int
	Name      string
	Type, MAC string
	Enabled   bool
	// Parents are keys.
	Parents []string
	// Fabric is empty without a VLAN.
	Fabric   string
	VID, MTU int
	Tags     []string
	// AcceptRA is nil until it is set.
	AcceptRA *bool
	Bond     BondParams
	Bridge   BridgeParams
	Links    []Link
}

// Link ties an interface to a subnet.
type Link struct {
	ID               int
	Mode, Subnet, IP string
	// DefaultGateway is true if it was chosen, not if MAAS falls back on it.
	DefaultGateway bool
}

// Disk is a block device.
type Disk struct {
	// Key is a physical disk's serial, or a virtual one's name.
	Key          string
	ID           int
	Name, IDPath string
	// Type is "physical", "lv" or a level such as "raid-1".
	Type, Model string
	Size        int64
	Boot        bool
	Tags        []string
	Filesystem  Filesystem
	Partitions  []Partition
}

// Partition is listed in its order on the disk.
type Partition struct {
	ID         int
	Size       int64
	Bootable   bool
	Tags       []string
	Filesystem Filesystem
}

// Filesystem is zero where there is none.
type Filesystem struct {
	// Type is "raid", "raid-spare" or "lvm-pv" for a member of the RAID or volume group Group.
	Type, Group                     string
	Label, MountPoint, MountOptions string
}

// Machine finds a machine by hostname, MAC or system ID.
func (s *Server) Machine(name string) (Machine, bool) {
	defer s.lock()()
	n := s.find(name)
	if n == nil || n.kind != machineNode {
		return Machine{}, false
	}
	return s.snapshot(n), true
}

// Machines returns every machine, oldest first.
func (s *Server) Machines() []Machine {
	defer s.lock()()
	return each(where(s.allNodes(), func(n *node) bool { return n.kind == machineNode }), s.snapshot)
}

// Deleted returns the machines that were deleted, each as it was at that moment.
func (s *Server) Deleted() []Machine {
	defer s.lock()()
	return slices.Clone(s.deleted)
}

// DestroyedVMs returns the hostnames of the VMs that went with their records.
func (s *Server) DestroyedVMs() []string {
	defer s.lock()()
	return slices.Clone(s.destroyed)
}

// Tags returns the names of the site's tags.
func (s *Server) Tags() []string {
	defer s.lock()()
	return sorted(s.tags)
}

// Interface returns the interface with that key, or the zero value.
func (m Machine) Interface(key string) Interface {
	return firstValue(m.Interfaces, func(i Interface) bool { return i.Key == key })
}

// Disk returns the first disk with that key, or the zero value.
func (m Machine) Disk(key string) Disk {
	return firstValue(m.Disks, func(d Disk) bool { return d.Key == key })
}

func firstValue[T any](in []T, pass func(T) bool) (found T) {
	if i := slices.IndexFunc(in, pass); i >= 0 {
		return in[i]
	}
	return found
}

func sorted(in []string) []string { return slices.Sorted(slices.Values(in)) }

func (s *Server) snapshot(n *node) Machine {
	m := Machine{
		SystemID: n.id, Hostname: n.hostname, Status: n.status, Description: n.description, Architecture: n.architecture,
		Domain: n.domain, Zone: n.zone, Pool: n.pool, Tags: sorted(n.tags), Owner: n.owner, AgentName: n.agent, Locked: n.locked,
		PowerType: n.powerType(), Power: n.powerParameters(), VMHost: n.vmHostName(),
		Commissionings: n.commissionings, Deployments: n.deployments, Erases: slices.Clone(n.erases),
		MinKernel: n.minKernel, Ephemeral: n.ephemeral, HWSync: n.hwSync,
		OS: n.os, Series: n.series, Kernel: n.kernel, UserData: n.userData, ReleaseScripts: slices.Clone(n.releaseScripts),
	}
	for _, set := range where(n.results, func(set *scriptSet) bool { return set.kind == CommissioningScript }) {
		m.CommissioningScripts = each(set.results, func(r *scriptResult) string { return r.name })
	}
	maps.DeleteFunc(m.Power, func(_, value string) bool { return value == "" })
	for _, i := range n.nics {
		m.Interfaces = append(m.Interfaces, n.snapshotNIC(i))
		m.Config.Interfaces = append(m.Config.Interfaces, n.snapshotNIC(i).portable(i.vlan))
	}
	for _, d := range n.disks {
		m.Disks = append(m.Disks, n.snapshotDisk(d))
		m.Config.Disks = append(m.Config.Disks, n.snapshotDisk(d).portable())
	}
	slices.SortFunc(m.Config.Interfaces, func(a, b Interface) int { return cmp.Compare(a.Key, b.Key) })
	slices.SortStableFunc(m.Config.Disks, func(a, b Disk) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Model, b.Model), cmp.Compare(a.Size, b.Size))
	})
	return m
}

func (n *node) nicKey(i *nic) string {
	switch i.kind {
	case physical:
		return i.mac
	case vlanType:
		return n.nicKey(n.parents(i)[0]) + "." + strconv.Itoa(cmp.Or(i.vlan, &vlan{}).vid)
	default:
		return i.name
	}
}

func (n *node) snapshotNIC(i *nic) Interface {
	out := Interface{
		Key: n.nicKey(i), ID: i.id, Name: i.name, Type: i.kind, MAC: i.mac, Enabled: i.enabled,
		Parents: sorted(each(n.parents(i), n.nicKey)), MTU: cmp.Or(i.params.MTU, defaultMTU), Tags: sorted(i.tags),
		AcceptRA: i.params.AcceptRA, Bond: *cmp.Or(i.params.BondParams, &BondParams{}), Bridge: *cmp.Or(i.params.BridgeParams, &BridgeParams{}),
	}
	if i.vlan != nil {
		out.Fabric, out.VID = i.vlan.fabricName(), i.vlan.vid
	}
	for _, l := range i.links {
		shown := Link{ID: l.id, Mode: l.mode, DefaultGateway: l.id == n.gateway4 || l.id == n.gateway6}
		if l.subnet != nil {
			shown.Subnet = l.subnet.cidr.String()
		}
		if l.ip.IsValid() {
			shown.IP = l.ip.String()
		}
		out.Links = append(out.Links, shown)
	}
	return out
}

func (i Interface) portable(v *vlan) Interface {
	// A child borrows the MAC of its oldest parent, which a re-commission can change.
	if i.ID, i.Name = 0, ""; i.Type != physical {
		i.MAC = ""
	}
	if v != nil && v.isBare() {
		i.Fabric = ""
	}
	i.Links = where(i.Links, func(l Link) bool { return l.Mode != modeLinkUp })
	for k := range i.Links {
		if i.Links[k].ID = 0; i.Links[k].Mode == modeAuto {
			i.Links[k].IP = ""
		}
	}
	slices.SortFunc(i.Links, func(a, b Link) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	return i
}

func (n *node) snapshotDisk(d *disk) Disk {
	out := Disk{
		Key: d.fullName(), ID: d.id, Name: d.fullName(), IDPath: d.idPath, Type: "lv", Model: d.model, Size: d.size,
		Boot: d == n.bootDisk(), Tags: sorted(d.tags), Filesystem: n.snapshotFS(volume{disk: d}),
	}
	if d.isPhysical() {
		out.Key, out.Type = d.serial, physical
	} else if !d.group.isLVM() {
		out.Type = d.group.kind
	}
	for _, p := range d.partitions {
		out.Partitions = append(out.Partitions, Partition{p.id, p.size, p.bootable, sorted(p.tags), n.snapshotFS(volume{d, p})})
	}
	return out
}

func (d Disk) portable() Disk {
	d.ID, d.Name, d.IDPath = 0, "", ""
	for k := range d.Partitions {
		d.Partitions[k].ID = 0
	}
	return d
}

func (n *node) snapshotFS(v volume) Filesystem {
	fs := n.fs(v)
	return Filesystem{fs.kind, cmp.Or(fs.group, &group{}).name, fs.label, fs.mount, fs.options}
}
