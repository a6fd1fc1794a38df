package maas_test

import (
	"strconv"
	"testing"

	"github.com/canonical/gomaasclient/entity"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

const mib int64 = 1 << 20

type linkParams = entity.NetworkInterfaceLinkParams

func TestLinks(t *testing.T) {
	s := newSite(t)
	s.SeedDevice("printer", "02:00:00:00:00:01", "198.19.0.9")
	m := s.Seed(maas.Seed{Server: 1, Status: maas.Ready})
	id, pxe := m.SystemID, m.Interface(rack.MAC(1, 0))
	link := func(p linkParams) outcome[*entity.NetworkInterface] {
		return call(s.api.NetworkInterface.LinkSubnet(id, pxe.ID, &p))
	}

	left := call(s.api.NetworkInterface.UnlinkSubnet(id, pxe.ID, pxe.Links[0].ID)).ok(t)
	require.Equal(t, "link_up", left.Links[0].Mode)
	call(s.api.NetworkInterface.UnlinkSubnet(id, pxe.ID, pxe.Links[0].ID)).refused(t, 400, "not a valid id")
	link(linkParams{Mode: "STATIC", Subnet: 1, IPAddress: "198.19.0.9", Force: true}).refused(t, 404, "IP address is already in use.")
	link(linkParams{Mode: "static", Subnet: 1, IPAddress: "198.19.250.1"}).refused(t, 400, "dynamic range")
	link(linkParams{Mode: "auto", Subnet: 3}).refused(t, 400, "subnet")
	link(linkParams{Mode: "static", Subnet: 1, IPAddress: "198.19.0.10", DefaultGateway: true}).ok(t)
	link(linkParams{Mode: "auto", Subnet: 2}).ok(t)
	link(linkParams{Mode: "auto", Subnet: 2}).ok(t)
	require.Equal(t, []maas.Link{
		{Mode: "auto", Subnet: "2001:db8:19::/64"},
		{Mode: "auto", Subnet: "2001:db8:19::/64"},
		{Mode: "static", Subnet: "198.19.0.0/16", IP: "198.19.0.10", DefaultGateway: true},
	}, s.machine(id).Config.Interfaces[0].Links)

	gateways := call(s.api.Machine.Get(id)).ok(t).DefaultGateways
	require.NotZero(t, gateways.IPv4.LinkID)
	require.Zero(t, gateways.IPv6.LinkID)
	require.Equal(t, "2001:db8:19::1", gateways.IPv6.GatewayIP.String())
	require.Equal(t, "printer", call(s.api.Subnet.GetIPAddresses(1)).ok(t)[0].NodeSummary.Hostname)
	require.Equal(t, 2, call(s.api.Subnet.GetReservedIPRanges(1)).ok(t)[1].NumAddresses)
}

func TestStackedInterfacesAndTheNewFabric(t *testing.T) {
	s := newSite(t)
	m := s.Seed(maas.Seed{Server: 1, Status: maas.Ready})
	id, a, b := m.SystemID, m.Interface(rack.MAC(1, 0)).ID, m.Interface(rack.MAC(1, 1)).ID
	vlans := call(s.api.VLANs.Get(0)).ok(t)
	madeUp := call(s.api.NetworkInterface.Get(id, b)).ok(t).VLAN

	bondParams := &entity.NetworkInterfaceBondParams{Name: "bond0", Parents: []int{a, b}, BondMode: "802.3ad", MTU: 9000}
	call(s.api.NetworkInterfaces.CreateBond(id, bondParams)).refused(t, 400, "All parents must belong to the same VLAN.")
	require.Equal(t, m, s.machine(id))
	call(s.api.NetworkInterface.Update(id, b, &entity.NetworkInterfaceUpdateParams{VLAN: vlans[0].ID})).ok(t)
	call(s.api.VLANs.Get(madeUp.FabricID)).refused(t, 404, "Fabric")

	bond := call(s.api.NetworkInterfaces.CreateBond(id, bondParams)).ok(t)
	call(s.api.NetworkInterfaces.CreateBond(id, bondParams)).refused(t, 400, "already in-use")
	call(s.api.NetworkInterface.LinkSubnet(id, a, &linkParams{Mode: "dhcp"})).refused(t, 400, "in a bond(bond0)")
	tagged := call(s.api.NetworkInterfaces.CreateVLAN(id, &entity.NetworkInterfaceVLANParams{Parents: []int{bond.ID}, VLAN: vlans[1].ID})).ok(t)
	require.Equal(t, "bond0.100", tagged.Name)
	bridge := call(s.api.NetworkInterfaces.CreateBridge(id, &entity.NetworkInterfaceBridgeParams{Name: "br0", Parents: []int{tagged.ID}})).ok(t)
	call(s.api.NetworkInterface.LinkSubnet(id, bridge.ID, &linkParams{Mode: "static", Subnet: 3})).ok(t)
	call(s.api.NetworkInterface.Disconnect(id, bridge.ID)).refused(t, 400, "requires connection to a VLAN")

	m = s.machine(id)
	require.Equal(t, "802.3ad", m.Interface("bond0").Bond.Mode)
	require.Equal(t, 9000, m.Interface(rack.MAC(1, 0)).MTU)
	require.Empty(t, m.Interface(rack.MAC(1, 0)).Links)
	require.NoError(t, s.api.NetworkInterface.Delete(id, bond.ID))
	require.Len(t, s.machine(id).Interfaces, 2)
}

func TestPartitions(t *testing.T) {
	s := newSite(t)
	m := s.Seed(maas.Seed{Server: 1, Status: maas.Ready})
	id, boot, data := m.SystemID, m.Disk("S1-0"), m.Disk("S1-1").ID
	require.Equal(t, "/boot/efi", boot.Partitions[0].Filesystem.MountPoint)

	call(s.api.BlockDevicePartitions.Get(id, data)).refused(t, 500, "")
	part := call(s.api.BlockDevicePartitions.Create(id, data, &entity.BlockDevicePartitionParams{Size: rack.GB})).ok(t)
	require.Equal(t, 952*mib, part.Size)
	call(s.api.BlockDevicePartitions.Create(id, data, &entity.BlockDevicePartitionParams{Size: 127*rack.GB + 8*mib})).refused(t, 400, "not enough free space")
	call(s.api.BlockDevicePartition.Format(id, data, part.ID, "xfs", "os")).ok(t)
	call(s.api.BlockDevicePartition.Mount(id, data, part.ID, "/", "")).refused(t, 400, "Another filesystem is already mounted at /.")
	require.NoError(t, s.api.BlockDevicePartition.Delete(id, boot.ID, boot.Partitions[1].ID))
	call(s.api.BlockDevicePartition.Mount(id, data, part.ID, "/", "")).ok(t)
	require.NoError(t, s.api.BlockDevice.SetBootDisk(id, data))
	planned := s.machine(id).Config

	require.NoError(t, s.Do(id, "allocate"))
	call(s.api.BlockDevicePartition.Format(id, data, part.ID, "ext4", "")).ok(t)
	require.NotEqual(t, planned, s.machine(id).Config)
	require.NoError(t, s.Do(id, "release"))
	require.Equal(t, planned, s.machine(id).Config)

	s.layout(id, "lvm")
	require.Equal(t, "/", s.machine(id).Disk("vgroot-lvroot").Filesystem.MountPoint)
	require.Equal(t, "vgroot", s.machine(id).Disk("S1-1").Partitions[1].Filesystem.Group)
}

func TestLVMOverRAID(t *testing.T) {
	s := newSite(t)
	m := s.Seed(maas.Seed{Server: 1, Status: maas.Ready})
	id := m.SystemID
	mirror := &entity.RAIDCreateParams{Level: "raid-1", BlockDevices: []string{"sda", strconv.Itoa(m.Disk("S1-1").ID)}}
	call(s.api.RAIDs.Create(id, mirror)).refused(t, 400, "sda is not one of the available choices")
	s.layout(id, "blank")
	blank := s.machine(id).Config

	raid := call(s.api.RAIDs.Create(id, mirror)).ok(t)
	require.Equal(t, "partition", raid.Devices[1].Type, "with the boot disk in it, every member is partitioned")
	require.Equal(t, 61028*mib-128<<10, raid.VirtualDevice.Size)
	vg := call(s.api.VolumeGroups.Create(id, &entity.VolumeGroupCreateParams{Name: "vg0", BlockDevices: []string{"md0"}})).ok(t)
	require.Equal(t, 61020*mib, vg.Size)
	lv := call(s.api.VolumeGroup.CreateLogicalVolume(id, vg.ID, &entity.LogicalVolumeParams{Name: "root", Size: 10 * rack.GB})).ok(t)
	require.Equal(t, "vg0-root", lv.Name)
	call(s.api.BlockDevice.Format(id, lv.ID, "ext4")).ok(t)
	require.Equal(t, vg.Size-9536*mib, call(s.api.VolumeGroup.Get(id, vg.ID)).ok(t).AvailableSize)
	require.Len(t, call(s.api.Machine.Get(id)).ok(t).VirtualBlockDeviceSet, 2)

	call(0, s.api.VolumeGroup.Delete(id, vg.ID)).refused(t, 400, "has logical volumes")
	call(0, s.api.BlockDevice.Delete(id, raid.VirtualDevice.ID)).refused(t, 400, "part of a volume group")
	require.NoError(t, s.api.VolumeGroup.DeleteLogicalVolume(id, vg.ID, lv.ID))
	require.NoError(t, s.api.VolumeGroup.Delete(id, vg.ID))
	require.NoError(t, s.api.RAID.Delete(id, raid.ID))
	for _, member := range raid.Devices {
		require.NoError(t, s.api.BlockDevicePartition.Delete(id, member.DeviceID, member.ID))
	}
	require.Equal(t, blank, s.machine(id).Config)
	require.Empty(t, s.Violations())
}
