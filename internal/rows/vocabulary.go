package rows

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

const power = "power_parameters."

// What MAAS knows of a machine that a row names. Any of the first three can name it too.
const (
	expectHostname = "expect.hostname"
	expectSystemID = "expect.system_id"
	expectMAC      = "expect.mac"
	expectSerial   = "expect.serial"
)

var (
	bmcs = []string{"bmc", "ipmi", "idrac", "drac", "ilo", "oob", "xcc", "imm", "cimc", "irmc"}
	// firstNICs are the names of the NIC that a server boots from, unless the list names another for that.
	firstNICs = combine([]string{"", "onboard", "embedded", "integrated"}, []string{"nic", "nic0", "nic1", "nic1port1", "lan", "lan0", "lan1", "lom1", "eth0", "eno1"})
	macWords  = []string{"mac", "macaddress", "macaddr"}
)

// vocabulary knows the headings of one workflow's rows.
type vocabulary struct {
	// paths are the row's fields, and kinds their types.
	paths []string
	kinds map[string]reflect.Type
	// key is the field that names the machine, and keySources are the meanings of a column that can fill it, the best first.
	key        string
	keySources []string
	meanings   map[string]meaning
}

// meaning is the field that a heading stands for. Of two headings for one field, the lower rank wins.
type meaning struct {
	path string
	rank int
}

func vocabularyFor(row api.Input) *vocabulary {
	v := &vocabulary{paths: input.Paths(reflect.TypeOf(row)), kinds: map[string]reflect.Type{}, meanings: map[string]meaning{}}
	for _, path := range v.paths {
		field, _ := input.FieldAt(reflect.TypeOf(row), path)
		v.kinds[path] = field.Type
		v.name(path, 0, path)
	}
	hostname, mac, serial := expectHostname, expectMAC, expectSerial
	switch {
	case v.has("machine"):
		v.key, v.keySources = "machine", []string{"machine", expectHostname, expectSystemID, expectMAC}
	case v.has("node"):
		v.key, v.keySources = "node", []string{"node", expectHostname}
	default:
		v.key, v.keySources = "hostname", []string{"hostname"}
		hostname, mac, serial = "hostname", "pxe_mac_address", "serial"
	}
	v.name(hostname, 1, "hostname", "hostnames")
	v.name(hostname, 2, "fqdn")
	v.name(hostname, 3, "name", "host", "machine", "server", "node", "machinename", "servername", "nodename", "devicename")
	v.name(expectSystemID, 1, "systemid", "maasid", "maassystemid")
	v.name(mac, 1, combine([]string{"pxe", "boot"}, macWords)...)
	v.name(mac, 2, combine([]string{"", "host", "primary"}, macWords)...)
	v.name(mac, 3, slices.Concat(combine(firstNICs, macWords), combine(macWords, append(firstNICs, "1")))...)
	v.name(serial, 1, combine([]string{"chassis", "system", "server"}, []string{"serial", "serialnumber", "serialno", "sn"})...)
	v.name(serial, 2, "serial", "serialnumber", "serialno", "serialnr", "sn")
	v.name(serial, 3, "servicetag", "svctag")
	if v.has("power_type") {
		v.namePower()
	}
	for path, headings := range map[string][]string{
		"architecture": {"arch"}, "tags": {"tag"}, "pool": {"resourcepool"}, "zone": {"availabilityzone"},
		"new_hostname": {"newname", "renameto"}, "remove_tags": {"removetag"},
		"deploy.distro_series": {"distroseries"}, "deploy.hwe_kernel": {"hwekernel"}, "deploy.user_data": {"userdata"},
		"erase": combine([]string{"erase", "erasure", "wipe"}, []string{"method", "mode", "type"}),
	} {
		if v.has(path) {
			v.name(path, 1, headings...)
		}
	}
	return v
}

func (v *vocabulary) namePower() {
	v.name(power+"power_user", 2, "user", "username", "login")
	v.name(power+"power_pass", 2, "password", "pass")
	for _, path := range v.paths {
		if short, isPower := strings.CutPrefix(path, power); isPower {
			v.name(path, 0, short)
		}
	}
	owners := append([]string{"redfish", "power"}, bmcs...)
	v.name(power+"power_address", 1, combine(owners, []string{"ip", "address", "ipaddress", "ipaddr", "addr", "url"})...)
	v.name(power+"power_address", 2, combine(bmcs, []string{"", "host", "hostname"})...)
	v.name(power+"power_user", 1, combine(owners, []string{"user", "username", "login"})...)
	v.name(power+"power_pass", 1, combine(owners, []string{"pass", "password", "passwd", "pw", "pwd"})...)
	v.name("power_type", 1, "bmctype")
}

