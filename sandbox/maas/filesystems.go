package maas

import "strings"

const (
	ext4 = "ext4"
	swap = "swap"
)

// editableFS returns a volume's filesystem, if the caller may change it now.
func editableFS(r *request, v volume, action string) (*filesystem, error) {
	switch {
	case !r.node.status.in(Ready, Allocated):
		return nil, conflict("Cannot %s %s because the machine is not Ready or Allocated.", action, v.noun())
	case r.node.status == Ready && !r.who.admin:
		return nil, errForbidden
	}
	return r.node.fs(v), nil
}

func notFormatted(v volume) error {
	return badRequest("%s is not formatted.", strings.ToUpper(v.noun()[:1])+v.noun()[1:])
}

func (s *Server) format(r *request, v volume) error {
	fs, err := editableFS(r, v, "format")
	if err != nil {
		return err
	}
	p := problems{}
	kind := r.choice(p, "fstype", "", "ext2", ext4, "xfs", "fat32", "vfat", "btrfs", "zfsroot", swap)
	switch {
	case len(p) > 0:
		return p.err()
	case v.part == nil && len(v.disk.partitions) > 0:
		return invalid(noField, "Cannot format block device with a partition table.")
	case fs.group != nil:
		return badRequest("Cannot format a %s that has a filesystem type of %s.", v.noun(), fs.kind)
	case v.part == nil && v.disk == r.node.bootDisk():
		return invalid(noField, "Cannot place filesystem directly on the boot disk. "+
			"Create a partition on the boot disk first and then format the partition.")
	}
	*fs = filesystem{id: s.nextID(), kind: kind, label: r.get("label"), formattedByForm: true}
	return nil
}

func (s *Server) unformat(r *request, v volume) error {
	fs, err := editableFS(r, v, "unformat")
	switch {
	case err != nil:
		return err
	case fs.kind == "":
		return notFormatted(v)
	case fs.mount != "":
		return badRequest("Filesystem is mounted and cannot be unformatted. Unmount the filesystem before unformatting the %s.", v.noun())
	case fs.group != nil:
		return badRequest("Filesystem is part of a %[1]s, and cannot be unformatted. Remove %[2]s from %[1]s before unformatting the %[2]s.",
			fs.group.noun(), v.noun())
	}
	*fs = filesystem{}
	return nil
}

func (s *Server) mount(r *request, v volume) error {
	fs, err := editableFS(r, v, "mount")
	path := r.get("mount_point")
	switch {
	case err != nil:
		return err
	case fs.kind == "":
		return invalid(noField, "Cannot mount an unformatted partition or block device.")
	case fs.group != nil:
		return invalid(noField, "Filesystem is part of a filesystem group, and cannot be mounted.")
	case fs.kind == swap:
		path = "none"
	case path == "":
		return invalid("mount_point", required)
	case !strings.HasPrefix(path, "/"):
		return invalid("mount_point", "Enter a valid value.")
	case path != fs.mount && r.node.isMounted(path):
		return invalid(noField, "Another filesystem is already mounted at %s.", path)
	}
	fs.mount, fs.options, fs.mountedByForm = path, r.get("mount_options"), true
	return nil
}

func (s *Server) unmount(r *request, v volume) error {
	fs, err := editableFS(r, v, "unmount")
	switch {
	case err != nil:
		return err
	case fs.kind == "":
		return notFormatted(v)
	case fs.mount == "":
		return badRequest("Filesystem is already unmounted.")
	}
	fs.mount, fs.options, fs.mountedByForm = "", "", false
	return nil
}
