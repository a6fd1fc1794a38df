package maas

import (
	"fmt"

	"pgregory.net/rapid"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

// These draw hardware, and layouts that fit it.

func pick[T any](t *rapid.T, label string, from ...T) T {
	return rapid.SampledFrom(from).Draw(t, label)
}

func maybe(t *rapid.T, label string) bool { return rapid.Bool().Draw(t, label) }

func drawHardware(t *rapid.T) func(*rack.Server) {
	firmware := pick(t, "firmware", rack.UEFI, rack.Legacy)
	var nics []rack.NIC
	for i := range rapid.IntRange(1, 4).Draw(t, "NICs") {
		nics = append(nics, rack.NIC{MAC: rack.MAC(1, i), PXE: i == 0, Carrier: i == 0 || maybe(t, "carrier"), DHCP: i == 0 || maybe(t, "lease"), Speed: pick(t, "speed", 0, 1000, 25_000)})
	}
	var disks []rack.Disk
	for i := range rapid.IntRange(1, 4).Draw(t, "disks") {
		disks = append(disks, rack.Disk{Serial: fmt.Sprint("S", i), Model: "M", Size: pick(t, "size", 64*rack.GB, 64*rack.GB+12345, 480_103_981_056), RPM: pick(t, "rpm", 0, 7200)})
	}
	// The slots are in no order of MACs.
	nics = rapid.Permutation(nics).Draw(t, "slots")
	return func(s *rack.Server) { s.Firmware, s.NICs, s.Disks = firmware, nics, disks }
}

type drawing struct {
	*rapid.T
	api.Layout
	addresses, mounts int
	gateway           map[bool]bool
}

func drawLayout(t *rapid.T, server rack.Server) *api.Layout {
	d := &drawing{T: t, gateway: map[bool]bool{}, addresses: pick(t, "first address", 10, 11), mounts: pick(t, "first mount", 0, 1)}
	part := pick(t, "part", "both", "network", "storage")
	if part != "storage" {
		d.network(server)
	}
	if part != "network" {
		d.storage(server)
	}
	return &d.Layout
}

func (d *drawing) links(subnets ...api.Subnet) []api.Link {
	links := []api.Link{}
	for range rapid.IntRange(0, 3).Draw(d.T, "links") {
		link := api.Link{Subnet: pick(d.T, "subnet", subnets...), Mode: pick(d.T, "mode", api.LinkStatic, api.LinkAuto)}
		if link.Mode == api.LinkStatic && maybe(d.T, "address") {
			d.addresses++
			link.IPAddress = api.IP(fmt.Sprint(map[api.Subnet]string{"198.19.0.0/16": "198.19.0.", "2001:db8:19::/64": "2001:db8:19::", "203.0.113.0/24": "203.0.113."}[link.Subnet], d.addresses))
		}
		if link.DefaultGateway = !d.gateway[link.Subnet.IsV6()] && maybe(d.T, "gateway"); link.DefaultGateway {
			d.gateway[link.Subnet.IsV6()] = true
		}
		links = append(links, link)
	}
	switch extra := pick(d.T, "extra", "", api.LinkDHCP, api.LinkUp); {
	case extra == api.LinkDHCP, extra == api.LinkUp && len(links) == 0:
		links = append(links, api.Link{Subnet: subnets[0], Mode: extra})
	}
	return links
}

func (d *drawing) network(server rack.Server) {
	var macs []string
	for _, nic := range server.NICs {
		macs = append(macs, nic.MAC)
	}
	macs = rapid.Permutation(macs).Draw(d.T, "order")
	for n := 0; len(macs) > 0; n++ {
		members := macs[:rapid.IntRange(1, len(macs)).Draw(d.T, "members")]
		macs = macs[len(members):]
		base, bridged := members[0], maybe(d.T, "bridged")
		settings := api.InterfaceSettings{MTU: pick(d.T, "mtu", 0, 1500, 9000), Tags: pick(d.T, "tags", nil, []string{"a"}, []string{"b", "a"}), Links: []api.Link{}}
		settings.AcceptRA = pick(d.T, "accept_ra", nil, new(true), new(false))
		untagged := d.links("198.19.0.0/16", "2001:db8:19::/64")
		if !bridged {
			settings.Links = untagged
		}
		if len(members) > 1 {
			base = fmt.Sprint("bond", n)
			d.Bonds = append(d.Bonds, api.Bond{Name: base, Parents: members, Mode: pick[api.BondMode](d.T, "bond mode", "802.3ad", "active-backup"), MIIMon: pick(d.T, "miimon", nil, new(0)), InterfaceSettings: settings})
			d.Bonds[len(d.Bonds)-1].MACAddress = pick(d.T, "bond MAC", "", members[1], fmt.Sprint("02:00:00:00:00:0", n))
		} else {
			d.Interfaces = append(d.Interfaces, api.NIC{Match: api.NICMatch{MAC: api.MAC(base)}, InterfaceSettings: settings})
		}
		if bridged {
			d.Bridges = append(d.Bridges, api.Bridge{Name: fmt.Sprint("br", n), Parent: base, STP: pick(d.T, "stp", nil, new(true), new(false)), InterfaceSettings: api.InterfaceSettings{Links: untagged}})
		}
		if !maybe(d.T, "tagged") {
			continue
		}
		tagged := api.InterfaceSettings{Links: append(d.links("203.0.113.0/24"), api.Link{Subnet: "203.0.113.0/24", Mode: api.LinkAuto})}
		if tagged.Links[0].Mode == api.LinkUp {
			tagged.Links = tagged.Links[1:]
		}
		if maybe(d.T, "bridged too") {
			d.Bridges = append(d.Bridges, api.Bridge{Name: fmt.Sprint("vbr", n), Parent: base + ".100", InterfaceSettings: tagged})
			tagged = api.InterfaceSettings{}
		}
		d.VLANs = append(d.VLANs, api.VLAN{Parent: base, VID: 100, InterfaceSettings: tagged})
	}
}

func (d *drawing) filesystem() api.Use {
	use := api.Use{FSType: pick[api.FSType](d.T, "fs", "ext4", "xfs", "swap", "")}
	if use.FSType != "" && use.FSType != api.Swap && maybe(d.T, "mounted") {
		d.mounts++
		use.MountPoint, use.MountOptions, use.Label = fmt.Sprint("/m", d.mounts), pick(d.T, "options", "", "noatime"), pick(d.T, "label", "", "data")
	}
	return use
}

func (d *drawing) storage(server rack.Server) {
	if named := pick[api.LayoutName](d.T, "named", "", "", "", api.LayoutFlat, api.LayoutLVM, api.LayoutBlank); named != "" {
		d.StorageLayout = &api.StorageLayout{Name: named}
		return
	}
	boot := rapid.IntRange(0, len(server.Disks)-1).Draw(d.T, "boot")
	var free []*api.Use
	d.Disks = make([]api.Disk, len(server.Disks))
	for i, drive := range server.Disks {
		disk := &d.Disks[i]
		*disk = api.Disk{Match: api.DiskMatch{Serial: drive.Serial}, Boot: new(i == boot), Tags: pick(d.T, "tags", nil, []string{"os"}), Partitions: []api.Partition{}}
		if disk.Boots() {
			disk.Partitions = append(disk.Partitions, api.Partition{Size: 512 << 20, Bootable: true, Use: api.Use{FSType: "fat32", MountPoint: "/boot/efi"}})
		}
		first := len(disk.Partitions)
		for range rapid.IntRange(0, 2).Draw(d.T, "partitions") {
			disk.Partitions = append(disk.Partitions, api.Partition{Size: pick[api.Size](d.T, "size", 8e9, 10<<30, api.Percent(20))})
		}
		if maybe(d.T, "rest") {
			disk.Partitions = append(disk.Partitions, api.Partition{Size: api.Rest})
		}
		for k := first; k < len(disk.Partitions); k++ {
			free = append(free, &disk.Partitions[k].Use)
		}
		if len(disk.Partitions) == 0 {
			free = append(free, &disk.Use)
		}
	}
	if len(free) > 1 {
		free = rapid.Permutation(free).Draw(d.T, "order")
	}
	if level := pick[api.RAIDLevel](d.T, "level", "", "0", "1", "5", "6", "10"); level != "" && len(free) >= level.LeastMembers() {
		for _, member := range free[:level.LeastMembers()] {
			member.RAID = "md0"
		}
		if free = free[level.LeastMembers():]; len(free) > 0 && level != "0" && maybe(d.T, "spare") {
			*free[0], free = api.Use{RAID: "md0", Spare: true}, free[1:]
		}
		d.RAIDs = []api.RAID{{Name: "md0", Level: level}}
		use := &d.RAIDs[0].Use
		if maybe(d.T, "partitioned") {
			d.RAIDs[0].Partitions = []api.Partition{{Size: 1e9, Use: d.filesystem()}, {}}
			use = &d.RAIDs[0].Partitions[1].Use
		}
		free = append([]*api.Use{use}, free...)
	}
	if members := rapid.IntRange(0, min(len(free), 2)).Draw(d.T, "physical volumes"); members > 0 {
		for _, member := range free[:members] {
			member.VolumeGroup = "vg"
		}
		free = free[members:]
		d.VolumeGroups = []api.VolumeGroup{{Name: "vg", Volumes: []api.LogicalVolume{
			{Name: "z", Size: pick[api.Size](d.T, "size", 1e9, 2e9, api.Percent(30)), Use: d.filesystem()},
			{Name: "a", Size: pick(d.T, "size", 1e9, api.Rest, api.Percent(50)), Use: d.filesystem()},
		}}}
	}
	for _, use := range free {
		*use = d.filesystem()
	}
}
