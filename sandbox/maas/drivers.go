package maas

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

const (
	ipmi    = "ipmi"
	manual  = "manual"
	virsh   = "virsh"
	lxd     = "lxd"
	webhook = "webhook"

	powerAddress = "power_address"
	powerUser    = "power_user"
	powerPass    = "power_pass"
	// flagsParam is the one parameter that is a list. It is stored with commas.
	flagsParam = "workaround_flags"
)

// setting is a parameter of a power driver.
type setting struct {
	name, label, fallback string
	choices               []choice
	required, secret      bool
	// own is true when the value belongs to the machine and not to the BMC row.
	own bool
}

type choice struct{ value, label string }

type driver struct {
	name, label string
	// chassis drivers let machines share a BMC row.
	chassis, probes bool
	settings        []*setting
}

// PowerTypes names the drivers.
func PowerTypes() []string { return each(drivers, func(d *driver) string { return d.name }) }

// driverFor returns a driver without a name for an unknown type.
func driverFor(powerType string) *driver {
	if powerType == CustomPowerType {
		return customDriver
	}
	return cmp.Or(first(drivers, func(d *driver) bool { return d.name == powerType }), &driver{})
}

func (d *driver) setting(name string) *setting {
	return first(d.settings, func(s *setting) bool { return s.name == name })
}

func (d *driver) queryable() bool { return d.name != manual && d != customDriver }

// instance names the parameter that tells apart the machines behind one address.
func (d *driver) instance() string {
	return cmp.Or(first(d.settings, func(s *setting) bool { return s.own && d.chassis }), &setting{}).name
}

// takesURL is true of the drivers that find their host in a URL.
func (d *driver) takesURL() bool {
	return slices.Contains([]string{virsh, lxd, "proxmox", "ucsm"}, d.name)
}

// PowerParameters returns the parameters that reach a BMC, under the names
// that its power type gives them.
func PowerParameters(b rack.BMC) map[string]string {
	switch b.Type {
	case manual:
		return map[string]string{}
	case virsh:
		return map[string]string{powerAddress: "qemu+ssh://" + b.User + "@" + b.Address + "/system", powerPass: b.Password, "power_id": b.Instance}
	case lxd:
		return map[string]string{powerAddress: b.Address + ":8443", "password": b.Password, "instance_name": b.Instance}
	case "nova":
		return map[string]string{
			"os_authurl": "http://" + b.Address + ":5000/v3", "os_tenantname": "lab", "os_username": b.User, "os_password": b.Password, "nova_id": b.Instance,
		}
	case "hmc":
		return map[string]string{powerAddress: b.Address, powerUser: b.User, powerPass: b.Password, "server_name": b.Instance, "lpar": "1"}
	case webhook:
		base := "http://" + b.Address
		return map[string]string{
			"power_on_uri": base + "/on", "power_off_uri": base + "/off", "power_query_uri": base + "/status",
			powerUser: b.User, powerPass: b.Password,
		}
	}
	params := map[string]string{powerAddress: b.Address, powerUser: b.User, powerPass: b.Password}
	d := driverFor(b.Type)
	maps.DeleteFunc(params, func(name, _ string) bool { return d.setting(name) == nil })
	if b.Instance != "" && d.chassis {
		params[d.instance()] = b.Instance
	}
	return params
}

func powerForm(powerType string, params map[string]string) form {
	f := form{"power_type": {powerType}}
	for name, value := range params {
		f["power_parameters_"+name] = []string{value}
	}
	return f
}

// readPower lays a form's power settings over the node's. Only their shape is checked.
func (n *node) readPower(f form, p problems) (powerType string, params map[string]string) {
	powerType, params = n.powerType(), n.powerParameters()
	changed := f.has("power_type") && f.get("power_type") != powerType
	f.set("power_type", &powerType)
	d := driverFor(powerType)
	if d.name != powerType {
		p.badChoice("power_type", powerType)
	}
	// A new type carries over the parameters that have the same name.
	maps.DeleteFunc(params, func(name, _ string) bool { return changed && d.setting(name) == nil })
	var unknown []string
	for key, values := range f {
		name, ok := strings.CutPrefix(key, "power_parameters_")
		if !ok || name == "skip_check" {
			continue
		}
		if params[name] = f.get(key); name == flagsParam {
			params[name] = strings.Join(values, ",")
		}
		if d.setting(name) == nil {
			unknown = append(unknown, name)
		}
	}
	if f.flag("power_parameters_skip_check") {
		return powerType, params
	}
	if len(unknown) > 0 {
		slices.Sort(unknown)
		p.add("power_parameters", "Unknown parameter(s): %s.", strings.Join(unknown, ", "))
	}
	for _, s := range d.settings {
		value, given := params[s.name]
		// An empty flag is one of the choices.
		if !given || s.name != flagsParam {
			value = cmp.Or(value, s.fallback)
		}
		params[s.name] = value
		valid := each(s.choices, func(c choice) string { return c.value })
		if value == "" && s.required {
			p.add("power_parameters", "%s: %s", s.label, required)
		} else if s.choices != nil && s.name != flagsParam && !slices.Contains(valid, value) {
			p.add("power_parameters", "%s: '%s' is not a valid %s.  It should be one of: %s.", s.label, value, s.name, quoted(valid))
		}
	}
	return powerType, params
}

func (n *node) powerType() string {
	if n.bmc == nil {
		return ""
	}
	return n.bmc.kind
}

func (n *node) powerParameters() map[string]string {
	params := map[string]string{}
	if n.bmc != nil {
		maps.Copy(params, n.bmc.params)
	}
	maps.Copy(params, n.powerParams)
	return params
}

func powerValue(name, value string) json.RawMessage {
	if name == flagsParam {
		return jsonText(strings.Split(value, ","))
	}
	return jsonText(value)
}

// renderPower gives the secrets away, as MAAS does.
func (n *node) renderPower() map[string]json.RawMessage {
	out := map[string]json.RawMessage{}
	for name, value := range n.powerParameters() {
		out[name] = powerValue(name, value)
	}
	return out
}

func (s *Server) readPowerParameters(r *request) (reply, error) { return respond(r.node.renderPower()) }

func (s *Server) listPowerParameters(r *request) (reply, error) {
	out := map[string]map[string]json.RawMessage{}
	for _, n := range s.filter(form{"id": r.form["id"]}) {
		if n.kind == machineNode {
			out[n.id] = n.renderPower()
		}
	}
	return respond(out)
}
