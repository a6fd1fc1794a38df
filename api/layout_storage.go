package api

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Use is what a disk, partition, RAID or logical volume holds: a filesystem, or its part in a RAID or volume group.
type Use struct {
	FSType       FSType `json:"fs_type,omitempty"`
	Label        string `json:"label,omitempty"`
	MountPoint   string `json:"mount_point,omitempty"`
	MountOptions string `json:"mount_options,omitempty"`
	RAID         string `json:"raid,omitempty" jsonschema:"The RAID that it is a member of."`
	Spare        bool   `json:"spare,omitempty" jsonschema:"It is a spare of that RAID."`
	VolumeGroup  string `json:"volume_group,omitempty" jsonschema:"The volume group that it is a physical volume of."`
}

// Disk is a physical disk, or several with match.all, match.rest or match.count.
type Disk struct {
	Match      DiskMatch   `json:"match"`
	Boot       *bool       `json:"boot,omitempty" jsonschema:"true makes it the boot disk; false demands that another is."`
	Tags       []string    `json:"tags,omitempty" jsonschema:"Tags to add beside MAAS's own."`
	Partitions []Partition `json:"partitions,omitzero" jsonschema:"All of its partitions, in order; [] for none. Without this field or a use, the disk's content is left as it is."`
	Use
}

// Boots reports whether the entry makes its disk the boot disk.
func (d Disk) Boots() bool { return d.Boot != nil && *d.Boot }

// DiskMatch picks disks. Every field that is set must hold.
type DiskMatch struct {
	Serial   string   `json:"serial,omitempty"`
	IDPath   string   `json:"id_path,omitempty"`
	Model    string   `json:"model,omitempty"`
	MinSize  Size     `json:"min_size,omitempty"`
	MaxSize  Size     `json:"max_size,omitempty"`
	Tags     []string `json:"tags,omitempty" jsonschema:"Tags that it has, such as ssd or rotary."`
	Boot     *bool    `json:"boot,omitempty" jsonschema:"true for MAAS's present boot disk, false for the others."`
	Smallest bool     `json:"smallest,omitempty" jsonschema:"The smallest of those that match otherwise."`
	Largest  bool     `json:"largest,omitempty" jsonschema:"The largest of those that match otherwise."`
	All      bool     `json:"all,omitempty" jsonschema:"Every disk that matches, where otherwise exactly one must."`
	Count    int      `json:"count,omitempty" nonzero:"write 1 or more" jsonschema:"The first N of those that match otherwise, in the order of their serials. With smallest or largest, the N smallest or largest."`
	Rest     bool     `json:"rest,omitempty" jsonschema:"The disks that match and that no other entry picks."`
}

// picksSeveral reports whether the match can pick more than one disk.
func (m DiskMatch) picksSeveral() bool { return m.All || m.Count > 1 || m.Rest && m.Count == 0 }

// Partition is a partition of a disk or RAID.
type Partition struct {
	Size     Size `json:"size,omitempty" jsonschema:"A size or a percentage, rounded down to 4MiB. The last may be rest or 100%, which is also what no size means."`
	Bootable bool `json:"bootable,omitempty"`
	Use
}

// RAID is a software RAID. Its members name it in their raid field.
type RAID struct {
	Name       string      `json:"name"`
	Level      RAIDLevel   `json:"level"`
	Partitions []Partition `json:"partitions,omitempty"`
	Use
}

// VolumeGroup is an LVM volume group. Its members name it in their volume_group field.
type VolumeGroup struct {
	Name    string          `json:"name"`
	Volumes []LogicalVolume `json:"volumes,omitempty"`
}

// LogicalVolume is a volume in a volume group.
type LogicalVolume struct {
	Name string `json:"name"`
	Size Size   `json:"size,omitempty" jsonschema:"A size or a percentage, rounded down to 4MiB. The last may be rest or 100%, which is also what no size means."`
	Use
}

// StorageLayout is one of MAAS's named layouts. It may be written as just its name.
type StorageLayout struct {
	Name       LayoutName `json:"name"`
	RootDevice *DiskMatch `json:"root_device,omitempty" jsonschema:"The disk for /, if not the boot disk."`
	RootSize   Size       `json:"root_size,omitempty"`
	BootSize   Size       `json:"boot_size,omitempty" jsonschema:"The size of a separate /boot."`
}

// SetShorthand takes the name.
func (s *StorageLayout) SetShorthand(name string) error {
	if s.Name = LayoutName(strings.ToLower(name)); !slices.Contains(s.Name.Values(), string(s.Name)) {
		return fmt.Errorf("%q is not known; choose from %s", name, strings.Join(s.Name.Values(), ", "))
	}
	return nil
}

