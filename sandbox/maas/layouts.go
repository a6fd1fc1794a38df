package maas

import (
	"cmp"
	"slices"
)

const (
	flatLayout  = "flat"
	lvmLayout   = "lvm"
	blankLayout = "blank"

	bcacheLayout = "bcache"
	vmfs6Layout  = "vmfs6"
	vmfs7Layout  = "vmfs7"
	efiSize      = 512 * mib
	minRootSize  = 3072 * mib
)

func (s *Server) setStorageLayout(r *request) error {
	if r.node.status != Ready {
		return conflict("Cannot change the storage layout on a machine that is not Ready.")
	}
	p := problems{}
	name := r.choice(p, "storage_layout", "", flatLayout, lvmLayout, blankLayout, bcacheLayout, vmfs6Layout, vmfs7Layout, "custom")
	switch {
	case len(p) > 0:
		return p.err()
	case name == "custom":
		return badRequest("Failed to configure storage layout '%s': No custom storage layout configuration found", name)
	}
	return s.applyLayout(r.node, name, r.form)
}

// applyDefaultLayout leaves the disks blank if the layout does not fit.
func (s *Server) applyDefaultLayout(n *node) {
	if s.applyLayout(n, flatLayout, nil) != nil {
		n.clearStorage()
	}
}

func (s *Server) applyLayout(n *node, name string, f form) error {
	boot, p := n.bootDisk(), problems{}
	if boot == nil {
		return badRequest("Machine is missing a boot disk; no storage layout can be applied.")
	}
	bootSize := f.bytes(p, "boot_size", minBootSize, boot.size-efiSize-minRootSize)
	rootSize := f.bytes(p, "root_size", minRootSize, boot.size-efiSize-minBootSize)
	lvSize := f.bytes(p, "lv_size", minRootSize, cmp.Or(rootSize, boot.size-efiSize-bootSize))
	rootDisk := boot
	if ref := f.get("root_device"); ref != "" {
		if rootDisk = n.diskByRef(ref); rootDisk == nil || !rootDisk.isPhysical() || rootDisk.name == ref {
			p.badChoice("root_device", ref)
		}
	}
	if err := p.err(); err != nil {
		return err
	}

	n.clearStorage()
	cache := first(n.disks, func(d *disk) bool { return d != boot && slices.Contains(d.tags, "ssd") })
	switch {
	case name == blankLayout:
		return nil
	case name == vmfs6Layout || name == vmfs7Layout:
		return s.layOutVMFS(n, name, rootDisk, rootSize)
	case name == bcacheLayout && cache == nil:
		return badRequest("Failed to configure storage layout 'bcache': Node doesn't have an available cache device to setup bcache.")
	case name == bcacheLayout:
		bootSize = cmp.Or(bootSize, 1024*mib)
	}
	for _, want := range []struct {
		needed bool
		size   int64
		fs     filesystem
	}{
		{n.isUEFI(), efiSize, filesystem{kind: "fat32", label: "efi", mount: "/boot/efi"}},
		{bootSize > 0, bootSize, filesystem{kind: ext4, label: "boot", mount: "/boot"}},
	} {
		if !want.needed {
			continue
		}
		v, err := s.addPartition(n, boot, want.size, true)
		if err != nil {
			return err
		}
		v.part.planned, v.part.planned.id = want.fs, s.nextID()
	}
	root, err := s.addPartition(n, rootDisk, rootSize, false)
	if err == nil && name == lvmLayout {
		g := s.addGroup(n, volumeGroup, cmp.Or(f.get("vg_name"), "vgroot"), []volume{root}, nil)
		root, err = s.addLogicalVolume(n, g, cmp.Or(f.get("lv_name"), "lvroot"), lvSize)
	}
	if err == nil && name == bcacheLayout {
		root, err = s.addBcache(n, root, cache)
	}
	if err != nil {
		return err
	}
	root.contents().planned = filesystem{id: s.nextID(), kind: ext4, label: "root", mount: "/"}
	return nil
}

// addBacked makes a virtual device on one volume.
func (s *Server) addBacked(n *node, kind, name, role string, backing volume) volume {
	g := s.addGroup(n, kind, name, []volume{backing}, nil)
	backing.contents().planned.kind = role
	d := &disk{id: s.nextID(), name: name, size: backing.size(), blockSize: 512, group: g}
	n.disks = append(n.disks, d)
	return volume{disk: d}
}

func (s *Server) addBcache(n *node, backing volume, cache *disk) (volume, error) {
	part, err := s.addPartition(n, cache, 0, false)
	if err != nil {
		return volume{}, err
	}
	device := s.addBacked(n, bcacheLayout, "bcache0", "bcache-backing", backing)
	part.contents().planned = filesystem{id: s.nextID(), kind: "bcache-cache", group: device.disk.group}
	return device, nil
}

// layOutVMFS makes the partitions of the ESXi image, in MiB, and a datastore on the rest.
func (s *Server) layOutVMFS(n *node, name string, d *disk, datastoreSize int64) error {
	sizes := []int64{4, 4096, 249, 249, 109, 285, 2560}
	if name == vmfs7Layout {
		sizes = []int64{100, 4095, 4095, 24474}
	}
	for i, size := range sizes {
		if _, err := s.addPartition(n, d, size*mib, i == 0); err != nil {
			return err
		}
	}
	rest, err := s.addPartition(n, d, datastoreSize, false)
	if err == nil {
		s.addBacked(n, vmfs6Layout, "datastore1", vmfs6Layout, rest)
	}
	return err
}
