package view

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/text"
)

// changesOf is the steps and their details, in one cell.
func changesOf(m client.Machine) string {
	var steps []string
	for _, step := range m.Steps {
		if len(step.Details) > 0 {
			step.Summary += " (" + strings.Join(step.Details, ", ") + ")"
		}
		steps = append(steps, step.Summary)
	}
	return strings.Join(steps, " | ")
}

// presentName is what finds a row's machine after its run, which may have renamed it.
func presentName(m client.Machine) string {
	var out api.UpdateOutput
	updated := m.Outcome == string(api.Done) && strings.HasPrefix(m.ID, api.RunIDOf(api.UpdateMachine, "")) && json.Unmarshal(m.Output, &out) == nil
	if _, notMAC := api.ParseMAC(m.Machine); !updated || notMAC == nil || m.Machine == m.SystemID {
		return m.Machine
	}
	return cmp.Or(out.Hostname, m.Machine)
}

// WriteMachines writes a JSON array, or CSV.
func WriteMachines(w io.Writer, machines []client.Machine, asJSON bool) error {
	machines = slices.Clone(machines)
	for i, m := range machines {
		machines[i].Machine = presentName(m)
	}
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
			m.Machine, "", m.Outcome, m.SystemID, m.Serial, changesOf(m), string(failure.Type), failure.Step, failure.Message, failure.Hint,
			strings.Join(m.Leftovers, " | "), strings.Join(m.Warnings, " | "), m.ID,
		}
		if m.Line > 0 {
			row[1] = strconv.Itoa(m.Line)
		}
		rows = append(rows, row)
	}
	return writeInert(w, rows)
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
