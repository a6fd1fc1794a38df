package view

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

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

// Listing is what `slipway list --json` prints.
type Listing struct {
	Runs []Run `json:"runs"`
	// More is true when the limit cut the list short.
	More bool `json:"more"`
}

// Run is one row of a Listing.
type Run struct {
	ID        string      `json:"id"`
	Workflow  string      `json:"workflow"`
	Outcome   api.Outcome `json:"outcome,omitempty"`
	Open      bool        `json:"open"`
	Started   time.Time   `json:"started"`
	Waiting   *api.Wait   `json:"waiting,omitempty"`
	Error     *api.Error  `json:"error,omitempty"`
	Leftovers []string    `json:"leftovers"`
	api.People
}

// Runs writes a listing.
func (p *Printer) Runs(listing Listing) {
	if len(listing.Runs) == 0 {
		p.Note("No runs.")
		return
	}
	rows := [][]string{{"ID", "OUTCOME", "STARTED", "BY", "NOTE"}}
	for _, run := range listing.Runs {
		note := ""
		switch {
		case len(run.Leftovers) > 0:
			note = "left: " + text.Few(run.Leftovers, 1)
		case run.Waiting != nil:
			note = describeWait(run.Waiting)
		case run.Error != nil:
			note = string(run.Error.Type) + ": " + run.Error.Message
		}
		state := "terminated"
		if run.Open {
			state = "open"
		}
		rows = append(rows, []string{run.ID, cmp.Or(string(run.Outcome), state), run.Started.Local().Format(time.DateTime), clip(run.StartedBy, 30), clip(note, 90)})
	}
	p.Table(rows)
	if listing.More {
		p.line(faint, "There are more; raise --limit.")
	}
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
