// Package receipts keeps the record of each decommission for longer than Temporal keeps its run, and finds it again.
package receipts

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

func runOf(record run.Record) api.ReceiptRun {
	report := record.Report
	return api.ReceiptRun{
		ID: report.ID, RunID: record.RunID, Outcome: report.Outcome, Error: report.Error, PlanHash: report.PlanHash,
		StartedAt: record.StartedAt, EndedAt: record.EndedAt, People: report.People, Orders: slices.Clone(report.Orders), Where: report.Where,
	}
}

func fleetOf(record run.Record) (api.FleetReceipt, error) {
	var out api.FleetOutput
	err := json.Unmarshal(record.Report.Output, &out)
	return api.FleetReceipt{ReceiptRun: runOf(record), Progress: out.FleetProgress}, err
}

func machineOf(record run.Record) (api.Receipt, error) {
	var out api.DecommissionOutput
	err := json.Unmarshal(record.Report.Output, &out)
	return api.Receipt{
		SystemID: out.SystemID, Hostname: out.Hostname, Serials: out.Serials, MACs: out.MACs,
		EraseAsked: out.EraseAsked, Disks: disksOf(out), FailedErases: out.FailedErases,
		// An earlier release said erased with no account of the disks.
		Erased:     out.Erased && len(out.Wipes) > 0,
		PoweredOff: out.PoweredOff, RecordDeleted: out.RecordDeleted,
		ReleaseStartedAt: out.ReleaseStartedAt, ReleaseEndedAt: out.ReleaseEndedAt, PoweredOffAt: out.PoweredOffAt, RecordDeletedAt: out.RecordDeletedAt,
		ReceiptRun: runOf(record), Fleet: record.Fleet, FleetRunID: strings.TrimPrefix(record.Window, runs.WindowID("")),
		Warnings: record.Report.Warnings, Leftovers: record.Report.Leftovers,
	}, err
}

// disksOf lists the commissioned disks, and then any other device that the wipe script took up. It never guesses that two names are one disk.
func disksOf(out api.DecommissionOutput) []api.ErasedDisk {
	disks := make([]api.ErasedDisk, len(out.Disks))
	result, note := unaccounted(out)
	for i, disk := range out.Disks {
		disks[i] = api.ErasedDisk{DiskReceipt: disk, Result: result, Note: note}
	}
	for _, wipe := range out.Wipes {
		i := slices.IndexFunc(out.Disks, func(d api.DiskReceipt) bool { return d.Name == wipe.Name })
		if i < 0 {
			i, disks = len(disks), append(disks, api.ErasedDisk{DiskReceipt: api.DiskReceipt{Name: wipe.Name}})
			wipe.Note = strings.TrimPrefix(wipe.Note+"; commissioning found no disk of this name", "; ")
		}
		disks[i].Result, disks[i].Method, disks[i].Note = wipe.Result, wipe.Method, wipe.Note
	}
	return disks
}

// unaccounted is the result of a disk that the wipe script has not named.
func unaccounted(out api.DecommissionOutput) (result api.DiskResult, note string) {
	switch {
	case len(out.Wipes) > 0:
		return api.DiskUnconfirmed, "the wipe script found no device of this name, or found it read-only"
	case out.ReleaseStartedAt.IsZero() || out.EraseDone == api.EraseNone:
		return api.DiskNotErased, ""
	case out.EraseDone != "":
		return api.DiskUnconfirmed, "MAAS reported an erase (" + string(out.EraseDone) + "), but there is no account of each disk"
	default:
		return api.DiskUnconfirmed, "the release did not end well, and there is no account of this disk"
	}
}
