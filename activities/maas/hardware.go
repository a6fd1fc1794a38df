package maas

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/activities/maas/layout"
	"github.com/slipway-dev/slipway/api"
)

// hardware is the part of MAAS's account of a machine that describes its network and storage.
type hardware struct {
	BootMethod    string            `json:"bios_boot_method"`
	BootInterface identified        `json:"boot_interface"`
	BootDisk      identified        `json:"boot_disk"`
	Interfaces    []wireInterface   `json:"interface_set"`
	Devices       []wireBlockDevice `json:"blockdevice_set"`
	RAIDs         []identified      `json:"raids"`
	VolumeGroups  []identified      `json:"volume_groups"`
	Gateways      map[string]struct {
		// LinkID is set only for a gateway that someone chose.
		LinkID int `json:"link_id"`
	} `json:"default_gateways"`
}

type identified struct {
	ID   int    `json:"id"`
	Type string `json:"type"`
}

type wireInterface struct {
	ID        int         `json:"id"`
	Name      string      `json:"name"`
	Type      layout.Kind `json:"type"`
	MAC       string      `json:"mac_address"`
	Enabled   bool        `json:"enabled"`
	VLAN      layout.VLAN `json:"vlan"`
	Parents   []string    `json:"parents"`
	Tags      []string    `json:"tags"`
	Connected bool        `json:"link_connected"`
	// The speeds are in Mbit/s.
	Speed     int `json:"interface_speed"`
	LinkSpeed int `json:"link_speed"`
	// Params is an object, or the empty string.
	Params json.RawMessage `json:"params"`
	Links  []struct {
		ID     int           `json:"id"`
		Mode   api.LinkMode  `json:"mode"`
		IP     string        `json:"ip_address"`
		Subnet layout.Subnet `json:"subnet"`
	} `json:"links"`
}

// byteCount also reads the 3221094400.0 that MAAS writes for a RAID 10.
type byteCount float64

type wireVolume struct {
	identified
	Size       byteCount `json:"size"`
	Bootable   bool      `json:"bootable"`
	Filesystem struct {
		Type    string `json:"fstype"`
		Label   string `json:"label"`
		Mount   string `json:"mount_point"`
		Options string `json:"mount_options"`
	} `json:"filesystem"`
}

type wireBlockDevice struct {
	wireVolume
	Name       string       `json:"name"`
	Model      string       `json:"model"`
	Serial     string       `json:"serial"`
	IDPath     string       `json:"id_path"`
	Tags       []string     `json:"tags"`
	Partitions []wireVolume `json:"partitions"`
}

// wireGroup is a RAID or a volume group.
type wireGroup struct {
	ID      int          `json:"id"`
	Name    string       `json:"name"`
	Level   string       `json:"level"`
	Size    byteCount    `json:"size"`
	Members []identified `json:"devices"`
	Spares  []identified `json:"spare_devices"`
	Device  identified   `json:"virtual_device"`
	Volumes []identified `json:"logical_volumes"`
}

// readConfig completes a machine's configuration. RAIDs and volume groups cost a request each, if it has any.
func (c *Client) readConfig(ctx context.Context, m machine, site layout.Site) (config layout.Config, err error) {
	var raids, groups []wireGroup
	if len(m.RAIDs) > 0 {
		if raids, err = get[[]wireGroup](ctx, c, at("nodes", m.SystemID, "raids")); err != nil {
			return config, err
		}
	}
	if len(m.VolumeGroups) > 0 {
		if groups, err = get[[]wireGroup](ctx, c, at("nodes", m.SystemID, "volume-groups")); err != nil {
			return config, err
		}
	}
	return m.config(site, slices.Concat(raids, groups)), nil
}

func (m machine) config(site layout.Site, groups []wireGroup) layout.Config {
	config := layout.Config{UEFI: m.BootMethod == "uefi", Architecture: m.Architecture}
	for _, i := range m.Interfaces {
		config.Interfaces = append(config.Interfaces, m.readInterface(i, site))
	}
	for _, group := range groups {
		if group.Level == "" {
			config.Devices = append(config.Devices, layout.Device{Key: group.key(), Kind: layout.VolumeGroup, Name: group.Name, Size: int64(group.Size), GroupID: group.ID})
		}
	}
	for _, d := range m.Devices {
		if device, known := m.readDevice(d, groups); known {
			config.Devices = append(config.Devices, device)
		}
		config.Opaque = cmp.Or(config.Opaque, d.opaque())
	}
	config.Normalize()
	return config
}

func (h hardware) keyOf(i wireInterface) string {
	switch i.Type {
	case layout.Physical:
		return strings.ToLower(i.MAC)
	case layout.Tagged:
		return cmp.Or(h.parentKeys(i)...) + "." + strconv.Itoa(i.VLAN.VID)
	default:
		return i.Name
	}
}

// parentKeys puts first the parent whose MAC the interface has taken.
func (h hardware) parentKeys(i wireInterface) []string {
	var keys []string
	for _, parent := range h.Interfaces {
		switch {
		case !slices.Contains(i.Parents, parent.Name) || parent.ID == i.ID:
		case parent.MAC == i.MAC:
			keys = slices.Insert(keys, 0, h.keyOf(parent))
		default:
			keys = append(keys, h.keyOf(parent))
		}
	}
	return keys
}

