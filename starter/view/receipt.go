package view

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

const serialsCaveat = "Results are what MAAS's wipe script said of each device name. Serials are those that MAAS read under these names " +
	"when the machine was last commissioned. People are named in their own words."

// fact is a labelled line of a receipt.
type fact struct{ Label, Value string }

func stated(facts ...fact) []fact {
	return slices.DeleteFunc(facts, func(f fact) bool { return f.Value == "" })
}

func verdict(r api.Receipt) string {
	switch {
	case r.Erased:
		return "erased"
	case len(r.Disks) > 0 && r.Disks[0].Result == api.DiskNotErased:
		return "not erased"
	default:
		return "erase not confirmed"
	}
}

func stamp(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(time.RFC3339)
}

func yesAt(done bool, at time.Time, otherwise string) string {
	if !done {
		return otherwise
	}
	return cmp.Or(stamp(at), "yes")
}

func diskSize(disk api.ErasedDisk) string {
	if disk.Bytes == 0 {
		return ""
	}
	return fmt.Sprintf("%d GB", disk.Bytes/1e9)
}

func machineFacts(r api.Receipt) []fact {
	var macs []string
	for _, mac := range r.MACs {
		macs = append(macs, string(mac))
	}
	facts := stated(
		fact{"System ID", r.SystemID}, fact{"Serial", strings.Join(r.Serials, ", ")}, fact{"MACs", strings.Join(macs, ", ")},
		fact{"MAAS", r.Systems[api.PinKey("maas", r.Connection)]}, fact{"Erase asked", string(r.EraseAsked)},
		fact{"Release began", stamp(r.ReleaseStartedAt)}, fact{"Release ended", stamp(r.ReleaseEndedAt)},
		fact{"Powered off", yesAt(r.PoweredOff, r.PoweredOffAt, "not confirmed")}, fact{"Record deleted", yesAt(r.RecordDeleted, r.RecordDeletedAt, "no")},
		fact{"Fleet", r.Fleet},
	)
	facts = append(facts, runFacts(r.ReceiptRun)...)
	for _, failed := range r.FailedErases {
		facts = append(facts, fact{"Failed attempt", describeFailed(failed)})
	}
	for _, warning := range r.Warnings {
		facts = append(facts, fact{"Warning", warning})
	}
	for _, leftover := range r.Leftovers {
		facts = append(facts, fact{"Left", leftover})
	}
	return facts
}

func describeFailed(failed api.FailedErase) string {
	return stamp(failed.StartedAt) + " to " + stamp(failed.EndedAt) + ": " + failed.Cause
}

func fleetFacts(f api.FleetReceipt) []fact {
	return append([]fact{{"Machines", f.Progress.String()}}, runFacts(f.ReceiptRun)...)
}

func runFacts(r api.ReceiptRun) []fact {
	facts := stated(
		fact{"Run", r.ID + " (" + r.RunID + ")"}, fact{"Outcome", cmp.Or(string(r.Outcome), "under way")}, fact{"Error", errorText(r)},
		fact{"Started", stamp(r.StartedAt) + " by " + cmp.Or(r.StartedBy, api.Unnamed)},
		fact{"Approved by", cmp.Or(r.ApprovedBy, "no approval is recorded")}, fact{"Ended", stamp(r.EndedAt)},
	)
	for _, order := range r.Orders {
		line := fmt.Sprintf("%s %s by %s", stamp(order.At), order.Order, order.By)
		if order.Cause != "" {
			line += ", after " + order.Cause
		}
		facts = append(facts, fact{"Order", line})
	}
	return facts
}

func errorText(r api.ReceiptRun) string {
	if r.Error == nil {
		return ""
	}
	return string(r.Error.Type) + ": " + r.Error.Message
}

// Receipts writes each fleet, and each machine with its disks.
func (p *Printer) Receipts(found api.Receipts) {
	for _, fleet := range found.Fleets {
		p.Heading("Fleet %s", fleet.ID)
		p.facts(fleetFacts(fleet))
	}
	for _, r := range found.Machines {
		p.Heading("%s: %s", r.Hostname, verdict(r))
		disks := [][]string{{"  DISK", "SERIAL", "MODEL", "SIZE", "METHOD", "RESULT"}}
		for _, disk := range r.Disks {
			result := strings.TrimSuffix(string(disk.Result)+": "+disk.Note, ": ")
			disks = append(disks, []string{"  " + disk.Name, disk.Serial, disk.Model, diskSize(disk), string(disk.Method), result})
		}
		p.Table(disks)
		p.write("\n")
		p.facts(machineFacts(r))
	}
	for _, missing := range found.Missing {
		p.Heading("%s: no receipt", missing.Machine)
		p.facts([]fact{{"Fleet", missing.Fleet}, {"Note", missing.Note}})
	}
	p.line(faint, "%s", serialsCaveat)
}

func (p *Printer) facts(facts []fact) {
	for _, f := range facts {
		p.labelled(faint, fmt.Sprintf("  %-15s", f.Label), text.Line(f.Value))
	}
	p.write("\n")
}

// WriteReceipts writes CSV with a row for each disk, and one for a machine that has no disk or no receipt.
func WriteReceipts(w io.Writer, found api.Receipts) error {
	rows := [][]string{{
		"hostname", "system_id", "serial", "disk", "disk_serial_at_commissioning", "model", "bytes", "erase_asked", "method", "result", "note",
		"machine_erased", "release_started_at", "release_ended_at", "powered_off_at", "record_deleted_at", "failed_attempts",
		"outcome", "error", "started_at", "ended_at", "started_by", "approved_by", "retried_by", "fleet", "id", "run_id",
	}}
	for _, r := range found.Machines {
		var failures, retriers []string
		for _, failed := range r.FailedErases {
			failures = append(failures, describeFailed(failed))
		}
		for _, order := range r.Orders {
			if order.Order == api.UpdateRetry {
				retriers = append(retriers, order.By)
			}
		}
		if len(r.Disks) == 0 {
			r.Disks = []api.ErasedDisk{{Note: "MAAS knew of no disk"}}
		}
		for _, disk := range r.Disks {
			rows = append(rows, []string{
				r.Hostname, r.SystemID, strings.Join(r.Serials, " | "), disk.Name, disk.Serial, disk.Model, strconv.FormatInt(disk.Bytes, 10),
				string(r.EraseAsked), string(disk.Method), string(disk.Result), disk.Note, strconv.FormatBool(r.Erased),
				stamp(r.ReleaseStartedAt), stamp(r.ReleaseEndedAt), stamp(r.PoweredOffAt), stamp(r.RecordDeletedAt), strings.Join(failures, " | "),
				string(r.Outcome), errorText(r.ReceiptRun), stamp(r.StartedAt), stamp(r.EndedAt), r.StartedBy, r.ApprovedBy, strings.Join(retriers, " | "),
				r.Fleet, r.ID, r.RunID,
			})
		}
	}
	for _, missing := range found.Missing {
		cells := map[string]string{"hostname": missing.Machine, "result": "no_receipt", "note": missing.Note, "machine_erased": "false", "fleet": missing.Fleet}
		row := make([]string, len(rows[0]))
		for i, heading := range rows[0] {
			row[i] = cells[heading]
		}
		rows = append(rows, row)
	}
	return writeInert(w, rows)
}
