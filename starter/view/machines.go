package view

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"io"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// What stands for the outcome of a machine that has none.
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

// MachineOf is a row as the fleet's plan has it.
func MachineOf(plan runs.PlannedRow) Machine {
	target := plan.Approved.Target
	return Machine{
		Machine: plan.Name, Line: plan.Line, Outcome: string(plan.Outcome), SystemID: target.SystemID, Serial: target.Serial,
		Steps: plan.Steps, Error: plan.Error, Warnings: plan.Warnings,
	}
}

// changes is the steps and their details, in one cell.
func (m Machine) changes() string {
	var steps []string
	for _, step := range m.Steps {
		if len(step.Details) > 0 {
			step.Summary += " (" + strings.Join(step.Details, ", ") + ")"
		}
		steps = append(steps, step.Summary)
	}
	return strings.Join(steps, " | ")
}

// Fill takes what the machine's own report says.
func (m *Machine) Fill(report api.Report, open bool) {
	m.ID, m.Error, m.Leftovers, m.Warnings, m.Output = report.ID, report.Error, report.Leftovers, report.Warnings, report.Output
	m.Steps = report.Steps
	switch m.Outcome = string(runs.EndingOf(report).Outcome); {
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

// WriteMachines writes a JSON array, or CSV.
func WriteMachines(w io.Writer, machines []Machine, asJSON bool) error {
	if asJSON {
		encoder := json.NewEncoder(text.InertJSON{Writer: w})
		encoder.SetIndent("", "  ")
		return encoder.Encode(machines)
	}
	rows := [][]string{{"machine", "line", "outcome", "system_id", "serial", "changes", "error_type", "step", "message", "hint", "leftovers", "warnings", "id"}}
	for _, m := range machines {
		var failure api.Error
		if m.Error != nil {
			failure = *m.Error
		}
		row := []string{
			m.Machine, "", m.Outcome, m.SystemID, m.Serial, m.changes(), string(failure.Type), failure.Step, failure.Message, failure.Hint,
			strings.Join(m.Leftovers, " | "), strings.Join(m.Warnings, " | "), m.ID,
		}
		if m.Line > 0 {
			row[1] = strconv.Itoa(m.Line)
		}
		for i := range row {
			row[i] = inertCell(row[i])
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// inertCell puts an apostrophe before whatever could start a formula: at the start
// of the cell, and after a semicolon, where a spreadsheet of many locales splits it.
func inertCell(cell string) string {
	parts := strings.Split(text.Line(cell), ";")
	for i, part := range parts {
		if first := []rune(strings.TrimLeft(part, " \"\u00a0")); len(first) > 0 && strings.ContainsRune("=+-@＝＋－＠", first[0]) {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
