package api

import "strings"

// EnrollMachine is the workflow that adds a machine to MAAS and commissions it.
const EnrollMachine = "EnrollMachine"

// EnrollInput is the input of EnrollMachine.
type EnrollInput struct {
	Hostname        string          `json:"hostname" jsonschema:"The machine's short name."`
	PXEMACAddress   MAC             `json:"pxe_mac_address,omitempty" jsonschema:"The MAC of the NIC that boots from the network. An ipmi machine that is given by its IP address needs none."`
	Serial          string          `json:"serial,omitempty" jsonschema:"The serial of the chassis. It is checked after commissioning, which catches a MAC or BMC of another machine."`
	PowerType       PowerType       `json:"power_type" jsonschema:"How MAAS reaches the BMC: any type that the site has, such as ipmi, redfish, proxmox or manual."`
	PowerParameters PowerParameters `json:"power_parameters,omitzero" jsonschema:"The BMC's address and credentials, under MAAS's names."`
	Architecture    string          `json:"architecture,omitempty" jsonschema:"The architecture; amd64/generic if not given."`
	Zone            string          `json:"zone,omitempty" jsonschema:"An existing availability zone."`
	Pool            string          `json:"pool,omitempty" jsonschema:"An existing resource pool."`
	Domain          string          `json:"domain,omitempty" jsonschema:"An existing DNS domain."`
	Tags            []string        `json:"tags,omitempty" jsonschema:"Tags to add; missing ones are created."`
	Commissioning   Commissioning   `json:"commissioning,omitzero" jsonschema:"Which scripts and tests commissioning runs."`
	Adopt           bool            `json:"adopt,omitempty" jsonschema:"Take over a machine with this MAC that MAAS lists but has not commissioned."`
	AllowPoweredOn  bool            `json:"allow_powered_on,omitempty" jsonschema:"Restart a machine that is on, although its power settings could be those of another. An ipmi or amt machine that is given by its IP address and its MAC does not need this."`
	KeepOnFailure   bool            `json:"keep_on_failure,omitempty" jsonschema:"After a failure, keep the machine in MAAS for debugging and end stuck."`
	Layout          *Layout         `json:"layout,omitempty" jsonschema:"The network and storage configuration, applied once the machine is commissioned."`
	Deploy          *Deploy         `json:"deploy,omitempty" jsonschema:"Install an operating system, which overwrites the disks."`
	Join            *Join           `json:"join,omitempty" jsonschema:"End only once the deployed machine is a working node of Nomad or Kubernetes."`
	AllowNamesake   bool            `json:"allow_namesake,omitempty" jsonschema:"State that a node which only shares the name of a machine that is to join is another machine."`
	Options
}

// EnrollOutput is the output of EnrollMachine.
type EnrollOutput struct {
	SystemID string `json:"system_id,omitempty"`
	Hostname string `json:"hostname,omitempty"`
	// Status is MAAS's name for the status that a successful run left.
	Status string `json:"status,omitempty"`
	// Addresses are those that MAAS has given it.
	Addresses []string    `json:"addresses,omitempty"`
	Node      *JoinedNode `json:"node,omitempty"`
	Adopted   bool        `json:"adopted,omitempty"`
	// Changes are the lines of the layout's diff.
	Changes []string `json:"changes,omitempty"`
	Evidence
}

// Workflow returns EnrollMachine.
func (*EnrollInput) Workflow() string { return EnrollMachine }

// Subject returns the hostname.
func (in *EnrollInput) Subject() string { return strings.ToLower(in.Hostname) }

// KnownBy says what tells the machine from others: its MAC, or else its BMC.
func (in *EnrollInput) KnownBy() string {
	if in.PXEMACAddress == "" {
		return "BMC " + in.PowerParameters.Target().Address
	}
	return "MAC " + string(in.PXEMACAddress)
}

// Validate lists what is wrong with the input.
func (in *EnrollInput) Validate() Problems {
	var problems Problems
	validateHostname("hostname", in.Hostname, &problems)
	switch {
	case in.PXEMACAddress != "":
	case in.PowerType.isSlipForIPMI():
		problems.Addf("power_type", "%q needs pxe_mac_address; did you mean \"ipmi\"?", in.PowerType)
	case in.PowerType != PowerIPMI:
		problems.Addf("pxe_mac_address", "is required, except for power type ipmi")
	case !in.PowerParameters.Target().IsIP():
		// MAAS knows such a machine, when it boots, by the address that its BMC reports.
		problems.Addf("pxe_mac_address", "is required, unless power_address is the BMC's IP address")
	}
	if in.PowerType == "" {
		problems.Addf("power_type", "is required; give one of MAAS's, such as ipmi, redfish, proxmox or manual")
	}
	if _, secret := in.PowerParameters.Other["power_address"]; in.PowerType.HasBMC() && in.PowerParameters.Address == "" && !secret {
		problems.Addf("power_parameters.power_address", "is required for power type %s", in.PowerType)
	}
	in.PowerParameters.validate(in.PowerType, &problems)
	validateTags("tags", in.Tags, &problems)
	in.Commissioning.validate(&problems)
	in.Layout.validate(&problems)
	if in.Join != nil && in.Deploy == nil {
		problems.Addf("join", "needs deploy, whose user_data installs the agent")
	}
	return problems
}

// Effects lists what the row asks for or allows.
func (in *EnrollInput) Effects() []Effect {
	var e effects
	e.add(in.Adopt, "take over a row that MAAS already has")
	e.add(in.AllowPoweredOn, "restart a machine that is powered on")
	e.add(in.Layout != nil, "apply a layout")
	e.addIrreversible(in.Deploy != nil && !in.Deploy.Ephemeral, "install an operating system, which overwrites the disks")
	e.add(in.Deploy != nil && in.Deploy.Ephemeral, "start an operating system in memory")
	e.add(in.Join != nil, "wait until it is a node")
	return e
}

func (in *EnrollInput) claims(unique func(field, kind, value string)) {
	unique("hostname", "hostname", in.Hostname)
	unique("pxe_mac_address", "MAC", string(in.PXEMACAddress))
	if in.PowerType.HasBMC() { // the fleet's plan compares the other types
		unique("power_parameters.power_address", "BMC", in.PowerParameters.Target().String())
	}
	in.Layout.claims(unique)
}

func (in *EnrollInput) unchecked() Row {
	row := *in
	row.Serial = ""
	return &row
}
