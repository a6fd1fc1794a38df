package layout

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/slipway-dev/slipway/api"
)

type storageResolver struct {
	*resolver
	// fields says which entry of the layout decides a device's content.
	fields map[string]string
	// root is the key of the named layout's root_device, if it has one.
	root string
}

func (r *resolver) storage(wanted *api.Layout) error {
	s := &storageResolver{resolver: r, fields: map[string]string{}}
	keys, err := s.pickDisks(wanted.Disks, wanted.StorageLayout)
	if err != nil {
		return err
	}
	if wanted.StorageLayout != nil {
		if err := s.named(*wanted.StorageLayout); err != nil {
			return err
		}
	}
	for i, disk := range wanted.Disks {
		for _, key := range keys[i] {
			if disk.Partitions != nil || disk.Use != (api.Use{}) {
				s.fill(fmt.Sprintf("layout.disks[%d]", i), s.target.findDevice(key), disk.Use, disk.Partitions)
			}
		}
	}
	for i, raid := range wanted.RAIDs {
		device := s.put(Device{Key: RAIDKey(raid.Name), Kind: RAID, Name: raid.Name, Level: raid.Level})
		s.fill(fmt.Sprintf("layout.raids[%d]", i), device, raid.Use, raid.Partitions)
	}
	for i, group := range wanted.VolumeGroups {
		s.volumeGroup(fmt.Sprintf("layout.volume_groups[%d]", i), group)
	}
	if s.target.Opaque != nil {
		if len(s.fields) > 0 {
			return errUnfit("layout.disks", "the machine has %s storage, which cannot be changed piece by piece", s.target.Opaque.Name).
				WithHint("add storage_layout: blank to the layout, to start from empty disks")
		}
		return nil
	}
	s.clearTheWay()
	return s.measure()
}

// pickDisks matches every entry, and sets what does not depend on content: tags and the boot disk.
func (s *storageResolver) pickDisks(disks []api.Disk, named *api.StorageLayout) ([][]string, error) {
	reserved, err := s.reservedBy(named, slices.ContainsFunc(disks, api.Disk.Boots))
	if err != nil {
		return nil, err
	}
	isRest := func(d api.Disk) bool { return d.Match.Rest }
	picked, err := pickEach(disks, isRest, reserved, func(i int, taken []string) ([]string, error) {
		return s.matchDisks(fmt.Sprintf("layout.disks[%d].match", i), disks[i].Match, taken)
	})
	if err != nil {
		return nil, err
	}
	filledBy := map[string]int{}
	for i, disk := range disks {
		for _, key := range picked[i] {
			if disk.Partitions != nil || disk.Use != (api.Use{}) {
				if earlier, twice := filledBy[key]; twice {
					return nil, s.errOverlap(disks, earlier, i, key)
				}
				filledBy[key] = i
			}
			if device := s.target.findDevice(key); len(disk.Tags) > 0 {
				device.Tags = union(device.Tags, disk.Tags)
			}
			for k := 0; disk.Boots() && k < len(s.target.Devices); k++ {
				s.target.Devices[k].Boot = s.target.Devices[k].Key == key
			}
		}
	}
	moved := find(s.target.Devices, func(d Device) bool { return d.Boot && !s.found.findDevice(d.Key).Boot })
	hasRest := slices.ContainsFunc(disks, isRest)
	for i, disk := range disks {
		if m := disk.Match; moved != nil && m.Boot != nil && (!*m.Boot || hasRest) {
			return nil, errUnfit(fmt.Sprintf("layout.disks[%d].match.boot", i), "goes by the present boot disk, but the layout makes %s the boot disk, so a second run would pick other disks", moved.Key).
				WithHint("pick the new boot disk by size, model or count, and the others with rest: true")
		}
		if disk.Boot != nil && !*disk.Boot && slices.ContainsFunc(picked[i], func(key string) bool { return s.target.findDevice(key).Boot }) {
			return nil, errUnfit(fmt.Sprintf("layout.disks[%d].boot", i), "is false, but the entry matches the boot disk. %s", s.found.describeDisks()).
				WithHint("set boot: true on another disk; to pick the disks that do not boot, put boot: false inside match")
		}
	}
	return picked, nil
}

// reservedBy lists the disks that a named layout builds on, which are not among the rest.
func (s *storageResolver) reservedBy(named *api.StorageLayout, bootIsPicked bool) (keys []string, err error) {
	if named == nil || named.Name == api.LayoutBlank {
		return nil, nil
	}
	if boot := find(s.found.Devices, func(d Device) bool { return d.Boot }); boot != nil && !bootIsPicked {
		keys = append(keys, boot.Key)
	}
	if named.RootDevice == nil {
		return keys, nil
	}
	match := *named.RootDevice
	match.All = false
	root, err := s.matchDisks("layout.storage_layout.root_device", match, nil)
	if err != nil {
		return nil, err
	}
	s.root = root[0]
	return append(keys, s.root), nil
}

