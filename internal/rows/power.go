package rows

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

// onlyFor holds the power parameters whose names a spreadsheet may well use for something else.
// Under its short name, such a column is read only for a row of these types. None is refused on this account.
var onlyFor = map[string][]api.PowerType{
	power + "port": {api.PowerAMT}, power + "node_id": {api.PowerRedfish, "mscm", "recs_box"},
	power + "project": {api.PowerLXD}, power + "key": {api.PowerLXD}, power + "certificate": {api.PowerLXD}, power + "instance_name": {api.PowerLXD},
	power + "power_port": {"vmware", "msftocs", "recs_box"}, power + "uuid": {"ucsm"}, power + "blade_id": {"msftocs"}, power + "lpar": {"hmc"},
	power + "pdu_type": {"apc"}, power + "node_outlet": {"apc", "eaton", "raritan"}, power + "outlet_id": {"dli"},
	power + "os_username": {"nova"}, power + "os_password": {"nova"},
}

// anyParameter is a heading that names a power parameter in full, as a file or MAAS's own command line does.
var anyParameter = regexp.MustCompile(`^power_parameters[._](\w+)$`)

// otherParameter returns the path of the power parameter that a heading names in full, or "".
func otherParameter(heading string) string {
	if parts := anyParameter.FindStringSubmatch(strings.ToLower(heading)); parts != nil && api.IsPowerName(parts[1]) {
		return power + parts[1]
	}
	return ""
}

// powerType returns "" for what cannot be one.
func powerType(written string) (kind api.PowerType) {
	if kind.UnmarshalText([]byte(trim(written))) != nil || !api.IsPowerName(string(kind)) {
		return ""
	}
	return kind
}

// powerTypeOf returns a row's power type, and whether that comes from its own cells.
func (r *reader) powerTypeOf(row record) (kind api.PowerType, own bool) {
	if flag := scalarOf(r.overrides, "power_type"); flag != "" {
		return powerType(flag), false
	}
	shared := scalarOf(r.Defaults, "power_type")
	written := fill(shared, row, new(api.Problems)) // the merge reports them
	for _, c := range row.cells {
		if row.binding.paths[c.column] == "power_type" {
			written = c.text
		}
	}
	kind = powerType(written)
	return kind, kind != "" && kind != powerType(shared)
}

// forPowerType settles the headings whose meaning depends on the row's power type.
func forPowerType(path string, c *column, kind api.PowerType) string {
	switch only, special := onlyFor[path]; {
	case special && !slices.Contains(only, kind) && c.given == "" && fold(c.heading) != fold(path):
		return ""
	case path == power+"power_pass" && kind == api.PowerLXD && fold(cmp.Or(c.given, c.heading)) == "password":
		return power + "password"
	default:
		return path
	}
}

// dropForeignDefaults keeps from a row the power parameters that the defaults have for other rows.
// IPMI, Redfish and AMT share an account, but a BMC's password is not for a webhook or a VM host.
func (r *reader) dropForeignDefaults(row *input.Node, kind api.PowerType) {
	shared := powerType(scalarOf(r.Defaults, "power_type"))
	related := shared.HasBMC() && kind.HasBMC()
	cmp.Or(row.Field("power_parameters"), input.Empty()).RemoveFunc(func(name string) bool {
		isAccount := name == "power_address" || name == "power_user" || name == "power_pass"
		return kind == api.PowerManual || shared != "" && (!related || !isAccount)
	})
}

// dropForeignFlags keeps --power-user and the like from a row that has no BMC.
func (r *reader) dropForeignFlags(row *input.Node, kind api.PowerType) {
	flags := cmp.Or(r.overrides.Field("power_parameters"), input.Empty())
	cmp.Or(row.Field("power_parameters"), input.Empty()).RemoveFunc(func(name string) bool { return flags.Field(name) != nil && kind == api.PowerManual })
}
