package rows

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

// onlyFor holds the power parameters whose names a spreadsheet may well use for something else.
var onlyFor = map[string]api.PowerType{
	power + "port": api.PowerAMT, power + "node_id": api.PowerRedfish,
	power + "project": api.PowerLXD, power + "key": api.PowerLXD, power + "certificate": api.PowerLXD, power + "instance_name": api.PowerLXD,
}

// powerType returns "" for what is none.
func powerType(written string) api.PowerType {
	if kind := api.PowerType(strings.ToLower(trim(written))); slices.Contains(kind.Values(), string(kind)) {
		return kind
	}
	return ""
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
	case special && only != kind && c.given == "" && fold(c.heading) != fold(path):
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
	related := shared == "" || shared.HasBMC() && kind.HasBMC()
	cmp.Or(row.Field("power_parameters"), input.Empty()).RemoveFunc(func(name string) bool {
		return r.vocabulary.has(power+name) && (!related || !kind.Takes(name))
	})
}

// dropForeignFlags keeps --power-user and the like from a row whose power type has no such parameter.
func (r *reader) dropForeignFlags(row *input.Node, kind api.PowerType) {
	flags := cmp.Or(r.overrides.Field("power_parameters"), input.Empty())
	cmp.Or(row.Field("power_parameters"), input.Empty()).RemoveFunc(func(name string) bool { return flags.Field(name) != nil && !kind.Takes(name) })
}
