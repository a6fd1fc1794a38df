// Package layout plans a machine's network and storage. It is pure: Resolve
// turns a layout and what was found into a target, and Diff turns what was
// found and a target into changes. An undo is a Diff towards what was found before.
//
// Everything is keyed by what a re-commission cannot change. MAAS's IDs are
// read afresh for each change, and never stored.
package layout

import (
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/api"
)

// Config is a machine's configuration, or the part of it that a plan touches.
type Config struct {
	Interfaces []Interface `json:"interfaces,omitempty"`
	Devices    []Device    `json:"devices,omitempty"`
	// Opaque is set when storage holds what only a named layout can make: bcache or VMFS.
	Opaque *Opaque `json:"opaque,omitempty"`

	// UEFI and Architecture decide how much of a disk is usable, and what it needs to boot.
	UEFI         bool   `json:"-"`
	Architecture string `json:"-"`
}

// Network is the config without its storage.
func (c Config) Network() Config { return Config{Interfaces: c.Interfaces} }

// Storage is the config without its network.
func (c Config) Storage() Config { return Config{Devices: c.Devices, Opaque: c.Opaque} }

// Opaque is a named layout that is compared by name only.
type Opaque struct {
	Name api.LayoutName `json:"name"`
	// Root is the key of the disk for /, if it is not the boot disk.
	Root     string `json:"root,omitempty"`
	RootSize int64  `json:"root_size,omitempty"`
	BootSize int64  `json:"boot_size,omitempty"`
}

// Kind is the type of an interface or a storage device, under MAAS's name for it.
type Kind string

// The kinds of interface, then of device. Both can be physical.
const (
	Physical Kind = "physical"
	Bond     Kind = "bond"
	Bridge   Kind = "bridge"
	Tagged   Kind = "vlan"

	RAID          Kind = "raid"
	VolumeGroup   Kind = "volume group"
	LogicalVolume Kind = "logical volume"
)

// The options that are not a bond's or bridge's parameters.
const (
	AcceptRA = "accept_ra"
	BondMAC  = "mac_address"
)

// Interface is a NIC, bond, VLAN interface or bridge.
type Interface struct {
	// Key is a NIC's MAC, the name of a bond or bridge, or PARENTKEY.VID.
	Key     string   `json:"key"`
	Kind    Kind     `json:"kind"`
	Parents []string `json:"parents,omitempty"`
	// VLAN is zero for an interface that is on none.
	VLAN     VLAN     `json:"vlan,omitzero"`
	Disabled bool     `json:"disabled,omitempty"`
	MTU      int      `json:"mtu,omitempty"`
	Tags     []string `json:"tags,omitempty"`
	// Options are accept_ra and those of a bond or bridge, under MAAS's names.
	// In a target an empty one is cleared, and a missing one is left as it is.
	Options map[string]string `json:"options,omitempty"`
	Links   []Link            `json:"links,omitempty"`

	ID   int    `json:"-"`
	Name string `json:"-"`
	PXE  bool   `json:"-"`
	// These are what the last commissioning saw. A speed is 0 if it is not known.
	Connected bool      `json:"-"`
	Speed     api.Speed `json:"-"`
	LinkSpeed api.Speed `json:"-"`
}

// VLAN is a network of the site.
type VLAN struct {
	ID     int `json:"id"`
	VID    int `json:"vid"`
	Fabric int `json:"fabric_id"`
	MTU    int `json:"mtu"`
	// Bare marks a fabric without subnets. Commissioning makes one up for each
	// NIC that it cannot place, and MAAS deletes it as soon as the NIC leaves.
	Bare bool `json:"bare,omitempty"`
}

// Link ties an interface to a subnet.
type Link struct {
	Mode     api.LinkMode `json:"mode"`
	Subnet   api.Subnet   `json:"subnet,omitempty"`
	SubnetID int          `json:"subnet_id,omitempty"`
	// IP is set for a static link only. In a target, none means any.
	IP      api.IP `json:"ip,omitempty"`
	Gateway bool   `json:"gateway,omitempty"`

	ID int `json:"-"`
}

