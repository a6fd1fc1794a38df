package audit

import (
	"cmp"
	"strings"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/worker"
)

// checkAgain is the fix where only a person can mend a system.
const checkAgain = "slipway doctor"

// command quotes each word, since names come from the systems.
func command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = text.Shell(word)
	}
	return strings.Join(quoted, " ")
}

// slipway never has --yes, so the run shows its plan and asks.
func slipway(connection string, words ...string) string {
	if connection != "" && connection != api.DefaultConnection {
		words = append(words, "--connection", connection)
	}
	return "slipway " + command(words...)
}

// vendors writes other programs' commands so that they reach a connection's cluster, and not whichever the shell is set to.
type vendors struct{ settings *worker.Settings }

// getenv has the variables that define a connection, which only the default one has.
func (v vendors) getenv(connection string) func(string) string {
	if connection == api.DefaultConnection {
		return v.settings.Getenv
	}
	return func(string) string { return "" }
}

// configured prefixes a variable that the shell does not already have.
func (v vendors) configured(variable, value, command string) string {
	if value == v.settings.Getenv(variable) {
		return command
	}
	return variable + "=" + text.Shell(value) + " " + command
}

func inContext(context string, words []string) []string {
	if context == "" {
		return words
	}
	return append(words, "--context", context)
}

func (v vendors) kubectl(connection string, words ...string) string {
	s := cmp.Or(kube.SettingsFromEnv(v.getenv(connection)), v.settings.Config.Connections[connection].Kube)
	return v.configured("KUBECONFIG", s.Kubeconfig, "kubectl "+command(inContext(s.Context, words)...))
}

func (v vendors) talosctl(connection string, words ...string) string {
	s := cmp.Or(talos.SettingsFromEnv(v.getenv(connection)), v.settings.Config.Connections[connection].Talos)
	return v.configured("TALOSCONFIG", s.Talosconfig, "talosctl "+command(inContext(s.Context, words)...))
}

func (v vendors) nomad(connection string, words ...string) string {
	line := "nomad " + command(words...)
	if v.getenv(connection)("NOMAD_ADDR") != "" {
		return line
	}
	s := v.settings.Config.Connections[connection].Nomad
	return v.configured("NOMAD_ADDR", s.Address, v.configured("NOMAD_REGION", s.Region, line))
}
