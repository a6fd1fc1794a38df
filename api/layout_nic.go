package api

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// NIC is a physical network card, or several with match.all, match.rest or match.count.
type NIC struct {
	Match NICMatch `json:"match"`
	Alias string   `json:"alias,omitempty" jsonschema:"What bonds, VLANs and bridges of this layout call the NICs that match. Nothing is renamed."`
	InterfaceSettings
}

// NICMatch picks NICs. Every field that is set must hold.
type NICMatch struct {
	MAC       MAC   `json:"mac,omitempty"`
	PXE       bool  `json:"pxe,omitempty" jsonschema:"The NIC that the machine boots from."`
	Speed     Speed `json:"speed,omitempty" jsonschema:"The most that the card can do, such as 10Gbps: MAAS's interface_speed."`
	LinkSpeed Speed `json:"link_speed,omitempty" jsonschema:"What its link ran at when the machine was commissioned."`
	Connected *bool `json:"connected,omitempty" jsonschema:"Whether it had a link when the machine was commissioned."`
	Position  int   `json:"position,omitempty" nonzero:"the first is 1" jsonschema:"The Nth of those that match otherwise, from 1, in the order of their MACs."`
	Count     int   `json:"count,omitempty" nonzero:"write 1 or more" jsonschema:"The first N of those that match otherwise, in the order of their MACs."`
	All       bool  `json:"all,omitempty" jsonschema:"Every NIC that matches, where otherwise exactly one must."`
	Rest      bool  `json:"rest,omitempty" jsonschema:"The NICs that match and that the layout does not pick elsewhere."`
}

// IsExact reports whether the match names one NIC outright.
func (m NICMatch) IsExact() bool { return m.MAC != "" || m.PXE }

func (m NICMatch) validate(field string, problems *Problems) {
	switch {
	case m == NICMatch{}:
		problems.Addf(field, "needs one of mac, pxe: true, speed, link_speed, connected, position, count, all or rest; for the NICs that do not boot, use rest: true beside an entry or parent for pxe")
	case m.MAC != "" && m.PXE:
		problems.Addf(field, "needs either mac or pxe: true")
	case m.Position < 0 || m.Count < 0:
		problems.Addf(field, "position and count must be 1 or more")
	case m.Position > 0 && m.Count > 0, m.All && m.Position+m.Count > 0:
		problems.Addf(field, "can have only one of position, count and all")
	case m.IsExact() && (m.Position+m.Count > 0 || m.All || m.Rest):
		problems.Addf(field, "mac and pxe name one NIC; remove position, count, all and rest")
	}
}

// Speed is a NIC's speed in Mbit/s, written with a unit, such as "10Gbps".
type Speed int

var speedPattern = regexp.MustCompile(`^(\d{1,6}(?:\.\d{1,3})?)([mg])(?:b|be|bps|b/s|bit|bit/s)?$`)

// String writes the speed exactly.
func (s Speed) String() string {
	if s < 1000 {
		return fmt.Sprintf("%dMbps", int(s))
	}
	return strconv.FormatFloat(float64(s)/1000, 'f', -1, 64) + "Gbps"
}

// MarshalText writes the speed exactly.
func (s Speed) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads 10G, 10 GbE, 2.5Gbit/s, 100Mbps and the like. It does not guess a missing unit.
func (s *Speed) UnmarshalText(text []byte) error {
	if parts := speedPattern.FindStringSubmatch(squeeze(text)); parts != nil {
		number, _ := strconv.ParseFloat(parts[1], 64)
		if parts[2] == "g" {
			number *= 1000
		}
		if *s = Speed(math.Round(number)); *s > 0 && *s < 1e9 {
			return nil
		}
	}
	return fmt.Errorf("%q is not a speed; write a number and a unit, such as 10Gbps or 100Mbps", text)
}

// squeeze drops the case and spacing of a number with a unit.
func squeeze(text []byte) string {
	return strings.ToLower(strings.Join(strings.Fields(string(text)), ""))
}
