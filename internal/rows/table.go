package rows

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/xuri/excelize/v2"

	"github.com/slipway-dev/slipway/internal/input"
)

const maxColumns = 1000

// line is a row of a table that is not blank.
type line struct {
	number int
	cells  []string
	hidden bool
}

func (l line) cell(i int) string {
	if i < 0 || i >= len(l.cells) {
		return ""
	}
	return l.cells[i]
}

type lines = iter.Seq2[line, error]

func trim(cell string) string {
	return strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\ufeff' })
}

func hasContent(cell string) bool { return trim(cell) != "" }

func blank(cells []string) bool { return !slices.ContainsFunc(cells, hasContent) }

// readTable makes a record of each row below the header.
func (r *reader) readTable(table lines, header line) error {
	if len(header.cells) > maxColumns {
		return r.errTooWide()
	}
	for i, heading := range header.cells {
		letter, _ := excelize.ColumnNumberToName(i + 1) // there are letters for more than maxColumns
		r.addColumn(heading, "column "+letter)
	}
	if err := r.applyOptions(); err != nil {
		return err
	}
	b := r.bind(r.columns, header.number)
	key := slices.Index(r.columns, b.key)
	var titles []line
	var under *laterTable
	for row, err := range table {
		if err != nil {
			return err
		}
		switch complaint, skip := r.judge(row, key); {
		case row.number < header.number:
			titles = append(titles, row)
		case row.number == header.number, skip:
		case r.startsTable(row, key):
			under = &laterTable{line: row.number, alike: r.repeatsHeader(row)}
		case complaint != "" && (under == nil || under.alike):
			r.complain(row.number, complaint)
			err = r.checkSize(len(r.problems), 0)
		default:
			written := record{line: row.number, binding: b, surplus: len(row.cells) - len(header.cells), under: under, hidden: row.hidden}
			for i, c := range r.columns {
				if hasContent(row.cell(i)) {
					written.cells = append(written.cells, cell{column: c, text: row.cells[i]})
				}
			}
			err = r.add(written)
		}
		if err != nil {
			return err
		}
	}
	r.checkTitles(titles, key)
	return nil
}

func (r *reader) errTooWide() error {
	return r.fail(0, "has more than 1,000 columns; is it the right file?")
}

func isNote(row line) bool { return strings.HasPrefix(trim(row.cells[0]), "#") }

// checkTitles looks for machines among the rows above the header, which are skipped.
func (r *reader) checkTitles(titles []line, key int) {
	var unsure []int
	for i, row := range titles {
		isHeader := r.score(row.cells) >= sure && !slices.ContainsFunc(row.cells, func(cell string) bool { return hasContent(cell) && !describes(cell) })
		switch {
		case isNote(row):
		case slices.ContainsFunc(row.cells, isMAC):
			r.complain(row.number, "looks like a machine, but is above the header; move it below")
		case numberedName.MatchString(row.cell(key)), isHeader && i < len(titles)-1:
			unsure = append(unsure, row.number)
		}
	}
	if len(unsure) > 0 {
		r.doubt(unsure[0], "is above the header, but may be a machine or another table; move it below, or start each such line with # (%s)", lineList(unsure))
		r.warn("skipping as a title what is above the header on %s; if it is a machine, move it below", lineList(unsure))
	}
}

// startsTable reports whether a row is another header, or a label such as "Keep" that stands alone.
func (r *reader) startsTable(row line, key int) bool {
	if at := slices.IndexFunc(row.cells, hasContent); blank(row.cells[at+1:]) && decides(row.cells[at]) {
		return true
	}
	name := row.cell(key)
	return r.repeatsHeader(row) || !strings.ContainsAny(name, "0123456789") && describes(name) && r.score(row.cells) >= sure
}

func (r *reader) repeatsHeader(row line) bool {
	for i, c := range r.columns {
		if heading := row.cell(i); fold(heading) != fold(c.heading) && (c.meaning.path == "" || r.vocabulary.meaningOf(heading).path != c.meaning.path) {
			return false
		}
	}
	return true
}

const tooManyCells = "has more cells than the header; put quotes around a value that holds the separator, or give the column a heading"

// formulaError is what a spreadsheet shows for a formula that has no value.
var formulaError = regexp.MustCompile(`^#(N/A|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|ERROR)!|NAME\?)$`)

// judge says what is wrong with the shape of a row, or whether it is no machine.
func (r *reader) judge(row line, key int) (complaint string, skip bool) {
	first := r.columns[0]
	switch note := isNote(row) && !formulaError.MatchString(row.cells[0]); {
	case note && (blank(row.cells[1:]) || first.meaning.path != "" && !r.vocabulary.isSecret(first.meaning.path)):
		return "", true
	case note:
		return "starts with #, which could make it a note or be part of its first cell; remove the # or the row", false
	case len(row.cells) > len(r.columns) && !blank(row.cells[len(r.columns):]):
		return tooManyCells, false
	default:
		return "", row.cell(key) == "" && r.isUnfilled(row)
	}
}

// isUnfilled reports whether a row has only what a form has before anyone fills it in: its number, and FALSE for each box that is not ticked.
func (r *reader) isUnfilled(row line) bool {
	for i, c := range r.columns {
		counts := c.heading == "#" || fold(c.heading) == "no" || fold(c.heading) == "nr"
		if cell := row.cell(i); hasContent(cell) && !counts && !input.Text(cell, "").IsFalse() {
			return false
		}
	}
	return true
}
