package layout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

// declared is an interface that the layout describes.
type declared struct {
	field    string
	settings api.InterfaceSettings
	vid      int
}

type networkResolver struct {
	*resolver
	wanted   *api.Layout
	declared map[string]declared
	// aliases holds the keys of the NICs that each alias stands for.
	aliases map[string][]string
}

func (r *resolver) network(wanted *api.Layout) error {
	n := &networkResolver{resolver: r, wanted: wanted, declared: map[string]declared{}, aliases: map[string][]string{}}
	picked, err := n.pickNICs()
	if err != nil {
		return err
	}
	if err := n.declare(picked); err != nil {
		return err
	}
	n.dropUndeclared()
	if err := cmp.Or(n.checkStacking(), n.checkCables(picked), n.settleBondMACs()); err != nil {
		return err
	}
	sortByDepth(&n.target)
	for i := range n.target.Interfaces {
		if err := n.applySettings(&n.target.Interfaces[i]); err != nil {
			return err
		}
	}
	if err := n.placeOnVLANs(); err != nil {
		return err
	}
	if err := n.settleMTUs(); err != nil {
		return err
	}
	return n.settleLinks()
}

// keyOf resolves a name for an interface: a MAC, pxe, an alias, a bond or bridge, or PARENT.VID.
func (n *networkResolver) keyOf(field, name string) (string, error) {
	if slices.ContainsFunc(n.wanted.Bonds, func(b api.Bond) bool { return b.Name == name }) ||
		slices.ContainsFunc(n.wanted.Bridges, func(b api.Bridge) bool { return b.Name == name }) {
		return name, nil
	}
	if keys := n.aliases[name]; len(keys) == 1 {
		return keys[0], nil
	} else if len(keys) > 1 {
		return "", api.Errorf(api.HardwareMismatch, "%s: %s stands for %d NICs, where one is needed. %s", field, name, len(keys), n.found.describeNICs()).
			WithHint("give the one that is meant an entry and an alias of its own, such as with position: 1")
	}
	if nic := n.nicCalled(name); nic != nil {
		return nic.Key, nil
	}
	if _, notMAC := api.ParseMAC(name); notMAC == nil || strings.EqualFold(name, api.PXE) {
		return "", n.errNoNIC(field, name)
	}
	if dot := strings.LastIndex(name, "."); dot > 0 {
		if vid, err := strconv.Atoi(name[dot+1:]); err == nil {
			parent, err := n.keyOf(field, name[:dot])
			return vlanKey(parent, vid), err
		}
	}
	return "", api.Errorf(api.HardwareMismatch, "%s: %q is not a MAC, pxe, or an alias, bond or bridge of this layout; a re-commission changes kernel names, so they cannot be used. %s",
		field, name, n.found.describeNICs())
}

func vlanKey(parent string, vid int) string { return fmt.Sprintf("%s.%d", parent, vid) }

// put declares an interface. One that is there already keeps what the layout does not mention.
func (n *networkResolver) put(d declared, next Interface, parents ...string) error {
	for _, name := range parents {
		if keys := n.aliases[name]; keys != nil && next.Kind == Bond {
			next.Parents = union(next.Parents, keys)
			continue
		}
		key, err := n.keyOf(d.field, name)
		if err != nil {
			return err
		}
		next.Parents = union(next.Parents, []string{key})
	}
	if next.Kind == Tagged {
		next.Key = vlanKey(next.Parents[0], d.vid)
	}
	if earlier, twice := n.declared[next.Key]; twice {
		err := errUnfit(d.field, "is the same interface as %s; keep one", earlier.field)
		if next.Kind == Physical {
			return err.WithHint("both match %s; for the NICs that the other entry leaves, put rest: true in the wider match", next.label())
		}
		return err
	}
	if d.settings.AcceptRA != nil {
		next.Options = merged(next.Options, map[string]string{AcceptRA: optional(d.settings.AcceptRA)})
	}
	n.declared[next.Key] = d
	there := n.target.findInterface(next.Key)
	switch {
	case there == nil:
		n.target.Interfaces = append(n.target.Interfaces, next)
	case there.Kind != next.Kind:
		*there = next
	default:
		there.Options = merged(there.Options, next.Options)
		if !sameSet(there.Parents, next.Parents) {
			// The MAC that it had may be that of a NIC which is leaving.
			delete(there.Options, BondMAC)
			there.Parents = next.Parents
		}
	}
	return nil
}

