package api

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// PXE stands for the NIC that a machine boots from, where a layout names a parent.
const PXE = "pxe"

// InterfaceSettings are what every kind of interface has.
type InterfaceSettings struct {
	MTU      int      `json:"mtu,omitempty" nonzero:"write one from 552 to 65535"`
	AcceptRA *bool    `json:"accept_ra,omitempty" jsonschema:"Whether it accepts IPv6 router advertisements."`
	Tags     []string `json:"tags,omitempty" jsonschema:"Tags to add beside those that it has."`
	Links    []Link   `json:"links,omitzero" jsonschema:"All of its links; [] for none. Without this field they are left as they are."`
}

// Bond joins NICs. An option that is left out keeps MAAS's default, or the value that it has.
type Bond struct {
	Name           string     `json:"name"`
	Parents        []string   `json:"parents" jsonschema:"Each is a MAC, pxe, or the alias of one or more NICs."`
	MACAddress     string     `json:"mac_address,omitempty" jsonschema:"The parent whose MAC it takes, or a MAC of its own. Without it a new bond takes that of its first parent."`
	Mode           BondMode   `json:"mode,omitempty"`
	LACPRate       LACPRate   `json:"lacp_rate,omitempty"`
	XmitHashPolicy HashPolicy `json:"xmit_hash_policy,omitempty"`
	MIIMon         *int       `json:"miimon,omitempty"`
	UpDelay        *int       `json:"updelay,omitempty"`
	DownDelay      *int       `json:"downdelay,omitempty"`
	NumGratARP     *int       `json:"num_grat_arp,omitempty"`
	InterfaceSettings
}

// VLAN is a tagged interface. Elsewhere in the layout it is called PARENT.VID.
type VLAN struct {
	Parent string `json:"parent" jsonschema:"A MAC, pxe, a NIC's alias, or the name of a bond or bridge."`
	VID    int    `json:"vid"`
	InterfaceSettings
}

// Bridge is a bridge over one interface.
type Bridge struct {
	Name         string     `json:"name"`
	Parent       string     `json:"parent" jsonschema:"A MAC, pxe, a NIC's alias, the name of a bond, or a VLAN as PARENT.VID."`
	Type         BridgeType `json:"type,omitempty"`
	STP          *bool      `json:"stp,omitempty"`
	ForwardDelay *int       `json:"forward_delay,omitempty"`
	InterfaceSettings
}

// Link ties an interface to a subnet.
type Link struct {
	Subnet         Subnet   `json:"subnet,omitempty" jsonschema:"A subnet that MAAS has, by CIDR or by name."`
	Mode           LinkMode `json:"mode"`
	IPAddress      IP       `json:"ip_address,omitempty" jsonschema:"For mode static; MAAS picks one if it is left out."`
	DefaultGateway bool     `json:"default_gateway,omitempty"`
}

// LinkMode is how a link gets its address.
type LinkMode string

// The link modes.
const (
	LinkStatic LinkMode = "static"
	LinkAuto   LinkMode = "auto"
	LinkDHCP   LinkMode = "dhcp"
	LinkUp     LinkMode = "link_up"
)

// Values lists the link modes.
func (LinkMode) Values() []string { return []string{"static", "auto", "dhcp", "link_up"} }

// BondMode is a mode of the Linux bonding driver.
type BondMode string

// Values lists the bond modes.
func (BondMode) Values() []string {
	return []string{"balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb"}
}

// LACPRate is how often an 802.3ad bond's partner is asked to speak.
type LACPRate string

// Values lists the rates.
func (LACPRate) Values() []string { return []string{"fast", "slow"} }

// HashPolicy is how a bond chooses a member for a packet.
type HashPolicy string

// Values lists the policies.
func (HashPolicy) Values() []string {
	return []string{"layer2", "layer2+3", "layer3+4", "encap2+3", "encap3+4"}
}

// BridgeType is the kind of a bridge.
type BridgeType string

// Values lists the kinds.
func (BridgeType) Values() []string { return []string{"standard", "ovs"} }

// IP is an IPv4 or IPv6 address. Once read from an input it is in canonical form.
type IP string

// UnmarshalText reads an address.
func (ip *IP) UnmarshalText(text []byte) error {
	address, err := netip.ParseAddr(string(text))
	if err != nil || address.Zone() != "" {
		return fmt.Errorf("%q is not an IP address; write it with no prefix length and no leading zeros, such as 198.19.0.11", text)
	}
	*ip = IP(address.String())
	return nil
}

