package talos

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/resources/block"
)

// dataPartitions are the volumes that hold a node's secrets and data. Before 1.14 only the first two can be partitions.
var dataPartitions = []string{"STATE", "EPHEMERAL", "ETCD", "KUBELET", "CRI", "LOG"}

var (
	// userVolume matches the labels of user, raw and swap volumes.
	userVolume = regexp.MustCompile(`^[urs]-`)
	// drive leaves out loop, RAID, device-mapper, RBD and NBD devices, which Talos calls disks too.
	drive = regexp.MustCompile(`^/dev/(sd|hd|vd|xvd|nvme|mmcblk)`)
)

// Disk is a drive. Its Device can change with any boot, so the rest identifies it.
type Disk struct {
	Device string `json:"device"`
	Model  string `json:"model,omitempty"`
	Size   uint64 `json:"size"`
	// ID is its serial number, or else its WWID, or else its place on the bus.
	ID string `json:"id,omitempty"`
}

func diskOf(spec block.DiskSpec) Disk {
	return Disk{Device: spec.DevPath, Model: spec.Model, Size: spec.Size, ID: cmp.Or(spec.Serial, spec.WWID, spec.BusPath)}
}

func (d Disk) String() string {
	return fmt.Sprintf("%s (%s, %.1f GB, %s)", d.Device, cmp.Or(d.Model, "no model"), float64(d.Size)/1e9, cmp.Or(d.ID, "no ID"))
}

func (d Disk) is(other Disk) bool {
	return d.ID == other.ID && d.Model == other.Model && d.Size == other.Size
}

// storage is what a machine says of its block devices at one moment.
type storage struct {
	disks []block.DiskSpec
	// system is the device with the META partition. It is empty if Talos is not installed.
	system string
	// probed has an entry for each disk and partition that Talos has read.
	probed []block.DiscoveredVolumeSpec
	// volumes gives the disk of each partition that a configured machine uses, by label.
	volumes map[string]string
}

func readStorage(r *reader) storage {
	s := storage{volumes: map[string]string{}}
	readAll(r, func(d *block.Disk) { s.disks = append(s.disks, *d.TypedSpec()) })
	readAll(r, func(v *block.DiscoveredVolume) { s.probed = append(s.probed, *v.TypedSpec()) })
	read(r, block.SystemDiskID, func(d *block.SystemDisk) { s.system = d.TypedSpec().DevPath })
	readAll(r, func(v *block.VolumeStatus) {
		if spec := v.TypedSpec(); spec.Type == block.VolumeTypePartition && spec.Location != "" {
			s.volumes[v.Metadata().ID()] = spec.ParentLocation
		}
	})
	return s
}

// partitions lists the data partitions that the machine has. Talos turns down a reset that names another.
func (s storage) partitions() []string {
	return slices.DeleteFunc(slices.Clone(dataPartitions), func(label string) bool {
		_, has := s.volumes[label]
		return !has
	})
}

// userVolumes lists those on the system disk, which no wipe of a data disk reaches.
func (s storage) userVolumes() (labels []string) {
	for _, v := range s.probed {
		if v.ParentDevPath == s.system && userVolume.MatchString(v.PartitionLabel) {
			labels = append(labels, v.PartitionLabel)
		}
	}
	slices.Sort(labels)
	return labels
}

// holders lists the system disk, and any other with a data partition on it.
func (s storage) holders() (disks []Disk) {
	for _, d := range s.disks {
		if d.DevPath == s.system || slices.ContainsFunc(dataPartitions, func(label string) bool { return s.volumes[label] == d.DevPath }) {
			disks = append(disks, diskOf(d))
		}
	}
	return disks
}

// dataDisks sorts the drives beside the system's into those that may be wiped, and the rest with the reason.
func (s storage) dataDisks() (disks []Disk, spared []string) {
	var mirrors []string
	if i := slices.IndexFunc(s.disks, func(d block.DiskSpec) bool { return d.DevPath == s.system }); i >= 0 {
		mirrors = s.disks[i].SecondaryDisks
	}
	for _, d := range s.disks {
		switch {
		case !drive.MatchString(d.DevPath) || d.CDROM || d.Size == 0 || d.DevPath == s.system || slices.Contains(mirrors, path.Base(d.DevPath)):
		case d.Transport == "iscsi":
			// This disk is some pod's volume, and no part of the machine. It comes and goes, so no plan names it.
		case d.Readonly:
			spared = append(spared, diskOf(d).String()+", which is read-only")
		case d.Transport == "fc" || strings.HasPrefix(d.BusPath, "/virtual"):
			spared = append(spared, diskOf(d).String()+", which may be on a network")
		default:
			disks = append(disks, diskOf(d))
		}
	}
	return disks, spared
}

// locate gives the devices that the disks have now. It returns a disk that is gone, or that a newcomer cannot be told from.
func (s storage) locate(disks []Disk) (devices []string, missing *Disk) {
	for i, disk := range disks {
		var alike []string
		for _, d := range s.disks {
			if disk.is(diskOf(d)) {
				alike = append(alike, d.DevPath)
			}
		}
		if planned := slices.DeleteFunc(slices.Clone(disks), func(d Disk) bool { return !disk.is(d) }); len(alike) != len(planned) {
			return nil, &disks[i]
		}
		devices = append(devices, alike...)
	}
	slices.Sort(devices)
	return slices.Compact(devices), nil
}

// remains lists what a reset should have wiped and is still there. While it is
// empty, unseen says why that proves nothing yet, if it does not.
func (s storage) remains(of Setup) (left []string, unseen string) {
	for _, v := range s.probed {
		// Older releases keep the partition, without a file system. A raw volume never had one.
		if slices.Contains(dataPartitions, v.PartitionLabel) && v.Name != "" || slices.Contains(of.UserVolumes, v.PartitionLabel) && v.ParentDevPath == s.system {
			left = append(left, v.PartitionLabel+" on "+v.DevPath)
		}
	}
	holders, missing := s.locate(of.Holders)
	data, missingData := s.locate(of.DataDisks)
	if missing = cmp.Or(missing, missingData); missing != nil {
		return left, "it does not show the disk that was " + missing.String()
	}
	if len(s.probed) == 0 {
		unseen = "it has not read its disks"
	}
	for _, device := range slices.Concat(holders, data) {
		switch i := slices.IndexFunc(s.probed, func(v block.DiscoveredVolumeSpec) bool { return v.DevPath == device }); {
		case i < 0:
			unseen = "it has not read " + device
		case slices.Contains(data, device) && s.probed[i].Name != "":
			left = append(left, s.probed[i].Name+" on "+device)
		}
	}
	return left, unseen
}
