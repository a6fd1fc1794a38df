package maas

import (
	"cmp"
	"slices"
	"strconv"
)

// groupSize is in whole extents, less one for each physical volume.
func (n *node) groupSize(g *group) int64 {
	members := n.members(g)
	return align(sum(each(members, volume.size))) - int64(len(members))*alignment
}

func (n *node) freeIn(g *group) int64 {
	return n.groupSize(g) - sum(each(n.devices(g), func(d *disk) int64 { return d.size }))
}

type volumeGroupJSON struct {
	groupJSON
	Size           int64      `json:"size"`
	Available      int64      `json:"available_size"`
	Used           int64      `json:"used_size"`
	HumanAvailable string     `json:"human_available_size"`
	HumanUsed      string     `json:"human_used_size"`
	Volumes        []diskJSON `json:"logical_volumes"`
}

func (n *node) renderVolumeGroup(g *group) volumeGroupJSON {
	size, free := n.groupSize(g), n.freeIn(g)
	return volumeGroupJSON{
		n.renderGroup(g, "volume-group", size), size, free, size - free,
		humanSize(free), humanSize(size - free), each(n.devices(g), n.renderDisk),
	}
}

func (s *Server) listVolumeGroups(r *request) (reply, error) {
	return respond(each(where(r.node.groups, (*group).isLVM), r.node.renderVolumeGroup))
}

func (s *Server) readVolumeGroup(r *request) (reply, error) {
	g, err := r.group("VolumeGroup", (*group).isLVM)
	if err != nil {
		return reply{}, err
	}
	return respond(r.node.renderVolumeGroup(g))
}

func (r *request) readyVolumeGroup(action string) (*group, error) {
	g, err := r.group("VolumeGroup", (*group).isLVM)
	return g, cmp.Or(err, r.node.mustBeReady(action))
}

func (s *Server) createVolumeGroup(r *request) (reply, error) {
	n, p := r.node, problems{}
	members := freeVolumes(r, p, "block_devices", "partitions")
	if r.get("name") == "" {
		p.add("name", required)
	} else if len(members) == 0 && len(p) == 0 {
		p.add(noField, "At least one valid block device or partition is required.")
	}
	if err := cmp.Or(n.mustBeReady("create volume group"), p.err()); err != nil {
		return reply{}, err
	}
	if err := s.partitionWhole(n, members, func(d *disk) bool { return d == n.bootDisk() }); err != nil {
		return reply{}, err
	}
	return respond(n.renderVolumeGroup(s.addGroup(n, volumeGroup, r.get("name"), members, nil)))
}

func (s *Server) deleteVolumeGroup(r *request) (reply, error) {
	g, err := r.readyVolumeGroup("delete volume group")
	if err != nil {
		return reply{}, err
	}
	if len(r.node.devices(g)) > 0 {
		return reply{}, badRequest("This volume group has logical volumes; it cannot be deleted.")
	}
	r.node.removeGroup(g)
	return noContent()
}

func (s *Server) createLogicalVolume(r *request) (reply, error) {
	g, err := r.readyVolumeGroup("create logical volume")
	if err != nil {
		return reply{}, err
	}
	n, p := r.node, problems{}
	if n.freeIn(g) < alignment {
		return reply{}, invalid(noField, "Volume group (%s) cannot hold any more logical volumes, because it doesn't have enough free space.", g.name)
	}
	size := r.bytes(p, "size", alignment, n.freeIn(g))
	if r.get("name") == "" {
		p.add("name", required)
	}
	if err := p.err(); err != nil {
		return reply{}, err
	}
	v, err := s.addLogicalVolume(n, g, r.get("name"), size)
	if err != nil {
		return reply{}, err
	}
	// The reply has only some of a disk's fields.
	d := n.renderDisk(v.disk)
	return respond(struct {
		ID        int     `json:"id"`
		SystemID  string  `json:"system_id"`
		UUID      *string `json:"uuid"`
		Name      string  `json:"name"`
		Size      int64   `json:"size"`
		Available int64   `json:"available_size"`
		Used      int64   `json:"used_size"`
		URI       string  `json:"resource_uri"`
	}{d.ID, d.SystemID, d.UUID, d.Name, d.Size, d.Available, d.Used, d.URI})
}

// addLogicalVolume takes the rest for a size of 0. The name must be unique on
// the machine, not only in the group.
func (s *Server) addLogicalVolume(n *node, g *group, name string, size int64) (volume, error) {
	size = align(cmp.Or(size, n.freeIn(g)))
	switch {
	case size > n.freeIn(g):
		return volume{}, invalid(noField, "There is not enough free space (%s) on volume group %s.", humanSize(size), g.name)
	case slices.ContainsFunc(n.disks, func(d *disk) bool { return d.name == name }):
		return volume{}, invalid(noField, duplicateDisk)
	}
	d := &disk{id: s.nextID(), name: name, size: size, blockSize: 4096, group: g}
	n.disks = append(n.disks, d)
	return volume{disk: d}, nil
}

// deleteLogicalVolume answers 204 for a volume that is not there.
func (s *Server) deleteLogicalVolume(r *request) (reply, error) {
	g, err := r.readyVolumeGroup("delete logical volume")
	id, missing := r.mandatory("id")
	if err = cmp.Or(err, missing); err != nil {
		return reply{}, err
	}
	if d := first(r.node.devices(g), func(d *disk) bool { return strconv.Itoa(d.id) == id }); d != nil {
		if err := (volume{disk: d}).mustBeFree(); err != nil {
			return reply{}, err
		}
		r.node.removeDisk(d)
	}
	return noContent()
}
