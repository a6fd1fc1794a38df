package layout

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

type storageDiff struct {
	changes
	found, target Config
	// kept maps each volume of the target to the found one that serves for it, if one does.
	kept map[volume]volume
}

// diffStorage takes down what must go from the top, then builds from the bottom.
func diffStorage(found, target Config) []Change {
	d := &storageDiff{found: found, target: target, kept: map[volume]volume{}}
	switch {
	case len(target.Devices) == 0:
	case found.Opaque != nil || target.Opaque != nil:
		d.opaque()
	default:
		d.pair()
		d.takeDown()
		d.bootAndTags()
		d.build()
	}
	return d.changes
}

// opaque goes through MAAS's own call, which clears every disk.
func (d *storageDiff) opaque() {
	from, to := d.found.Opaque, d.target.Opaque
	moved := find(d.target.Devices, func(w Device) bool { return w.Boot && !d.found.findDevice(w.Key).Boot }) != nil
	same := from != nil && to != nil && from.Name == to.Name
	if to == nil || moved && !same {
		blank := d.found.clone()
		blank.Opaque, blank.Devices = nil, blank.Disks()
		for i := range blank.Devices {
			blank.Devices[i].Content, blank.Devices[i].Partitions = Content{}, nil
		}
		if from != nil || slices.ContainsFunc(d.found.volumes(), func(v volume) bool { return v.content().PartOf != "" }) {
			d.post(nil, "set_storage_layout", values("storage_layout", string(api.LayoutBlank)), "- all that is on the disks")
		}
		if to == nil {
			d.changes = append(d.changes, diffStorage(blank, d.target)...)
			return
		}
	}
	d.bootAndTags()
	if same {
		return
	}
	params := values("storage_layout", string(to.Name))
	if root := d.found.findDevice(to.Root); root != nil {
		params.Set("root_device", number(root.ID))
	}
	if to.RootSize > 0 {
		params.Set("root_size", number(to.RootSize))
	}
	if to.BootSize > 0 {
		params.Set("boot_size", number(to.BootSize))
	}
	d.post(nil, "set_storage_layout", params, "~ replace all that is on the disks with MAAS's %s layout", to.Name)
}

// pair finds what can stay. Both lists go from the bottom up, so what a device stands on is decided before it is.
func (d *storageDiff) pair() {
	for i := range d.target.Devices {
		wanted := &d.target.Devices[i]
		there := d.found.findDevice(wanted.Key)
		if there == nil || !d.canStay(there, wanted) {
			continue
		}
		d.kept[volume{wanted, 0}] = volume{there, 0}
		// MAAS only appends, so those that stay are the first of the target's, in order.
		next := 0
		for k, p := range wanted.Partitions {
			j := slices.IndexFunc(there.Partitions[next:], func(f Partition) bool { return f.Bootable == p.Bootable && sameSize(f.Size, p.Size, p.Rest) })
			if j < 0 {
				break
			}
			next += j + 1
			d.kept[volume{wanted, k + 1}] = volume{there, next}
		}
	}
}

func (d *storageDiff) canStay(there, wanted *Device) bool {
	switch wanted.Kind {
	case Physical:
		return true
	case LogicalVolume:
		return d.stays(wanted.Group) && sameSize(there.Size, wanted.Size, wanted.Rest)
	default:
		members := d.target.members(wanted.Key)
		return there.Level == wanted.Level && len(members) == len(d.found.members(there.Key)) && !slices.ContainsFunc(members, func(member volume) bool {
			was, ok := d.kept[member]
			return !ok || *was.content() != *member.content()
		})
	}
}

func (d *storageDiff) stays(key string) bool {
	_, ok := d.kept[volume{d.target.findDevice(key), 0}]
	return ok
}

// wantedOf is the reverse of kept.
func (d *storageDiff) wantedOf(there volume) (volume, bool) {
	for wanted, was := range d.kept {
		if was == there {
			return wanted, true
		}
	}
	return volume{}, false
}

func (v volume) path() []string {
	switch {
	case v.device == nil:
		return nil // it is yet to be made
	case v.partition > 0:
		return []string{"blockdevices", number(v.device.ID), "partition", number(v.device.Partitions[v.partition-1].ID)}
	default:
		return []string{"blockdevices", number(v.device.ID)}
	}
}

func (d *storageDiff) takeDown() {
	inScope := map[string]bool{}
	for _, there := range d.found.Devices {
		inScope[there.Key] = d.target.findDevice(there.Key) != nil || slices.ContainsFunc(d.found.under(there), func(key string) bool { return inScope[key] })
	}
	for i := range slices.Backward(d.found.Devices) {
		there := &d.found.Devices[i]
		switch {
		case !inScope[there.Key]:
		case d.stays(there.Key):
			for _, v := range slices.Backward(there.volumes()) {
				d.empty(v)
			}
		case there.Kind == LogicalVolume:
			d.post([]string{"volume-group", number(d.found.findDevice(there.Group).GroupID)}, "delete_logical_volume", values("id", number(there.ID)),
				"- %s", describe(volume{there, 0}))
		case there.Kind == VolumeGroup:
			d.delete([]string{"volume-group", number(there.GroupID)}, "- %s", there.Key)
		case there.Kind == RAID:
			d.delete([]string{"raid", number(there.GroupID)}, "- %s", describe(volume{there, 0}))
		}
	}
}

func describe(v volume) string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %s, %s", v, human(v.size()), v.content()), ", ")
}

