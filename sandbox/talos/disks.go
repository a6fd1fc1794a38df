package talos

import (
	"fmt"
	"path"
	"slices"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
)

const (
	systemDevice = "/dev/sda"
	iscsiDevice  = "/dev/sdx"
)

// provision makes the partitions that a configured machine has.
func (m *machine) provision() {
	m.partitions = slices.Concat([]string{"STATE", "EPHEMERAL"}, m.traits.OwnPartitions)
}

// device is the name of the server's disk with that index.
func (m *machine) device(index int) string {
	if m.traits.DisksReordered && (index == 1 || index == 2) {
		index = 3 - index
	}
	return fmt.Sprintf("/dev/sd%c", 'a'+index)
}

// disks are all the block devices that Talos calls disks.
func (m *machine) disks() []block.DiskSpec {
	all := []block.DiskSpec{{DevPath: "/dev/loop0", Size: 1 << 26, Readonly: true, BusPath: "/virtual"}}
	for i, disk := range m.cluster.Rack.Server(m.server.Index).Disks {
		all = append(all, block.DiskSpec{
			DevPath: m.device(i), Size: uint64(disk.Size), Model: disk.Model, Serial: disk.Serial, Readonly: disk.ReadOnly,
			Transport: "sata", BusPath: fmt.Sprintf("/pci0000:00/0000:00:1f.2/ata%d", i+1),
		})
	}
	if m.traits.ISCSI && m.install != nil {
		all = append(all, block.DiskSpec{DevPath: iscsiDevice, Size: 1 << 30, Model: "VIRTUAL-DISK", Transport: "iscsi", BusPath: "/platform/host6/session1"})
	}
	return all
}

func (m *machine) blockResources() (all []resource.Resource) {
	for _, spec := range m.disks() {
		disk := block.NewDisk(block.NamespaceName, path.Base(spec.DevPath))
		*disk.TypedSpec() = spec
		all = append(all, disk)
	}
	if m.faults.DisksUnprobed {
		return all
	}
	discover := func(spec block.DiscoveredVolumeSpec) {
		volume := block.NewDiscoveredVolume(block.NamespaceName, path.Base(spec.DevPath))
		*volume.TypedSpec() = spec
		all = append(all, volume)
	}
	for i, disk := range m.cluster.Rack.Server(m.server.Index).Disks {
		spec := block.DiscoveredVolumeSpec{DevPath: m.device(i), Type: "disk"}
		if i == 0 && !m.traits.NotInstalled {
			spec.Name = "gpt"
		} else if i > 0 && disk.HasData {
			spec.Name = "bluestore"
		}
		discover(spec)
	}
	if m.traits.NotInstalled {
		return all
	}
	system := block.NewSystemDisk(block.NamespaceName, block.SystemDiskID)
	*system.TypedSpec() = block.SystemDiskSpec{DiskID: path.Base(systemDevice), DevPath: systemDevice}
	all = append(all, system)
	for i, label := range slices.Concat([]string{"META"}, m.partitions) {
		device, filesystem := fmt.Sprint(systemDevice, i+2), "xfs"
		if label == "META" {
			filesystem = "talosmeta"
		}
		discover(block.DiscoveredVolumeSpec{DevPath: device, Type: "partition", Parent: path.Base(systemDevice), ParentDevPath: systemDevice, PartitionLabel: label, Name: filesystem})
		if m.install != nil {
			status := block.NewVolumeStatus(block.NamespaceName, label)
			*status.TypedSpec() = block.VolumeStatusSpec{Phase: block.VolumePhaseReady, Type: block.VolumeTypePartition, Location: device, ParentLocation: systemDevice}
			all = append(all, status)
		}
	}
	return all
}
