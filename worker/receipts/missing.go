package receipts

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// addMissing names the machines of each fleet's list that it has no receipt for, such as one that was already
// gone. An earlier receipt is not put in their place, since a name may have been another machine's.
func (a *Archive) addMissing(ctx context.Context, found *api.Receipts) {
	type listed struct{ fleet, name string }
	key := func(fleet, name string) listed { return listed{fleet, strings.ToLower(api.MachineKey(name))} }
	accounted, machines := map[listed]bool{}, map[string]int{}
	for _, r := range found.Machines {
		if !accounted[key(r.Fleet, r.SystemID)] {
			machines[r.Fleet]++
		}
		accounted[key(r.Fleet, r.SystemID)], accounted[key(r.Fleet, r.Hostname)] = true, true
		for _, mac := range r.MACs {
			accounted[key(r.Fleet, string(mac))] = true
		}
	}
	for _, fleet := range found.Fleets {
		rows, err := a.rowsOf(ctx, fleet)
		if lacking := fleet.Progress.Total - machines[fleet.ID]; err != nil && lacking > 0 {
			found.Gaps = append(found.Gaps, fmt.Sprintf("%s (%s) has no receipt for %d of its %d machines, and its list cannot be read: %v",
				fleet.ID, fleet.RunID, lacking, fleet.Progress.Total, err))
		}
		for _, row := range rows {
			if machine := key(fleet.ID, row.Name); !accounted[machine] {
				accounted[machine] = true
				note := "the fleet has no receipt for it; `slipway receipt " + text.Shell(row.Name) + "` shows any other decommission"
				found.Missing = append(found.Missing, api.MissingReceipt{Machine: row.Name, Fleet: fleet.ID, Note: note})
			}
		}
	}
}

func (a *Archive) rowsOf(ctx context.Context, fleet api.FleetReceipt) ([]runs.PlannedRow, error) {
	if a.client == nil {
		return nil, errors.New("only Temporal has it")
	}
	run, err := a.client.FindRun(ctx, fleet.ID, fleet.RunID)
	if err != nil {
		return nil, err
	}
	defer run.Close()
	stored, err := a.runs.ReadFleet(ctx, run.Status().Report, fleet.RunID)
	if err != nil {
		return nil, err
	}
	return a.runs.PlannedRows(ctx, stored)
}