// empty deletes a partition that must go, or frees a volume that stays of what is in the way.
func (d *storageDiff) empty(there volume) {
	wanted, stays := d.wantedOf(there)
	if !stays {
		d.delete(there.path(), "- %s", describe(there))
		return
	}
	has, wants := *there.content(), *wanted.content()
	neededElsewhere := has.Mount != wants.Mount && has.Mount != swapMount && d.target.mounts(has.Mount)
	// Formatting anew drops the mount too, but only when its turn comes.
	if has.Mount != "" && (wants.FSType == "" || wants.Mount == "" && sameFilesystem(has, wants) || neededElsewhere) {
		d.post(there.path(), "unmount", nil, "- %s: mount at %s", there, has.Mount)
	}
	if has.FSType != "" && wants.FSType == "" {
		d.post(there.path(), "unformat", nil, "- %s: %s filesystem", there, has.FSType)
	}
}

func sameFilesystem(a, b Content) bool { return a.FSType == b.FSType && a.Label == b.Label }

func (d *storageDiff) bootAndTags() {
	for _, wanted := range d.target.Disks() {
		there := d.found.findDevice(wanted.Key)
		if wanted.Boot && !there.Boot {
			d.post(volume{there, 0}.path(), "set_boot_disk", nil, "~ boot disk: %s", wanted.Key)
		}
		d.tags(*there, wanted)
	}
}

func (d *storageDiff) tags(there, wanted Device) {
	for _, tag := range without(there.Tags, wanted.Tags) {
		d.post(volume{&there, 0}.path(), "remove_tag", values("tag", tag), "- %s: tag %s", wanted.Key, tag)
	}
	for _, tag := range without(wanted.Tags, there.Tags) {
		d.post(volume{&there, 0}.path(), "add_tag", values("tag", tag), "+ %s: tag %s", wanted.Key, tag)
	}
}

func (d *storageDiff) build() {
	for i := range d.target.Devices {
		wanted := &d.target.Devices[i]
		for _, v := range wanted.volumes() {
			there, stays := d.kept[v]
			var has Content
			switch {
			case stays:
				has = *there.content()
			case v.partition > 0:
				p := wanted.Partitions[v.partition-1]
				params := values("bootable", strconv.FormatBool(p.Bootable))
				if !p.Rest {
					params.Set("size", number(p.Size))
				}
				d.post(append(d.kept[volume{wanted, 0}].path(), "partitions"), "", params, "+ %s: %s%s", v, human(p.Size), map[bool]string{true: ", bootable"}[p.Bootable])
			default:
				d.create(wanted)
			}
			d.fill(there, v, has)
		}
		if wanted.Kind == RAID || wanted.Kind == LogicalVolume {
			var there Device
			if d.stays(wanted.Key) {
				there = *d.found.findDevice(wanted.Key)
			}
			// Only added: MAAS tags these devices by itself too.
			there.Tags = without(there.Tags, without(there.Tags, wanted.Tags))
			d.tags(there, *wanted)
		}
	}
}

func (d *storageDiff) create(wanted *Device) {
	params := values("name", wanted.Name)
	if wanted.Kind == LogicalVolume {
		if !wanted.Rest {
			params.Set("size", number(wanted.Size))
		}
		var groupID int
		if group := d.found.findDevice(wanted.Group); group != nil {
			groupID = group.GroupID
		}
		d.post([]string{"volume-group", number(groupID)}, "create_logical_volume", params, "+ %s: %s", wanted.Key, human(wanted.Size))
		return
	}
	var members []string
	for _, member := range d.target.members(wanted.Key) {
		field, name := [2]string{"block_devices", "partitions"}, member.String()
		if member.content().Spare {
			field, name = [2]string{"spare_devices", "spare_partitions"}, name+" (spare)"
		}
		if path := d.kept[member].path(); path != nil {
			params.Add(field[min(member.partition, 1)], path[len(path)-1])
		}
		members = append(members, name)
	}
	if wanted.Kind == VolumeGroup {
		d.post([]string{"volume-groups"}, "", params, "+ %s: on %s", wanted.Key, strings.Join(members, ", "))
		return
	}
	params.Set("level", "raid-"+string(wanted.Level))
	d.post([]string{"raids"}, "", params, "+ %s: level %s, %s, on %s", wanted.Key, wanted.Level, human(wanted.Size), strings.Join(members, ", "))
}

func (d *storageDiff) fill(there, wanted volume, has Content) {
	wants := *wanted.content()
	if wants.FSType == "" {
		return
	}
	if !sameFilesystem(has, wants) {
		line := fmt.Sprintf("+ %s: filesystem %s", wanted, Content{FSType: wants.FSType, Label: wants.Label})
		if has.FSType != "" {
			line = "~" + line[1:] + ", in place of " + has.String()
		}
		d.post(there.path(), "format", values("fstype", string(wants.FSType), "label", wants.Label), "%s", line)
		has = Content{}
	}
	if wants.Mount != "" && (has.Mount != wants.Mount || has.Options != wants.Options) {
		sign, what := "+", "mount at "+wants.Mount
		if has.Mount != "" {
			sign = "~"
		}
		if wants.Mount == swapMount {
			what = "swap on"
		}
		d.post(there.path(), "mount", values("mount_point", wants.Mount, "mount_options", wants.Options), "%s", strings.TrimSpace(fmt.Sprintf("%s %s: %s %s", sign, wanted, what, wants.Options)))
	}
}
