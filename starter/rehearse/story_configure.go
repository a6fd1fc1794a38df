package rehearse

import (
	"reflect"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

const storyLayout = `machine: node02
layout:
  interfaces:
    - match: {mac: "52:54:00:00:00:02"}
      links: [{subnet: 198.19.0.0/16, mode: static, ip_address: 198.19.0.12, default_gateway: true}]
  disks:
    - match: {serial: S2-0}
      boot: true
      tags: [os_drive]
      partitions:
        - {size: 1GB, fs_type: fat32, mount_point: /boot/efi, bootable: true}
        - {size: 32GB, fs_type: ext4, label: os, mount_point: /}
`

func tellConfigure(s *stage) {
	s.MAAS.Seed(maas.Seed{Server: 2, Hostname: "node02", Status: maas.Ready})
	nic, disk := rack.MAC(2, 0), "S2-0"

	s.say("Give the Ready machine node02 a static address, a default gateway and an OS disk.")
	s.write("node02.yaml", storyLayout)
	s.run("machine configure -f node02.yaml", api.Done)
	before, _ := s.MAAS.Machine("node02")

	s.say("Commission it again. MAAS wipes its configuration and renames its NICs and disks.")
	s.run("machine configure node02 --recommission", api.Done)
	after, _ := s.MAAS.Machine("node02")
	s.show(before.Interface(nic).Name != after.Interface(nic).Name && before.Disk(disk).Name != after.Disk(disk).Name,
		"NIC %s went from %s to %s, and disk %s from %s to %s",
		nic, before.Interface(nic).Name, after.Interface(nic).Name, disk, before.Disk(disk).Name, after.Disk(disk).Name)
	s.show(reflect.DeepEqual(before.Config, after.Config), "the same layout is on the same MACs and serials")
	s.show(len(s.MAAS.Violations()) == 0, "slipway deleted no record of a physical NIC or disk")

	s.say("Take it out of service.")
	s.run("machine decommission node02", api.Done)
	_, left := s.MAAS.Machine("node02")
	server := s.Rack.Server(2)
	s.show(!left && !server.On && server.Disks[0].Erased == rack.QuickErase, "node02 is erased, off, and gone from MAAS")
}
