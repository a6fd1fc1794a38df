package inventory

import (
	"iter"
	"regexp"
	"slices"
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
			r.problems = append(r.problems, rowProblem{row.number, api.Problem{Source: r.source(row.number), Message: complaint}})
		}
		if len(r.problems) > api.MaxFleet {
			return r.errTooMany()
		}
		if skip || complaint != "" {
			continue
		}
		written := record{line: row.number}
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

// judge says what is wrong with the shape of a row, or whether it is no machine.
func (r *reader) judge(row, header line) (complaint string, skip bool) {
	_, firstIsField := r.columns.meaning[fold(header.cells[0])]
	commented := strings.HasPrefix(trim(row.cells[0]), "#")
	isMAC := func(cell string) bool { _, err := api.ParseMAC(cell); return err == nil }
	sameHeading := func(a, b string) bool {
		m, known := r.columns.meaning[fold(a)]
		return fold(a) == fold(b) || known && m.path == r.columns.meaning[fold(b)].path
	}
	switch {
	case row.number < header.number && !commented && slices.ContainsFunc(row.cells, isMAC):
		return "looks like a machine, but is above the header; move it below", false
	case row.number <= header.number, rule.MatchString(strings.Join(row.cells, "")):
		return "", true
	case commented && (firstIsField || blank(row.cells[1:])):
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
		return "has more cells than the header; put quotes around a value that holds the separator, or give the column a heading", false
	default:
		return "", false
	}
}
