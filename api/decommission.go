package api

import (
	"strings"
	"time"
)

// DecommissionMachine is the workflow that releases a machine, erases it, powers it off and deletes its record.
const DecommissionMachine = "DecommissionMachine"

// DefaultDecommissionTimeout bounds the waits before the point of no return.
const DefaultDecommissionTimeout = 24 * time.Hour

// Error types of a decommission.
const (
	// EraseFailed means that the release or the erase failed, or that nothing shows that the erase happened as asked.
	EraseFailed ErrorType = "EraseFailed"
	// EraseUnavailable means that MAAS cannot erase this machine in the way that was asked.
	EraseUnavailable ErrorType = "EraseUnavailable"
)

// Erase is a way to erase a machine's disks.
type Erase string

// The ways to erase.
const (
	EraseNone Erase = "none"
	// EraseQuick overwrites only the two ends of each disk.
	EraseQuick Erase = "quick"
	// EraseFull overwrites each disk with zeros.
	EraseFull Erase = "full"
	// EraseSecure uses each drive's own secure erase. MAAS writes zeros to a drive that has none.
	EraseSecure Erase = "secure"
	// EraseUnknown is only reported: MAAS erased the disks, but did not record how.
	EraseUnknown Erase = "unknown"
)

// Values lists the ways that can be asked for.
func (Erase) Values() []string { return []string{"none", "quick", "secure", "full"} }

// DecommissionInput is the input of DecommissionMachine.
type DecommissionInput struct {
	Machine        string   `json:"machine" jsonschema:"A hostname, a system ID or any of the machine's MACs."`
	Expect         Expected `json:"expect,omitzero" jsonschema:"What else is known of the machine. It is refused if MAAS says otherwise."`
	Erase          Erase    `json:"erase,omitempty" jsonschema:"How to erase the disks: none, quick (the default), secure or full."`
	KeepRecord     bool     `json:"keep_record,omitempty" jsonschema:"Keep the machine in MAAS."`
	RecordOnly     bool     `json:"record_only,omitempty" jsonschema:"Only delete the record, of a machine whose BMC is dead: no erase, no power-off."`
	AllowDeployed  bool     `json:"allow_deployed,omitempty" jsonschema:"Go ahead although the machine is allocated, or may hold an installed system."`
	MissingOK      bool     `json:"missing_ok,omitempty" jsonschema:"Succeed if MAAS has no such machine."`
	ReleaseScripts []string `json:"release_scripts,omitempty" jsonschema:"Names or tags of the site's release scripts, to run as the machine is released."`

	Evacuate            *Evacuation `json:"evacuate,omitempty" jsonschema:"First take the machine out of any Talos or Nomad cluster that it is in."`
	AllowNamesake       bool        `json:"allow_namesake,omitempty" jsonschema:"State that a node which only shares the machine's name is another machine."`
	AllowUncheckedErase bool        `json:"allow_unchecked_erase,omitempty" jsonschema:"Erase the host of a CSI node plugin although the worker has no before_erase check."`
	Options
}

// Erasure is the erase that the input asks for.
func (in *DecommissionInput) Erasure() Erase {
	switch {
	case in.RecordOnly:
		return EraseNone
	case in.Erase == "":
		return EraseQuick
	default:
		return in.Erase
	}
}

// DecommissionOutput is the output of DecommissionMachine.
type DecommissionOutput struct {
	SystemID string `json:"system_id,omitempty"`
	Hostname string `json:"hostname,omitempty"`
	// Serials are those of the system and of its chassis.
	Serials    []string      `json:"serials,omitempty"`
	MACs       []MAC         `json:"macs,omitempty"`
	Disks      []DiskReceipt `json:"disks,omitempty"`
	EraseAsked Erase         `json:"erase_asked,omitempty"`
	// Erased is true once MAAS's wipe script has said of every disk that it was erased.
	Erased bool `json:"erased"`
	// EraseDone is the weakest method that MAAS's wipe script reported for any disk.
	EraseDone Erase `json:"erase_done,omitempty"`
	// Wipes are the wipe script's account of the latest release, and FailedErases the latest releases that went wrong.
	Wipes        []DeviceWipe  `json:"wipes,omitempty"`
	FailedErases []FailedErase `json:"failed_erases,omitempty"`
	// PoweredOff is true once the BMC has said so.
	PoweredOff    bool `json:"powered_off"`
	RecordDeleted bool `json:"record_deleted"`
	// The times are those at which slipway acted or saw the result.
	ReleaseStartedAt time.Time `json:"release_started_at,omitzero"`
	ReleaseEndedAt   time.Time `json:"release_ended_at,omitzero"`
	PoweredOffAt     time.Time `json:"powered_off_at,omitzero"`
	RecordDeletedAt  time.Time `json:"record_deleted_at,omitzero"`
	// Receipt says, for a run that had nothing to do, how to see what an earlier one did.
	Receipt string `json:"receipt,omitempty"`
	Evacuated
	Evidence
}

