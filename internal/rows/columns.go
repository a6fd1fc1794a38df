package rows

import (
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

const power = "power_parameters."

var (
	hostHeadings = []string{"hostname", "name", "host", "machinename", "servername", "nodename", "devicename", "server", "node"}
	macHeadings  = []string{"pxemacaddress", "pxemac", "bootmac", "bootmacaddress", "macaddress", "mac", "macaddr", "nicmac"}
	bmcPrefixes  = []string{"bmc", "ipmi", "idrac", "ilo", "redfish", "oob", "power"}
	// onlyFor holds the power parameters whose names a spreadsheet may well use for something else.
	onlyFor = map[string]api.PowerType{
		power + "port": api.PowerAMT, power + "node_id": api.PowerRedfish,
		power + "project": api.PowerLXD, power + "key": api.PowerLXD, power + "certificate": api.PowerLXD, power + "instance_name": api.PowerLXD,
	}
)

// columns knows the headings of one workflow's rows.
type columns struct {
	row reflect.Type
	// key is the field that names the machine.
	key     string
	meaning map[string]meaning
	// fields are the headings that a slip is measured against, as they are spelt in the docs.
	fields []string
}

// meaning is the field that a heading stands for. Of two headings for one field, the lower rank wins.
type meaning struct {
	path string
	rank int
}

// fold keeps of a heading only what is not case, spacing, punctuation or a remark in brackets.
func fold(heading string) string {
	if before, _, remarked := strings.Cut(heading, "("); remarked && strings.TrimSpace(before) != "" {
		heading = before
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
}

func columnsFor(row api.Input) *columns {
	c := &columns{row: reflect.TypeOf(row), key: "machine", meaning: map[string]meaning{}}
	name := func(path string, rank int, headings ...string) {
		for _, heading := range headings {
			if _, taken := c.meaning[fold(heading)]; !taken {
				c.meaning[fold(heading)] = meaning{path, rank}
			}
		}
	}
	paths := input.Paths(c.row)
	for _, path := range paths {
		name(path, 0, path)
		c.fields = append(c.fields, path)
	}
	if _, enrolls := row.(*api.EnrollInput); !enrolls {
		name("machine", 1, "systemid")
		name("machine", 2, hostHeadings[0], "fqdn")
		name("machine", 3, hostHeadings[1:]...)
		name("machine", 4, macHeadings...)
		c.fields = append(c.fields, "hostname")
		return c
	}
	c.key = "hostname"
	name("hostname", 1, append(hostHeadings, "machine")...)
	name("pxe_mac_address", 1, macHeadings[:4]...)
	name("pxe_mac_address", 2, macHeadings[4:]...)
	name(power+"power_user", 2, "user", "username", "login")
	name(power+"power_pass", 2, "password", "pass")
	name("architecture", 1, "arch")
	name("tags", 1, "tag")
	name("pool", 1, "resourcepool")
	name("zone", 1, "availabilityzone")
	for _, path := range paths {
		if short, isPower := strings.CutPrefix(path, power); isPower && short != "mac_address" && short != "password" {
			name(path, 0, short)
			c.fields = append(c.fields, short)
		}
	}
	for _, prefix := range bmcPrefixes {
		name(power+"power_address", 1, prefix+"ip", prefix+"address", prefix+"ipaddress", prefix+"addr", prefix+"host", prefix+"url")
		name(power+"power_user", 1, prefix+"user", prefix+"username", prefix+"login")
		name(power+"power_pass", 1, prefix+"pass", prefix+"password", prefix+"passwd", prefix+"pw", prefix+"pwd")
	}
	name(power+"power_address", 2, bmcPrefixes[:4]...)
	name("power_type", 1, "bmctype")
	c.fields = append(c.fields, "mac_address", "bmc_address", "bmc_password", "password")
	return c
}

func (c *columns) isField(heading string) bool {
	_, known := c.meaning[fold(heading)]
	return known
}

// score says how much a row looks like the header: 0 unless it has the column that names the machine.
func (c *columns) score(cells []string) int {
	if slices.ContainsFunc(cells, isMAC) {
		return 0 // a machine, although "ipmi" and "user" are headings too
	}
	known, keyed := map[string]bool{}, false
	for _, heading := range cells {
		if m, ok := c.meaning[fold(heading)]; ok {
			known[m.path], keyed = true, keyed || m.path == c.key
		}
	}
	if !keyed && len(known) < 2 {
		return 0
	}
	return len(known)
}

// nearMiss returns the field that a heading is one slip away from, or "".
func (c *columns) nearMiss(heading string) string {
	typed := fold(heading)
	if _, numbered := c.meaning[strings.TrimRight(typed, "0123456789")]; numbered {
		return "" // such as a second MAC
	}
	letters := func(word string) []rune { return slices.Sorted(slices.Values([]rune(word))) }
	best, nearest := 3, ""
	for _, field := range c.fields {
		known := fold(field)
		if _, common := onlyFor[power+field]; common || max(len(known)-len(typed), len(typed)-len(known)) > 2 {
			continue
		}
		distance := levenshtein.ComputeDistance(typed, known)
		if swapped := slices.Equal(letters(typed), letters(known)); distance < best && (distance <= 1 || swapped || len(known) >= 8) {
			best, nearest = distance, field
		}
	}
	return nearest
}

// kindAt returns the type of the field at a path.
func (c *columns) kindAt(path string) reflect.Type {
	field, _ := input.FieldAt(c.row, path)
	return field.Type
}
