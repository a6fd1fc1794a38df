package maas

import "cmp"

const (
	flatLayout  = "flat"
	lvmLayout   = "lvm"
	blankLayout = "blank"

	efiSize     = 512 * mib
	minRootSize = 3072 * mib
)

func (s *Server) setStorageLayout(r *request) error {
	if r.node.status != Ready {
		return conflict("Cannot change the storage layout on a machine that is not Ready.")
	}
	p := problems{}
	name := r.choice(p, "storage_layout", "", flatLayout, lvmLayout, blankLayout, "bcache", "vmfs6", "vmfs7", "custom")
	switch {
	case len(p) > 0:
		return p.err()
	case name != flatLayout && name != lvmLayout && name != blankLayout:
		return badRequest("Failed to configure storage layout '%s': the sandbox does not simulate it.", name)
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
	if name == blankLayout {
		return nil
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
	if err != nil {
		return err
	}
	root.contents().planned = filesystem{id: s.nextID(), kind: ext4, label: "root", mount: "/"}
	return nil
}