// merged is a copy of options with others laid over them.
func merged(options, over map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, options)
	maps.Copy(all, over)
	return all
}

// settleBondMACs gives each bond the MAC that the layout names, which no other interface may have.
func (n *networkResolver) settleBondMACs() error {
	for _, wanted := range where(n.wanted.Bonds, func(b api.Bond) bool { return b.MACAddress != "" }) {
		field, bond := n.declared[wanted.Name].field+".mac_address", n.target.findInterface(wanted.Name)
		literal, notMAC := api.ParseMAC(wanted.MACAddress)
		mac := string(literal)
		if notMAC != nil {
			var err error
			if mac, err = n.keyOf(field, wanted.MACAddress); err != nil {
				return err
			}
		}
		bond.Options = merged(bond.Options, map[string]string{BondMAC: mac})
	}
	for _, wanted := range where(n.wanted.Bonds, func(b api.Bond) bool { return b.MACAddress != "" }) {
		bond := n.target.findInterface(wanted.Name)
		mac := bond.Options[BondMAC]
		if other := find(n.target.Interfaces, func(i Interface) bool {
			return i.Key != bond.Key && !slices.Contains(bond.Parents, i.Key) && (i.Key == mac || i.Options[BondMAC] == mac)
		}); other != nil {
			return errUnfit(n.fieldOf(*bond)+".mac_address", "is the MAC of %s, which is not part of the bond; choose from %s, or write an unused MAC", other.label(), strings.Join(bond.Parents, ", "))
		}
	}
	return nil
}

func (n *networkResolver) declare(picked [][]string) error {
	var failures []error
	at := func(list string, i int, settings api.InterfaceSettings) declared {
		return declared{field: fmt.Sprintf("layout.%s[%d]", list, i), settings: settings}
	}
	for i, nic := range n.wanted.Interfaces {
		for _, key := range picked[i] {
			failures = append(failures, n.put(at("interfaces", i, nic.InterfaceSettings), Interface{Key: key, Kind: Physical}))
		}
	}
	for i, bond := range n.wanted.Bonds {
		failures = append(failures, n.put(at("bonds", i, bond.InterfaceSettings), Interface{Key: bond.Name, Kind: Bond, Options: bondOptions(bond)}, bond.Parents...))
	}
	for i, vlan := range n.wanted.VLANs {
		d := at("vlans", i, vlan.InterfaceSettings)
		d.vid = vlan.VID
		failures = append(failures, n.put(d, Interface{Kind: Tagged}, vlan.Parent))
	}
	for i, bridge := range n.wanted.Bridges {
		failures = append(failures, n.put(at("bridges", i, bridge.InterfaceSettings), Interface{Key: bridge.Name, Kind: Bridge, Options: bridgeOptions(bridge)}, bridge.Parent))
	}
	return cmp.Or(failures...)
}

// dropUndeclared removes what stands on an interface whose use the layout decides, unless the layout has it too.
func (n *networkResolver) dropUndeclared() {
	var owned []string
	for _, i := range n.target.Interfaces {
		if d, ok := n.declared[i.Key]; ok && (i.Kind != Physical || d.settings.Links != nil) {
			owned = union(owned, append([]string{i.Key}, i.Parents...))
		}
	}
	for _, i := range n.found.Interfaces { // parents come first
		if _, ok := n.declared[i.Key]; !ok && len(without(i.Parents, owned)) < len(i.Parents) {
			owned = append(owned, i.Key)
			n.target.Interfaces = where(n.target.Interfaces, func(other Interface) bool { return other.Key != i.Key })
		}
	}
}

// checkStacking holds MAAS's rules for what may stand on what.
func (n *networkResolver) checkStacking() error {
	for _, i := range n.target.Interfaces {
		d, ok := n.declared[i.Key]
		if !ok {
			continue
		}
		if twin := find(n.found.NICs(), func(nic Interface) bool { return nic.Name == i.Key }); twin != nil {
			return errUnfit(d.field, "%s is at present the name of NIC %s; choose another", i.Key, twin.Key)
		}
		if over := n.target.joiner(i.Key); over != nil && len(d.settings.Links) > 0 {
			return errUnfit(d.field, "%s is part of %s, so it can have no links; move them there", i.label(), over.label())
		}
		for _, key := range i.Parents {
			parent, over := n.target.findInterface(key), n.target.joiner(key)
			switch {
			case parent == nil:
				return errUnfit(d.field, "its parent %s is not in layout.vlans; add it there", key)
			case i.Kind == Bond && parent.Kind != Physical, i.Kind == parent.Kind, n.target.depth(i.Key, 0) < 0:
				return errUnfit(d.field, "a %s cannot be built on %s", i.Kind, parent.label())
			case over != nil && over.Key != i.Key && (i.Kind != Tagged || over.Kind == Bond):
				return errUnfit(d.field, "%s is already part of %s", parent.label(), over.label())
			}
		}
	}
	return nil
}

