package layout

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

// discoveredTag matches the tags that commissioning gives a disk by itself.
var discoveredTag = regexp.MustCompile(`^(ssd|rotary|\d+rpm|sata|removable|multipath)$`)

// Export writes a config as a layout that resolves to it. The notes say what a layout cannot hold.
func Export(c Config) (exported *api.Layout, notes []string) {
	exported = &api.Layout{}
	for _, i := range c.Interfaces {
		exportInterface(exported, &c, i)
	}
	if c.Opaque != nil {
		exported.StorageLayout = &api.StorageLayout{Name: c.Opaque.Name}
		notes = append(notes, fmt.Sprintf("the machine's %s storage is given by name only, so any change made to it by hand is left out", c.Opaque.Name))
	}
	for _, d := range c.Devices {
		if d.Kind == Physical || c.Opaque == nil {
			exportDevice(exported, &c, d)
		}
		if d.Kind == Physical && !d.HasIdentity() {
			notes = append(notes, fmt.Sprintf("disk %s has an empty or repeated serial, so it is matched by id_path, which a re-commission can change", d.Name))
		}
	}
	for _, v := range c.volumes() {
		if v.content().FSType == api.Swap && v.content().Mount == "" {
			notes = append(notes, fmt.Sprintf("the swap on %s is not switched on, but a layout's always is", v))
		}
	}
	return exported, notes
}

func exportInterface(l *api.Layout, c *Config, i Interface) {
	settings := api.InterfaceSettings{MTU: i.MTU, AcceptRA: parsed(strconv.ParseBool(i.Options[AcceptRA])), Tags: i.Tags}
	if c.joiner(i.Key) == nil {
		settings.Links = []api.Link{}
	}
	for _, link := range i.Links {
		// MAAS can leave a link_up link beside others, where it means nothing.
		if settings.Links != nil && (link.Mode != api.LinkUp || len(i.Links) == 1) {
			settings.Links = append(settings.Links, api.Link{Subnet: link.Subnet, Mode: link.Mode, IPAddress: link.IP, DefaultGateway: link.Gateway})
		}
	}
	switch i.Kind {
	case Bond:
		bond := bondFrom(i.Options)
		bond.Name, bond.Parents, bond.InterfaceSettings = i.Key, i.Parents, settings
		// A parent's MAC is kept by that parent being the first.
		if mac := i.Options[BondMAC]; !slices.Contains(i.Parents, mac) {
			bond.MACAddress = mac
		}
		l.Bonds = append(l.Bonds, bond)
	case Bridge:
		bridge := bridgeFrom(i.Options)
		bridge.Name, bridge.Parent, bridge.InterfaceSettings = i.Key, cmp.Or(i.Parents...), settings
		l.Bridges = append(l.Bridges, bridge)
	case Tagged:
		l.VLANs = append(l.VLANs, api.VLAN{Parent: i.Parents[0], VID: i.VLAN.VID, InterfaceSettings: settings})
	default:
		l.Interfaces = append(l.Interfaces, api.NIC{Match: api.NICMatch{MAC: api.MAC(i.Key)}, InterfaceSettings: settings})
	}
}

func exportDevice(l *api.Layout, c *Config, d Device) {
	partitions := []api.Partition{}
	room := align(d.Size - c.tableSize())
	for _, p := range d.Partitions {
		size := api.Size(p.Size)
		if room -= p.Size; room == 0 {
			size = api.Rest
		}
		partitions = append(partitions, api.Partition{Size: size, Bootable: p.Bootable, Use: c.useOf(p.Content)})
	}
	use := c.useOf(d.Content)
	switch d.Kind {
	case RAID:
		l.RAIDs = append(l.RAIDs, api.RAID{Name: d.Name, Level: d.Level, Partitions: partitions, Use: use})
	case VolumeGroup:
		l.VolumeGroups = append(l.VolumeGroups, api.VolumeGroup{Name: d.Name})
	case LogicalVolume:
		group := find(l.VolumeGroups, func(g api.VolumeGroup) bool { return GroupKey(g.Name) == d.Group })
		group.Volumes = append(group.Volumes, api.LogicalVolume{Name: d.Name, Size: api.Size(d.Size), Use: use})
	default:
		disk := api.Disk{Match: api.DiskMatch{Serial: strings.TrimSpace(d.Serial)}, Tags: where(d.Tags, func(tag string) bool { return !discoveredTag.MatchString(tag) })}
		if d.Boot {
			disk.Boot = new(true)
		}
		if !d.HasIdentity() {
			disk.Match.IDPath = d.IDPath
		}
		if c.Opaque == nil {
			if disk.Use = use; use == (api.Use{}) {
				disk.Partitions = partitions
			}
		}
		l.Disks = append(l.Disks, disk)
	}
}

func (c *Config) useOf(content Content) api.Use {
	use := api.Use{FSType: content.FSType, Label: content.Label, MountOptions: content.Options, Spare: content.Spare}
	if content.Mount != swapMount {
		use.MountPoint = content.Mount
	}
	if group := c.findDevice(content.PartOf); group != nil && group.Kind == RAID {
		use.RAID = group.Name
	} else if group != nil {
		use.VolumeGroup = group.Name
	}
	return use
}

// IsBlank reports whether a machine has no configuration at all, as after a commissioning that failed.
func (c Config) IsBlank() bool {
	return !slices.ContainsFunc(c.Interfaces, func(i Interface) bool { return len(i.Links) > 0 }) &&
		!slices.ContainsFunc(c.volumes(), func(v volume) bool { return v.partition > 0 || *v.content() != Content{} })
}

// Inventory lists a machine's NICs and disks. A disk without a serial goes by its model and size.
func (c Config) Inventory() []api.Hardware {
	var all []api.Hardware
	for _, nic := range c.NICs() {
		all = append(all, api.Hardware{Kind: "nic", ID: nic.Key, Name: nic.Name})
	}
	for _, disk := range c.Disks() {
		all = append(all, api.Hardware{Kind: "disk", ID: cmp.Or(disk.Serial, strings.TrimSpace(disk.Model+" "+human(disk.Size))), Name: disk.Name})
	}
	return all
}

// Compare says what a re-commission renamed, found, and did not find again.
func Compare(before, after []api.Hardware) api.HardwareChanges {
	changes := api.HardwareChanges{Renamed: []api.Hardware{}, New: []api.Hardware{}, Gone: append([]api.Hardware{}, before...)}
	for _, now := range after {
		i := slices.IndexFunc(changes.Gone, func(was api.Hardware) bool { return was.Kind == now.Kind && was.ID == now.ID })
		if i < 0 {
			changes.New = append(changes.New, now)
			continue
		}
		if now.OldName = changes.Gone[i].Name; now.OldName != now.Name {
			changes.Renamed = append(changes.Renamed, now)
		}
		changes.Gone = slices.Delete(changes.Gone, i, i+1)
	}
	return changes
}

// RequireStable refuses a layout that names a disk by its kernel name, which is all the id_path that a disk without a serial has.
func RequireStable(l *api.Layout) error {
	for i := 0; l != nil && i < len(l.Disks); i++ {
		if match := l.Disks[i].Match; match.IDPath != "" && (match.Serial != "" || !strings.HasPrefix(match.IDPath, "/dev/disk/")) {
			return api.Errorf(api.HardwareMismatch, "the disk at %s has an empty or repeated serial, so it could not be told from another after a re-commission", match.IDPath).
				WithHint("give a layout that picks the disks by size, model or boot")
		}
	}
	return nil
}
