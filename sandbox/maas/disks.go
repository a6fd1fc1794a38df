package maas

import (
	"cmp"
	"math"
	"net/http"
	"slices"
)

func (n *node) mustBeReady(action string) error {
	if n.status != Ready {
		return conflict("Cannot %s because the machine is not Ready.", action)
	}
	return nil
}

// volume finds the disk or partition that the path names.
func (r *request) volume() (volume, error) {
	n := r.node
	d := n.diskByRef(r.ids[1])
	if d == nil {
		return volume{}, notFound("BlockDevice")
	}
	if len(r.ids) == 2 {
		return volume{disk: d}, nil
	}
	// MAAS looks for the partition on every disk of the machine.
	for _, v := range n.volumes() {
		if v.part != nil && isRef(r.ids[2], v.part.id, n.volumeName(v)) {
			return v, nil
		}
	}
	return volume{}, refuse(http.StatusNotFound, "Not Found")
}

func (r *request) readyVolume(action string) (volume, error) {
	v, err := r.volume()
	return v, cmp.Or(err, r.node.mustBeReady(action))
}

// onVolume makes a handler of a change whose reply is the disk or partition.
func onVolume(change func(*Server, *request, volume) error) handler {
	return func(s *Server, r *request) (reply, error) {
		v, err := r.volume()
		if err == nil && change != nil {
			err = change(s, r, v)
		}
		if err != nil {
			return reply{}, err
		}
		return respond(r.node.renderDevice(v))
	}
}

func (s *Server) listDisks(r *request) (reply, error) {
	return respond(each(r.node.disks, r.node.renderDisk))
}

func (s *Server) createDisk(r *request) (reply, error) {
	for _, key := range []string{"name", "size", "block_size"} {
		if r.get(key) == "" {
			return reply{}, invalid(key, required)
		}
	}
	d := &disk{id: s.nextID()}
	if err := applyDiskFields(r, d); err != nil {
		return reply{}, err
	}
	if d.idPath == "" && (d.model == "" || d.serial == "") {
		return reply{}, invalid(noField, "serial/model are required if id_path is not provided.")
	}
	r.node.disks = append(r.node.disks, d)
	return respond(r.node.renderDisk(d))
}

func (s *Server) updateDisk(r *request, v volume) error {
	if r.node.status != Deployed || !v.disk.isPhysical() {
		if err := r.node.mustBeReady("update block device"); err != nil {
			return err
		}
	}
	return applyDiskFields(r, v.disk)
}

func applyDiskFields(r *request, d *disk) error {
	n, p := r.node, problems{}
	r.set("name", &d.name)
	if slices.ContainsFunc(n.disks, func(other *disk) bool { return other != d && other.name == d.name }) {
		p.add(noField, duplicateDisk)
	}
	switch {
	case d.isPhysical():
		r.set("model", &d.model)
		r.set("serial", &d.serial)
		r.set("id_path", &d.idPath)
		if n.status != Deployed {
			d.size = cmp.Or(r.bytes(p, "size", alignment, math.MaxInt64), d.size)
			d.blockSize = cmp.Or(int64(r.number(p, "block_size", 512)), d.blockSize)
		}
	case d.group.isLVM():
		d.size = cmp.Or(align(r.bytes(p, "size", alignment, d.size+n.freeIn(d.group))), d.size)
	case len(p) == 0:
		d.group.name = d.name
	}
	return p.err()
}

const duplicateDisk = "Block device with this Node config and Name already exists."

// deleteDisk deletes a physical disk as readily as a virtual one.
func (s *Server) deleteDisk(r *request) (reply, error) {
	v, err := r.readyVolume("delete block device")
	if err = cmp.Or(err, v.mustBeFree()); err != nil {
		return reply{}, err
	}
	r.node.removeDisk(v.disk)
	return noContent()
}

func (v volume) mustBeFree() error {
	if v.disk == nil || v.contents().planned.group == nil {
		return nil
	}
	return badRequest("Cannot delete %s because its part of a %s.", v.noun(), v.contents().planned.group.noun())
}

func (s *Server) setBootDisk(r *request) (reply, error) {
	v, err := r.readyVolume("set as boot disk")
	if err != nil {
		return reply{}, err
	}
	if !v.disk.isPhysical() {
		return reply{}, badRequest("Cannot set a virtual block device as the boot disk.")
	}
	if g := v.disk.planned.group; g != nil {
		return reply{}, invalid("boot_disk", "Cannot be set as the boot disk; already in-use in %s '%s'.", g.noun(), g.name)
	}
	r.node.bootDiskID, v.disk.planned = v.disk.id, filesystem{}
	return reply{status: http.StatusOK, body: "OK"}, nil
}

func tagVolume(present bool) func(*Server, *request, volume) error {
	return func(_ *Server, r *request, v volume) error {
		if err := r.node.mustBeReady("update block device"); err != nil && v.part == nil {
			return err
		}
		tag, err := r.mandatory("tag")
		v.contents().tags = withTag(v.contents().tags, tag, present)
		return err
	}
}

func (s *Server) listPartitions(r *request) (reply, error) {
	v, err := r.volume()
	if err != nil {
		return reply{}, err
	}
	if len(v.disk.partitions) == 0 {
		return reply{}, serverError("PartitionTable matching query does not exist.")
	}
	return respond(r.node.renderDisk(v.disk).Partitions)
}

func (s *Server) createPartition(r *request) (reply, error) {
	v, err := r.readyVolume("create partition")
	if err != nil {
		return reply{}, err
	}
	p := problems{}
	size := r.bytes(p, "size", alignment, v.disk.size)
	if err := p.err(); err != nil {
		return reply{}, err
	}
	if v, err = s.addPartition(r.node, v.disk, size, r.flag("bootable")); err != nil {
		return reply{}, err
	}
	return respond(r.node.renderPartition(v))
}

func (s *Server) deletePartition(r *request) (reply, error) {
	v, err := r.readyVolume("delete block device")
	if err = cmp.Or(err, v.mustBeFree()); err != nil {
		return reply{}, err
	}
	if v.disk != r.node.diskByRef(r.ids[1]) {
		return reply{}, badRequest("Partition doesn't belong to the partition table")
	}
	v.disk.partitions = where(v.disk.partitions, func(p *partition) bool { return p != v.part })
	return noContent()
}
