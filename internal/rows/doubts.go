package rows

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/text"
)

// What a person sees in a list, and slipway cannot read, may be what says which machines are meant.

// doubtColumns asks about each column that may be an instruction.
// One that is empty says nothing, unless it is there to be ticked.
func (r *reader) doubtColumns() {
	const may = "may say which machines are meant, or what to do with them"
	var names, flags []string
	for _, c := range r.unread() {
		toTick := decides(c.heading) || strings.Contains(c.heading, "?")
		// Where a system is installed, a column "OS" may be the one that is wanted, or the one that is there.
		mayBeWanted := r.vocabulary.has("reinstall") && namesSystem.MatchString(fold(c.heading))
		harmless := describes(c.heading) && !mayBeWanted
		if !toTick && (!c.filled || harmless || r.identifies(c)) {
			continue
		}
		values, rows := r.choices(c)
		var picks []string
		for _, value := range values {
			picks = append(picks, fmt.Sprintf("%s (%s)", whereFlag(c, "=", value), text.Count(rows[value], "row")))
		}
		say := r.doubt
		if decides(c.heading) && slices.ContainsFunc(values, func(value string) bool { return plainValue(value) == "no" }) {
			say = r.fault // a plain no is not passed over, whatever the action
		}
		if picks != nil {
			say(0, "%s %s; pick rows with %s, or pass %s", c, may, strings.Join(picks, " or "), ignoreFlag(c))
		} else {
			names, flags = append(names, c.String()), append(flags, ignoreFlag(c))
		}
	}
	if len(names) > 0 {
		r.doubt(0, "%s %s; if so, use --where HEADING=VALUE or --column FIELD=HEADING; if not, pass %s",
			text.Few(names, 10), may, strings.Join(flags[:min(len(flags), 100)], " "))
	}
}

// checkUnticked refuses a list to deploy whose column "Deploy" leaves a row out. That field says what to install, and
// cannot switch the deployment off. An empty cell leaves a row out too, unless the column names a system somewhere.
func (r *reader) checkUnticked() error {
	if r.vocabulary.kind("deploy") != reflect.TypeFor[api.Deploy]() {
		return nil
	}
	for _, c := range r.columns {
		if c.meaning.path != "deploy" {
			continue
		}
		said := func(row record) *input.Node { return input.Text(row.text(c), "") }
		isBlank := func(row record) bool { return !r.tree && trim(row.text(c)) == "" }
		onlyTicks := !slices.ContainsFunc(r.records, func(row record) bool { return !isBlank(row) && !said(row).IsTrue() && !said(row).IsFalse() })
		var lines []int
		var flags []string
		for _, row := range r.records {
			if !said(row).IsFalse() && (!onlyTicks || !isBlank(row)) {
				continue
			}
			lines = append(lines, row.line)
			if flag := whereFlag(c, "!=", plainValue(row.text(c))); !slices.Contains(flags, flag) {
				flags = append(flags, flag)
			}
		}
		if len(lines) > 0 {
			r.fault(lines[0], "%s does not say yes on %s; leave those machines out with %s, or write yes or the system to install",
				c, lineList(lines), strings.Join(flags, " "))
		}
	}
	return r.stopAtFaults()
}

// identifies reports whether a column is one more name, MAC or serial of the machine.
func (r *reader) identifies(c *column) bool {
	return slices.ContainsFunc([]string{"hostname", "systemid", "mac", "serial"}, func(heading string) bool {
		return r.vocabulary.meanings[heading].path == c.meaning.path
	})
}

// doubtMarkedRows asks about the rows that a workbook hides or strikes through.
func (r *reader) doubtMarkedRows() {
	var hidden, struck, partly []record
	for _, row := range r.records {
		switch {
		case row.hidden:
			hidden = append(hidden, row)
		case slices.ContainsFunc(row.cells, func(c cell) bool { return c.struck && c.column.read }):
			struck = append(struck, row)
		case slices.ContainsFunc(row.cells, func(c cell) bool { return c.struck && !c.column.ignored }):
			partly = append(partly, row)
		}
	}
	r.askAbout(hidden, r.fault, "is hidden or filtered out", "show it")
	r.askAbout(struck, r.fault, "is struck through", "take the line off")
	r.askAbout(partly, r.doubt, "has a cell that is struck through", "take the line off")
}

func (r *reader) askAbout(marked []record, say func(line int, format string, args ...any), what, fix string) {
	if len(marked) == 0 {
		return
	}
	key, rows := marked[0].binding.key, map[string]int{}
	for _, row := range r.records {
		rows[plainValue(row.text(key))]++
	}
	var lines []int
	var flags []string
	for _, row := range marked {
		// The flag must not also leave out a row that replaces this one.
		if lines = append(lines, row.line); key != nil && rows[plainValue(row.text(key))] == 1 {
			flags = append(flags, whereFlag(key, "!=", row.text(key)))
		}
	}
	if len(lines) > 1 {
		what += " (likewise " + lineList(lines[1:]) + ")"
	}
	if len(flags) < len(marked) || len(flags) > 50 {
		flags = []string{"--where HEADING=VALUE"}
	}
	say(lines[0], "%s, so it is unclear whether to include it; %s, delete the row, or leave it out with %s", what, fix, strings.Join(flags, " "))
}

// laterTable is a table below the file's first.
type laterTable struct {
	line int
	// alike is true if it repeats the header, as when two exports are joined.
	alike bool
}

// doubtLaterTables asks about rows that are in another table than the first, unless --where has picked among tables that are alike.
func (r *reader) doubtLaterTables() {
	const second = "starts a second table, which you may not want to include; keep one table in the file, or pick the rows of one with --where HEADING=VALUE"
	var repeats []int
	for i, row := range r.records {
		switch {
		case row.under == nil || i > 0 && row.under == r.records[i-1].under:
		case !row.under.alike:
			r.fault(row.under.line, second)
			return
		default:
			repeats = append(repeats, row.under.line)
		}
	}
	if len(repeats) > 0 && (len(r.conditions) == 0 || r.records[0].under != r.records[len(r.records)-1].under) {
		r.doubt(repeats[0], second)
		r.warn("the header is repeated on %s, and skipped", lineList(repeats))
	}
}
