package maas

import (
	"encoding/json"
	"slices"
)

type settingJSON struct {
	Name     string          `json:"name"`
	Label    string          `json:"label"`
	Type     string          `json:"field_type"`
	Required bool            `json:"required"`
	Secret   bool            `json:"secret"`
	Scope    string          `json:"scope"`
	Default  json.RawMessage `json:"default"`
	Choices  [][2]string     `json:"choices"`
}

func (s *setting) render() settingJSON {
	out := settingJSON{
		s.name, s.label, "string", s.required, s.secret, "bmc", powerValue(s.name, s.fallback),
		each(s.choices, func(c choice) [2]string { return [2]string{c.value, c.label} }),
	}
	switch {
	case s.name == flagsParam:
		out.Type = "multiple_choice"
	case s.choices != nil:
		out.Type = "choice"
	case s.secret:
		out.Type = "password"
	}
	if s.own {
		out.Scope = "node"
	}
	return out
}

func (s *Server) describePowerTypes(*request) (reply, error) {
	type driverJSON struct {
		Name      string        `json:"name"`
		Label     string        `json:"description"`
		Type      string        `json:"driver_type"`
		Chassis   bool          `json:"chassis"`
		Probes    bool          `json:"can_probe"`
		Queryable bool          `json:"queryable"`
		Missing   []string      `json:"missing_packages"`
		Fields    []settingJSON `json:"fields"`
	}
	return respond(each(slices.Concat(drivers, s.addedDrivers), func(d *driver) driverJSON {
		kind := "power"
		if d.name == virsh || d.name == lxd {
			kind = "pod"
		}
		return driverJSON{d.name, d.label, kind, d.chassis, d.probes, d.queryable(), []string{}, each(d.settings, (*setting).render)}
	}))
}
