package layout

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

type networkDiff struct {
	changes
	found, target Config
	// kept holds the found interfaces that stay.
	kept map[string]Interface
}

// diffNetwork first frees names and addresses, then builds from the bottom up, then links.
func diffNetwork(found, target Config) []Change {
	d := &networkDiff{found: found, target: target, kept: map[string]Interface{}}
	d.remove()
	for _, wanted := range target.Interfaces {
		d.unlink(wanted)
	}
	for _, wanted := range target.Interfaces {
		if there, ok := d.kept[wanted.Key]; ok {
			d.update(there, wanted)
		} else {
			d.create(wanted)
		}
	}
	for _, wanted := range target.Interfaces {
		d.link(wanted)
	}
	d.gateways()
	return d.changes
}

func (d *networkDiff) path(key string) []string {
	return []string{"interfaces", number(d.kept[key].ID)}
}

// remove deletes the logical interfaces that the target lacks, or has in another shape. A NIC is never deleted.
func (d *networkDiff) remove() {
	var doomed []Interface
	inScope := map[string]bool{}
	for _, there := range d.found.Interfaces {
		wanted := d.target.findInterface(there.Key)
		inScope[there.Key] = wanted != nil || slices.ContainsFunc(there.Parents, func(key string) bool { return inScope[key] })
		stays := wanted != nil && wanted.Kind == there.Kind && sameSet(wanted.Parents, there.Parents) &&
			// A bond with another MAC is made anew, so that what stands on it takes that MAC too.
			(wanted.Options[BondMAC] == "" || wanted.Options[BondMAC] == there.Options[BondMAC]) &&
			(there.Kind != Tagged || wanted.VLAN.ID == there.VLAN.ID) &&
			!slices.ContainsFunc(there.Parents, func(key string) bool { return d.kept[key].ID == 0 })
		switch {
		case stays || there.Kind == Physical:
			d.kept[there.Key] = there
		case inScope[there.Key]:
			doomed = append(doomed, there)
		}
	}
	for _, there := range slices.Backward(doomed) {
		d.delete([]string{"interfaces", number(there.ID)}, "- %s%s", there.label(), withLinks(there.Links))
	}
}

func withLinks(links []Link) string {
	var all []string
	for _, link := range links {
		all = append(all, link.String())
	}
	if len(all) == 0 {
		return ""
	}
	return ", with its links: " + strings.Join(all, "; ")
}

func (d *networkDiff) unlink(wanted Interface) {
	there := d.kept[wanted.Key]
	pairs := pairLinks(there.Links, wanted.Links)
	for j, link := range there.Links {
		// A link_up link gives way to any other, and would come back if it were the last.
		if !slices.Contains(pairs, j) && link.Mode != api.LinkUp {
			d.post(d.path(wanted.Key), "unlink_subnet", values("id", number(link.ID)), "- %s: link %s", wanted.label(), link)
		}
	}
}

func (d *networkDiff) create(wanted Interface) {
	params, notes := d.settings(Interface{}, wanted)
	for _, key := range wanted.Parents {
		params.Add("parents", number(d.kept[key].ID))
	}
	switch wanted.Kind {
	case Tagged:
		params.Set("vlan", number(wanted.VLAN.ID))
	case Bond:
		// Left to itself MAAS may pick another member's MAC, and the machine would no longer boot from the network.
		params.Set(BondMAC, cmp.Or(wanted.Options[BondMAC], wanted.Parents[0]))
		fallthrough
	default:
		params.Set("name", wanted.Key)
		notes = append([]string{"on " + strings.Join(wanted.Parents, ", ")}, notes...)
	}
	d.post([]string{"interfaces"}, "create_"+string(wanted.Kind), params, "%s", strings.TrimSuffix("+ "+wanted.label()+": "+strings.Join(notes, ", "), ": "))
}