// LayoutName is the name of one of MAAS's storage layouts.
type LayoutName string

// The named layouts.
const (
	LayoutFlat   LayoutName = "flat"
	LayoutLVM    LayoutName = "lvm"
	LayoutBlank  LayoutName = "blank"
	LayoutBcache LayoutName = "bcache"
	LayoutVMFS6  LayoutName = "vmfs6"
	LayoutVMFS7  LayoutName = "vmfs7"
)

// Values lists the named layouts.
func (LayoutName) Values() []string {
	return []string{"flat", "lvm", "blank", "bcache", "vmfs6", "vmfs7"}
}

// IsOpaque reports whether the layout is made of things that a Layout cannot spell out.
func (n LayoutName) IsOpaque() bool { return n == LayoutBcache || n == LayoutVMFS6 || n == LayoutVMFS7 }

// FSType is a type of filesystem.
type FSType string

// Swap is the one type that has no mount point.
const Swap FSType = "swap"

// Values lists the types that MAAS can make.
func (FSType) Values() []string {
	return []string{"ext2", "ext4", "xfs", "fat32", "vfat", "btrfs", "zfsroot", "swap"}
}

// RAIDLevel is a RAID's level, as a number. MAAS's "raid-1" is read too.
type RAIDLevel string

// UnmarshalText reads 1, raid1, raid-1 and the like.
func (l *RAIDLevel) UnmarshalText(text []byte) error {
	*l = RAIDLevel(strings.TrimLeft(strings.TrimPrefix(strings.ToLower(string(text)), "raid"), "-_ "))
	if l.LeastMembers() == 0 {
		return fmt.Errorf("%q is not a RAID level; choose from 0, 1, 5, 6, 10", text)
	}
	return nil
}

// LeastMembers is how many members a RAID of the level needs, spares apart.
func (l RAIDLevel) LeastMembers() int {
	return map[RAIDLevel]int{"0": 2, "1": 2, "5": 3, "6": 4, "10": 3}[l]
}

// storageCheck is what the storage entries of a layout are checked against.
type storageCheck struct {
	*Problems
	raids, groups []string
	mounted       names
}

func (l *Layout) validateStorage(problems *Problems) {
	c := storageCheck{Problems: problems, mounted: names{}}
	for _, raid := range l.RAIDs {
		c.raids = append(c.raids, raid.Name)
	}
	for _, group := range l.VolumeGroups {
		c.groups = append(c.groups, group.Name)
	}
	l.validateNamed(c)
	for i, disk := range l.Disks {
		field := item("disks", i)
		c.match(field+".match", disk.Match)
		c.device(field, disk.Use, disk.Partitions)
		validateDeviceTags(field+".tags", disk.Tags, problems)
		if disk.Boots() && slices.ContainsFunc(l.Disks[:i], Disk.Boots) {
			c.Addf(field+".boot", "can be set for one disk only")
		} else if disk.Boots() && disk.Match.picksSeveral() {
			c.Addf(field+".boot", "can be set for one disk only; give that disk an entry of its own, such as with count: 1")
		}
	}
	// MAAS wants every virtual device's name to be unique on the machine.
	devices, groups := names{}, names{}
	for i, raid := range l.RAIDs {
		field := item("raids", i)
		devices.claim(field+".name", raid.Name, problems)
		if c.device(field, raid.Use, raid.Partitions); raid.Level == "" {
			c.Addf(field+".level", "is required; choose from 0, 1, 5, 6, 10")
		}
	}
	for i, group := range l.VolumeGroups {
		groups.claim(item("volume_groups", i)+".name", group.Name, problems)
		for k, volume := range group.Volumes {
			field := fmt.Sprintf("%s.volumes[%d]", item("volume_groups", i), k)
			devices.claim(field+".name", volume.Name, problems)
			c.size(field+".size", volume.Size, k == len(group.Volumes)-1)
			c.use(field, volume.Use)
		}
	}
}