// DiskReceipt is a disk of a decommissioned machine.
type DiskReceipt struct {
	Name   string `json:"name"`
	Serial string `json:"serial"`
	Model  string `json:"model,omitempty"`
	Bytes  int64  `json:"bytes"`
}

// Workflow returns DecommissionMachine.
func (*DecommissionInput) Workflow() string { return DecommissionMachine }

// Subject returns the machine as it was named.
func (in *DecommissionInput) Subject() string { return strings.ToLower(in.Machine) }

// Validate lists what is wrong with the input.
func (in *DecommissionInput) Validate() Problems {
	var problems Problems
	validateMachine(in.Machine, &problems)
	if in.RecordOnly && in.KeepRecord {
		problems.Addf("keep_record", "contradicts record_only; remove one")
	}
	if in.RecordOnly && in.Erase != "" && in.Erase != EraseNone {
		problems.Addf("erase", "cannot happen with record_only; remove one")
	}
	if in.RecordOnly && len(in.ReleaseScripts) > 0 {
		problems.Addf("release_scripts", "cannot run with record_only; remove one")
	}
	validateScripts("release_scripts", in.ReleaseScripts, &problems)
	if in.Evacuate.On() {
		in.Evacuate.validate(&problems)
		if in.Timeout == 0 && time.Duration(in.Evacuate.Deadline) >= DefaultDecommissionTimeout {
			problems.Addf("evacuate.deadline", "the run would time out after %s, before this deadline; set a longer timeout too", DefaultDecommissionTimeout)
		}
	}
	return problems
}

// Effects lists what the row asks for or allows.
func (in *DecommissionInput) Effects() []Effect {
	var e effects
	e.addIrreversible(in.Evacuate.On(), "evacuate, where a cluster has it")
	e.addIrreversible(in.AllowDeployed, "release, even if deployed")
	e.addIrreversible(in.Erasure() != EraseNone, "erase the disks ("+string(in.Erasure())+")")
	e.add(in.Erasure() == EraseNone, "ask for no erase of the disks")
	e.add(len(in.ReleaseScripts) > 0, "run the release scripts "+strings.Join(in.ReleaseScripts, ", "))
	e.add(in.AllowUncheckedErase, "erase the host of a CSI plugin without a check")
	e.add(in.AllowNamesake, "take a node of the same name for another machine")
	if options := in.Evacuate; options.On() {
		e.add(options.AllowDead, "give up a node that does not answer")
		e.add(options.AllowLocalData, "lose emptyDir volumes")
		e.addIrreversible(options.AllowVolumeLoss, "lose local volumes and hostPath data")
		e.add(options.AllowDegradedStorage, "take a node from storage that is not healthy")
		e.add(options.AllowUnmanagedPods, "lose pods without a controller")
		e.addIrreversible(options.WipeDataDisks, "wipe a Talos node's data disks")
		e.add(options.AllowUnplaced, "stop work that has nowhere to go")
		e.add(options.AllowOnlyController, "stop a CSI plugin's only controller")
	}
	e.addIrreversible(!in.RecordOnly, "power off")
	e.addIrreversible(!in.KeepRecord, "delete the record")
	return e
}

func (in *DecommissionInput) claims(unique func(field, kind, value string)) {
	unique("machine", "machine", MachineKey(in.Machine))
}

// ForMachine returns a copy of the row that names that machine.
func (in *DecommissionInput) ForMachine(name string) Row {
	row := *in
	row.Machine = name
	return &row
}

func (in *DecommissionInput) unchecked() Row {
	row := *in
	row.Expect = Expected{}
	return &row
}