// put declares a virtual device. One that is there already keeps its tags.
func (s *storageResolver) put(next Device) *Device {
	if was := s.found.findDevice(next.Key); was != nil {
		next.Tags = was.Tags
	}
	s.target.Devices = append(where(s.target.Devices, func(d Device) bool { return d.Key != next.Key }), next)
	return &s.target.Devices[len(s.target.Devices)-1]
}

func (s *storageResolver) fill(field string, device *Device, use api.Use, partitions []api.Partition) {
	s.fields[device.Key] = field
	device.Content, device.Partitions = contentOf(use), nil
	var shares tally
	for _, p := range partitions {
		size, percent, rest := shares.next(p.Size)
		device.Partitions = append(device.Partitions, Partition{Size: size, percent: percent, Rest: rest, Bootable: p.Bootable, Content: contentOf(p.Use)})
	}
}

// tally adds up the percentages in a list of partitions or volumes.
type tally struct {
	percent int
	fixed   bool
}

// next reads the next size. The share that completes 100% takes the rest, since MAAS's overheads vary by release.
func (t *tally) next(wanted api.Size) (size int64, percent int, rest bool) {
	t.percent, t.fixed = t.percent+wanted.Percent(), t.fixed || wanted > 0
	switch {
	case wanted > 0:
		return align(int64(wanted)), 0, false
	case wanted.Percent() == 0, t.percent == 100 && !t.fixed:
		return 0, 0, true
	default:
		return 0, wanted.Percent(), false
	}
}

func contentOf(use api.Use) Content {
	content := Content{FSType: use.FSType, Label: use.Label, Options: use.MountOptions, Spare: use.Spare}
	switch {
	case use.RAID != "":
		content.PartOf = RAIDKey(use.RAID)
	case use.VolumeGroup != "":
		content.PartOf = GroupKey(use.VolumeGroup)
	case use.FSType == api.Swap:
		content.Mount = swapMount
	case use.MountPoint != "":
		content.Mount = path.Clean(use.MountPoint)
	}
	return content
}

func (s *storageResolver) volumeGroup(field string, group api.VolumeGroup) {
	key := GroupKey(group.Name)
	s.target.Devices = where(s.target.Devices, func(d Device) bool { return d.Group != key })
	s.fill(field, s.put(Device{Key: key, Kind: VolumeGroup, Name: group.Name}), api.Use{}, nil)
	var shares tally
	for i, v := range group.Volumes {
		size, percent, rest := shares.next(v.Size)
		device := s.put(Device{Key: VolumeKey(group.Name, v.Name), Kind: LogicalVolume, Name: v.Name, Group: key, Size: size, percent: percent, Rest: rest})
		s.fill(fmt.Sprintf("%s.volumes[%d]", field, i), device, v.Use, nil)
	}
}

// named spells out flat, lvm and blank as MAAS lays them out, so that they can be compared and changed like any layout.
func (s *storageResolver) named(named api.StorageLayout) error {
	const field = "layout.storage_layout"
	boot := find(s.target.Devices, func(d Device) bool { return d.Boot })
	if boot == nil {
		return api.Errorf(api.HardwareMismatch, "%s: the machine has no boot disk. %s", field, s.found.describeDisks())
	}
	bootKey, rootKey := boot.Key, cmp.Or(s.root, boot.Key)
	if s.found.Opaque != nil && s.found.Opaque.Name == named.Name {
		return nil
	}
	s.target.Opaque, s.target.Devices = nil, s.target.Disks()
	partitions := map[string][]api.Partition{}
	switch {
	case named.Name.IsOpaque():
		s.target.Opaque = &Opaque{Name: named.Name, Root: rootKey, RootSize: max(int64(named.RootSize), 0), BootSize: int64(named.BootSize)}
		hasCache := slices.ContainsFunc(s.target.Devices, func(d Device) bool { return !d.Boot && slices.Contains(d.Tags, "ssd") })
		if named.Name == api.LayoutBcache && !hasCache {
			return api.Errorf(api.HardwareMismatch, "%s: bcache needs a disk tagged ssd beside the boot disk. %s", field, s.found.describeDisks())
		}
		return nil
	case named.Name != api.LayoutBlank:
		if s.found.UEFI {
			partitions[bootKey] = []api.Partition{{Size: api.Size(512 * mib), Bootable: true, Use: api.Use{FSType: "fat32", Label: "efi", MountPoint: efiMount}}}
		}
		if named.BootSize > 0 {
			partitions[bootKey] = append(partitions[bootKey], api.Partition{Size: named.BootSize, Bootable: true, Use: api.Use{FSType: "ext4", Label: "boot", MountPoint: "/boot"}})
		}
		root := api.Use{FSType: "ext4", Label: "root", MountPoint: "/"}
		if named.Name == api.LayoutLVM {
			s.volumeGroup(field, api.VolumeGroup{Name: "vgroot", Volumes: []api.LogicalVolume{{Name: "lvroot", Use: root}}})
			root = api.Use{VolumeGroup: "vgroot"}
		}
		partitions[rootKey] = append(partitions[rootKey], api.Partition{Size: named.RootSize, Use: root})
	}
	for _, disk := range s.target.Disks() {
		s.fill(field, s.target.findDevice(disk.Key), api.Use{}, partitions[disk.Key])
	}
	return nil
}

