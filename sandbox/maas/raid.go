package maas

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

const (
	raid0, raid1, raid5, raid6, raid10 = "raid-0", "raid-1", "raid-5", "raid-6", "raid-10"

	superblock int64 = 128 << 10
)

var leastMembers = map[string]int{raid0: 2, raid1: 2, raid5: 3, raid6: 4, raid10: 3}

// raidSize counts spares when it looks for the smallest member, as MAAS does.
func (n *node) raidSize(g *group) int64 {
	members := n.members(g)
	sizes := each(members, volume.size)
	smallest, active := slices.Min(sizes), int64(len(where(members, volume.isActive)))
	switch g.kind {
	case raid0:
		return sum(sizes) - superblock*active
	case raid5:
		return smallest*(active-1) - superblock
	case raid6:
		return smallest*(active-2) - superblock
	case raid10:
		return smallest*active/2 - superblock
	default:
		return smallest - superblock
	}
}

func sum(sizes []int64) (total int64) {
	for _, size := range sizes {
		total += size
	}
	return total
}

type raidJSON struct {
	groupJSON
	Level  string       `json:"level"`
	Size   json.Number  `json:"size"`
	Spares []deviceJSON `json:"spare_devices"`
	Device diskJSON     `json:"virtual_device"`
}

func (n *node) renderRAID(g *group) raidJSON {
	size := strconv.FormatInt(n.raidSize(g), 10)
	if g.kind == raid10 {
		size += ".0" // Python's division gives a float
	}
	return raidJSON{
		n.renderGroup(g, "raid", n.raidSize(g)), g.kind, json.Number(size),
		each(where(n.members(g), volume.isSpare), n.renderDevice), n.renderDisk(n.devices(g)[0]),
	}
}

func (s *Server) listRAIDs(r *request) (reply, error) {
	return respond(each(where(r.node.groups, (*group).isRAID), r.node.renderRAID))
}

func (s *Server) readRAID(r *request) (reply, error) {
	g, err := r.group("RAID", (*group).isRAID)
	if err != nil {
		return reply{}, err
	}
	return respond(r.node.renderRAID(g))
}

func (s *Server) createRAID(r *request) (reply, error) {
	n, p := r.node, problems{}
	level := r.choice(p, "level", "", raid0, raid1, raid5, raid6, raid10)
	members := freeVolumes(r, p, "block_devices", "partitions")
	spares := freeVolumes(r, p, "spare_devices", "spare_partitions")
	if err := cmp.Or(n.mustBeReady("create RAID"), p.err()); err != nil {
		return reply{}, err
	}
	name := r.get("name")
	for i := 0; name == ""; i++ {
		if free := "md" + strconv.Itoa(i); n.diskByRef(free) == nil {
			name = free
		}
	}
	switch {
	case len(members) == 0:
		return reply{}, invalid(noField, "At least one block device or partition must be added to the array.")
	case level == raid0 && (len(members) < 2 || len(spares) > 0):
		return reply{}, invalid(noField, "RAID level 0 must have at least 2 raid devices and no spares.")
	case len(members) < leastMembers[level]:
		return reply{}, invalid(noField, "RAID level %s must have at least %d raid devices and any number of spares.",
			strings.TrimPrefix(level, "raid-"), leastMembers[level])
	case slices.ContainsFunc(n.disks, func(d *disk) bool { return d.name == name }):
		return reply{}, invalid(noField, duplicateDisk)
	}
	all := slices.Concat(members, spares)
	if slices.ContainsFunc(spares, func(v volume) bool { return slices.Contains(members, v) }) {
		return reply{}, invalid(noField, "Filesystem with this Block device and Acquired already exists.")
	}
	// With the boot disk among them, every whole disk is partitioned first.
	if slices.Contains(all, volume{disk: n.bootDisk()}) {
		if err := s.partitionWhole(n, all, func(*disk) bool { return true }); err != nil {
			return reply{}, err
		}
	}
	g := s.addGroup(n, level, name, all[:len(members)], all[len(members):])
	n.disks = append(n.disks, &disk{id: s.nextID(), name: name, size: n.raidSize(g), blockSize: 512, group: g})
	return respond(n.renderRAID(g))
}

func (s *Server) deleteRAID(r *request) (reply, error) {
	g, err := r.group("RAID", (*group).isRAID)
	if err = cmp.Or(err, r.node.mustBeReady("delete RAID")); err != nil {
		return reply{}, err
	}
	r.node.removeGroup(g)
	return noContent()
}