// Subnet is a network in CIDR form, or its name in MAAS. Once read from an input a CIDR is canonical.
type Subnet string

// cidrLike matches a CIDR, and what can only be a slip in one.
var cidrLike = regexp.MustCompile(`^(\d+\.[\d.]*|([[:xdigit:]]*:){2}[[:xdigit:]:.]*)\s*(/.*)?$`)

// IsName reports whether the subnet is given by name.
func (s Subnet) IsName() bool { return s != "" && !cidrLike.MatchString(string(s)) }

// UnmarshalText reads a CIDR or a name.
func (s *Subnet) UnmarshalText(text []byte) error {
	prefix, err := netip.ParsePrefix(string(text))
	switch {
	case Subnet(text).IsName():
		*s = Subnet(text)
		return nil
	case err != nil:
		return fmt.Errorf("%q is not a subnet; write it as a CIDR, such as 198.19.0.0/16, or give its name", text)
	case prefix != prefix.Masked():
		return fmt.Errorf("%q is an address in a subnet; write subnet: %s, and the address in ip_address", text, prefix.Masked())
	}
	*s = Subnet(prefix.String())
	return nil
}

// IsV6 reports whether the subnet is an IPv6 one.
func (s Subnet) IsV6() bool { return strings.Contains(string(s), ":") }

// Contains reports whether an address is in the subnet.
func (s Subnet) Contains(ip IP) bool {
	prefix, _ := netip.ParsePrefix(string(s))
	address, _ := netip.ParseAddr(string(ip))
	return prefix.Contains(address)
}

// sameFamily reports whether two subnets are known to be both IPv4 or both IPv6.
func (s Subnet) sameFamily(other Subnet) bool {
	return s == other || !s.IsName() && !other.IsName() && s.IsV6() == other.IsV6()
}

// reserves reports whether an address of the subnet is its own, or its broadcast address.
func (s Subnet) reserves(ip IP) bool {
	prefix, _ := netip.ParsePrefix(string(s))
	address, _ := netip.ParseAddr(string(ip))
	return address.Is4() && prefix.Bits() < 31 && (!prefix.Contains(address.Prev()) || !prefix.Contains(address.Next()))
}

// EachInterface visits the settings of every interface of the layout, with the path of each.
func (l *Layout) EachInterface(visit func(field string, settings InterfaceSettings)) {
	for i, nic := range l.Interfaces {
		visit(item("interfaces", i), nic.InterfaceSettings)
	}
	for i, bond := range l.Bonds {
		visit(item("bonds", i), bond.InterfaceSettings)
	}
	for i, vlan := range l.VLANs {
		visit(item("vlans", i), vlan.InterfaceSettings)
	}
	for i, bridge := range l.Bridges {
		visit(item("bridges", i), bridge.InterfaceSettings)
	}
}

func (l *Layout) validateNetwork(problems *Problems) {
	taken := names{PXE: true}
	for i, nic := range l.Interfaces {
		nic.Match.validate(item("interfaces", i)+".match", problems)
		if _, notMAC := ParseMAC(nic.Alias); notMAC == nil || strings.EqualFold(nic.Alias, PXE) || strings.Contains(nic.Alias, ".") {
			problems.Addf(item("interfaces", i)+".alias", "%q reads as a MAC, pxe or a VLAN; choose another word, with no dot", nic.Alias)
		} else if nic.Alias != "" {
			taken.claim(item("interfaces", i)+".alias", nic.Alias, problems)
		}
	}
	for i, bond := range l.Bonds {
		if taken.claimInterface(item("bonds", i)+".name", bond.Name, problems); len(bond.Parents) == 0 {
			problems.Addf(item("bonds", i)+".parents", "is required; list its NICs by MAC, pxe or alias")
		}
		l.validateBondMAC(item("bonds", i)+".mac_address", bond.MACAddress, problems)
	}
	for i, bridge := range l.Bridges {
		if taken.claimInterface(item("bridges", i)+".name", bridge.Name, problems); bridge.Parent == "" {
			problems.Addf(item("bridges", i)+".parent", "is required")
		}
	}
	for i, vlan := range l.VLANs {
		if vlan.VID < 1 || vlan.VID > 4094 {
			problems.Addf(item("vlans", i)+".vid", "must be from 1 to 4094")
		}
		if vlan.Parent == "" {
			problems.Addf(item("vlans", i)+".parent", "is required")
		}
	}
	l.EachInterface(func(field string, settings InterfaceSettings) {
		if settings.MTU != 0 && (settings.MTU < 552 || settings.MTU > 65535) {
			problems.Addf(field+".mtu", "must be from 552 to 65535")
		}
		validateDeviceTags(field+".tags", settings.Tags, problems)
	})
	*problems = append(*problems, l.LinkProblems(func(s Subnet) Subnet { return s })...)
}