// Device is a disk, RAID, volume group or logical volume.
type Device struct {
	// Key is DiskKey, RAIDKey, GroupKey or VolumeKey.
	Key  string `json:"key"`
	Kind Kind   `json:"kind"`
	// Name is the kernel's for a disk, and the user's for the others.
	Name string `json:"name"`
	Size int64  `json:"size"`
	// Rest is true in a target for a logical volume that takes what is left.
	Rest  bool          `json:"rest,omitempty"`
	Level api.RAIDLevel `json:"level,omitempty"`
	// Group is the key of a logical volume's volume group.
	Group      string      `json:"group,omitempty"`
	Boot       bool        `json:"boot,omitempty"`
	Tags       []string    `json:"tags,omitempty"`
	Content    Content     `json:"content,omitzero"`
	Partitions []Partition `json:"partitions,omitempty"`

	// ID is that of the block device, and GroupID that of the RAID or volume group.
	ID      int    `json:"-"`
	GroupID int    `json:"-"`
	Serial  string `json:"-"`
	Model   string `json:"-"`
	IDPath  string `json:"-"`
	// percent is a logical volume's share of its group, until Size is worked out.
	percent int
}

// Partition is a partition of a device.
type Partition struct {
	Size     int64   `json:"size"`
	Rest     bool    `json:"rest,omitempty"`
	Bootable bool    `json:"bootable,omitempty"`
	Content  Content `json:"content,omitzero"`

	ID int `json:"-"`
	// percent is its share of the device, until Size is worked out.
	percent int
}

// Content is a filesystem, or membership of a RAID or volume group, or nothing.
type Content struct {
	FSType  api.FSType `json:"fs_type,omitempty"`
	Label   string     `json:"label,omitempty"`
	Mount   string     `json:"mount,omitempty"`
	Options string     `json:"options,omitempty"`
	// PartOf is the key of the RAID or volume group.
	PartOf string `json:"member,omitempty"`
	Spare  bool   `json:"spare,omitempty"`
}

// DiskKey is a disk's serial, unless that is empty or repeated: then MAAS's ID, which holds until the next commissioning.
func DiskKey(serial string, unique bool, id int) string {
	if serial == "" || !unique {
		return fmt.Sprintf("disk #%d", id)
	}
	return "disk " + serial
}

// RAIDKey is the key of a RAID.
func RAIDKey(name string) string { return "RAID " + name }

// GroupKey is the key of a volume group.
func GroupKey(name string) string { return "volume group " + name }

// VolumeKey is the key of a logical volume.
func VolumeKey(group, name string) string { return "logical volume " + group + "/" + name }

// HasIdentity reports whether a disk can be found again after a re-commission.
func (d Device) HasIdentity() bool { return d.Key == DiskKey(d.Serial, true, 0) && d.Serial != "" }

// Site is what a layout is resolved against, beside the machine.
type Site struct {
	Subnets []Subnet
	VLANs   []VLAN
}

// Subnet is a subnet of the site.
type Subnet struct {
	ID      int        `json:"id"`
	Name    string     `json:"name"`
	CIDR    api.Subnet `json:"cidr"`
	Gateway api.IP     `json:"gateway_ip"`
	VLAN    VLAN       `json:"vlan"`
}

func (c *Config) findInterface(key string) *Interface {
	return find(c.Interfaces, func(i Interface) bool { return i.Key == key })
}

func (c *Config) findDevice(key string) *Device {
	return find(c.Devices, func(d Device) bool { return d.Key == key })
}

// Disks lists the physical disks.
func (c Config) Disks() []Device {
	return where(c.Devices, func(d Device) bool { return d.Kind == Physical })
}

// NICs lists the physical interfaces.
func (c Config) NICs() []Interface {
	return where(c.Interfaces, func(i Interface) bool { return i.Kind == Physical })
}

// clone copies all that Resolve edits in place.
func (c Config) clone() Config {
	c.Interfaces, c.Devices = slices.Clone(c.Interfaces), slices.Clone(c.Devices)
	for i := range c.Interfaces {
		c.Interfaces[i].Links = slices.Clone(c.Interfaces[i].Links)
	}
	for i := range c.Devices {
		c.Devices[i].Partitions = slices.Clone(c.Devices[i].Partitions)
	}
	return c
}

func find[T any](items []T, holds func(T) bool) *T {
	if i := slices.IndexFunc(items, holds); i >= 0 {
		return &items[i]
	}
	return nil
}

func where[T any](items []T, holds func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !holds(item) })
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// without returns the items of a that b lacks.
func without(a, b []string) []string {
	return where(a, func(item string) bool { return !slices.Contains(b, item) })
}

// union adds to a, in order, what only b has.
func union(a, b []string) []string {
	all := slices.Clone(a)
	for _, item := range b {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}
