package maas

import (
	"encoding/json"
	"fmt"
	"slices"
)

type filesystemJSON struct {
	Type    string  `json:"fstype"`
	UUID    string  `json:"uuid"`
	Label   *string `json:"label"`
	Mount   *string `json:"mount_point"`
	Options *string `json:"mount_options"`
}

// volumeJSON holds the fields that disks and partitions share.
type volumeJSON struct {
	ID         int             `json:"id"`
	SystemID   string          `json:"system_id"`
	UUID       *string         `json:"uuid"`
	Type       string          `json:"type"`
	Path       string          `json:"path"`
	Size       int64           `json:"size"`
	Tags       []string        `json:"tags"`
	UsedFor    string          `json:"used_for"`
	Filesystem *filesystemJSON `json:"filesystem"`
	URI        string          `json:"resource_uri"`
}

type partitionJSON struct {
	volumeJSON
	DeviceID int  `json:"device_id"`
	Bootable bool `json:"bootable"`
}

type diskJSON struct {
	volumeJSON
	Name       string          `json:"name"`
	Model      *string         `json:"model"`
	Serial     *string         `json:"serial"`
	IDPath     *string         `json:"id_path"`
	BlockSize  int64           `json:"block_size"`
	Available  int64           `json:"available_size"`
	Used       int64           `json:"used_size"`
	TableType  *string         `json:"partition_table_type"`
	Partitions []partitionJSON `json:"partitions"`
}

// deviceJSON is a disk or a partition.
type deviceJSON struct {
	node   *node
	volume volume
}

// MarshalJSON writes whichever of the two the device is.
func (d deviceJSON) MarshalJSON() ([]byte, error) {
	if d.volume.part != nil {
		return json.Marshal(d.node.renderPartition(d.volume))
	}
	return json.Marshal(d.node.renderDisk(d.volume.disk))
}

// shownFS is a machine's copy of a filesystem in every status that can follow an
// allocation. So one that is tested or rescued without having been allocated shows none.
func (n *node) shownFS(v volume) *filesystem {
	if !n.leased && v.contents().planned.group == nil && !n.status.in(StatusNew, Commissioning, FailedCommissioning, Ready, Broken) {
		return &filesystem{}
	}
	return n.fs(v)
}

func (n *node) renderDevice(v volume) deviceJSON { return deviceJSON{n, v} }

func (n *node) renderVolume(v volume, id int, kind, path string) volumeJSON {
	out := volumeJSON{
		ID: id, SystemID: n.id, Type: kind, Path: "/dev/disk/by-dname/" + n.volumeName(v), Size: v.size(),
		Tags: list(v.contents().tags), UsedFor: n.usedFor(v), URI: uri("nodes/%s/blockdevices/%d/%s", n.id, v.disk.id, path),
	}
	if kind != physical {
		out.UUID = orNull(uuidOf(id))
	}
	if fs := n.shownFS(v); fs.kind != "" {
		out.Filesystem = &filesystemJSON{fs.kind, uuidOf(fs.id), orNull(fs.label), orNull(fs.mount), orNull(fs.options)}
		if fs.formattedByForm {
			out.Filesystem.Label = &fs.label
		}
		if fs.mountedByForm {
			out.Filesystem.Options = &fs.options
		}
	}
	return out
}

func (n *node) renderPartition(v volume) partitionJSON {
	return partitionJSON{n.renderVolume(v, v.part.id, "partition", fmt.Sprintf("partition/%d", v.part.id)), v.disk.id, v.part.bootable}
}

func (n *node) renderDisk(d *disk) diskJSON {
	out := diskJSON{
		volumeJSON: n.renderVolume(volume{disk: d}, d.id, d.kind(), ""),
		Name:       d.fullName(), IDPath: orNull(d.idPath), BlockSize: d.blockSize, Available: n.room(d),
		Partitions: each(d.partitions, func(p *partition) partitionJSON { return n.renderPartition(volume{d, p}) }),
	}
	// MAAS promises no order, so a client that relies on one must not get away with it.
	slices.Reverse(out.Partitions)
	if d.isPhysical() {
		out.Model, out.Serial = &d.model, &d.serial
	}
	if len(d.partitions) > 0 {
		out.TableType, out.Used = orNull("GPT"), n.partitioned(d)
	}
	if out.Filesystem != nil {
		out.Available, out.Used = 0, d.size
	}
	return out
}

func (d *disk) kind() string {
	if d.isPhysical() {
		return physical
	}
	return "virtual"
}

func (n *node) usedFor(v volume) string {
	switch fs := n.shownFS(v); {
	case fs.mount != "":
		return fs.kind + " formatted filesystem mounted at " + fs.mount
	case fs.kind == physicalVolume:
		return "LVM volume for " + fs.group.name
	case fs.kind == raidMember:
		return "Active " + fs.group.kind + " device for " + fs.group.name
	case fs.kind == raidSpare:
		return "Spare " + fs.group.kind + " device for " + fs.group.name
	case fs.kind != "":
		return "Unmounted " + fs.kind + " formatted filesystem"
	case v.part != nil || len(v.disk.partitions) == 0:
		return "Unused"
	case len(v.disk.partitions) == 1:
		return "GPT partitioned with 1 partition"
	default:
		return fmt.Sprintf("GPT partitioned with %d partitions", len(v.disk.partitions))
	}
}

func humanSize(size int64) string {
	if size < 1000 {
		return fmt.Sprintf("%d bytes", size)
	}
	value := float64(size) / 1000
	for _, unit := range []string{"kB", "MB", "GB"} {
		if value < 1000 {
			return fmt.Sprintf("%.1f %s", value, unit)
		}
		value /= 1000
	}
	return fmt.Sprintf("%.1f TB", value)
}
