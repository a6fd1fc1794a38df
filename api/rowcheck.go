package api

import (
	"fmt"
	"strings"
)

// RowCheck finds what is wrong with the rows of an inventory beside each other. The zero value is ready.
type RowCheck struct {
	// holders maps what only one machine may have to the row that has it.
	holders map[claim]string
}

type claim struct{ kind, value string }

// Add lists what a row shares with an earlier one, and the options that only the fleet may set.
// where names the row in the problems of later ones.
func (c *RowCheck) Add(row Input, where string) Problems {
	var problems Problems
	if c.holders == nil {
		c.holders = map[claim]string{}
	}
	mine := map[claim]bool{}
	unique := func(field, kind, value string) {
		key := claim{kind, strings.ToLower(value)}
		switch holder, taken := c.holders[key]; {
		case value == "" || mine[key]:
		case taken:
			problems.Addf(field, "duplicate %s %s, which %s has too; each machine needs its own", kind, value, holder)
		default:
			c.holders[key] = where
		}
		mine[key] = true
	}
	if row, ok := row.(Row); ok {
		row.claims(unique)
	}
	o := row.Common()
	for _, option := range []struct {
		field string
		set   bool
	}{{"dry_run", o.DryRun}, {"require_approval", o.RequireApproval}, {"expect_plan", o.ExpectPlan != ""}, {"connection", o.Connection != ""}} {
		if option.set {
			problems.Addf(option.field, "is for the whole fleet, not for one machine; pass --%s instead", strings.ReplaceAll(option.field, "_", "-"))
		}
	}
	return problems
}

// MachineKey gives one spelling to a MAC, and drops the domain of a name: MAAS keeps short names unique.
func MachineKey(name string) string {
	if mac, err := ParseMAC(name); err == nil {
		return string(mac)
	}
	short, _, _ := strings.Cut(name, ".")
	return short
}

// claims lists the MACs and static addresses in a layout.
func (l *Layout) claims(unique func(field, kind, value string)) {
	if l == nil {
		return
	}
	links := func(list string, i int, settings InterfaceSettings) {
		for j, link := range settings.Links {
			unique(fmt.Sprintf("layout.%s[%d].links[%d].ip_address", list, i, j), "static address", string(link.IPAddress))
		}
	}
	for i, nic := range l.Interfaces {
		unique(fmt.Sprintf("layout.interfaces[%d].match.mac", i), "MAC", string(nic.Match.MAC))
		links("interfaces", i, nic.InterfaceSettings)
	}
	for i, bond := range l.Bonds {
		for j, parent := range bond.Parents {
			if mac, err := ParseMAC(parent); err == nil {
				unique(fmt.Sprintf("layout.bonds[%d].parents[%d]", i, j), "MAC", string(mac))
			}
		}
		if mac, err := ParseMAC(bond.MACAddress); err == nil {
			unique(fmt.Sprintf("layout.bonds[%d].mac_address", i), "MAC", string(mac))
		}
		links("bonds", i, bond.InterfaceSettings)
	}
	for i, vlan := range l.VLANs {
		links("vlans", i, vlan.InterfaceSettings)
	}
	for i, bridge := range l.Bridges {
		links("bridges", i, bridge.InterfaceSettings)
	}
}