// settings returns the fields that differ, as parameters and in words.
func (d *networkDiff) settings(there, wanted Interface) (params url.Values, notes []string) {
	params = url.Values{}
	set := func(name, from, to string) {
		params.Set(name, to)
		if there.Key != "" {
			to = cmp.Or(from, "unset") + " -> " + cmp.Or(to, "unset")
		}
		notes = append(notes, strings.TrimPrefix(strings.TrimPrefix(name, "bond_"), "bridge_")+" "+to)
	}
	if there.MTU != wanted.MTU {
		set("mtu", numberOrNone(there.MTU), numberOrNone(wanted.MTU))
	}
	if !sameSet(there.Tags, wanted.Tags) {
		set("tags", strings.Join(there.Tags, ","), strings.Join(wanted.Tags, ","))
	}
	if there.Disabled != wanted.Disabled {
		set("enabled", strconv.FormatBool(!there.Disabled), strconv.FormatBool(!wanted.Disabled))
	}
	for _, name := range slices.Sorted(maps.Keys(wanted.Options)) {
		if there.Options[name] != wanted.Options[name] {
			set(name, there.Options[name], wanted.Options[name])
		}
	}
	return params, notes
}

func (d *networkDiff) update(there, wanted Interface) {
	params, notes := d.settings(there, wanted)
	var otherwise url.Values
	// MAAS moves the parents of a bond or bridge with it.
	over := d.target.joiner(wanted.Key)
	if follows := over != nil && d.kept[over.Key].ID != 0; !follows && !d.onVLAN(there, wanted) {
		if wanted.VLAN.Bare {
			// MAAS has deleted that fabric if it was left empty. No VLAN is then the nearest thing.
			otherwise = maps.Clone(params)
			otherwise.Set("vlan", "")
		}
		params.Set("vlan", numberOrNone(wanted.VLAN.ID))
		notes = append(notes, fmt.Sprintf("move from %s to %s", there.VLAN, wanted.VLAN))
	}
	if len(params) > 0 {
		d.add(http.MethodPut, d.path(wanted.Key), "", params, "~ %s: %s", wanted.label(), strings.Join(notes, ", "))
		d.changes[len(d.changes)-1].Otherwise = otherwise
	}
}

// onVLAN takes no VLAN for a made-up one that this machine has left, and that is therefore gone.
func (d *networkDiff) onVLAN(there, wanted Interface) bool {
	gone := wanted.VLAN.Bare && !slices.ContainsFunc(d.found.Interfaces, func(i Interface) bool { return i.VLAN.ID == wanted.VLAN.ID })
	return there.VLAN.ID == wanted.VLAN.ID || gone && there.VLAN.ID == 0
}

func (v VLAN) String() string {
	switch {
	case v.ID == 0:
		return "no VLAN"
	case v.VID == 0:
		return fmt.Sprintf("fabric %d untagged", v.Fabric)
	default:
		return fmt.Sprintf("fabric %d VLAN %d", v.Fabric, v.VID)
	}
}

func (d *networkDiff) link(wanted Interface) {
	var missing []Link
	for k, j := range pairLinks(d.kept[wanted.Key].Links, wanted.Links) {
		if j < 0 {
			missing = append(missing, wanted.Links[k])
		}
	}
	// Given addresses before MAAS can pick them for another link, and dhcp last, since any later link would remove it.
	rank := func(l Link) int { return slices.Index([]bool{l.IP != "", l.Mode != api.LinkDHCP, true}, true) }
	slices.SortStableFunc(missing, func(a, b Link) int { return cmp.Compare(rank(a), rank(b)) })
	for _, link := range missing {
		params := values("mode", string(link.Mode))
		if link.Subnet != "" {
			params.Set("subnet", number(link.SubnetID))
		}
		if link.IP != "" {
			params.Set("ip_address", string(link.IP))
		}
		d.post(d.path(wanted.Key), "link_subnet", params, "+ %s: link %s", wanted.label(), link)
	}
}

func (d *networkDiff) gateways() {
	var set changes
	stale, replaced := map[bool]bool{}, map[bool]bool{} // by whether it is IPv6
	for _, wanted := range d.target.Interfaces {
		links := d.kept[wanted.Key].Links
		for k, j := range pairLinks(links, wanted.Links) {
			link, there := wanted.Links[k], Link{}
			if j >= 0 {
				there = links[j]
			}
			if link.Gateway && !there.Gateway {
				replaced[link.Subnet.IsV6()] = true
				set.post(d.path(wanted.Key), "set_default_gateway", values("link_id", number(there.ID)), "~ default gateway: %s, link %s", wanted.label(), link)
			}
			if there.Gateway && !link.Gateway {
				stale[there.Subnet.IsV6()] = true
			}
		}
	}
	if stale[false] && !replaced[false] || stale[true] && !replaced[true] {
		d.post(nil, "clear_default_gateways", nil, "- the choice of default gateway")
	}
	d.changes = append(d.changes, set...)
}
