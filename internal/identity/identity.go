// Package identity decides whether two systems are speaking of one machine.
package identity

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
)

// Marks are what one system knows a machine by. Any of them may be missing.
type Marks struct {
	Name      string   `json:"name"`
	UUID      string   `json:"uuid,omitempty"`
	MACs      []string `json:"macs,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
	// TrustPlaceholders is set on a machine by runs of the first edition, which must compare as they did.
	TrustPlaceholders bool `json:"-"`
}

// Match is what a comparison found. Its zero value is two machines with nothing in common.
type Match struct {
	// Proof names the mark that shows the two to be one.
	Proof string
	// Doubt, where there is no proof, says why they may be one all the same.
	Doubt string
	// Contradicted is true when the hardware UUIDs differ and no MAC is shared.
	Contradicted bool
}

// Compare weighs the marks. Firmware may repeat a UUID and an address may be
// reused, so either counts only while nothing harder speaks against it. A name never does.
func Compare(a, b Marks) Match {
	if mac := shared(a.MACs, b.MACs, canonicalMAC); mac != "" {
		return Match{Proof: "MAC " + mac}
	}
	b.TrustPlaceholders = a.TrustPlaceholders
	byUUID := HasUUID(a) && HasUUID(b)
	sameUUID := byUUID && SameUUID(a.UUID, b.UUID)
	otherMACs := hasMAC(a) && hasMAC(b)
	address := shared(a.Addresses, b.Addresses, canonicalAddress)
	match := Match{Contradicted: byUUID && !sameUUID}
	switch {
	case sameUUID && !otherMACs:
		match.Proof = "hardware UUID " + strings.ToLower(a.UUID)
	case address != "" && !otherMACs && !match.Contradicted:
		match.Proof = "address " + address
	case address != "" && !match.Contradicted:
		match.Doubt = "has its address " + address + ", but none of its MACs"
	case sameName(a.Name, b.Name) && match.Contradicted:
		match.Doubt = "has its name, but another hardware UUID"
	case sameName(a.Name, b.Name):
		match.Doubt = "has its name, which alone proves nothing"
	}
	return match
}

// HasUUID is false also for the filler that firmware gives in place of a UUID.
func HasUUID(m Marks) bool {
	placeholder := slices.ContainsFunc(placeholders, func(uuid string) bool { return SameUUID(uuid, m.UUID) })
	return strings.Trim(strings.ToLower(m.UUID), "0f-") != "" && (!placeholder || m.TrustPlaceholders)
}

// placeholders are UUIDs that whole series of boards leave the factory with.
var placeholders = []string{
	"03000200-0400-0500-0006-000700080009",
	"12345678-1234-5678-90ab-cddeefaabbcc",
	"01234567-89ab-cdef-0123-456789abcdef",
	"11111111-2222-3333-4444-555555555555",
	"fefefefe-fefe-fefe-fefe-fefefefefefe",
	// Dell derives it from the service tag, which a replacement board lacks.
	"4c4c4544-0000-2010-8020-80c04f202020",
}

// SameUUID allows for the byte order of the first three fields, on which readers of SMBIOS disagree.
func SameUUID(a, b string) bool {
	x, errX := hex.DecodeString(strings.ReplaceAll(a, "-", ""))
	y, errY := hex.DecodeString(strings.ReplaceAll(b, "-", ""))
	if errX != nil || errY != nil || len(x) != 16 || len(y) != 16 {
		return a != "" && strings.EqualFold(a, b)
	}
	if slices.Equal(x, y) {
		return true
	}
	swapByteOrder(y)
	return slices.Equal(x, y)
}

func hasMAC(m Marks) bool {
	return slices.ContainsFunc(m.MACs, func(mac string) bool { return canonicalMAC(mac) != "" })
}

func shared(a, b []string, canonical func(string) string) string {
	for _, value := range a {
		if value = canonical(value); value != "" && slices.ContainsFunc(b, func(other string) bool { return canonical(other) == value }) {
			return value
		}
	}
	return ""
}

func canonicalMAC(mac string) string {
	if strings.Trim(mac, "0:-") == "" {
		return ""
	}
	return strings.ReplaceAll(strings.ToLower(mac), "-", ":")
}

// canonicalAddress is "" for an address that every machine may have.
func canonicalAddress(text string) string {
	address, err := netip.ParseAddr(text)
	if err != nil || !address.IsGlobalUnicast() {
		return ""
	}
	return address.Unmap().String()
}

func sameName(a, b string) bool { return a != "" && shortName(a) == shortName(b) }

func shortName(name string) string {
	name, _, _ = strings.Cut(name, ".")
	return strings.ReplaceAll(strings.ToLower(name), "_", "-")
}
