package layout

import (
	"cmp"
	"slices"

	"github.com/slipway-dev/slipway/api"
)

// placeOnVLANs decides which VLAN each interface is on. A layout never says:
// it follows from the subnets. A bond or bridge and its parents share one VLAN,
// and a tagged interface needs its parent on the same fabric.
func (n *networkResolver) placeOnVLANs() error {
	// From the top down, so that each segment knows the fabric that those on it need.
	needed := map[string]*VLAN{}
	var segments [][]*Interface
	for k := range slices.Backward(n.target.Interfaces) {
		if top := &n.target.Interfaces[k]; n.target.joiner(top.Key) == nil {
			segments = append(segments, n.segment(top))
		}
	}
	segments = where(segments, func(segment []*Interface) bool {
		return slices.ContainsFunc(segment, func(i *Interface) bool {
			return n.isDeclared(*i) || slices.ContainsFunc(n.target.children(i.Key), n.isDeclared)
		})
	})
	slices.SortStableFunc(segments, func(a, b []*Interface) int {
		return cmp.Compare(n.target.depth(b[len(b)-1].Key, 0), n.target.depth(a[len(a)-1].Key, 0))
	})
	exact := map[string]bool{}
	for _, segment := range segments {
		vlan, err := n.vlanOfLinks(*segment[0])
		if err != nil {
			return err
		}
		exact[segment[0].Key] = vlan != nil
		for _, i := range segment {
			for _, child := range n.target.children(i.Key) {
				above := needed[child.Key]
				if child.Kind != Tagged || above == nil {
					continue
				}
				if vlan = cmp.Or(vlan, above); vlan.Fabric != above.Fabric {
					return errUnfit(n.fieldOf(child), "its subnet is on another fabric than the other subnets and interfaces on %s", i.label())
				}
			}
		}
		for _, i := range segment {
			needed[i.Key] = vlan
		}
	}
	for _, segment := range slices.Backward(segments) {
		vlan, err := n.choose(segment, needed[segment[0].Key], exact[segment[0].Key])
		if err != nil {
			return err
		}
		for _, i := range segment {
			i.VLAN = vlan
		}
	}
	return nil
}

// segment lists an interface and those that it joins, from the top down.
func (n *networkResolver) segment(top *Interface) []*Interface {
	segment := []*Interface{top}
	if top.joins() {
		for _, key := range top.Parents {
			segment = append(segment, n.segment(n.target.findInterface(key))...)
		}
	}
	return segment
}

func (n *networkResolver) fieldOf(i Interface) string {
	return cmp.Or(n.declared[i.Key].field, "layout")
}

// vlanOfLinks is the VLAN that an interface's links need, or nil if they need none.
func (n *networkResolver) vlanOfLinks(i Interface) (vlan *VLAN, err error) {
	for _, link := range i.Links {
		subnet := find(n.site.Subnets, func(s Subnet) bool { return s.ID == link.SubnetID })
		if subnet == nil {
			continue
		}
		if vlan = cmp.Or(vlan, &subnet.VLAN); vlan.ID != subnet.VLAN.ID {
			return nil, errUnfit(n.fieldOf(i), "its subnets are on different VLANs; put %s on a VLAN interface", link.Subnet)
		}
	}
	return vlan, nil
}

// choose picks a segment's VLAN. need is the VLAN of its links if exact, and otherwise one on the fabric that it must be on.
func (n *networkResolver) choose(segment []*Interface, need *VLAN, exact bool) (VLAN, error) {
	bottom := segment[len(segment)-1]
	if bottom.Kind == Tagged {
		vid := cmp.Or(n.declared[bottom.Key].vid, bottom.VLAN.VID)
		if exact && need.VID != vid {
			return VLAN{}, errUnfit(n.fieldOf(*segment[0]), "its subnet is on VLAN %d, not %d", need.VID, vid)
		}
		return n.findVLAN(*bottom, n.target.findInterface(bottom.Parents[0]).VLAN, vid)
	}
	if exact {
		return *need, nil
	}
	// With nothing to go by it stays where it is, and a real network beats a made-up one.
	var present []VLAN
	for _, i := range segment {
		if i.VLAN.ID != 0 && (need == nil || i.VLAN.Fabric == need.Fabric) {
			present = append(present, i.VLAN)
		}
	}
	if placed := find(present, func(v VLAN) bool { return !v.Bare }); placed != nil {
		return *placed, nil
	}
	if need != nil {
		return n.findVLAN(*segment[0], *need, 0)
	}
	return cmp.Or(present...), nil
}

func (n *networkResolver) findVLAN(i Interface, beside VLAN, vid int) (VLAN, error) {
	known := slices.Clone(n.site.VLANs)
	for _, subnet := range n.site.Subnets {
		known = append(known, subnet.VLAN)
	}
	for _, other := range n.found.Interfaces {
		known = append(known, other.VLAN)
	}
	if vlan := find(known, func(v VLAN) bool { return beside.ID != 0 && v.ID != 0 && v.Fabric == beside.Fabric && v.VID == vid }); vlan != nil {
		return *vlan, nil
	}
	return VLAN{}, api.Errorf(api.NotFound, "%s: the fabric that its parent is on has no VLAN %d", n.fieldOf(i), vid).
		WithHint("create the VLAN in MAAS, or give the interface or its parent a link, which says what fabric is meant")
}
