package api

import (
	"fmt"
	"slices"
	"strings"
)

// UpdateMachine is the workflow that changes what MAAS stores of an enrolled machine.
const UpdateMachine = "UpdateMachine"

// UpdateInput is the input of UpdateMachine. A field that is left out stays as it is.
type UpdateInput struct {
	Machine         string          `json:"machine" jsonschema:"A hostname, a system ID or any of the machine's MACs."`
	Expect          Expected        `json:"expect,omitzero" jsonschema:"What else is known of the machine. It is refused if MAAS says otherwise."`
	NewHostname     string          `json:"new_hostname,omitempty" jsonschema:"The short name to give it."`
	Zone            string          `json:"zone,omitempty" jsonschema:"An existing availability zone to move it to."`
	Pool            string          `json:"pool,omitempty" jsonschema:"An existing resource pool to move it to."`
	Domain          string          `json:"domain,omitempty" jsonschema:"An existing DNS domain to move it to."`
	MinHWEKernel    string          `json:"min_hwe_kernel,omitempty" jsonschema:"The oldest kernel that it may be deployed with."`
	Tags            []string        `json:"tags,omitempty" jsonschema:"Tags to add; missing ones are created."`
	RemoveTags      []string        `json:"remove_tags,omitempty" jsonschema:"Tags to take off it."`
	PowerType       PowerType       `json:"power_type,omitempty" jsonschema:"How MAAS reaches the BMC."`
	PowerParameters PowerParameters `json:"power_parameters,omitzero" jsonschema:"The power parameters to change, under MAAS's names. This changes what MAAS stores, not the BMC."`
	AllowNodeRename bool            `json:"allow_node_rename,omitempty" jsonschema:"Change the name or domain although the machine is, or may be, a node of a cluster."`
	Options
}

// UpdateOutput is the output of UpdateMachine.
type UpdateOutput struct {
	SystemID string `json:"system_id,omitempty"`
	// Hostname is the one that the machine has at the end.
	Hostname string `json:"hostname,omitempty"`
	// Changes are the lines of the diff that was, or in a dry run would be, applied. No secret is in them.
	Changes []string `json:"changes,omitempty"`
	// SharedWith names the other machines that a new password of a chassis's BMC reaches.
	SharedWith []string `json:"shared_with,omitempty"`
	// PowerState is what the BMC said when it was asked with the new settings.
	PowerState string `json:"power_state,omitempty"`
}

// Workflow returns UpdateMachine.
func (*UpdateInput) Workflow() string { return UpdateMachine }

// Subject returns the machine as it was named.
func (in *UpdateInput) Subject() string { return strings.ToLower(in.Machine) }

// NamesPower reports whether the input has any power setting.
func (in *UpdateInput) NamesPower() bool { return in.PowerType != "" || !in.PowerParameters.IsZero() }

// Validate lists what is wrong with the input.
func (in *UpdateInput) Validate() Problems {
	var problems Problems
	validateMachine(in.Machine, &problems)
	if in.NewHostname != "" {
		validateHostname("new_hostname", in.NewHostname, &problems)
	}
	validateTags("tags", in.Tags, &problems)
	validateTags("remove_tags", in.RemoveTags, &problems)
	for i, tag := range in.RemoveTags {
		if slices.Contains(in.Tags, tag) {
			problems.Addf(fmt.Sprintf("remove_tags[%d]", i), "%s is in tags too; keep it in one", tag)
		}
	}
	in.PowerParameters.validate(in.PowerType, &problems)
	if in.AsksNothing() {
		problems.Addf("", "nothing to change is given; give new_hostname, zone, pool, domain, min_hwe_kernel, tags, remove_tags or power settings")
	}
	return problems
}

// AsksNothing reports whether no field to change is given.
func (in *UpdateInput) AsksNothing() bool {
	settings := in.NewHostname + in.Zone + in.Pool + in.Domain + in.MinHWEKernel
	return settings == "" && len(in.Tags)+len(in.RemoveTags) == 0 && !in.NamesPower()
}

// Effects lists what the row asks for or allows.
func (in *UpdateInput) Effects() []Effect {
	var e effects
	e.add(in.NewHostname != "" && in.NewHostname != in.Machine || in.Domain != "", "change the name or the domain")
	e.add(in.AllowNodeRename, "rename a node of a cluster")
	e.add(in.NamesPower(), "change the power settings that MAAS stores")
	return e
}

func (in *UpdateInput) claims(unique func(field, kind, value string)) {
	unique("machine", "machine", MachineKey(in.Machine))
	unique("new_hostname", "new hostname", in.NewHostname)
	if in.PowerType.HasBMC() { // the fleet's plan compares the others
		unique("power_parameters.power_address", "BMC", in.PowerParameters.Target().String())
	}
}

// ForMachine returns a copy of the row that names that machine.
func (in *UpdateInput) ForMachine(name string) Row {
	row := *in
	row.Machine = name
	return &row
}

func (in *UpdateInput) unchecked() Row {
	row := *in
	row.Expect = Expected{}
	return &row
}
