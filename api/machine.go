package api

import (
	"fmt"
	"regexp"
	"strings"
)

// Error types of the MAAS workflows.
const (
	// MachineConflict means that the hostname or the MAC belongs to another node.
	MachineConflict ErrorType = "MachineConflict"
	// BMCUnreachable means that MAAS cannot reach or command the machine's BMC.
	BMCUnreachable ErrorType = "BMCUnreachable"
	// BMCConflict means that another machine has the same BMC.
	BMCConflict ErrorType = "BMCConflict"
	// CommissioningFailed means that commissioning or its tests failed, or that someone aborted it.
	CommissioningFailed ErrorType = "CommissioningFailed"
	// MachineInUse means that the machine's status, lock or role forbids the change.
	MachineInUse ErrorType = "MachineInUse"
)

// Commissioning says how MAAS commissions a machine.
type Commissioning struct {
	Scripts       []string `json:"scripts,omitzero" jsonschema:"Names or tags of commissioning scripts to run beside the built-in ones; [] for none. Without this field MAAS runs all of the site's."`
	Tests         []string `json:"tests,omitzero" jsonschema:"Names or tags of testing scripts; [] or [none] for no tests. Without this field MAAS runs its default ones."`
	SkipBMCConfig bool     `json:"skip_bmc_config,omitempty" jsonschema:"Keep MAAS from creating its own BMC account."`
}

func (c Commissioning) validate(problems *Problems) {
	validateScripts("commissioning.scripts", c.Scripts, problems)
	validateScripts("commissioning.tests", c.Tests, problems)
}

// Evidence is what MAAS recorded about a failure, saved before any undo deletes it.
type Evidence struct {
	// Events are the machine's latest, oldest first.
	Events []MachineEvent `json:"events,omitempty"`
	// Scripts are those that did not pass.
	Scripts []ScriptResult `json:"scripts,omitempty"`
}

// MachineEvent is an entry of a machine's event log.
type MachineEvent struct {
	Created     string `json:"created"`
	Level       string `json:"level"`
	Type        string `json:"type"`
	Description string `json:"description,omitempty"`
}

// ScriptResult is the result of a script that MAAS ran on a machine.
type ScriptResult struct {
	Name       string `json:"name"`
	Status     string `json:"status"`
	ExitStatus *int   `json:"exit_status,omitempty"`
	// Output is the end of what the script printed.
	Output string `json:"output,omitempty"`
}

var (
	hostLabel = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?$`)
	// MAAS swaps a name that looks like an address for a random one.
	addressLike = regexp.MustCompile(`^(\d{1,3}-){3}\d{1,3}$|^([0-9A-Fa-f]{0,4}-){7}[0-9A-Fa-f]{1,4}$`)
	tagName     = regexp.MustCompile(`^[A-Za-z0-9_-]{1,256}$`)
)

func validateHostname(field, name string, problems *Problems) {
	switch short, domain, dotted := strings.Cut(name, "."); {
	case name == "":
		problems.Addf(field, "is required")
	case dotted:
		problems.Addf(field, "must be the short name; write %s: %s and domain: %s", field, short, domain)
	case !hostLabel.MatchString(name):
		problems.Addf(field, "%q must be 1 to 63 letters, digits or inner hyphens", name)
	case addressLike.MatchString(name):
		problems.Addf(field, "%q looks like an IP address, which MAAS would replace with a random name; add a prefix", name)
	}
}

func validateTags(field string, tags []string, problems *Problems) {
	for i, tag := range tags {
		if !tagName.MatchString(tag) {
			problems.Addf(fmt.Sprintf("%s[%d]", field, i), "%q may hold only letters, digits, hyphens and underscores", tag)
		}
	}
}

var machineName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]{0,253}$`)

// dottedQuad is an address. No machine would be found by it, and missing_ok would call that success.
var dottedQuad = regexp.MustCompile(`^\d+(\.\d+){3}$`)

func validateMachine(name string, problems *Problems) {
	if _, err := ParseMAC(name); name == "" {
		problems.Addf("machine", "is required; give a hostname, a system ID or a MAC")
	} else if err != nil && (!machineName.MatchString(name) || dottedQuad.MatchString(name)) {
		problems.Addf("machine", "%q is not a hostname, a system ID or a MAC", name)
	}
}
