package api

import (
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// PowerTarget is the machine that power parameters switch, spelt one way and with no account or token.
type PowerTarget struct {
	Address string
	// Unit picks a machine where a chassis or a VM host has one address for many. It may have several parts, split by /.
	Unit string
}

func (t PowerTarget) String() string { return strings.TrimSpace(t.Address + " " + t.Unit) }

// IsIP reports whether the address is a number, and not a name.
func (t PowerTarget) IsIP() bool {
	_, err := netip.ParseAddr(t.Address)
	return err == nil
}

// Overlaps reports whether two targets can be one machine: no part that both units have tells them apart.
// A chassis that is given no unit switches its first.
func (t PowerTarget) Overlaps(other PowerTarget) bool {
	if t.Address == "" || t.Address != other.Address {
		return false
	}
	mine, theirs := strings.Split(t.Unit, "/"), strings.Split(other.Unit, "/")
	for i := range min(len(mine), len(theirs)) {
		if mine[i] != "" && theirs[i] != "" && mine[i] != theirs[i] {
			return false
		}
	}
	return true
}

var (
	webScheme = regexp.MustCompile(`(?i)^https?://`)
	// usualPort is that of IPMI, HTTPS or Proxmox, after a name, an IPv4 address or a bracket.
	usualPort = regexp.MustCompile(`^([^:/]+|\[.*\]):(623|443|8006)$`)
	// padding is the zeros that some BMCs show before each part of their address.
	padding = regexp.MustCompile(`\b0+(\d)`)
)

// NewPowerTarget spells an address one way. unit is the values that pick a machine there, of which any may be empty.
func NewPowerTarget(address string, unit ...string) PowerTarget {
	address = strings.TrimRight(URL(address).Public(), "/")
	address = usualPort.ReplaceAllString(webScheme.ReplaceAllString(address, ""), "$1")
	parts := make([]string, len(unit))
	for i, part := range unit {
		parts[i] = url.PathEscape(part)
	}
	return PowerTarget{Address: strings.ToLower(plainIP(strings.TrimSuffix(address, "."))), Unit: strings.TrimRight(strings.Join(parts, "/"), "/")}
}

// Target returns what the parameters switch if their type HasBMC. For any other, only the site can say which of them pick the machine.
func (p PowerParameters) Target() PowerTarget { return NewPowerTarget(p.Address, p.NodeID) }

// plainIP gives an IP address its one spelling, and leaves anything else as it is.
func plainIP(address string) string {
	if ip, err := netip.ParseAddr(padding.ReplaceAllString(strings.Trim(address, "[]"), "$1")); err == nil {
		return ip.Unmap().String()
	}
	return address
}

// For returns the parameters as MAAS must be given them for a power type. It fails on a
// BMC's address with a scheme, which the drivers add themselves, and reads a padded one as octal.
func (p PowerParameters) For(kind PowerType) PowerParameters {
	if kind.HasBMC() {
		p.Address = strings.TrimRight(p.Address, "/")
		if scheme, rest, _ := strings.Cut(p.Address, "://"); strings.EqualFold(scheme, "https") {
			p.Address = rest
		}
		if !strings.HasPrefix(p.Address, "[") {
			p.Address = plainIP(p.Address)
		}
	}
	return p
}

// HasBMC reports whether the type's power_address is a host, and not a URL.
func (t PowerType) HasBMC() bool { return t == PowerIPMI || t == PowerRedfish || t == PowerAMT }

var (
	// hostSpelling is a name or an address, perhaps with a port.
	hostSpelling = regexp.MustCompile(`^[\w\[:][\w.:%\[\]-]*$`)
	// standIn is what people write where they do not know the address yet. Each is a well-formed name.
	standIn = regexp.MustCompile(`(?i)^(tb[acd]|to-?do|na|none|null|unknown|pending|dhcp|x+(\.x+)*|0\.0\.0\.0)$`)
)

// isHost also refuses a number such as 192.0.7, which the drivers' resolver would take for 192.0.0.7.
func isHost(address string) bool {
	_, notIP := netip.ParseAddr(address)
	return hostSpelling.MatchString(address) && (notIP == nil || strings.Trim(address, "0123456789.") != "")
}
