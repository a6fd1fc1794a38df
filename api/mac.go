package api

import (
	"encoding/hex"
	"fmt"
	"net"
	"strings"
	"unicode"
)

// MAC is a hardware address. Once read from an input it is in lower case with
// colons, the only form that MAAS's filters find.
type MAC string

// ParseMAC reads a MAC in any common spelling: either case; pairs split by
// colons, hyphens or spaces, with or without leading zeros; groups of four or
// six; or twelve digits in a row.
func ParseMAC(text string) (MAC, error) {
	groups := strings.FieldsFunc(text, func(r rune) bool {
		return r == ':' || r == '.' || unicode.IsSpace(r) || unicode.Is(unicode.Dash, r)
	})
	even := true
	for i, group := range groups {
		if len(groups) == 6 && len(group) == 1 {
			groups[i] = "0" + group
		}
		even = even && len(groups[i])*len(groups) == 12
	}
	octets, err := hex.DecodeString(strings.Join(groups, ""))
	if err != nil || !even || len(octets) != 6 {
		return "", fmt.Errorf("%q is not a MAC address; write six pairs of hex digits, such as 52:54:00:00:00:01", text)
	}
	return MAC(net.HardwareAddr(octets).String()), nil
}

// UnmarshalText reads what ParseMAC reads, or nothing.
func (m *MAC) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		*m = ""
		return nil
	}
	*m, err = ParseMAC(string(text))
	return err
}
