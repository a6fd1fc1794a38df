package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/slipway-dev/slipway/api"
)

// joins is true of the kinds that take their parents' links and VLAN over.
func (i Interface) joins() bool { return i.Kind == Bond || i.Kind == Bridge }

func (i Interface) label() string {
	return map[Kind]string{Physical: "NIC", Bond: "bond", Bridge: "bridge", Tagged: "VLAN"}[i.Kind] + " " + i.Key
}

// ties lists its key, and the keys of whatever a change to it can affect.
func (i Interface) ties() []string {
	ties := append([]string{i.Key}, i.Parents...)
	if slices.ContainsFunc(i.Links, func(l Link) bool { return l.Gateway }) {
		// MAAS can only clear both gateways at once.
		ties = append(ties, "the default gateways")
	}
	return ties
}

func (c *Config) children(key string) []Interface {
	return where(c.Interfaces, func(i Interface) bool { return slices.Contains(i.Parents, key) })
}

// joiner is the bond or bridge that an interface is part of, or nil.
func (c *Config) joiner(key string) *Interface { return find(c.children(key), Interface.joins) }

// depth is how many interfaces are under one, or negative if it stands on itself.
func (c *Config) depth(key string, above int) int {
	i, depth := c.findInterface(key), 0
	if above > len(c.Interfaces) {
		return -1
	}
	for k := 0; i != nil && k < len(i.Parents); k++ {
		below := c.depth(i.Parents[k], above+1)
		if below < 0 {
			return below
		}
		depth = max(depth, below+1)
	}
	return depth
}

// sortByDepth puts parents before what stands on them.
func sortByDepth(c *Config) {
	depths := map[string]int{}
	for _, i := range c.Interfaces {
		depths[i.Key] = c.depth(i.Key, 0)
	}
	slices.SortFunc(c.Interfaces, func(a, b Interface) int {
		return cmp.Or(cmp.Compare(depths[a.Key], depths[b.Key]), cmp.Compare(a.Key, b.Key))
	})
}

// Normalize puts a config that was read from MAAS into the order and form that this package relies on.
func (c *Config) Normalize() {
	for k := range c.Interfaces {
		if c.Interfaces[k].Links = where(c.Interfaces[k].Links, func(l Link) bool { return !l.isImplicit() }); len(c.Interfaces[k].Links) == 0 {
			c.Interfaces[k].Links = nil
		}
	}
	sortByDepth(c)
	sortDevices(c)
}

// isImplicit is true of the link that MAAS gives by itself to an interface with no other.
func (l Link) isImplicit() bool { return l.Mode == api.LinkUp && l.Subnet == "" }

func (l Link) String() string {
	words := string(l.Mode)
	if l.IP != "" {
		words += " " + string(l.IP)
	}
	if l.Subnet != "" {
		words += " on " + string(l.Subnet)
	}
	return words
}

// pairLinks gives, for each wanted link, the index of the found one that serves for it, or -1.
func pairLinks(found, wanted []Link) []int {
	pairs := slices.Repeat([]int{-1}, len(wanted))
	// The closest fits first, so that a link which would take any leaves them to those that would not.
	for _, fits := range []func(f, w Link) bool{
		func(f, w Link) bool { return f.Subnet == w.Subnet && f.IP == w.IP && f.Gateway == w.Gateway },
		func(f, w Link) bool { return f.Subnet == w.Subnet && f.IP == w.IP },
		func(f, w Link) bool { return f.Subnet == w.Subnet && w.IP == "" && f.Gateway == w.Gateway },
		func(f, w Link) bool { return (f.Subnet == w.Subnet || w.Subnet == "") && w.IP == "" },
	} {
		for k, w := range wanted {
			for j, f := range found {
				if pairs[k] < 0 && f.Mode == w.Mode && !slices.Contains(pairs, j) && fits(f, w) {
					pairs[k] = j
				}
			}
		}
	}
	return pairs
}

func sameLinks(found, wanted []Link) bool {
	for k, j := range pairLinks(found, wanted) {
		if j < 0 || found[j].Gateway != wanted[k].Gateway {
			return false
		}
	}
	return len(found) == len(wanted)
}

// The options of a bond and a bridge go by MAAS's names. Each pair of functions is the other's reverse.

func bondOptions(b api.Bond) map[string]string {
	return setOptions(map[string]string{
		"bond_mode": string(b.Mode), "bond_lacp_rate": string(b.LACPRate), "bond_xmit_hash_policy": string(b.XmitHashPolicy),
		"bond_miimon": optional(b.MIIMon), "bond_updelay": optional(b.UpDelay), "bond_downdelay": optional(b.DownDelay),
		"bond_num_grat_arp": optional(b.NumGratARP),
	})
}

func bondFrom(o map[string]string) api.Bond {
	return api.Bond{
		Mode: api.BondMode(o["bond_mode"]), LACPRate: api.LACPRate(o["bond_lacp_rate"]), XmitHashPolicy: api.HashPolicy(o["bond_xmit_hash_policy"]),
		MIIMon: parsed(strconv.Atoi(o["bond_miimon"])), UpDelay: parsed(strconv.Atoi(o["bond_updelay"])),
		DownDelay: parsed(strconv.Atoi(o["bond_downdelay"])), NumGratARP: parsed(strconv.Atoi(o["bond_num_grat_arp"])),
	}
}

func bridgeOptions(b api.Bridge) map[string]string {
	return setOptions(map[string]string{"bridge_type": string(b.Type), "bridge_stp": optional(b.STP), "bridge_fd": optional(b.ForwardDelay)})
}

func bridgeFrom(o map[string]string) api.Bridge {
	return api.Bridge{Type: api.BridgeType(o["bridge_type"]), STP: parsed(strconv.ParseBool(o["bridge_stp"])), ForwardDelay: parsed(strconv.Atoi(o["bridge_fd"]))}
}

func setOptions(options map[string]string) map[string]string {
	for name, value := range options {
		if value == "" {
			delete(options, name)
		}
	}
	return options
}

func optional[T int | bool](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

func parsed[T int | bool](value T, err error) *T {
	if err != nil {
		return nil
	}
	return &value
}
