package maas

import "slices"

const (
	volumeGroup = "lvm-vg"

	// The filesystem types of a group's members.
	physicalVolume = "lvm-pv"
	raidMember     = "raid"
	raidSpare      = "raid-spare"
)

// group is a RAID or a volume group. Its members and devices point at it.
type group struct {
	id int
	// kind is volumeGroup, a RAID level, or the layout that made it: bcache or VMFS.
	kind, name string
}

func (g *group) isLVM() bool { return g.kind == volumeGroup }

func (g *group) isRAID() bool { return leastMembers[g.kind] > 0 }

func (g *group) noun() string {
	if g.isLVM() {
		return "volume group"
	}
	if !g.isRAID() {
		return g.kind
	}
	return "RAID"
}

// members includes the spares.
func (n *node) members(g *group) []volume {
	return where(n.volumes(), func(v volume) bool { return v.contents().planned.group == g })
}

func (v volume) isSpare() bool { return v.contents().planned.kind == raidSpare }

func (v volume) isActive() bool { return !v.isSpare() }

func (n *node) devices(g *group) []*disk {
	return where(n.disks, func(d *disk) bool { return d.group == g })
}

func (s *Server) addGroup(n *node, kind, name string, members, spares []volume) *group {
	g := &group{s.nextID(), kind, name}
	role := raidMember
	if g.isLVM() {
		role = physicalVolume
	}
	for _, v := range members {
		v.contents().planned = filesystem{id: s.nextID(), kind: role, group: g}
	}
	for _, v := range spares {
		v.contents().planned = filesystem{id: s.nextID(), kind: raidSpare, group: g}
	}
	n.groups = append(n.groups, g)
	return g
}

// removeGroup frees the members, and takes whatever stands on the group with it.
func (n *node) removeGroup(g *group) {
	n.groups = where(n.groups, func(other *group) bool { return other != g })
	for _, v := range n.members(g) {
		v.contents().planned = filesystem{}
	}
	for _, d := range n.devices(g) {
		n.removeDisk(d)
	}
}

// freeVolumes reads a list of disks and one of partitions, by ID or name. Each
// must hold no filesystem and no partition.
func freeVolumes(r *request, p problems, disksKey, partitionsKey string) (chosen []volume) {
	n := r.node
	for _, key := range []string{disksKey, partitionsKey} {
		for _, ref := range r.form[key] {
			found := where(n.volumes(), func(v volume) bool {
				if v.contents().planned.kind != "" {
					return false
				}
				if v.part != nil {
					return key == partitionsKey && isRef(ref, v.part.id, n.volumeName(v))
				}
				return key == disksKey && len(v.disk.partitions) == 0 && isRef(ref, v.disk.id, v.disk.name)
			})
			if len(found) == 0 {
				p.badChoice(key, ref)
			} else if !slices.Contains(chosen, found[0]) {
				chosen = append(chosen, found[0])
			}
		}
	}
	return chosen
}

// partitionWhole swaps the whole disks that pass for a partition that fills each.
func (s *Server) partitionWhole(n *node, volumes []volume, pass func(*disk) bool) (err error) {
	for i, v := range volumes {
		if v.part != nil || !pass(v.disk) {
			continue
		}
		if volumes[i], err = s.addPartition(n, v.disk, 0, false); err != nil {
			return err
		}
	}
	return nil
}

func (r *request) group(model string, is func(*group) bool) (*group, error) {
	g := first(r.node.groups, func(g *group) bool { return is(g) && isRef(r.ids[1], g.id, g.name) })
	if g == nil {
		return nil, notFound(model)
	}
	return g, nil
}

// groupJSON holds the fields that RAIDs and volume groups share.
type groupJSON struct {
	ID        int          `json:"id"`
	SystemID  string       `json:"system_id"`
	UUID      string       `json:"uuid"`
	Name      string       `json:"name"`
	HumanSize string       `json:"human_size"`
	Devices   []deviceJSON `json:"devices"`
	URI       string       `json:"resource_uri"`
}

func (n *node) renderGroup(g *group, path string, size int64) groupJSON {
	return groupJSON{
		g.id, n.id, uuidOf(g.id), g.name, humanSize(size),
		each(where(n.members(g), volume.isActive), n.renderDevice), uri("nodes/%s/%s/%d/", n.id, path, g.id),
	}
}
