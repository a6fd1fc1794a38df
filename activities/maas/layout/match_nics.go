package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

// pickNICs matches every entry of layout.interfaces, and notes what each alias stands for.
func (n *networkResolver) pickNICs() ([][]string, error) {
	entries := n.wanted.Interfaces
	picked, err := pickEach(entries, func(nic api.NIC) bool { return nic.Match.Rest }, n.namedParents(), func(i int, taken []string) ([]string, error) {
		return n.matchNICs(fmt.Sprintf("layout.interfaces[%d].match", i), entries[i].Match, taken)
	})
	if err != nil {
		return nil, err
	}
	for i, nic := range entries {
		if nic.Alias != "" {
			// A bond takes the MAC of its first parent, and needs that of the NIC that boots.
			boots := where(picked[i], func(key string) bool { return n.found.findInterface(key).PXE })
			n.aliases[nic.Alias] = union(boots, picked[i])
		}
		if len(picked[i]) > 1 && slices.ContainsFunc(nic.Links, func(l api.Link) bool { return l.IPAddress != "" || l.DefaultGateway }) {
			return nil, errUnfit(fmt.Sprintf("layout.interfaces[%d].links", i), "%d NICs match, but an ip_address or default_gateway is for one. %s", len(picked[i]), n.found.describeNICs()).
				WithHint("pick one with position, or move the links to a bond of them")
		}
	}
	return picked, nil
}

// namedParents lists the NICs that the layout builds on by MAC or as pxe.
func (n *networkResolver) namedParents() (keys []string) {
	var names []string
	for _, bond := range n.wanted.Bonds {
		names = append(names, bond.Parents...)
	}
	for _, vlan := range n.wanted.VLANs {
		names = append(names, vlan.Parent)
	}
	for _, bridge := range n.wanted.Bridges {
		names = append(names, bridge.Parent)
	}
	for _, name := range names {
		if nic := n.nicCalled(name); nic != nil {
			keys = append(keys, nic.Key)
		}
	}
	return keys
}

// nicCalled finds the NIC that a MAC or pxe stands for, or nil.
func (n *networkResolver) nicCalled(name string) *Interface {
	mac, _ := api.ParseMAC(name)
	return find(n.found.NICs(), func(i Interface) bool { return i.Key == string(mac) || i.PXE && strings.EqualFold(name, api.PXE) })
}

// matchNICs returns the keys of the NICs that a selector picks. They go by MAC, the one order that a re-commission keeps.
func (n *networkResolver) matchNICs(field string, m api.NICMatch, taken []string) ([]string, error) {
	var keys []string
	for _, nic := range n.found.NICs() {
		if (m.MAC == "" || string(m.MAC) == nic.Key) && (!m.PXE || nic.PXE) &&
			(m.Speed == 0 || m.Speed == nic.Speed) && (m.LinkSpeed == 0 || m.LinkSpeed == nic.LinkSpeed) &&
			(m.Connected == nil || *m.Connected == nic.Connected) && !slices.Contains(taken, nic.Key) {
			keys = append(keys, nic.Key)
		}
	}
	slices.Sort(keys)
	switch needed := max(m.Position, m.Count); {
	case len(keys) == 0 && m.IsExact() && m == api.NICMatch{MAC: m.MAC, PXE: m.PXE}:
		return nil, n.errNoNIC(field, cmp.Or(string(m.MAC), api.PXE))
	case len(keys) == 0:
		return nil, api.Errorf(api.HardwareMismatch, "%s: no NIC matches%s. %s", field, besides(taken), n.found.describeNICs())
	case len(keys) < needed:
		return nil, api.Errorf(api.HardwareMismatch, "%s: needs %d NICs that match, but finds %d%s. %s", field, needed, len(keys), besides(taken), n.found.describeNICs())
	case m.Position > 0:
		return keys[needed-1 : needed], nil
	case m.Count > 0:
		return keys[:needed], nil
	case len(keys) > 1 && !m.All && !m.Rest:
		return nil, api.Errorf(api.HardwareMismatch, "%s: %d NICs match, where one is needed. %s", field, len(keys), n.found.describeNICs()).
			WithHint("add position (1 to %d) for one of them, count for the first few, or all: true", len(keys))
	default:
		return keys, nil
	}
}

func (n *networkResolver) errNoNIC(field, name string) error {
	return api.Errorf(api.HardwareMismatch, "%s: no NIC matches %s. %s", field, name, n.found.describeNICs())
}

// checkCables refuses to rely on a NIC without a link that a match took by
// chance. Passing over it unasked would let a loose cable change which NICs are meant.
func (n *networkResolver) checkCables(picked [][]string) error {
	for i, entry := range n.wanted.Interfaces {
		for _, key := range picked[i] {
			used := len(entry.Links) > 0 || slices.ContainsFunc(n.target.children(key), n.isDeclared)
			if used && !entry.Match.IsExact() && entry.Match.Connected == nil && !n.found.findInterface(key).Connected {
				return api.Errorf(api.HardwareMismatch, "layout.interfaces[%d].match: picks NIC %s, which is not connected. %s", i, key, n.found.describeNICs()).
					WithHint("add connected: true to pass over it, or plug it in and re-commission; to use it as it is, match it by mac or with connected: false")
			}
		}
	}
	return nil
}

func (c Config) describeNICs() string {
	var nics []string
	for _, nic := range c.NICs() {
		facts := []string{nic.Name}
		if nic.PXE {
			facts = append(facts, "pxe")
		}
		if nic.Speed == 0 {
			facts = append(facts, "speed unknown")
		} else {
			facts = append(facts, "speed "+nic.Speed.String())
		}
		if !nic.Connected {
			facts = append(facts, "not connected")
		} else if nic.LinkSpeed != nic.Speed && nic.LinkSpeed != 0 {
			facts = append(facts, "link_speed "+nic.LinkSpeed.String())
		}
		nics = append(nics, fmt.Sprintf("%s (%s)", nic.Key, strings.Join(facts, ", ")))
	}
	return "The machine's NICs: " + cmp.Or(strings.Join(nics, ", "), "none")
}
