package api

import "strings"

// ConfigureMachine is the workflow that converges a machine on a layout, and can re-commission it first.
const ConfigureMachine = "ConfigureMachine"

// Error types of a layout.
const (
	// HardwareMismatch means that a selector matches no hardware, or more than it may.
	HardwareMismatch ErrorType = "HardwareMismatch"
	// LayoutDoesNotFit means that the layout cannot be built on this machine or in this site.
	LayoutDoesNotFit ErrorType = "LayoutDoesNotFit"
	// AddressTaken means that a static address is held by something else.
	AddressTaken ErrorType = "AddressTaken"
	// HardwareGone means that a NIC or disk was not found again by a re-commission.
	HardwareGone ErrorType = "HardwareGone"
)

// ConfigureInput is the input of ConfigureMachine.
type ConfigureInput struct {
	Machine       string        `json:"machine" jsonschema:"A hostname, a system ID or any of the machine's MACs."`
	Expect        Expected      `json:"expect,omitzero" jsonschema:"What else is known of the machine. It is refused if MAAS says otherwise."`
	Recommission  bool          `json:"recommission,omitempty" jsonschema:"Commission it again first, then apply the layout, or else the configuration that it had."`
	Commissioning Commissioning `json:"commissioning,omitzero" jsonschema:"Which scripts and tests the re-commission runs."`
	Layout        *Layout       `json:"layout,omitempty"`
	Options
}

// ConfigureOutput is the output of ConfigureMachine.
type ConfigureOutput struct {
	SystemID string `json:"system_id,omitempty"`
	Hostname string `json:"hostname,omitempty"`
	// Changes are the lines of the diff that was, or in a dry run would be, applied.
	Changes []string `json:"changes,omitempty"`
	// Hardware is what a re-commission found different.
	Hardware *HardwareChanges `json:"hardware,omitempty"`
	// SavedLayout is the configuration from before a re-commission that did not finish.
	SavedLayout *Layout `json:"saved_layout,omitempty"`
	Evidence
}

// HardwareChanges compares a machine's NICs and disks across a re-commission.
type HardwareChanges struct {
	Renamed []Hardware `json:"renamed"`
	New     []Hardware `json:"new"`
	Gone    []Hardware `json:"gone"`
}

// Hardware is a NIC or a disk.
type Hardware struct {
	// Kind is "nic" or "disk".
	Kind string `json:"kind"`
	// ID is a NIC's MAC or a disk's serial.
	ID      string `json:"id"`
	Name    string `json:"name"`
	OldName string `json:"old_name,omitempty"`
}

// Workflow returns ConfigureMachine.
func (*ConfigureInput) Workflow() string { return ConfigureMachine }

// Subject returns the machine as it was named.
func (in *ConfigureInput) Subject() string { return strings.ToLower(in.Machine) }

// Validate lists what is wrong with the input.
func (in *ConfigureInput) Validate() Problems {
	var problems Problems
	validateMachine(in.Machine, &problems)
	if in.Layout == nil && !in.Recommission {
		problems.Addf("layout", "is required, unless recommission is set; `slipway machine export` prints one to start from")
	}
	if c := in.Commissioning; !in.Recommission && (c.Scripts != nil || c.Tests != nil || c.SkipBMCConfig) {
		problems.Addf("commissioning", "has no effect without recommission: true")
	}
	in.Commissioning.validate(&problems)
	in.Layout.validate(&problems)
	return problems
}

// Effects lists what the row asks for.
func (in *ConfigureInput) Effects() []Effect {
	var e effects
	e.addIrreversible(in.Recommission, "commission again, which wipes the configuration")
	e.add(in.Layout != nil, "apply a layout")
	return e
}

func (in *ConfigureInput) claims(unique func(field, kind, value string)) {
	unique("machine", "machine", MachineKey(in.Machine))
	in.Layout.claims(unique)
}

// ForMachine returns a copy of the row that names that machine.
func (in *ConfigureInput) ForMachine(name string) Row {
	row := *in
	row.Machine = name
	return &row
}

func (in *ConfigureInput) unchecked() Row {
	row := *in
	row.Expect = Expected{}
	return &row
}
