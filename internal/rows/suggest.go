package rows

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/slipway-dev/slipway/internal/text"
)

// Nothing here decides how a column is read. It only finds the flags that a message offers.

var (
	// ofBMC is a heading about the BMC, or about something else that is not the machine itself.
	ofBMC     = regexp.MustCompile(strings.Join(bmcs, "|") + `|redfish|mgmt|management`)
	ofAnother = regexp.MustCompile(`switch|pdu|disk|drive|user|pass|owner|contact`)
	ofMAC     = regexp.MustCompile(`mac($|[^h])`)
	ofAddress = regexp.MustCompile(`(ip|addr|address|url|host|name)$`)
	ofName    = regexp.MustCompile(`name|host|server|node|machine|device`)
)

// resembles returns the field that an unknown heading, or a value under it, brings to mind, or "".
func (v *vocabulary) resembles(heading, value string) string {
	folded := fold(heading)
	bmc, mac := ofBMC.MatchString(folded), ofMAC.MatchString(folded) || isMAC(value)
	switch {
	case bmc && mac:
		return ""
	case bmc && strings.Contains(folded, "pass"):
		return v.meanings["bmcpassword"].path
	case bmc && strings.Contains(folded, "user"):
		return v.meanings["bmcuser"].path
	case bmc && ofAddress.MatchString(folded):
		return v.meanings["bmcaddress"].path
	case bmc, ofAnother.MatchString(folded):
		return ""
	case strings.Contains(folded, "serial"):
		return v.meanings["serial"].path
	case mac:
		return v.meanings["mac"].path
	case ofName.MatchString(folded):
		return v.key
	default:
		return ""
	}
}

// withoutRemark returns the field that a heading would mean but for a remark that is not understood, as in "Zone (new)", or "".
func (v *vocabulary) withoutRemark(heading string) string {
	if parts := remarked.FindStringSubmatch(heading); parts != nil && !describes(heading) {
		return v.meanings[fold(parts[1])].path
	}
	return ""
}

// nearMiss returns the field that a heading is one slip away from, or "".
func (v *vocabulary) nearMiss(heading string) string {
	typed := fold(heading)
	if _, numbered := v.meanings[strings.TrimRight(typed, "0123456789")]; numbered {
		return "" // such as a second MAC
	}
	letters := func(word string) []rune { return slices.Sorted(slices.Values([]rune(word))) }
	best, nearest := 3, ""
	for _, path := range slices.Concat(v.paths, []string{"hostname", "mac_address", "bmc_address", "bmc_password", "password"}) {
		field := shortName(path)
		known := fold(field)
		if _, common := onlyFor[path]; common || v.meanings[known].path == "" || max(len(known)-len(typed), len(typed)-len(known)) > 2 || len(known) < 4 {
			continue
		}
		distance := levenshtein.ComputeDistance(typed, known)
		if swapped := slices.Equal(letters(typed), letters(known)); distance < best && (distance <= 1 || swapped || len(known) >= 8) {
			best, nearest = distance, field
		}
	}
	return nearest
}

// shortName is a field as people write it in a heading or in --column.
func shortName(path string) string {
	if path == power+"mac_address" || path == power+"password" || path == power+"server_name" || path == power+"system_id" {
		return path // the short names mean other fields
	}
	return strings.TrimPrefix(strings.TrimPrefix(path, power), "expect.")
}

func columnFlag(path string, c *column) string {
	return "--column " + text.Shell(shortName(path)+"="+c.name)
}

func ignoreFlag(c *column) string { return "--ignore-column " + text.Shell(c.name) }

func whereFlag(c *column, operator, value string) string {
	return "--where " + text.Shell(c.name+operator+cmp.Or(value, blankValue))
}