func (s *storageResolver) isDeclared(key string) bool { return s.fields[key] != "" }

// clearTheWay removes what the layout does not mention but cannot stand beside:
// usually MAAS's default layout on another disk, which holds the mount points.
func (s *storageResolver) clearTheWay() {
	var mounts []string
	for _, v := range s.target.volumes() {
		if mount := v.content().Mount; s.isDeclared(v.device.Key) && mount != "" && mount != swapMount {
			mounts = append(mounts, mount)
		}
	}
	for k := range s.target.Devices {
		device := &s.target.Devices[k]
		if s.isDeclared(device.Key) {
			continue
		}
		// A group that the layout declares has only the members that the layout gives it.
		for _, v := range device.volumes() {
			if s.isDeclared(v.content().PartOf) || v.partition == 0 && slices.Contains(mounts, v.content().Mount) {
				*v.content() = Content{}
			}
		}
		device.Partitions = slices.DeleteFunc(device.Partitions, func(p Partition) bool { return slices.Contains(mounts, p.Content.Mount) })
	}
	// Whatever stood on something that is no longer there goes too.
	for _, was := range s.found.Devices { // from the bottom up
		group := s.target.findDevice(was.Key)
		if group == nil || was.Kind == Physical || s.isDeclared(was.Key) {
			continue
		}
		if len(s.target.members(was.Key)) == len(s.found.members(was.Key)) && (was.Group == "" || s.target.findDevice(was.Group) != nil) {
			continue
		}
		for _, member := range s.target.members(was.Key) {
			*member.content() = Content{}
		}
		s.target.Devices = where(s.target.Devices, func(d Device) bool { return d.Key != was.Key })
	}
}

// measure works out every size from the bottom up, and checks that all fits.
func (s *storageResolver) measure() error {
	if !sortDevices(&s.target) {
		return errUnfit("layout.raids", "a RAID or volume group is built on itself")
	}
	free, mounted := map[string]int64{}, map[string]volume{}
	for k := range s.target.Devices {
		device := &s.target.Devices[k]
		field := cmp.Or(s.fields[device.Key], "layout.disks")
		if device.Boot && device.Content != (Content{}) {
			return errUnfit(field, "%s is the boot disk, which MAAS cannot use whole", device.Key).WithHint("give it partitions, and use those")
		}
		for _, v := range device.volumes() {
			if other, twice := mounted[v.content().Mount]; twice {
				return errUnfit(field, "%s would be mounted from both %s and %s", v.content().Mount, other, v)
			} else if mount := v.content().Mount; mount != "" && mount != swapMount {
				mounted[mount] = v
			}
		}
		if !s.isDeclared(device.Key) {
			continue
		}
		if err := s.sizeDevice(field, device, free); err != nil {
			return err
		}
		whole := align(device.Size - s.target.tableSize())
		room := whole
		for i := range device.Partitions {
			p := &device.Partitions[i]
			if p.Size, room = take(sizeOf(p.Size, p.percent, whole), p.Rest, room); room < 0 {
				return errUnfit(field, "the partitions do not fit: %s has %s, and partition %d needs %s more. %s",
					device.Key, human(device.Size), i+1, human(-room), s.found.describeDisks())
			}
		}
	}
	return nil
}

// sizeOf is the size that was given, or else the percentage of the whole.
func sizeOf(size int64, percent int, whole int64) int64 {
	if percent == 0 {
		return size
	}
	return max(align(whole*int64(percent)/100), alignment)
}

// take takes a size, or the rest, out of the room that there is.
func take(size int64, rest bool, room int64) (taken, left int64) {
	if rest {
		size = max(room, alignment)
	}
	return size, room - size
}

func (s *storageResolver) sizeDevice(field string, device *Device, free map[string]int64) error {
	if twin := find(s.target.Devices, func(d Device) bool {
		return d.Key != device.Key && d.Name == device.Name && d.Kind != VolumeGroup && device.Kind != VolumeGroup
	}); twin != nil {
		return errUnfit(field, "%s is also the name of %s; choose another", device.Name, twin.Key)
	}
	members := s.target.members(device.Key)
	active := len(where(members, func(v volume) bool { return !v.content().Spare }))
	switch device.Kind {
	case LogicalVolume:
		size := sizeOf(device.Size, device.percent, s.target.findDevice(device.Group).Size)
		if device.Size, free[device.Group] = take(size, device.Rest, free[device.Group]); free[device.Group] < 0 {
			return errUnfit(field, "the volumes do not fit: %s needs %s more", device.Group, human(-free[device.Group]))
		}
	case RAID, VolumeGroup:
		if least := max(device.Level.LeastMembers(), 1); active < least {
			return errUnfit(field, "%s has %d members, but needs %d; members name it in their raid or volume_group field. %s", device.Key, active, least, s.found.describeDisks())
		}
		if device.Level == "0" && active < len(members) {
			return errUnfit(field, "a RAID of level 0 can have no spare")
		}
		device.Size = s.target.groupSize(*device)
		free[device.Key] = device.Size
	default:
	}
	return nil
}
