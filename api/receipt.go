package api

import "time"

// DiskResult is what became of a disk.
type DiskResult string

// The results.
const (
	// DiskErased means that MAAS's wipe script said so of this device.
	DiskErased DiskResult = "erased"
	// DiskFailed means that the script reported a failure.
	DiskFailed DiskResult = "failed"
	// DiskUnconfirmed means that an erase was begun, and that nothing shows how it went for this disk.
	DiskUnconfirmed DiskResult = "unconfirmed"
	// DiskNotErased means that the run began no erase.
	DiskNotErased DiskResult = "not_erased"
)

// DeviceWipe is what MAAS's wipe script said of one device. The script knows no serials.
type DeviceWipe struct {
	Name   string     `json:"name"`
	Result DiskResult `json:"result"`
	// Method is set for a device that was erased, and Note for any other.
	Method Erase  `json:"method,omitempty"`
	Note   string `json:"note,omitempty"`
}

// FailedErase is a release that did not end well.
type FailedErase struct {
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at"`
	Cause     string    `json:"cause"`
}

// Receipts is what `slipway receipt --json` prints.
type Receipts struct {
	// Fleets are the runs of the fleets that were asked for.
	Fleets   []FleetReceipt `json:"fleets,omitempty"`
	Machines []Receipt      `json:"receipts"`
	// Missing are the machines in those fleets' lists that they have no receipt for.
	Missing []MissingReceipt `json:"missing,omitempty"`
	// Gaps say where receipts could not be looked for.
	Gaps []string `json:"gaps,omitempty"`
}

// MissingReceipt is a machine whose disks a fleet's receipts say nothing of.
type MissingReceipt struct {
	// Machine is the name in the list.
	Machine string `json:"machine"`
	Fleet   string `json:"fleet"`
	Note    string `json:"note"`
}

// ReceiptRun is the run that a receipt is of.
type ReceiptRun struct {
	ID    string `json:"id"`
	RunID string `json:"run_id"`
	// Outcome is empty for a fleet that is under way.
	Outcome   Outcome   `json:"outcome"`
	Error     *Error    `json:"error,omitempty"`
	PlanHash  string    `json:"plan_hash,omitempty"`
	StartedAt time.Time `json:"started_at"`
	// EndedAt is zero while the run is open.
	EndedAt time.Time `json:"ended_at,omitzero"`
	People
	Orders []OrderGiven `json:"orders,omitempty"`
	Where
}

// FleetReceipt counts a fleet's machines, so that those which have no receipt are not overlooked.
type FleetReceipt struct {
	ReceiptRun
	Progress FleetProgress `json:"machines"`
}

// Receipt is the record of one decommission that began to change its machine.
type Receipt struct {
	SystemID string `json:"system_id"`
	Hostname string `json:"hostname"`
	// Serials are those of the system and of its chassis.
	Serials []string `json:"serials,omitempty"`
	MACs    []MAC    `json:"macs,omitempty"`

	EraseAsked Erase `json:"erase_asked"`
	// Erased is true if the erase was as strong as was asked, and MAAS's wipe script accounted for every disk.
	Erased       bool          `json:"erased"`
	Disks        []ErasedDisk  `json:"disks"`
	FailedErases []FailedErase `json:"failed_erases,omitempty"`

	PoweredOff       bool      `json:"powered_off"`
	RecordDeleted    bool      `json:"record_deleted"`
	ReleaseStartedAt time.Time `json:"release_started_at,omitzero"`
	ReleaseEndedAt   time.Time `json:"release_ended_at,omitzero"`
	PoweredOffAt     time.Time `json:"powered_off_at,omitzero"`
	RecordDeletedAt  time.Time `json:"record_deleted_at,omitzero"`

	ReceiptRun
	Fleet      string   `json:"fleet,omitempty"`
	FleetRunID string   `json:"fleet_run_id,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`
	Leftovers  []string `json:"leftovers,omitempty"`
}

// ErasedDisk joins a disk as it was commissioned with what the wipe script said of the device of that name.
type ErasedDisk struct {
	DiskReceipt
	Result DiskResult `json:"result"`
	Method Erase      `json:"method,omitempty"`
	Note   string     `json:"note,omitempty"`
}
