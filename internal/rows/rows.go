// Package rows reads the list of a fleet from CSV, TSV, xlsx, YAML or JSON, as people save them.
//
// A file becomes columns and records. The flags and the vocabulary give each column its use, --where picks
// records, and each of those is laid over the defaults and decoded as the input of one machine.
package rows

import (
	"bytes"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

// MaxBytes is the size of the largest file, unpacked.
const MaxBytes = 64_000_000

// maxCells bounds the memory of a file whose cells are very short.
const maxCells = 5_000_000

// Options are the flags that say how to read a list, as they were typed.
type Options struct {
	Sheet, Encoding string
	// Columns are each FIELD=HEADING.
	Columns []string
	// Ignore are headings.
	Ignore []string
	// Where are each HEADING=VALUE or HEADING!=VALUE.
	Where []string
}

// Request says what to read.
type Request struct {
	// Name is the file's, for messages and as a hint at its format.
	Name string
	File io.Reader
	Options
	// NewRow returns an empty input of the workflow that the rows are for.
	NewRow func() api.Input
	// Disrupts reports whether a row erases or disrupts its machine; if it is nil, every row does.
	// One such row makes the reading strict: whatever the file has that may be an instruction is then an error.
	Disrupts func(row *input.Node) bool
	// Defaults, if set, are the values that every row starts from.
	Defaults *input.Node
	// Override, if set, has the last word on each row.
	Override func(row *input.Node) error
}

// List is what a file holds.
type List struct {
	api.Inventory
	// Source names the sheet of a workbook.
	Source string
	// Warnings say what was left out.
	Warnings []string
}

// record is a row as it was written.
type record struct {
	line int
	// cells are those that are not blank.
	cells   []cell
	binding *binding
	// surplus is how many more cells a row of text has than the header, blank ones too.
	surplus int
	// under is the later table that the row is in, or nil for the file's first.
	under  *laterTable
	hidden bool
}

type cell struct {
	column *column
	text   string
	// node is the value in YAML or JSON, which may be more than text.
	node   *input.Node
	struck bool
}

// text returns what the row has in a column.
func (row record) text(in *column) string {
	if i := slices.IndexFunc(row.cells, func(c cell) bool { return c.column == in }); i >= 0 {
		return row.cells[i].text
	}
	return ""
}

// reader holds what is known of one file.
type reader struct {
	Request
	findings
	list       List
	vocabulary *vocabulary
	// overrides is what Override sets in every row.
	overrides *input.Node
	// templates are the ${names} in the defaults, and templateSources where each is first used.
	templates, templateSources []string
	// tree is true for YAML and JSON.
	tree       bool
	columns    []*column
	conditions []condition
	records    []record
	cellCount  int
	// asListed is set for the CSV of `machine list`.
	asListed *column
}

// Read returns the list. If it cannot, the error names every cause.
func Read(request Request) (List, error) {
	r := &reader{Request: request, findings: findings{file: request.Name}, vocabulary: vocabularyFor(request.NewRow()), overrides: input.Empty()}
	if r.Defaults == nil {
		r.Defaults = input.Empty()
	}
	if r.Override == nil {
		r.Override = func(*input.Node) error { return nil }
	}
	r.templates, r.templateSources = Placeholders(r.Defaults)
	shared := r.Defaults.Map("", func(value *input.Node) *input.Node { return value })
	_, _ = r.Override(shared), r.Override(r.overrides) // the rows report its error
	r.strict = r.Disrupts == nil || r.Disrupts(shared)

	for _, stage := range []func() error{r.parse, r.checkColumns, r.pick, r.keepEdits, r.build} {
		if err := stage(); err != nil {
			return List{}, err
		}
	}
	r.list.Warnings = r.warnings
	return r.list, nil
}

// treeStart is how YAML or JSON begins, after any notes. Standard input has no name to go by.
var treeStart = regexp.MustCompile(`\A(\s*(#|---)[^\n]*\n)*\s*(\[\s*["{\]]|\{\s*["\w]|- |[\w$.-]+:[ \t]*(\n\s+\S|\n- |[\[{&]))`)

func (r *reader) parse() error {
	data, err := io.ReadAll(io.LimitReader(r.File, MaxBytes+1))
	isWorkbook := bytes.HasPrefix(data, []byte("PK\x03\x04"))
	switch {
	case err != nil:
		return r.fail(0, "cannot be read: %v", err)
	case len(data) > MaxBytes:
		return r.errTooLarge()
	case isWorkbook && r.Encoding != "":
		return r.fail(0, "is a workbook, which names its own encoding; leave --encoding out")
	case isWorkbook:
		return r.readWorkbook(data)
	case bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")):
		return r.fail(0, "is an old .xls workbook, or has a password; save it as .xlsx or CSV, without one")
	case r.Sheet != "":
		return r.fail(0, "is no workbook, so it has no sheet %q", r.Sheet)
	}
	from := encoding.Nop
	if r.Encoding != "" {
		if from, err = htmlindex.Get(r.Encoding); err != nil {
			return api.Errorf(api.InvalidInput, "--encoding: %q is not known; name one such as windows-1252, iso-8859-2, shift_jis, gbk or utf-16le", r.Encoding)
		}
	}
	data = bytes.ToValidUTF8(input.Unwrap(data, from), []byte(undecoded))
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		return r.fail(0, "lists no machines")
	case bytes.IndexByte(data, 0) >= 0:
		return r.fail(0, "is not UTF-8 text; save it as CSV, TSV, xlsx, YAML or JSON, or if it is UTF-16, pass --encoding utf-16le or utf-16be")
	}
	extension := strings.ToLower(filepath.Ext(r.Name))
	if slices.Contains([]string{".yaml", ".yml", ".json"}, extension) || extension != ".csv" && extension != ".tsv" && treeStart.Match(data[:min(len(data), 4096)]) {
		return r.readTree(data)
	}
	return r.readText(data)
}

func (r *reader) add(row record) error {
	for _, c := range row.cells {
		c.column.filled = true
		c.column.commas = c.column.commas || strings.Contains(c.text, ",")
	}
	r.records, r.cellCount = append(r.records, row), r.cellCount+len(row.cells)
	return r.checkSize(len(r.records)+len(r.problems), r.cellCount)
}

func (r *reader) checkSize(rows, cells int) error {
	switch {
	case rows > api.MaxFleet:
		return r.fail(0, "has more than 50,000 rows; split it into several fleets")
	case cells > maxCells:
		return r.fail(0, "has more than 5,000,000 cells; delete the columns that are not needed")
	default:
		return nil
	}
}

func (r *reader) errTooLarge() error {
	return r.fail(0, "holds more than 64 MB; split it, or check that it is the right file")
}
