package view

import (
	"io"

	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/worker/audit"
)

// Findings writes what an audit found. No fix is ever cut short.
func (p *Printer) Findings(report audit.Report) {
	for _, f := range report.Findings {
		p.labelled(yellow, string(f.Kind), text.Line(f.Resource))
		p.Note("  %s", f.Message)
		p.labelled(cyan, "  fix:", text.Line(f.Fix))
	}
	if len(report.Findings) == 0 {
		p.Note("No findings.")
	} else {
		p.Heading("%s.", text.Count(len(report.Findings), "finding"))
	}
}

// WriteFindings writes them as CSV.
func WriteFindings(w io.Writer, report audit.Report) error {
	table := [][]string{{"kind", "resource", "connection", "message", "fix"}}
	for _, f := range report.Findings {
		table = append(table, []string{string(f.Kind), f.Resource, f.Connection, f.Message, f.Fix})
	}
	return writeInert(w, table)
}
