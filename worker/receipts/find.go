package receipts

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Find returns the receipts that any of the names leads to, by hostname and then oldest first.
// Its error is for a name that leads to none; the others' receipts come with it.
func (a *Archive) Find(ctx context.Context, names []string) (api.Receipts, error) {
	machines, gaps := load[api.Receipt](a.dir, machinesDir)
	fleets, moreGaps := load[api.FleetReceipt](a.dir, fleetsDir)
	found := api.Receipts{Machines: []api.Receipt{}, Gaps: append(gaps, moreGaps...)}
	if a.runs != nil {
		if err := cmp.Or(a.addRetainedMachines(ctx, machines), a.addRetainedFleets(ctx, fleets, names)); err != nil {
			found.Gaps = append(found.Gaps, fmt.Sprintf("the runs that Temporal keeps could not all be read: %v", err))
		}
	}

	unmatched := slices.Clone(names)
	wanted := func(leads func(name string) bool) bool {
		unmatched = slices.DeleteFunc(unmatched, leads)
		return slices.ContainsFunc(names, leads)
	}
	for receipt := range maps.Values(machines) {
		if wanted(func(name string) bool { return isNamed(receipt, name) }) {
			if a.client != nil && slices.ContainsFunc(receipt.Orders, isUnnamed) {
				a.name(ctx, &receipt) // the order that ended the run was not yet in its history
			}
			found.Machines = append(found.Machines, receipt)
		}
	}
	for fleet := range maps.Values(fleets) {
		if wanted(func(name string) bool { return name == fleet.ID || name == fleet.RunID }) {
			found.Fleets = append(found.Fleets, fleet)
		}
	}
	slices.SortFunc(found.Machines, func(a, b api.Receipt) int {
		return cmp.Or(cmp.Compare(a.Hostname, b.Hostname), a.StartedAt.Compare(b.StartedAt))
	})
	slices.SortFunc(found.Fleets, func(a, b api.FleetReceipt) int { return a.StartedAt.Compare(b.StartedAt) })
	a.addMissing(ctx, &found)
	if len(unmatched) > 0 {
		return found, api.Errorf(api.NotFound, "there is no receipt for %s", text.Few(unmatched, 10)).
			WithHint("give a hostname, a system ID, a MAC, a chassis or disk serial, or the ID of a run or a fleet; a decommission that was refused, only planned or had nothing to do leaves none")
	}
	return found, nil
}

func isNamed(r api.Receipt, name string) bool {
	known := append([]string{r.Hostname, r.SystemID, r.ID, r.RunID, r.Fleet, r.FleetRunID}, r.Serials...)
	for _, disk := range r.Disks {
		known = append(known, disk.Serial)
	}
	mac, notMAC := api.ParseMAC(name)
	short, _, _ := strings.Cut(name, ".")
	return notMAC == nil && slices.Contains(r.MACs, mac) || strings.EqualFold(short, r.Hostname) ||
		slices.ContainsFunc(known, func(k string) bool { return k != "" && strings.EqualFold(strings.TrimSpace(k), name) })
}
