package rows

import (
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

// titleRows is how far down the header may be.
const titleRows = 30

// line is a row of a table that is not blank.
type line struct {
	number int
	cells  []string
	hidden bool
}

type lines = iter.Seq2[line, error]

func trim(cell string) string {
	return strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\ufeff' })
}

func blank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return trim(cell) != "" })
}

func isMAC(cell string) bool {
	_, err := api.ParseMAC(cell)
	return err == nil
}

// findHeader returns the first of the top rows that looks most like a header, and its score.
func (r *reader) findHeader(table lines) (header line, best int) {
	seen := 0
	for row, err := range table {
		if seen++; err != nil || seen > titleRows {
			break
		}
		if score := r.columns.score(row.cells); score > best {
			header, best = row, score
		}
	}
	return header, best
}

func (r *reader) errNoHeader() error {
	example := "hostname,pxe_mac_address,power_type,power_address,power_user,power_pass"
	if r.columns.key != "hostname" {
		example = "machine"
	}
	return r.fail(0, "has no header row with a %s column; put one above the machines, such as: %s", r.columns.key, example)
}

// rule is a row that only draws a line or a fence, as in a table copied from Markdown.
var rule = regexp.MustCompile("^[-=:+` ]{3,}$")

// readTable makes a record of each row below the header.
func (r *reader) readTable(table lines, header line) error {
	for _, heading := range header.cells {
		r.headings = append(r.headings, trim(heading))
	}
	for row, err := range table {
		if err != nil {
			return err
		}
		complaint, skip := r.judge(row, header)
		if complaint != "" {
			r.complain(row.number, complaint)
		}
		if len(r.problems) > api.MaxFleet {
			return r.errTooMany()
		}
		if skip || complaint != "" {
			continue
		}
		written := record{line: row.number, surplus: len(row.cells) - len(header.cells)}
		for i, value := range row.cells[:min(len(row.cells), len(r.headings))] {
			if trim(value) != "" {
				written.cells = append(written.cells, cell{r.headings[i], input.Text(value, r.source(row.number))})
			}
		}
		if err := r.add(written); err != nil {
			return err
		}
	}
	return nil
}

const tooManyCells = "has more cells than the header; put quotes around a value that holds the separator, or give the column a heading"

var (
	// formulaError is what a spreadsheet shows for a formula that has no value.
	formulaError = regexp.MustCompile(`^#(N/A|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|ERROR)!|NAME\?)$`)
	// numberedName is a hostname as racks have them, and titles seldom.
	numberedName = regexp.MustCompile(`^[A-Za-z][A-Za-z.-]*\d[A-Za-z\d.-]*$`)
)

// failedFormula returns the heading of a field that has a formulaError, or "".
func (r *reader) failedFormula(row, header line) string {
	for i, cell := range row.cells[:min(len(row.cells), len(header.cells))] {
		if strings.HasPrefix(cell, "#") && formulaError.MatchString(cell) && r.columns.isField(header.cells[i]) {
			return trim(header.cells[i])
		}
	}
	return ""
}

// namesMachine reports whether a row has something like a hostname in the column for that.
func (r *reader) namesMachine(row, header line) bool {
	for i, cell := range row.cells[:min(len(row.cells), len(header.cells))] {
		if r.columns.meaning[fold(header.cells[i])].path == r.columns.key && numberedName.MatchString(cell) {
			return true
		}
	}
	return false
}

// judge says what is wrong with the shape of a row, or whether it is no machine.
func (r *reader) judge(row, header line) (complaint string, skip bool) {
	commented := strings.HasPrefix(trim(row.cells[0]), "#")
	failed := r.failedFormula(row, header)
	sameHeading := func(a, b string) bool {
		m, known := r.columns.meaning[fold(a)]
		return fold(a) == fold(b) || known && m.path == r.columns.meaning[fold(b)].path
	}
	switch {
	case row.number < header.number && !commented && slices.ContainsFunc(row.cells, isMAC):
		return "looks like a machine, but is above the header; move it below", false
	case row.number < header.number && !commented && r.namesMachine(row, header):
		if len(r.warnings) < 5 {
			r.warn("line %d is above the header, and is skipped as a title; if it is a machine, move it below", row.number)
		}
		return "", true
	case row.number <= header.number, rule.MatchString(strings.Join(row.cells, "")):
		return "", true
	case failed != "":
		return "has a formula that failed in the column " + strconv.Quote(failed) + "; mend it, or type the value", false
	case commented && (blank(row.cells[1:]) || r.columns.isField(header.cells[0]) && !r.columns.isSecret(header.cells[0])):
		return "", true
	case commented:
		return "starts with #, which could make it a note or be part of its first cell; remove the # or the row", false
	case slices.EqualFunc(row.cells, header.cells, sameHeading):
		if len(r.warnings) < 5 {
			r.warn("line %d repeats the header, and is skipped", row.number)
		}
		return "", true
	case row.hidden:
		return "is hidden or filtered out, so it is unclear whether it is meant; show it or delete it", false
	case len(row.cells) > len(header.cells) && !blank(row.cells[len(header.cells):]):
		return tooManyCells, false
	default:
		return "", false
	}
}