func (n *networkResolver) applySettings(i *Interface) error {
	d := n.declared[i.Key]
	if n.target.joiner(i.Key) != nil {
		i.Links = nil
	}
	if len(d.settings.Tags) > 0 {
		i.Tags = union(i.Tags, d.settings.Tags)
	}
	if len(d.settings.Links) > 0 || slices.ContainsFunc(n.target.children(i.Key), n.isDeclared) {
		i.Disabled = false
	}
	if d.settings.Links == nil {
		return nil
	}
	i.Links = nil
	for k, wanted := range d.settings.Links {
		link := Link{Mode: wanted.Mode, IP: wanted.IPAddress, Gateway: wanted.DefaultGateway}
		if wanted.Subnet != "" {
			subnet, err := n.site.SubnetOf(fmt.Sprintf("%s.links[%d]", d.field, k), wanted)
			if err != nil {
				return err
			}
			link.Subnet, link.SubnetID = subnet.CIDR, subnet.ID
		}
		if !link.isImplicit() {
			i.Links = append(i.Links, link)
		}
	}
	return nil
}

func (n *networkResolver) isDeclared(i Interface) bool {
	_, ok := n.declared[i.Key]
	return ok
}

// settleMTUs does what MAAS does: a parent's MTU is at least that of each child.
func (n *networkResolver) settleMTUs() error {
	for k := range n.target.Interfaces { // parents first
		i := &n.target.Interfaces[k]
		// An MTU that the VLAN gives anyway needs no change.
		if mtu := n.declared[i.Key].settings.MTU; mtu != 0 && (i.MTU != 0 || mtu != i.VLAN.MTU) {
			i.MTU = mtu
		}
		for _, key := range i.Parents {
			if limit := n.mtuLimit(key); limit != 0 && n.declared[i.Key].settings.MTU > limit {
				return errUnfit(n.declared[i.Key].field+".mtu", "is above the %d of an interface under it; raise that, or leave it out", limit)
			} else if limit != 0 {
				i.MTU = min(i.MTU, limit)
			}
		}
	}
	for _, i := range slices.Backward(n.target.Interfaces) {
		for _, key := range i.Parents {
			if parent := n.target.findInterface(key); n.isDeclared(i) || n.isDeclared(*parent) {
				parent.MTU = max(parent.MTU, i.MTU)
			}
		}
	}
	return nil
}

// mtuLimit is the lowest MTU that the layout sets on an interface or under it, or 0.
func (n *networkResolver) mtuLimit(key string) int {
	limit := n.declared[key].settings.MTU
	for _, parent := range n.target.findInterface(key).Parents {
		if below := n.mtuLimit(parent); below != 0 && (limit == 0 || below < limit) {
			limit = below
		}
	}
	return limit
}

// settleLinks gives the layout's gateways and addresses precedence, and keeps each link that is already right as it was found.
func (n *networkResolver) settleLinks() error {
	var asked []Link
	for _, i := range n.target.Interfaces {
		if n.declared[i.Key].settings.Links != nil {
			asked = append(asked, i.Links...)
		}
	}
	for k := range n.target.Interfaces {
		i := &n.target.Interfaces[k]
		if n.declared[i.Key].settings.Links != nil {
			if was := n.found.findInterface(i.Key); was != nil && sameLinks(was.Links, i.Links) {
				i.Links = was.Links
			}
			continue
		}
		for l, link := range i.Links {
			if link.IP != "" && slices.ContainsFunc(asked, func(a Link) bool { return a.IP == link.IP }) {
				return api.Errorf(api.AddressTaken, "%s is on this machine's %s, whose links the layout leaves alone", link.IP, i.label()).
					WithHint("list that interface in the layout too, with the links that it should keep")
			}
			if slices.ContainsFunc(asked, func(a Link) bool { return a.Gateway && a.Subnet.IsV6() == link.Subnet.IsV6() }) {
				i.Links[l].Gateway = false
			}
		}
	}
	return nil
}
