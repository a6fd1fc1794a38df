package maas

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// powerDriver is the site's own description of a power type.
type powerDriver struct {
	Name api.PowerType `json:"name"`
	// Chassis is true if machines may share an address.
	Chassis bool `json:"chassis"`
	// Queryable is true if MAAS can ask whether a machine is on.
	Queryable bool         `json:"queryable"`
	Fields    []powerField `json:"fields"`
}

type powerField struct {
	Name     string     `json:"name"`
	Label    string     `json:"label"`
	Type     string     `json:"field_type"`
	Scope    string     `json:"scope"`
	Required bool       `json:"required"`
	Secret   bool       `json:"secret"`
	Default  stringList `json:"default"`
	// Choices are pairs of a value and its label.
	Choices []stringList `json:"choices"`
}

// describePower fails with the site's types if it has no such one.
func (c *Client) describePower(ctx context.Context, kind api.PowerType) (driver powerDriver, err error) {
	if kind == api.PowerManual {
		return powerDriver{Name: kind}, nil // it needs no rack controller
	}
	err = lookup(ctx, c, at("rackcontrollers").do("describe_power_types"), func(drivers []powerDriver) error {
		var names []string
		for _, d := range drivers {
			if d.Name == kind {
				driver = d
				return nil
			}
			names = append(names, string(d.Name))
		}
		if len(names) == 0 {
			return api.Errorf(api.NotFound, "MAAS has no driver for power type %s", kind).WithHint("check that a rack controller is connected")
		}
		slices.Sort(names)
		return api.Errorf(api.InvalidInput, "power_type: MAAS has no power type %q; %s", text.Clip(string(kind), 60), offer(string(kind), names))
	})
	return driver, err
}

// offer lists all the names that would work, after the one that was probably meant.
func offer(typed string, names []string) string {
	all := "choose from " + strings.Join(names, ", ")
	if nearest := text.Nearest(typed, names, 1); len(nearest) == 1 && text.Near(typed, nearest[0]) {
		return `did you mean "` + nearest[0] + `"? Or ` + all
	}
	return all
}

// field returns the zero field for a parameter that the type does not have.
func (d powerDriver) field(name string) powerField {
	if i := slices.IndexFunc(d.Fields, func(f powerField) bool { return f.Name == name }); i >= 0 {
		return d.Fields[i]
	}
	return powerField{}
}

func (d powerDriver) takes(name string) bool { return d.field(name).Name != "" }

// isSecret goes by slipway's own caution where MAAS describes no such parameter.
func (d powerDriver) isSecret(name string) bool {
	if f := d.field(name); f.Name != "" {
		return f.Secret || f.Type == "password"
	}
	return isSecret(name)
}

// perMachine is false for a parameter that all the machines of a chassis share.
func (d powerDriver) perMachine(name string) bool { return d.field(name).Scope == "node" }

// check judges a whole set of parameters.
func (d powerDriver) check(values powerValues) error { return d.problems(values).Err() }

func (d powerDriver) problems(values powerValues) (problems api.Problems) {
	var names []string
	for _, f := range d.Fields {
		names = append(names, f.Name)
		path, given := "power_parameters."+f.Name, values[f.Name]
		switch {
		case f.Required && given.first() == "" && f.Default.first() == "":
			problems.Addf(path, "is required for power type %s (%s)", d.Name, f.Label)
		case len(given) > 1 && f.Type != "multiple_choice":
			problems.Addf(path, "takes one value, not a list")
		default:
			d.checkChoices(f, given, &problems)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch {
		case d.takes(name) || values.first(name) == "":
		case len(names) == 0:
			problems.Addf("power_parameters."+name, "power type %s takes no parameters; remove it", d.Name)
		default:
			problems.Addf("power_parameters."+name, "is not for power type %s; %s", d.Name, offer(name, names))
		}
	}
	return problems
}

func (d powerDriver) checkChoices(f powerField, given stringList, problems *api.Problems) {
	var choices []string
	for _, choice := range f.Choices {
		if choice.first() != "" {
			choices = append(choices, choice.first())
		}
	}
	for _, value := range given {
		if len(choices) == 0 || value == "" || slices.Contains(choices, value) {
			continue
		}
		shown := "this value"
		if !d.isSecret(f.Name) && !isSecret(f.Name) {
			shown = `"` + text.Clip(value, 60) + `"`
		}
		problems.Addf("power_parameters."+f.Name, "MAAS does not take %s; choose from %s", shown, strings.Join(choices, ", "))
	}
}

// exposed lists the parameters that MAAS calls secret and that came in clear.
func (d powerDriver) exposed(parameters api.PowerParameters) (problems api.Problems) {
	for _, given := range parameters.List() {
		if given.Secret.IsZero() && d.takes(given.Name) && d.isSecret(given.Name) {
			problems.Addf("power_parameters."+given.Name,
				`is a plain secret, which is now stored in the workflow's history: rotate it, then pass {"secret": "NAME"} or {"sealed": "..."}`)
		}
	}
	return slices.Compact(problems)
}

var (
	hostField = regexp.MustCompile(`address|host`)
	// urlField counts only for a chassis: machines may share a webhook, since MAAS tells it which it means.
	urlField = regexp.MustCompile(`url|uri|endpoint`)
)

// addressField names the parameter that says where the BMC is, or is "". MAAS's description does not mark it.
func (d powerDriver) addressField() string {
	if d.takes("power_address") {
		return "power_address"
	}
	for _, f := range d.Fields {
		if !d.isSecret(f.Name) && !d.perMachine(f.Name) && (hostField.MatchString(f.Name) || d.Chassis && urlField.MatchString(f.Name)) {
			return f.Name
		}
	}
	return ""
}

// target returns what the values switch. It holds no secret.
func (d powerDriver) target(values powerValues) api.PowerTarget {
	var unit []string
	for _, f := range d.Fields {
		if d.Chassis && d.perMachine(f.Name) && !d.isSecret(f.Name) {
			unit = append(unit, values.first(f.Name))
		}
	}
	if d.Name == api.PowerLXD {
		// MAAS counts the project as part of the host, but each has its own names.
		unit = slices.Insert(unit, 0, cmp.Or(values.first("project"), "default"))
	}
	return api.NewPowerTarget(values.first(d.addressField()), unit...)
}
