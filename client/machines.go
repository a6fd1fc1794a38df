package client

import (
	"cmp"
	"context"
	"encoding/json"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// The outcomes that a fleet's report gives a machine whose run has none.
const (
	NotStarted = "not_started"
	Running    = "running"
	// Unknown means that Temporal no longer keeps the machine's run.
	Unknown = "unknown"
)

// Machine is a row of a fleet's report.
type Machine struct {
	Machine  string `json:"machine"`
	Line     int    `json:"line,omitempty"`
	Outcome  string `json:"outcome"`
	SystemID string `json:"system_id,omitempty"`
	Serial   string `json:"serial,omitempty"`
	ID       string `json:"id,omitempty"`
	// Steps are those of the machine's run, or of its plan if it has had none.
	Steps     []api.Step      `json:"steps,omitempty"`
	Error     *api.Error      `json:"error,omitempty"`
	Leftovers []string        `json:"leftovers,omitempty"`
	Warnings  []string        `json:"warnings,omitempty"`
	Output    json.RawMessage `json:"output,omitempty"`
}

// machineOf is a row as the fleet's plan has it.
func machineOf(plan runs.PlannedRow) Machine {
	target := plan.Approved.Target
	return Machine{
		Machine: plan.Name, Line: plan.Line, Outcome: string(plan.Outcome), SystemID: target.SystemID, Serial: target.Serial,
		Steps: plan.Steps, Error: plan.Error, Warnings: plan.Warnings,
	}
}

// Machines returns a row for each machine of a fleet, at any time of its life.
// It starts from the plan and asks each machine's own run, so the fleet need not carry their results.
func (r *Run) Machines(ctx context.Context) ([]Machine, error) {
	if !r.status.IsFleet() {
		return nil, api.Errorf(api.InvalidInput, "%s is not a fleet", r.id).WithHint("see it with `slipway status %s`", text.Shell(r.id))
	}
	fleet, err := r.client.stored.ReadFleet(ctx, r.status.Report, r.runID)
	if err != nil {
		return nil, err
	}
	planned, err := r.client.stored.PlannedRows(ctx, fleet)
	if err != nil {
		return nil, err
	}
	// Until the fleet may begin, the plan is all there is to say.
	onlyPlanned := fleet.Output.Plans != "" && (r.status.Outcome == api.Planned || r.status.AwaitsApproval())
	rows := make([]Machine, len(planned))
	var withRuns []*Machine
	for i, plan := range planned {
		rows[i] = machineOf(plan)
		if plan.Outcome == api.Planned && !onlyPlanned {
			rows[i].Outcome = NotStarted
			withRuns = append(withRuns, &rows[i])
		}
	}
	return rows, r.client.readMachineRuns(ctx, fleet, withRuns)
}

func (c *Client) readMachineRuns(ctx context.Context, fleet runs.Fleet, rows []*Machine) error {
	read := func(ctx context.Context, row *Machine) (found bool, err error) {
		status, err := c.describeWithOutput(ctx, fleet.MachineRunID(row.Machine), "")
		if api.IsType(err, api.NotFound) {
			return false, nil
		}
		if err == nil {
			row.fill(status.Report, status.Open)
		}
		return err == nil, err
	}
	started := max(len(rows)-fleet.Output.NotStarted, 0)
	// The count is too low if the fleet has lost its window. Rows start in order, so read on until one has no run.
	for _, row := range rows[started:] {
		if found, err := read(ctx, row); err != nil {
			return err
		} else if !found {
			break
		}
	}
	reading, ctx := errgroup.WithContext(ctx)
	reading.SetLimit(8)
	for _, row := range rows[:started] {
		reading.Go(func() error {
			row.Outcome = Unknown
			_, err := read(ctx, row)
			return err
		})
	}
	return reading.Wait()
}

// fill takes what the machine's own report says.
func (m *Machine) fill(report api.Report, open bool) {
	m.ID, m.Error, m.Leftovers, m.Warnings, m.Output = report.ID, report.Error, report.Leftovers, report.Warnings, report.Output
	m.Steps = report.Steps
	m.Outcome = string(runs.EndingOf(report).Outcome)
	switch {
	case m.Outcome == "" && open:
		m.Outcome = Running
	case m.Outcome == "":
		m.Outcome = string(api.Abandoned)
	}
	var output struct {
		SystemID string `json:"system_id"`
	}
	_ = json.Unmarshal(report.Output, &output) // not every report has one
	m.SystemID = cmp.Or(m.SystemID, output.SystemID)
}
