package maas

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

// takeReport brings a row into line with the hardware that commissioning saw.
func (s *Server) takeReport(n *node, server rack.Server, c commissioning) {
	if n.report != nil {
		n.reports++
	}
	n.report, n.architecture = &server, amd64
	if !c.skipBMC {
		s.configureBMC(n, server)
	}
	if !c.skipNetworking {
		s.takeNICs(n)
	}
	if !c.skipStorage {
		s.takeDisks(n)
		s.applyDefaultLayout(n)
	}
}

// cardName differs from one report to the next. Every other report deals the
// same names to other cards, which is what makes MAAS re-create a record.
func cardName(report, card, cards int) string {
	scheme := report
	if cards > 1 {
		scheme, card = report/2, (card+report%2)%cards
	}
	if scheme == 0 {
		return fmt.Sprintf("eno%d", card+1)
	}
	return fmt.Sprintf("enp%ds0f%d", scheme, card)
}

// driveName moves each drive one letter on in every report.
func driveName(report, drive, drives int) string {
	suffix := ""
	for i := (drive + report) % max(drives, 2); i >= 0; i = i/26 - 1 {
		suffix = string(rune('a'+i%26)) + suffix
	}
	return "sd" + suffix
}

// drivesByName gives each drive's index under the name that the kernel now has for it.
func (n *node) drivesByName(server rack.Server) map[string]int {
	drives := map[string]int{}
	for i := range server.Disks {
		drives[driveName(n.reports, i, len(server.Disks))] = i
	}
	return drives
}

// kernelOrder puts sdz before sdaa.
func kernelOrder(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// leaseFor is an address in the dynamic range. As on a real site, a large rack reuses them.
func leaseFor(server, card int) netip.Addr {
	offset := (card<<10 + server) % (1<<12 - 1)
	return netip.AddrFrom4([4]byte{198, 19, byte(240 + offset>>8), byte(offset)})
}

func (s *Server) takeNICs(n *node) {
	type seen struct {
		rack.NIC
		name  string
		index int
	}
	var cards []seen
	for i, card := range n.report.NICs {
		cards = append(cards, seen{card, cardName(n.reports, i, len(n.report.NICs)), i})
	}
	slices.SortFunc(cards, func(a, b seen) int { return cmp.Compare(a.name, b.name) })

	n.clearLinks()
	n.nics = where(n.nics, func(i *nic) bool { return i.kind == physical && slices.Contains(macsOf(*n.report), i.mac) })
	n.bootMAC = n.report.PXEMAC()
	boot := n.card(n.bootMAC)
	for _, card := range cards {
		if usurped := n.nicNamed(card.name); usurped != nil && usurped.mac != card.MAC {
			n.removeNIC(usurped)
		}
		if other := s.byMAC[card.MAC]; other != nil {
			s.edit(other, func() { other.removeNIC(other.card(card.MAC)) })
		}
		i := n.card(card.MAC)
		if i == nil {
			i = s.addNIC(n, physical, card.name, card.MAC)
		}
		i.name, i.connected, i.lease = card.name, card.Carrier, nil
		i.speed, i.linkSpeed = card.Speed, cmp.Or(card.PortSpeed, card.Speed)
		switch {
		case !card.Carrier:
			i.vlan, i.linkSpeed = nil, 0
		case card.PXE || card.DHCP:
			i.vlan, i.lease, i.leaseIP = s.pxeSubnet().vlan, s.pxeSubnet(), leaseFor(n.report.Index, card.index)
		case i.vlan == nil:
			i.vlan = s.addFabric()
		}
	}
	// If the boot NIC was re-created, the first NIC on its VLAN gets the address in its place.
	if boot == nil || boot != n.card(n.bootMAC) {
		boot = first(n.nics, func(i *nic) bool { return i.vlan == s.pxeSubnet().vlan })
	}
	for _, i := range n.nics {
		if i == boot && i.vlan != nil {
			i.links = []link{{id: s.nextID(), mode: modeAuto, subnet: s.pxeSubnet()}}
		}
		s.ensureLinkUp(i)
	}
}

func (s *Server) takeDisks(n *node) {
	n.clearStorage()
	unseen := n.disks
	n.disks = nil
	drives := n.drivesByName(*n.report)
	for _, name := range slices.SortedFunc(maps.Keys(drives), kernelOrder) {
		drive := n.report.Disks[drives[name]]
		path := "/dev/" + name
		if drive.Serial != "" {
			path = "/dev/disk/by-id/scsi-" + strings.ReplaceAll(drive.Model, " ", "_") + "_" + drive.Serial
		}
		d := first(unseen, func(d *disk) bool {
			return drive.Serial != "" && d.serial == drive.Serial || drive.Serial == "" && d.idPath == path
		})
		if d == nil {
			d = &disk{id: s.nextID(), blockSize: 512}
		}
		unseen = where(unseen, func(other *disk) bool { return other != d })
		d.name, d.idPath, d.model, d.serial, d.size = name, path, drive.Model, drive.Serial, drive.Size
		if d.tags = []string{"ssd"}; drive.RPM > 0 {
			d.tags = []string{"rotary", fmt.Sprintf("%drpm", drive.RPM)}
		}
		d.tags = append(d.tags, "sata")
		n.disks = append(n.disks, d)
	}
	slices.SortFunc(n.disks, func(a, b *disk) int { return cmp.Compare(a.id, b.id) })
}

// restore replays the last report, with the deletions that this brings.
func restore(networking, storage bool) func(*Server, *request) error {
	return func(s *Server, r *request) error {
		if r.node.status != Ready || r.node.report == nil {
			return conflict("Machine must be in a ready state to restore its configuration")
		}
		if networking {
			s.takeNICs(r.node)
		}
		if storage {
			s.applyDefaultLayout(r.node)
		}
		return nil
	}
}
