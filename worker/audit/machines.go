package audit

import (
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/worker/inventory"
	"github.com/slipway-dev/slipway/workflows/machine"
	"github.com/slipway-dev/slipway/workflows/run"
)

// locksOf has the MACs too: an enrollment makes its row after it has taken its locks.
func locksOf(host *inventory.Host) []run.Lock {
	locks := machine.Locks(host.Hostname, host.SystemID)
	for _, mac := range host.Marks.MACs {
		locks = append(locks, machine.Lock("mac", mac))
	}
	return run.LocksOn(host.Connection, locks)
}

func aboutMachine(kind Kind, host *inventory.Host, message, fix string) suspect {
	return suspect{Finding{kind, host.Hostname, host.Connection, message, fix}, host.SystemID, locksOf(host)}
}

func deleteRecord(host *inventory.Host) string {
	return slipway(host.Connection, "machine", "decommission", host.SystemID, "--record-only")
}

// halfAdded passes over a machine that is commissioning or testing: MAAS is at work on it, whoever asked.
func halfAdded(site *inventory.Site) (found []suspect) {
	for _, host := range site.Hosts {
		owner, marked := task.FindMark(host.Description)
		switch stopped := host.Unfinished() && !host.Status.In(maas.Commissioning, maas.Testing); {
		case marked && (stopped || host.Status == maas.Ready):
			found = append(found, aboutMachine(HalfAdded, host, fmt.Sprintf(
				"%s has the marker of run %s, which did not finish; run that enrollment again, or delete the record", host.Label(), owner.ID), deleteRecord(host)))
		case stopped:
			found = append(found, aboutMachine(HalfAdded, host,
				host.Label()+" has not become Ready; finish it with `slipway machine enroll --adopt`, or delete the record", deleteRecord(host)))
		}
	}
	return found
}

// sharedBMCs names, of the machines that one BMC switches, all but the one that it most likely belongs to.
func sharedBMCs(site *inventory.Site) (found []suspect) {
	type place struct{ connection, address string }
	hosts := slices.Clone(site.Hosts)
	slices.SortStableFunc(hosts, func(a, b *inventory.Host) int { return standing(b) - standing(a) })
	owners := map[place][]*inventory.Host{}
	for _, host := range hosts {
		if host.BMC.Address == "" {
			continue
		}
		at := place{host.Connection, host.BMC.Address}
		i := slices.IndexFunc(owners[at], func(owner *inventory.Host) bool { return owner.BMC.Overlaps(host.BMC) })
		if i < 0 {
			owners[at] = append(owners[at], host)
			continue
		}
		remedy, fix := "take its power settings away until they are corrected", slipway(host.Connection, "machine", "update", host.SystemID, "--power-type", "manual")
		if host.Unfinished() {
			remedy, fix = "delete it", deleteRecord(host)
		}
		s := aboutMachine(SharedBMC, host, fmt.Sprintf("%s has the BMC %s of %s, so switching one switches the other; if this record is the wrong one, %s",
			host.Label(), text.Clip(host.BMC.String(), 100), owners[at][i].Label(), remedy), fix)
		s.locks = append(s.locks, locksOf(owners[at][i])...)
		found = append(found, s)
	}
	return found
}

// standing is higher the further a machine has come, each step of which needed its BMC to work.
func standing(host *inventory.Host) int {
	switch {
	case host.MayHoldSystem():
		return 2
	case host.Unfinished():
		return 0
	default:
		return 1
	}
}
