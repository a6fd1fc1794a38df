package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

const (
	mib int64 = 1 << 20
	// alignment is what MAAS rounds partitions and logical volumes down to.
	alignment = 4 * mib
	// superblock is what MAAS takes off a RAID.
	superblock int64 = 128 << 10
	// slack is how far "the rest" may be from slipway's own sum, since MAAS's overheads vary by release.
	slack = 4 * alignment

	efiMount = "/boot/efi"
	// swapMount is how MAAS says that swap is switched on.
	swapMount = "none"
)

func align(size int64) int64 { return size / alignment * alignment }

// volume is a whole device, or with a partition from 1 up, that partition.
type volume struct {
	device    *Device
	partition int
}

func (v volume) content() *Content {
	if v.partition > 0 {
		return &v.device.Partitions[v.partition-1].Content
	}
	return &v.device.Content
}

func (v volume) size() int64 {
	if v.partition > 0 {
		return v.device.Partitions[v.partition-1].Size
	}
	return v.device.Size
}

func (v volume) String() string {
	if v.partition > 0 {
		return fmt.Sprintf("%s partition %d", v.device.Key, v.partition)
	}
	return v.device.Key
}

func (d *Device) volumes() []volume {
	volumes := make([]volume, len(d.Partitions)+1)
	for i := range volumes {
		volumes[i] = volume{d, i}
	}
	return volumes
}

func (c *Config) volumes() []volume {
	var all []volume
	for i := range c.Devices {
		all = append(all, c.Devices[i].volumes()...)
	}
	return all
}

// members lists what a RAID or volume group is made of, spares included.
func (c *Config) members(key string) []volume {
	return where(c.volumes(), func(v volume) bool { return v.content().PartOf == key })
}

// ties lists its key, and the keys of whatever a change to it can affect.
func (d Device) ties() []string {
	ties := []string{d.Key}
	for _, v := range d.volumes() {
		ties = append(ties, v.content().PartOf)
	}
	return where(append(ties, d.Group), func(key string) bool { return key != "" })
}

// under lists the keys of the devices that one stands on.
func (c *Config) under(d Device) []string {
	var keys []string
	if d.Group != "" {
		keys = append(keys, d.Group)
	}
	for _, member := range c.members(d.Key) {
		keys = append(keys, member.device.Key)
	}
	return keys
}

// sortDevices puts each device after those that it stands on, and reports whether that could be done.
func sortDevices(c *Config) bool {
	waiting := slices.Clone(c.Devices)
	// A volume that takes the rest must be made after its siblings.
	slices.SortStableFunc(waiting, func(a, b Device) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), compareBools(a.Rest, b.Rest), cmp.Compare(a.Key, b.Key))
	})
	var sorted []Device
	var placed []string
	for len(waiting) > 0 {
		i := slices.IndexFunc(waiting, func(d Device) bool { return len(without(c.under(d), placed)) == 0 })
		if i < 0 {
			return false
		}
		sorted, placed = append(sorted, waiting[i]), append(placed, waiting[i].Key)
		waiting = slices.Delete(waiting, i, i+1)
	}
	c.Devices = sorted
	return true
}

func compareBools(a, b bool) int {
	return slices.Index([]bool{false, true}, a) - slices.Index([]bool{false, true}, b)
}

// tableSize is the room that a partition table takes, with what the boot loader needs beside it.
func (c *Config) tableSize() int64 {
	switch {
	case strings.HasPrefix(c.Architecture, "ppc64el"):
		return 13 * mib
	case strings.HasPrefix(c.Architecture, "amd64") && !c.UEFI:
		return 6 * mib
	default:
		return 5 * mib
	}
}

// groupSize is the size that MAAS gives a RAID or volume group.
func (c *Config) groupSize(group Device) int64 {
	members := c.members(group.Key)
	var total, active int64
	smallest := members[0].size()
	for _, member := range members {
		total, smallest = total+member.size(), min(smallest, member.size())
		if !member.content().Spare {
			active++
		}
	}
	switch group.Level {
	case "":
		return align(total) - int64(len(members))*alignment
	case "0":
		return total - active*superblock
	case "5":
		return smallest*(active-1) - superblock
	case "6":
		return smallest*(active-2) - superblock
	case "10":
		return smallest*active/2 - superblock
	default:
		return smallest - superblock
	}
}

// sameSize compares a size that was found with a wanted one.
func sameSize(found, wanted int64, rest bool) bool {
	return found == wanted || rest && max(found-wanted, wanted-found) <= slack
}

func human(size int64) string {
	switch {
	case size >= 1e12:
		return fmt.Sprintf("%.2f TB", float64(size)/1e12)
	case size >= 1e9:
		return fmt.Sprintf("%.1f GB", float64(size)/1e9)
	default:
		return fmt.Sprintf("%.0f MB", float64(size)/1e6)
	}
}

func (c Content) String() string {
	words := string(c.FSType)
	if c.Label != "" {
		words += fmt.Sprintf(" %q", c.Label)
	}
	if c.Mount != "" && c.Mount != swapMount {
		words += " at " + c.Mount
	}
	return words
}

func (c Config) describeDisks() string {
	var disks []string
	for _, d := range c.Disks() {
		facts := append([]string{d.Name, d.Model, human(d.Size), d.IDPath}, d.Tags...)
		if d.Boot {
			facts = append(facts, "boot")
		}
		facts = where(facts, func(fact string) bool { return fact != "" })
		disks = append(disks, fmt.Sprintf("\n  serial %s: %s", cmp.Or(d.Serial, "(none)"), strings.Join(facts, ", ")))
	}
	return "The machine's disks:" + cmp.Or(strings.Join(disks, ""), " none, as before any commissioning")
}

// checkBootable catches what MAAS would deploy without a word, and the firmware then not boot.
func checkBootable(c Config) error {
	boot := find(c.Devices, func(d Device) bool { return d.Boot })
	if !c.UEFI || c.Opaque != nil || boot == nil || len(boot.Partitions) == 0 && !c.mounts("/") {
		return nil
	}
	if slices.ContainsFunc(boot.Partitions, func(p Partition) bool {
		return p.Content.Mount == efiMount && (p.Content.FSType == "fat32" || p.Content.FSType == "vfat")
	}) {
		return nil
	}
	return errUnfit("layout.disks", "the machine boots by UEFI, but its boot disk (%s) would have no EFI partition", boot.Key).
		WithHint("make its first partition {size: 512MiB, fs_type: fat32, mount_point: /boot/efi, bootable: true}")
}

func (c *Config) mounts(path string) bool {
	return slices.ContainsFunc(c.volumes(), func(v volume) bool { return v.content().Mount == path })
}

// CheckDeployable says what MAAS would refuse a deployment for, before the machine is allocated.
func CheckDeployable(c Config, inMemory bool) error {
	linked := slices.ContainsFunc(c.Interfaces, func(i Interface) bool {
		return slices.ContainsFunc(i.Links, func(l Link) bool { return l.Mode != api.LinkUp })
	})
	switch {
	case !linked:
		return errUnfit("deploy", "no interface has a link with an address").WithHint("give one a static, auto or dhcp link in `layout`")
	case inMemory:
		return nil
	case c.Opaque == nil && !c.mounts("/"):
		return errUnfit("deploy", "no filesystem is mounted at /").WithHint("add one to `layout`, or set its storage_layout to flat")
	default:
		return checkBootable(c)
	}
}
