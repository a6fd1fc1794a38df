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
	redfish = "redfish"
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
	name string
	// requiredAs is the label that the error gives a required parameter.
	requiredAs string
	fallback   string
	choices    []string
	secret     bool
	// own is true when the value belongs to the machine and not to the BMC row.
	own bool
}

type driver struct {
	// chassis drivers let machines share a BMC row.
	chassis  bool
	settings []*setting
}

var drivers = map[string]driver{
	"":     {},
	manual: {},
	ipmi: {settings: []*setting{
		{name: powerAddress, requiredAs: "IP address"},
		{name: powerUser},
		{name: powerPass, secret: true},
		{name: "k_g", secret: true},
		{name: "power_driver", fallback: "LAN_2_0", choices: []string{"LAN", "LAN_2_0"}},
		{name: "power_boot_type", fallback: "auto", choices: []string{"auto", "legacy", "efi"}},
		{name: "cipher_suite_id", fallback: "3", choices: []string{"17", "3", "8", "12"}},
		{name: "privilege_level", fallback: "OPERATOR", choices: []string{"USER", "OPERATOR", "ADMIN"}},
		{name: "power_off_mode", fallback: "hard", choices: []string{"soft", "hard"}},
		{name: flagsParam, fallback: "opensesspriv"},
		{name: "mac_address", own: true},
	}},
	redfish: {chassis: true, settings: []*setting{
		{name: powerAddress, requiredAs: "Redfish address"},
		{name: powerUser, requiredAs: "Redfish user"},
		{name: powerPass, requiredAs: "Redfish password", secret: true},
		{name: "node_id", own: true},
	}},
	"amt": {settings: []*setting{
		{name: powerAddress, requiredAs: "Power address"},
		{name: powerUser, fallback: "admin"},
		{name: powerPass, secret: true},
		{name: "port", fallback: "16992", choices: []string{"16992", "16993"}},
	}},
	virsh: {chassis: true, settings: []*setting{
		{name: powerAddress, requiredAs: "Address"},
		{name: powerPass, secret: true},
		{name: "power_id", requiredAs: "Virsh VM ID", own: true},
	}},
	lxd: {chassis: true, settings: []*setting{
		{name: powerAddress, requiredAs: "LXD address"},
		{name: "instance_name", requiredAs: "Instance name", own: true},
		{name: "project", fallback: "default"},
		{name: "password", secret: true},
		{name: "certificate"},
		{name: "key", secret: true},
	}},
	webhook: {settings: []*setting{
		{name: "power_on_uri", requiredAs: "URI to power on the node"},
		{name: "power_off_uri", requiredAs: "URI to power off the node"},
		{name: "power_query_uri", requiredAs: "URI to query the nodes power status"},
		{name: "power_on_regex", fallback: `status.*\:.*running`},
		{name: "power_off_regex", fallback: `status.*\:.*stopped`},
		{name: powerUser},
		{name: powerPass, secret: true},
		{name: "power_token", secret: true},
		{name: "power_verify_ssl", fallback: "n", choices: []string{"n", "y"}},
	}},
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
	case webhook:
		base := "http://" + b.Address
		return map[string]string{
			"power_on_uri": base + "/on", "power_off_uri": base + "/off", "power_query_uri": base + "/status",
			powerUser: b.User, powerPass: b.Password,
		}
	}
	params := map[string]string{powerAddress: b.Address, powerUser: b.User, powerPass: b.Password}
	if b.Type == redfish && b.Instance != "" {
		params["node_id"] = b.Instance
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
	if f.set("power_type", &powerType); powerType != n.powerType() {
		clear(params)
	}
	d, ok := drivers[powerType]
	if !ok {
		p.badChoice("power_type", powerType)
		return "", nil
	}
	var unknown []string
	for key, values := range f {
		name, ok := strings.CutPrefix(key, "power_parameters_")
		if !ok || name == "skip_check" {
			continue
		}
		if params[name] = f.get(key); name == flagsParam {
			params[name] = strings.Join(values, ",")
		}
		if first(d.settings, func(s *setting) bool { return s.name == name }) == nil {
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
		value := cmp.Or(params[s.name], s.fallback)
		params[s.name] = value
		if value == "" && s.requiredAs != "" {
			p.add("power_parameters", "%s: %s", s.requiredAs, required)
		} else if s.choices != nil && !slices.Contains(s.choices, value) {
			p.badChoice("power_parameters", value)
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

// readPowerParameters gives the secrets away, as MAAS does.
func (s *Server) readPowerParameters(r *request) (reply, error) {
	out := map[string]json.RawMessage{}
	for name, value := range r.node.powerParameters() {
		text, err := json.Marshal(value)
		if name == flagsParam {
			text, err = json.Marshal(strings.Split(value, ","))
		}
		if err != nil {
			return reply{}, err
		}
		out[name] = text
	}
	return respond(out)
}
