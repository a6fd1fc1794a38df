package rows

import (
	"regexp"
	"slices"
)

// reportColumns are those of a fleet's own report, in CSV and in JSON, that only tell what happened.
var reportColumns = []string{"line", "outcome", "changes", "error_type", "step", "message", "hint", "leftovers", "warnings", "id", "steps", "error", "output"}

// formulaGuard is the apostrophe that a report in CSV puts before what a spreadsheet would take for a formula.
var formulaGuard = regexp.MustCompile(`(^|;)'([ "\x{A0}]*[-=+@＝＋－＠])`)

// recognizeReport lets a fleet's report be the list of another.
func (r *reader) recognizeReport() {
	outcome := r.headed("outcome")
	if r.headed("machine") == nil || outcome == nil {
		return
	}
	// JSON leaves out what is empty, which for a picked machine that never started is all the rest.
	started := slices.ContainsFunc(r.records, func(row record) bool { return row.text(outcome) != "not_started" })
	if started && r.headed("line") == nil && r.headed("id") == nil && r.headed("system_id") == nil {
		return
	}
	for _, c := range r.columns {
		c.ignored = c.ignored || slices.Contains(reportColumns, c.heading)
	}
	r.dropFormulaGuards(func(c *column) bool { return c.read && !r.tree })
}

// headed returns the column with exactly that heading, or nil.
func (r *reader) headed(heading string) *column {
	if i := slices.IndexFunc(r.columns, func(c *column) bool { return c.heading == heading }); i >= 0 {
		return r.columns[i]
	}
	return nil
}

func (r *reader) dropFormulaGuards(in func(*column) bool) {
	for _, row := range r.records {
		for i, c := range row.cells {
			if in(c.column) {
				row.cells[i].text = formulaGuard.ReplaceAllString(c.text, "$1$2")
			}
		}
	}
}
