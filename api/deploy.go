package api

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// DeployMachine is the workflow that installs an operating system on an enrolled machine, or installs it again.
const DeployMachine = "DeployMachine"

// DeployFailed means that MAAS could not install the operating system.
const DeployFailed ErrorType = "DeployFailed"

// Deploy says what to install. It may be written as true, for MAAS's defaults, or as just the distro_series.
type Deploy struct {
	DistroSeries string `json:"distro_series,omitempty" jsonschema:"The operating system, such as noble, 24.04 or custom/talos; MAAS's default if not given."`
	HWEKernel    string `json:"hwe_kernel,omitempty" jsonschema:"The kernel, such as hwe-24.04."`
	UserData     Secret `json:"user_data,omitzero" jsonschema:"Cloud-init user data, as text or in base64. It is a secret."`
	MinHWEKernel string `json:"min_hwe_kernel,omitempty" jsonschema:"The oldest kernel that the machine may get, now and later."`
	Ephemeral    bool   `json:"ephemeral,omitempty" jsonschema:"Run the system in memory, and leave the disks alone."`
	EnableHWSync bool   `json:"enable_hw_sync,omitempty" jsonschema:"Have the deployed system report changes of its hardware to MAAS."`
}

func isYes(text string) bool {
	return slices.Contains([]string{"true", "yes", "on", "y", "1"}, strings.ToLower(text))
}

// SetShorthand takes true or a series.
func (d *Deploy) SetShorthand(text string) error {
	if text == "" {
		return errors.New("is empty; write true, or the operating system to install")
	}
	if !isYes(text) {
		d.DistroSeries = text
	}
	return nil
}

// DeployInput is the input of DeployMachine.
type DeployInput struct {
	Machine string   `json:"machine" jsonschema:"A hostname, a system ID or any of the machine's MACs."`
	Expect  Expected `json:"expect,omitzero" jsonschema:"What else is known of the machine. It is refused if MAAS says otherwise."`
	// Deploy is no pointer, so that "deploy: false" is an error and not a deployment of the default system.
	Deploy         Deploy   `json:"deploy,omitzero" jsonschema:"What to install. If not given, it is MAAS's default system, or in a reinstall the one that the machine has."`
	Layout         *Layout  `json:"layout,omitempty" jsonschema:"The network and storage configuration; the one that the machine has if not given."`
	Reinstall      bool     `json:"reinstall,omitempty" jsonschema:"Release a machine that is in use and deploy it again, which destroys the system on it."`
	ReleaseScripts []string `json:"release_scripts,omitempty" jsonschema:"Names or tags of the site's release scripts, to run when a reinstall releases the machine."`
	Join           *Join    `json:"join,omitempty" jsonschema:"End only once the machine is a working node of Nomad or Kubernetes."`
	AllowNamesake  bool     `json:"allow_namesake,omitempty" jsonschema:"State that a node which only shares the machine's name is another machine."`
	Options
}

// DeployOutput is the output of DeployMachine.
type DeployOutput struct {
	SystemID string `json:"system_id,omitempty"`
	Hostname string `json:"hostname,omitempty"`
	FQDN     string `json:"fqdn,omitempty"`
	// Status, System, Kernel and Addresses are what MAAS last said. They are empty after a step that failed.
	Status    string   `json:"status,omitempty"`
	System    string   `json:"system,omitempty"`
	Kernel    string   `json:"kernel,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
	// Released is true once a reinstall has given up the system that was there.
	Released bool `json:"released,omitempty"`
	// Changes are the lines of the layout's diff.
	Changes []string    `json:"changes,omitempty"`
	Node    *JoinedNode `json:"node,omitempty"`
	Evidence
}

// Workflow returns DeployMachine.
func (*DeployInput) Workflow() string { return DeployMachine }

// Subject returns the machine as it was named.
func (in *DeployInput) Subject() string { return strings.ToLower(in.Machine) }

// Validate lists what is wrong with the input.
func (in *DeployInput) Validate() Problems {
	var problems Problems
	validateMachine(in.Machine, &problems)
	if len(in.ReleaseScripts) > 0 && !in.Reinstall {
		problems.Addf("release_scripts", "run only when the machine is released; set reinstall, or remove them")
	}
	validateScripts("release_scripts", in.ReleaseScripts, &problems)
	in.Layout.validate(&problems)
	return problems
}

func validateScripts(field string, names []string, problems *Problems) {
	for i, name := range names {
		if name == "" || strings.Contains(name, ",") {
			problems.Addf(fmt.Sprintf("%s[%d]", field, i), "must be one script name or tag")
		}
	}
}

// Effects lists what the row asks for or allows.
func (in *DeployInput) Effects() []Effect {
	var e effects
	system := cmp.Or(in.Deploy.DistroSeries, "an operating system")
	e.addIrreversible(in.Reinstall, "release, even if deployed")
	e.add(in.Layout != nil, "apply a layout")
	e.addIrreversible(!in.Deploy.Ephemeral, "install "+system+", which overwrites the disks")
	e.add(in.Deploy.Ephemeral, "start "+system+" in memory")
	e.add(in.AllowNamesake, "take a node of the same name for another machine")
	e.add(in.Join != nil, "wait until it is a node")
	return e
}

func (in *DeployInput) claims(unique func(field, kind, value string)) {
	unique("machine", "machine", MachineKey(in.Machine))
	in.Layout.claims(unique)
}

// ForMachine returns a copy of the row that names that machine.
func (in *DeployInput) ForMachine(name string) Row {
	row := *in
	row.Machine = name
	return &row
}

func (in *DeployInput) unchecked() Row {
	row := *in
	row.Expect = Expected{}
	return &row
}