func (l *Layout) validateNamed(c storageCheck) {
	named := l.StorageLayout
	if named == nil {
		return
	}
	const field = "layout.storage_layout"
	if named.Name == "" {
		c.Addf(field+".name", "is required; choose from %s", strings.Join(named.Name.Values(), ", "))
	}
	if named.RootDevice != nil {
		c.match(field+".root_device", *named.RootDevice)
		if named.RootDevice.Rest || named.RootDevice.Count > 1 {
			c.Addf(field+".root_device", "is one disk, so it cannot have rest, or a count above 1")
		}
	}
	if named.BootSize < 0 {
		c.Addf(field+".boot_size", "cannot be rest or a percentage; write a size such as 1GiB")
	}
	if named.RootSize.Percent() > 0 && named.Name.IsOpaque() {
		c.Addf(field+".root_size", "cannot be a percentage for %s; write a size such as 100GB", named.Name)
	}
	if named.Name == LayoutBlank && *named != (StorageLayout{Name: LayoutBlank}) {
		c.Addf(field, "blank takes no options")
	}
	spelt := slices.ContainsFunc(l.Disks, func(d Disk) bool { return d.Partitions != nil || d.Use != Use{} })
	if named.Name.IsOpaque() && (spelt || len(l.RAIDs)+len(l.VolumeGroups) > 0) {
		c.Addf(field, "MAAS builds the %s layout itself, so disks may set only boot and tags", named.Name)
	}
}

func (c storageCheck) match(field string, m DiskMatch) {
	switch {
	case m.Serial+m.IDPath+m.Model == "" && m.MinSize == 0 && m.MaxSize == 0 && len(m.Tags) == 0 && m.Boot == nil && !m.Smallest && !m.Largest && !m.All && !m.Rest && m.Count == 0:
		c.Addf(field, "needs one of serial, id_path, model, min_size, max_size, tags, boot, smallest, largest, count, rest or all")
	case m.Count < 0:
		c.Addf(field+".count", "must be 1 or more")
	case m.Count > 0 && m.All:
		c.Addf(field, "cannot have both count and all")
	case m.Smallest && m.Largest:
		c.Addf(field, "cannot have both smallest and largest")
	case m.MinSize < 0 || m.MaxSize < 0 || m.MaxSize != 0 && m.MinSize > m.MaxSize:
		c.Addf(field, "min_size and max_size must be sizes, the first no larger than the second")
	}
}

func (c storageCheck) device(field string, use Use, partitions []Partition) {
	if c.use(field, use); use != (Use{}) && len(partitions) > 0 {
		c.Addf(field+".partitions", "cannot be combined with using the whole device; move fs_type, raid or volume_group into a partition")
	}
	for i, partition := range partitions {
		at := fmt.Sprintf("%s.partitions[%d]", field, i)
		c.size(at+".size", partition.Size, i == len(partitions)-1)
		c.use(at, partition.Use)
	}
}

func (c storageCheck) size(field string, size Size, last bool) {
	switch {
	case size == Rest && !last:
		c.Addf(field, "must be a size or a smaller percentage, since only the last entry can take the rest")
	case size == 0 && !last:
		c.Addf(field, "is required, since only the last entry can take the rest")
	case size > 0 && size < 4<<20:
		c.Addf(field, "must be 4MiB or more")
	}
}

func (c storageCheck) use(field string, u Use) {
	roles := slices.DeleteFunc([]string{string(u.FSType), u.RAID, u.VolumeGroup}, func(role string) bool { return role == "" })
	switch {
	case len(roles) > 1:
		c.Addf(field, "can have only one of fs_type, raid and volume_group")
	case u.FSType == "" && u.Label+u.MountPoint+u.MountOptions != "":
		c.Addf(field+".fs_type", "is required with label, mount_point or mount_options")
	case u.Spare && u.RAID == "":
		c.Addf(field+".spare", "needs raid")
	case u.RAID != "" && !slices.Contains(c.raids, u.RAID):
		c.Addf(field+".raid", "%q is not in layout.raids; add it there", u.RAID)
	case u.VolumeGroup != "" && !slices.Contains(c.groups, u.VolumeGroup):
		c.Addf(field+".volume_group", "%q is not in layout.volume_groups; add it there", u.VolumeGroup)
	case u.FSType == Swap && u.MountPoint != "" && u.MountPoint != "none":
		c.Addf(field+".mount_point", "is not for swap; remove it")
	case u.FSType == Swap:
	case u.MountPoint == "" && u.MountOptions != "":
		c.Addf(field+".mount_options", "needs mount_point")
	case u.MountPoint != "" && !path.IsAbs(u.MountPoint):
		c.Addf(field+".mount_point", "%q must start with /", u.MountPoint)
	case u.MountPoint != "" && c.mounted[path.Clean(u.MountPoint)]:
		c.Addf(field+".mount_point", "%s is used twice", u.MountPoint)
	case u.MountPoint != "":
		c.mounted[path.Clean(u.MountPoint)] = true
	}
}
