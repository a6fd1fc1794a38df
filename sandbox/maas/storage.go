package maas

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	mib int64 = 1 << 20
	// alignment is what sizes are rounded down to, and the smallest size.
	alignment   = 4 * mib
	minBootSize = 512 * mib
)

func align(size int64) int64 { return size / alignment * alignment }

// filesystem is absent when it has no type. That of a RAID member or a physical
// volume belongs to a group.
type filesystem struct {
	id                          int
	kind, label, mount, options string
	group                       *group
	// A form stores an empty label or no options as "", and a layout as null.
	formattedByForm, mountedByForm bool
}

// content is what a disk or a partition holds.
type content struct {
	planned filesystem
	// leased is the copy that changes between allocation and release.
	leased filesystem
	tags   []string
}

// disk is a block device: a physical one, a RAID or a logical volume.
type disk struct {
	content
	id                          int
	name, model, serial, idPath string
	size, blockSize             int64
	partitions                  []*partition
	// group is what a virtual device is made of.
	group *group
}

type partition struct {
	content
	id       int
	size     int64
	bootable bool
}

func (d *disk) clone() *disk {
	c := *d
	c.partitions = each(d.partitions, func(p *partition) *partition { return new(*p) })
	return &c
}

func (d *disk) isPhysical() bool { return d.group == nil }

// fullName puts the volume group's name before a logical volume's.
func (d *disk) fullName() string {
	if d.group != nil && d.group.isLVM() {
		return d.group.name + "-" + d.name
	}
	return d.name
}

// volume is a whole disk, or one of its partitions.
type volume struct {
	disk *disk
	part *partition
}

func (v volume) contents() *content {
	if v.part != nil {
		return &v.part.content
	}
	return &v.disk.content
}

func (v volume) size() int64 {
	if v.part != nil {
		return v.part.size
	}
	return v.disk.size
}

func (v volume) noun() string {
	if v.part != nil {
		return "partition"
	}
	return "block device"
}

func (n *node) volumes() (all []volume) {
	for _, d := range n.disks {
		all = append(all, volume{disk: d})
		for _, p := range d.partitions {
			all = append(all, volume{d, p})
		}
	}
	return all
}

// volumeName leaves partition 1 of a physical disk to GRUB without UEFI.
func (n *node) volumeName(v volume) string {
	if v.part == nil {
		return v.disk.fullName()
	}
	number := slices.Index(v.disk.partitions, v.part) + 1
	if !n.isUEFI() && v.disk.isPhysical() {
		number++
	}
	return fmt.Sprintf("%s-part%d", v.disk.fullName(), number)
}

// fs returns the filesystem that counts in the machine's present status.
func (n *node) fs(v volume) *filesystem {
	c := v.contents()
	if n.leased && c.planned.group == nil {
		return &c.leased
	}
	return &c.planned
}

func (n *node) isMounted(path string) bool {
	return slices.ContainsFunc(n.volumes(), func(v volume) bool { return n.fs(v).mount == path })
}

func (n *node) diskByRef(ref string) *disk {
	return first(n.disks, func(d *disk) bool { return isRef(ref, d.id, d.fullName()) })
}

func (n *node) bootDisk() *disk {
	return cmp.Or(
		first(n.disks, func(d *disk) bool { return d.id == n.bootDiskID }),
		first(n.disks, func(d *disk) bool { return d.isPhysical() && d.size >= minBootSize }),
	)
}

// partitioned is the room that the table and the partitions take.
func (n *node) partitioned(d *disk) int64 {
	used := 5 * mib
	// MAAS keeps room for GRUB unless it has seen the machine boot by UEFI.
	if n.bootMethod != "uefi" {
		used += mib
	}
	for _, p := range d.partitions {
		used += p.size
	}
	return used
}

func (n *node) room(d *disk) int64 { return max(0, align(d.size-n.partitioned(d))) }

// addPartition appends; a size of 0 takes the rest.
func (s *Server) addPartition(n *node, d *disk, size int64, bootable bool) (volume, error) {
	if d.group != nil && d.group.isLVM() {
		return volume{}, invalid("block_device", "Cannot create a partition table on a logical volume.")
	}
	size = align(cmp.Or(size, n.room(d)))
	switch {
	case size < alignment:
		return volume{}, invalid("size", "Ensure this value is greater than or equal to %d.", alignment)
	case size > n.room(d):
		return volume{}, invalid("size", "Partition cannot be saved; not enough free space on the block device.")
	}
	p := &partition{id: s.nextID(), size: size, bootable: bootable}
	d.partitions = append(d.partitions, p)
	return volume{d, p}, nil
}

func (n *node) clearStorage() {
	n.disks, n.groups = where(n.disks, (*disk).isPhysical), nil
	for _, d := range n.disks {
		d.partitions, d.planned, d.leased = nil, filesystem{}, filesystem{}
	}
}

// removeDisk also removes a RAID with its device, and groups left with no member.
func (n *node) removeDisk(d *disk) {
	n.disks = where(n.disks, func(other *disk) bool { return other != d })
	for _, g := range n.groups {
		if g == d.group && g.isRAID() || len(n.members(g)) == 0 {
			n.removeGroup(g)
		}
	}
}