func (l *Layout) validateBondMAC(field, written string, problems *Problems) {
	mac, notMAC := ParseMAC(written)
	switch {
	case written == "", strings.EqualFold(written, PXE), slices.ContainsFunc(l.Interfaces, func(nic NIC) bool { return nic.Alias == written }):
	case notMAC != nil:
		problems.Addf(field, "%q is not a MAC, pxe, or the alias of a NIC in layout.interfaces", written)
	case mac == "00:00:00:00:00:00" || strings.ContainsAny(string(mac[1]), "13579bdf"):
		problems.Addf(field, "%s is a multicast or empty address, which no interface can have; start one of your own with 02", mac)
	}
}

// LinkProblems checks the layout's links, with each subnet as cidrOf gives it.
// An address cannot be checked against a subnet that is still a name.
func (l *Layout) LinkProblems(cidrOf func(Subnet) Subnet) (problems Problems) {
	var earlier []Link
	l.EachInterface(func(field string, settings InterfaceSettings) {
		for i, link := range settings.Links {
			link.Subnet = cidrOf(link.Subnet)
			link.validate(fmt.Sprintf("%s.links[%d]", field, i), settings.Links[:i], earlier, &problems)
			earlier = append(earlier, link)
		}
	})
	return problems
}

// validate checks a link against those before it on its interface, and in the whole layout.
func (l Link) validate(field string, siblings, earlier []Link, problems *Problems) {
	switch {
	case l.Mode == "":
		problems.Addf(field+".mode", "is required; choose from %s", strings.Join(l.Mode.Values(), ", "))
	case l.Subnet == "" && (l.Mode == LinkStatic || l.Mode == LinkAuto || l.DefaultGateway):
		problems.Addf(field+".subnet", "is required for this link")
	case l.IPAddress != "" && l.Mode != LinkStatic:
		problems.Addf(field+".ip_address", "is only for mode static")
	case l.IPAddress != "" && !l.Subnet.IsName() && !l.Subnet.Contains(l.IPAddress):
		problems.Addf(field+".ip_address", "%s is not in subnet %s", l.IPAddress, l.Subnet)
	case l.IPAddress != "" && !l.Subnet.IsName() && l.Subnet.reserves(l.IPAddress):
		problems.Addf(field+".ip_address", "%s is the network or broadcast address of %s; choose one between them", l.IPAddress, l.Subnet)
	case l.IPAddress != "" && slices.ContainsFunc(earlier, func(o Link) bool { return o.IPAddress == l.IPAddress }):
		problems.Addf(field+".ip_address", "%s is used twice", l.IPAddress)
	case l.DefaultGateway && l.Mode == LinkUp:
		problems.Addf(field+".default_gateway", "needs a link with an address, not link_up")
	case l.DefaultGateway && slices.ContainsFunc(earlier, func(o Link) bool { return o.DefaultGateway && o.Subnet.sameFamily(l.Subnet) }):
		problems.Addf(field+".default_gateway", "is set on an earlier link too; there can be one for IPv4 and one for IPv6")
	case slices.ContainsFunc(siblings, func(o Link) bool { return o.Mode == LinkUp || l.Mode == LinkUp }):
		problems.Addf(field+".mode", "link_up must be an interface's only link")
	case l.Mode == LinkDHCP && slices.ContainsFunc(siblings, func(o Link) bool { return o.Mode == LinkDHCP }):
		problems.Addf(field+".mode", "an interface can have one dhcp link")
	}
}

func validateDeviceTags(field string, tags []string, problems *Problems) {
	for i, tag := range tags {
		if tag == "" || strings.ContainsAny(tag, ", \t\n") {
			problems.Addf(fmt.Sprintf("%s[%d]", field, i), "%q must be one word with no comma", tag)
		}
	}
}
