package view

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Table writes rows in columns, under a row of headings.
func (p *Printer) Table(rows [][]string) {
	table := tabwriter.NewWriter(p.w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = text.Line(cell)
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush()
}

// Checks is what `slipway doctor --json` prints.
type Checks struct {
	Checks []Check `json:"checks"`
}

// Check is the result of asking one system.
type Check struct {
	Name   string     `json:"name"`
	Target string     `json:"target,omitempty"`
	OK     bool       `json:"ok"`
	Found  string     `json:"found,omitempty"`
	Error  *api.Error `json:"error,omitempty"`
}

// Checks writes what `slipway doctor` found.
func (p *Printer) Checks(checks []Check) {
	for _, check := range checks {
		subject := strings.TrimSpace(check.Name + " " + check.Target)
		if check.OK {
			p.labelled(green, "ok  ", subject+": "+check.Found)
			continue
		}
		p.labelled(red, "FAIL", strings.TrimSpace(subject+": "+check.Error.Message+"\n"+check.Error.Hint))
	}
}
