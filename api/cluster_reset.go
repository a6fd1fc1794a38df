package api

// Error types of a Talos machine's reset and installation.
const (
	// SelfConfiguring means that a machine may fetch its own config, and so would join again after a reset.
	SelfConfiguring ErrorType = "SelfConfiguring"
	// InstallMismatch means that a machine has another Talos installed than its config names, and would keep it.
	InstallMismatch ErrorType = "InstallMismatch"
)

// ResetOptions say what a reset does to a Talos machine.
type ResetOptions struct {
	WipeDataDisks   bool       `json:"wipe_data_disks,omitempty" jsonschema:"Also wipe each machine's other local disks and its user volumes. The plan lists them."`
	SelfConfiguring AfterReset `json:"self_configuring,omitempty" jsonschema:"What a machine that may fetch its own config does after its reset: power_off, which leaves the wipe unconfirmed; or reboot, to state that it finds none."`
}

// AfterReset is what a machine does once it is wiped.
type AfterReset string

// What a machine can do after a reset.
const (
	AfterResetPowerOff AfterReset = "power_off"
	AfterResetReboot   AfterReset = "reboot"
)

// Values lists what an input may say.
func (AfterReset) Values() []string { return []string{"power_off", "reboot"} }
