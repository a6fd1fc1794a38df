// Package rows reads the rows of a fleet from CSV, TSV, xlsx, YAML or JSON, as people save them.
package rows

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

// MaxBytes is the size of the largest file, unpacked.
const MaxBytes = 64_000_000

// Request says what to read.
type Request struct {
	// Name is the file's, for messages and as a hint at its format.
	Name string
	File io.Reader
	// Sheet names the sheet of a workbook that has several with machines.
	Sheet string
	// NewRow returns an empty input of the workflow that the rows are for.
	NewRow func() api.Input
	// Defaults, if set, are the values that every row starts from.
	Defaults *input.Node
	// Override, if set, has the last word on each row.
	Override func(row *input.Node) error
}

// record is a row as it was written.
type record struct {
	line  int
	cells []cell
	// surplus is how many more cells a table's row has than the header, blank ones too.
	surplus int
}

// text returns what a table's row has under a heading.
func (row record) text(heading string) (value string) {
	if i := slices.IndexFunc(row.cells, func(c cell) bool { return c.heading == heading }); i >= 0 {
		value, _ = row.cells[i].value.Scalar()
	}
	return value
}

type cell struct {
	heading string
	value   *input.Node
}

// reader holds what is known of one file.
type reader struct {
	Request
	columns *columns
	// headings are all that the file has, in order.
	headings []string
	// tree is true for YAML and JSON.
	tree     bool
	records  []record
	problems []rowProblem
	warnings []string
}

// Read returns the rows, and warnings about what it left out. If any row is bad, the error names every one.
func Read(request Request) (api.Inventory, []string, error) {
	r := &reader{Request: request, columns: columnsFor(request.NewRow())}
	if r.Defaults == nil {
		r.Defaults = input.Empty()
	}
	data, err := io.ReadAll(io.LimitReader(r.File, MaxBytes+1))
	switch {
	case err != nil:
		err = r.fail(0, "cannot be read: %v", err)
	case len(data) > MaxBytes:
		err = r.errTooLarge()
	default:
		err = r.parse(data)
	}
	if err == nil && len(r.records)+len(r.problems) == 0 {
		err = r.fail(0, "lists no machines")
	}
	if err != nil {
		return api.Inventory{}, nil, err
	}
	inventory, err := r.build()
	return inventory, r.warnings, err
}

// treeStart is how YAML or JSON begins, after any notes.
var treeStart = regexp.MustCompile(`\A(\s*(#[^\n]*|---[^\n]*|` + "```" + `\w*)\n)*\s*(\[\s*[{\]]|\{\s*["\w]|- |[\w$]+:[ \t]*(\n\s+\S|\n- |[\[{&]))`)

func (r *reader) parse(data []byte) error {
	switch {
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return r.readWorkbook(data)
	case bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")):
		return r.fail(0, "is an old .xls workbook, or has a password; save it as .xlsx or CSV, without one")
	case r.Sheet != "":
		return r.fail(0, "is no workbook, so it has no sheet %q", r.Sheet)
	}
	data, err := input.Unwrap(r.Name, data)
	if err != nil {
		return err
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return r.fail(0, "is not text; save it as CSV, TSV, xlsx, YAML or JSON")
	}
	extension := strings.ToLower(filepath.Ext(r.Name))
	if slices.Contains([]string{".yaml", ".yml", ".json"}, extension) || extension != ".csv" && extension != ".tsv" && treeStart.Match(data[:min(len(data), 4096)]) {
		return r.readTree(data)
	}
	return r.readText(data)
}

func (r *reader) add(row record) error {
	if r.records = append(r.records, row); len(r.records)+len(r.problems) > api.MaxFleet {
		return r.errTooMany()
	}
	return nil
}

func (r *reader) source(line int) string {
	if line == 0 {
		return r.Name
	}
	return fmt.Sprintf("%s:%d", r.Name, line)
}

func (r *reader) fail(line int, format string, args ...any) error {
	return api.Problems{{Source: r.source(line), Message: fmt.Sprintf(format, args...)}}.Err()
}

func (r *reader) complain(line int, message string) {
	r.problems = append(r.problems, rowProblem{line, api.Problem{Source: r.source(line), Message: message}})
}

func (r *reader) warn(format string, args ...any) {
	r.warnings = append(r.warnings, r.Name+": "+fmt.Sprintf(format, args...))
}

func (r *reader) errTooLarge() error {
	return r.fail(0, "holds more than 64 MB; split it, or check that it is the right file")
}

func (r *reader) errTooMany() error {
	return r.fail(0, "has more than 50,000 rows; split it into several fleets")
}