// name gives a meaning to those of the headings that have none yet.
func (v *vocabulary) name(path string, rank int, headings ...string) {
	for _, heading := range headings {
		if _, taken := v.meanings[fold(heading)]; !taken {
			v.meanings[fold(heading)] = meaning{path, rank}
		}
	}
}

func combine(starts, ends []string) (joined []string) {
	for _, start := range starts {
		for _, end := range ends {
			joined = append(joined, start+end)
		}
	}
	return slices.Clip(joined)
}

// kind returns a field's type, or nil. A power parameter that slipway does not know is a secret.
func (v *vocabulary) kind(path string) reflect.Type {
	if v.kinds[path] == nil && v.kinds["power_parameters"] != nil && otherParameter(path) != "" {
		return reflect.TypeFor[api.Secret]()
	}
	return v.kinds[path]
}

func (v *vocabulary) has(path string) bool { return v.kind(path) != nil }

func (v *vocabulary) isSecret(path string) bool {
	kind := v.kind(path)
	return kind == reflect.TypeFor[api.Secret]() || kind == reflect.TypeFor[*api.Secret]()
}

// meaningOf returns the zero meaning for a heading that is not known.
func (v *vocabulary) meaningOf(heading string) meaning {
	for _, spelling := range spellings(heading) {
		if m, known := v.meanings[spelling]; known {
			return m
		}
	}
	if path := otherParameter(heading); v.has(path) {
		return meaning{path: path}
	}
	return meaning{}
}

// fold keeps of a heading only what is not case, spacing or punctuation. A byte that could not be decoded may be a letter.
func fold(heading string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == utf8.RuneError {
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
}

var (
	remarked = regexp.MustCompile(`^(.+?)[(\[](.*)[)\]]\W*$`)
	// onForm is a remark that only says how to fill the column in.
	onForm = regexp.MustCompile(`^(required|mandatory|optional|(ip)?v[46]|yn|yesno|truefalse|fqdn|short|commaseparated|x+|aabbccddeeff)$`)
)

// spellings lists what a heading can be read as. A remark in brackets is part of it: "MAC (BMC)" is "BMC MAC", and not "MAC".
func spellings(heading string) []string {
	all := []string{fold(heading)}
	if parts := remarked.FindStringSubmatch(heading); parts != nil {
		name, remark := fold(parts[1]), fold(parts[2])
		if all = append(all, remark+name); onForm.MatchString(remark) {
			all = append(all, name)
		}
	}
	return all
}

var (
	// describing is a heading made only of words for what a machine is, where it is, or how it is reached.
	describing = regexp.MustCompile(`^(\d|` + strings.Join(bmcs, "|") + `|` +
		`site|region|location|datacenter|datacentre|dc|building|floor|room|hall|cage|aisle|row|rack|cabinet|position|elevation|face|unit|ru|u|slot|bay|enclosure|chassis|` +
		`availability|zone|resource|pool|domain|cluster|` +
		`asset(tag)?|service(tag|code)|inventory|barcode|serial|sn|number|no|nr|id|uuid|part|sku|` +
		`manufacturer|vendor|make|brand|model|product|type|role|platform|arch|architecture|cpus?|cores|ram|memory|gb|tb|os|bios|firmware|version|` +
		`host|machine|server|node|device|system|name|fqdn|` +
		`ip|ipv[46]|address|addr|url|mac|nic|lan|lom|eth|eno|onboard|embedded|integrated|primary|pxe|boot|vlan|subnet|netmask|gateway|switch|port|pdu|outlet|` +
		`redfish|management|mgmt|power(type|address|user|pass|id|driver)|user|login|password|root|ssh|parameters|powerparameters` +
		`)+$`)
	namesSystem = regexp.MustCompile(`^(os|platform)`)
	// deciding is a heading that asks whether a machine is meant.
	deciding = regexp.MustCompile(`^(to|tobe|do|donot|dont|okto)?` +
		`(enroll?|configure|(re|de)?commission|decomm?|deploy|reinstall|reboot|upgrade|update|wipe|erase|retire|remove|delete|keep|include|exclude|skip|approve|select)(d|ed)?(it|this|these)?$`)
)

// describes reports whether a column only identifies or locates a machine, and so cannot be an instruction.
func describes(heading string) bool {
	return heading == "#" || !strings.Contains(heading, "?") && slices.ContainsFunc(spellings(heading), describing.MatchString)
}

// decides reports whether a heading, or a label between rows, is about what is to become of the machines.
func decides(heading string) bool {
	return slices.ContainsFunc(spellings(heading), deciding.MatchString)
}