func (h hardware) readInterface(w wireInterface, site layout.Site) layout.Interface {
	i := layout.Interface{
		Key: h.keyOf(w), Kind: w.Type, Parents: h.parentKeys(w), VLAN: w.VLAN, Disabled: !w.Enabled && w.Type == layout.Physical,
		Tags: w.Tags, ID: w.ID, Name: w.Name, PXE: w.ID == h.BootInterface.ID,
		Connected: w.Connected, Speed: api.Speed(w.Speed), LinkSpeed: api.Speed(w.LinkSpeed),
		// Empty rather than missing, so that an undo clears it.
		Options: map[string]string{layout.AcceptRA: ""},
	}
	if w.Type == layout.Bond {
		i.Options[layout.BondMAC] = strings.ToLower(w.MAC)
	}
	i.VLAN.Bare = i.VLAN.ID != 0 && i.VLAN.VID == 0 && !slices.ContainsFunc(site.Subnets, func(s layout.Subnet) bool { return s.VLAN.Fabric == i.VLAN.Fabric })
	var params map[string]stringList
	_ = json.Unmarshal(w.Params, &params)
	for name, value := range params {
		switch text := cmp.Or(value...); {
		case name == "mtu":
			i.MTU, _ = strconv.Atoi(text)
		case name == "accept-ra", name == layout.AcceptRA && params["accept-ra"] == nil:
			// MAAS takes accept_ra and stores netplan's spelling, which older releases did not.
			i.Options[layout.AcceptRA] = text
		case strings.HasPrefix(name, string(w.Type)+"_") && text != "":
			i.Options[name] = text
		}
	}
	for _, l := range w.Links {
		link := layout.Link{ID: l.ID, Mode: l.Mode, Subnet: l.Subnet.CIDR, SubnetID: l.Subnet.ID}
		link.Gateway = l.Mode != api.LinkUp && (h.Gateways["ipv4"].LinkID == l.ID || h.Gateways["ipv6"].LinkID == l.ID)
		if l.Mode == api.LinkStatic {
			_ = link.IP.UnmarshalText([]byte(l.IP))
		}
		i.Links = append(i.Links, link)
	}
	return i
}

func (g wireGroup) key() string {
	if g.Level == "" {
		return layout.GroupKey(g.Name)
	}
	return layout.RAIDKey(g.Name)
}

func (v wireVolume) content(groups []wireGroup) layout.Content {
	for _, group := range groups {
		if spare := slices.Contains(group.Spares, v.identified); spare || slices.Contains(group.Members, v.identified) {
			return layout.Content{PartOf: group.key(), Spare: spare}
		}
	}
	fs := v.Filesystem
	return layout.Content{FSType: api.FSType(fs.Type), Label: fs.Label, Mount: fs.Mount, Options: fs.Options}
}

// readDevice does not know the virtual devices of an opaque layout.
func (h hardware) readDevice(w wireBlockDevice, groups []wireGroup) (d layout.Device, known bool) {
	d = layout.Device{Name: w.Name, Size: int64(w.Size), Tags: w.Tags, Content: w.content(groups), ID: w.ID}
	// MAAS lists partitions in no order, and numbers them by ID.
	for _, p := range slices.SortedFunc(slices.Values(w.Partitions), func(a, b wireVolume) int { return cmp.Compare(a.ID, b.ID) }) {
		d.Partitions = append(d.Partitions, layout.Partition{Size: int64(p.Size), Bootable: p.Bootable, Content: p.content(groups), ID: p.ID})
	}
	if w.Type == string(layout.Physical) {
		unique := !slices.ContainsFunc(h.Devices, func(other wireBlockDevice) bool { return other.ID != w.ID && other.Serial == w.Serial })
		d.Key, d.Kind, d.Boot = layout.DiskKey(w.Serial, unique, w.ID), layout.Physical, w.ID == h.BootDisk.ID
		d.Serial, d.Model, d.IDPath = w.Serial, w.Model, w.IDPath
		return d, true
	}
	for _, group := range groups {
		if group.Device.ID == w.ID {
			d.Key, d.Kind, d.Name, d.GroupID = group.key(), layout.RAID, group.Name, group.ID
			d.Level = api.RAIDLevel(strings.TrimPrefix(group.Level, "raid-"))
			return d, true
		}
		if slices.ContainsFunc(group.Volumes, func(v identified) bool { return v.ID == w.ID }) {
			d.Name = strings.TrimPrefix(w.Name, group.Name+"-")
			d.Key, d.Kind, d.Group = layout.VolumeKey(group.Name, d.Name), layout.LogicalVolume, group.key()
			return d, true
		}
	}
	return d, false
}

// opaque recognises a named layout by the filesystems that only it makes.
func (w wireBlockDevice) opaque() *layout.Opaque {
	// ESXi 6 has eight partitions, and ESXi 7 fewer.
	const vmfs6Partitions = 8
	for _, v := range append(slices.Clone(w.Partitions), w.wireVolume) {
		switch {
		case strings.HasPrefix(v.Filesystem.Type, "bcache"):
			return &layout.Opaque{Name: api.LayoutBcache}
		case !strings.HasPrefix(v.Filesystem.Type, "vmfs"):
		case len(w.Partitions) >= vmfs6Partitions:
			return &layout.Opaque{Name: api.LayoutVMFS6}
		default:
			return &layout.Opaque{Name: api.LayoutVMFS7}
		}
	}
	return nil
}
