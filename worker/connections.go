package worker

import (
	"io"
	"maps"
	"slices"
	"strings"

	sdkworker "go.temporal.io/sdk/worker"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/activities/zos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// ConnectionConfig is one named connection: the systems of one site.
type ConnectionConfig struct {
	MAAS  *maas.Settings  `json:"maas,omitempty"`
	Nomad *nomad.Settings `json:"nomad,omitempty"`
	Talos *talos.Settings `json:"talos,omitempty"`
	Kube  *kube.Settings  `json:"kube,omitempty"`
	ZOS   *zos.Settings   `json:"zos,omitempty"`

	MaxUnavailable int `json:"max_unavailable,omitempty" nonzero:"write 1 for one at a time" jsonschema:"How many nodes of each of its clusters may be out at once, whichever runs take them."`
}

// system is how a worker sets up one kind of backend.
type system struct {
	name string
	// variables are those that define the default connection.
	variables string
	register  func(sdkworker.ActivityRegistry, *task.Env)
	// open returns nil if the connection does not have this system. getenv is empty for a named connection.
	open func(config ConnectionConfig, getenv func(string) string) (task.Connection, error)
}

var systems = []system{
	{maas.System, "MAAS_API_URL and MAAS_API_KEY", maas.Tasks.Register, opener(func(c ConnectionConfig) *maas.Settings { return c.MAAS }, maas.SettingsFromEnv, maas.NewClient)},
	{nomad.System, "NOMAD_ADDR and NOMAD_TOKEN", nomad.Tasks.Register, opener(func(c ConnectionConfig) *nomad.Settings { return c.Nomad }, nomad.SettingsFromEnv, nomad.NewClient)},
	{talos.System, "TALOSCONFIG", talos.Tasks.Register, opener(func(c ConnectionConfig) *talos.Settings { return c.Talos }, talos.SettingsFromEnv, talos.NewClient)},
	{kube.System, "KUBECONFIG", kube.Tasks.Register, opener(func(c ConnectionConfig) *kube.Settings { return c.Kube }, kube.SettingsFromEnv, kube.NewClient)},
	{zos.System, "MNEMONIC and NETWORK", zos.Tasks.Register, opener(func(c ConnectionConfig) *zos.Settings { return c.ZOS }, zos.SettingsFromEnv, zos.NewClient)},
}

// opener builds a system's open function. The environment wins over the config file.
func opener[S any, C task.Connection](
	fromConfig func(ConnectionConfig) *S, fromEnv func(getenv func(string) string) *S, newClient func(S) (C, error),
) func(ConnectionConfig, func(string) string) (task.Connection, error) {
	return func(config ConnectionConfig, getenv func(string) string) (task.Connection, error) {
		for _, settings := range []*S{fromEnv(getenv), fromConfig(config)} {
			if settings != nil {
				return newClient(*settings)
			}
		}
		return nil, nil
	}
}

// Connections are a worker's clients, keyed by api.PinKey.
type Connections struct {
	Open map[string]task.Connection
	// Broken holds why a connection's settings cannot be used.
	Broken map[string]error
	// Budgets has max_unavailable by the name of each connection that sets it.
	Budgets map[string]int
	names   []string
}

// Connections sets up every connection. It makes no call.
func (s *Settings) Connections() *Connections {
	c := &Connections{Open: map[string]task.Connection{}, Broken: map[string]error{}, Budgets: map[string]int{}}
	c.names = append(slices.Collect(maps.Keys(s.Config.Connections)), api.DefaultConnection)
	slices.Sort(c.names)
	c.names = slices.Compact(c.names)
	for _, name := range c.names {
		if limit := s.Config.Connections[name].MaxUnavailable; limit > 0 {
			c.Budgets[name] = limit
		}
		getenv := func(string) string { return "" }
		if name == api.DefaultConnection {
			getenv = s.Getenv
		}
		for _, system := range systems {
			switch connection, err := system.open(s.Config.Connections[name], getenv); {
			case err != nil:
				c.Broken[api.PinKey(system.name, name)] = err
			case connection != nil:
				c.Open[api.PinKey(system.name, name)] = connection
			}
		}
	}
	return c
}

// Close hangs up the connections that stay open between calls.
func (c *Connections) Close() {
	for _, connection := range c.Open {
		if closer, ok := connection.(io.Closer); ok {
			_ = closer.Close()
		}
	}
}

// Has returns those of the systems that a connection has settings for, usable or not.
func (c *Connections) Has(name string, systems []string) []string {
	return slices.DeleteFunc(slices.Clone(systems), func(system string) bool {
		key := api.PinKey(system, name)
		return c.Open[key] == nil && c.Broken[key] == nil
	})
}

// Pins returns where a connection's systems lead, or says how to set them up. It needs all of wanted, and one of anyOf.
func (c *Connections) Pins(wanted, anyOf []string, name string) (api.Pins, error) {
	present := c.Has(name, anyOf)
	if len(present) == 0 && len(anyOf) > 0 {
		present = anyOf[:1]
	}
	wanted = slices.Concat(wanted, present)
	if !slices.Contains(c.names, name) {
		return nil, api.Errorf(api.InvalidSettings, "the config file has no connection %q; %s", name, text.Suggest(name, c.names))
	}
	pins := api.Pins{}
	for _, system := range systems {
		key := api.PinKey(system.name, name)
		missing := api.Errorf(api.InvalidSettings, "connection %q has no %s", name, system.name)
		switch {
		case !slices.Contains(wanted, system.name):
		case c.Broken[key] != nil:
			return nil, c.Broken[key]
		case c.Open[key] != nil:
			pins[key] = c.Open[key].Pin()
		case name == api.DefaultConnection:
			return nil, missing.WithHint("set %s; to rehearse without hardware, see `slipway sandbox`", system.variables)
		default:
			return nil, missing.WithHint("add connections.%s.%s to the config file", name, system.name)
		}
	}
	return pins, nil
}

// Searched returns the pins of these systems on every connection. A broken connection is an error, since the machine may be there.
func (c *Connections) Searched(wanted []string) (api.Pins, error) {
	pins := api.Pins{}
	for _, name := range c.names {
		for _, system := range wanted {
			switch key := api.PinKey(system, name); {
			case c.Broken[key] != nil:
				return nil, api.Errorf(api.InvalidSettings, "connection %q must be searched for the machine, but %v", name, c.Broken[key]).
					WithHint("correct its %s settings, or remove them", system)
			case c.Open[key] != nil:
				pins[key] = c.Open[key].Pin()
			}
		}
	}
	return pins, nil
}

// Names returns pins as people know them: a cluster that is pinned by its CA gets its name.
func (c *Connections) Names(pins api.Pins) map[string]string {
	names := maps.Clone(pins)
	for key, pin := range pins {
		if cluster, named := c.Open[key].(interface{ ClusterName() string }); named && c.Open[key].Pin() == pin {
			names[key] = cluster.ClusterName()
		}
	}
	return names
}

// All returns the pin of every connection that is set up.
func (c *Connections) All() api.Pins {
	pins := api.Pins{}
	for key, connection := range c.Open {
		pins[key] = connection.Pin()
	}
	return pins
}

// ConnectionVariables names the environment variables that define connections.
func ConnectionVariables() string {
	variables := make([]string, len(systems))
	for i, system := range systems {
		variables[i] = system.variables
	}
	return strings.Join(variables, ", or ")
}
