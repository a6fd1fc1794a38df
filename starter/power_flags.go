package starter

import (
	"reflect"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

// The flags that give any power parameter.
var (
	powerParameterFlag = flag{
		field: "power_parameters", name: "power-parameter", pairs: setPowerParameter,
		usage: "set any power parameter, as `NAME=VALUE`; repeat it for more, or for a list",
	}
	powerSecretFlag = flag{
		field: "power_parameters", name: "power-parameter-secret", pairs: setPowerSecret,
		usage: "read a power parameter from SLIPWAY_SECRET_<SECRET>, as `NAME=SECRET`",
	}
)

func setPowerParameter(written *input.Node, name string, values []string, source string) error {
	if field, _ := input.FieldAt(reflect.TypeFor[api.PowerParameters](), name); field.Type == reflect.TypeFor[api.Secret]() {
		return api.Errorf(api.InvalidInput, "%s: %s is a secret, which others could read in a command line; use --power-parameter-secret %s=SECRET, or a file", source, name, name)
	}
	if len(values) == 1 {
		written.Set("power_parameters."+name, values[0], source)
	} else {
		written.SetList("power_parameters."+name, values, source)
	}
	return nil
}

func setPowerSecret(written *input.Node, name string, secrets []string, source string) error {
	if len(secrets) > 1 {
		return api.Errorf(api.InvalidInput, "%s: %s is given twice; keep one", source, name)
	}
	written.Merge("power_parameters."+name+".secret", input.Text(secrets[0], source))
	return nil
}

// applyPairs never repeats a pair that it cannot read, which may be a password.
func (f *flag) applyPairs(pairs []string, written *input.Node) error {
	var names []string
	values := map[string][]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		if name = strings.ToLower(strings.TrimSpace(name)); !api.IsPowerName(name) || value == "" {
			return api.Errorf(api.InvalidInput, "--%s takes a parameter's name, = and a value that is not empty", f.name)
		}
		if values[name] == nil {
			names = append(names, name)
		}
		values[name] = append(values[name], value)
	}
	for _, name := range names {
		if err := f.pairs(written, name, values[name], "--"+f.name); err != nil {
			return err
		}
	}
	return nil
}
