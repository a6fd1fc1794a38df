package rows

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

var (
	// separatorLine is how a file tells Excel its separator.
	separatorLine = regexp.MustCompile(`(?i)\A"?sep=([,;\t|])"?[,;\t|]*\n`)
	// keptText is how exports stop a spreadsheet from dropping leading zeros.
	keptText = regexp.MustCompile(`^="([^"]*)"$`)
)

// readText reads a table with whichever separator gives the best header.
func (r *reader) readText(data []byte) error {
	guessed := !utf8.Valid(data)
	if guessed {
		data, _ = charmap.Windows1252.NewDecoder().Bytes(data) // every byte has a meaning
	}
	separators := ",;\t|"
	if named := separatorLine.FindSubmatch(data); named != nil {
		separators = string(named[1])
	}
	var header line
	var separator rune
	best := 0
	for _, candidate := range separators {
		found, score := r.findHeader(r.split(data, candidate, 0))
		if score > best || score == best && score > 0 && len(found.cells) > len(header.cells) {
			header, separator, best = found, candidate, score
		}
	}
	if best == 0 {
		return r.errNoHeader()
	}
	if err := r.readTable(r.split(data, separator, header.number), header); err != nil {
		return err
	}
	r.findSplitSecrets()
	r.findShiftedSecrets()
	if guessed {
		r.warnOfGuess()
	}
	return nil
}

// warnOfGuess names the first value that another code page would have read differently.
func (r *reader) warnOfGuess() {
	for _, row := range r.records {
		for _, c := range row.cells {
			value, _ := c.value.Scalar()
			if _, used := r.columns.meaning[fold(c.heading)]; used && strings.ContainsFunc(trim(value), func(r rune) bool { return r >= utf8.RuneSelf }) {
				r.warn("is not UTF-8, so it is read as Windows-1252; if %q on line %d is in another code page, save the file as UTF-8", c.heading, row.line)
				return
			}
		}
	}
}

// split yields the rows. A cell loses the spaces around it, unless it is in quotes. Quotes must be closed below the header's line.
func (r *reader) split(whole []byte, separator rune, header int) lines {
	return func(yield func(line, error) bool) {
		data, skipped := whole, 0
		for parser := newParser(data, separator); ; {
			from := parser.InputOffset()
			cells, err := parser.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				yield(line{}, r.fail(0, "is not a table: %v", err))
				return
			}
			number, _ := parser.FieldPos(0)
			number += skipped
			raw := bytes.TrimLeft(data[from:], "\n")
			switch quoted := tidy(cells, string(raw[:len(raw)-len(data[parser.InputOffset():])]), separator); {
			case !quoted && (header > 0 && number > header || number > titleRows):
				yield(line{}, r.fail(number, `has a quote that is not closed where its cell ends; inside quotes, write a quote twice ("")`))
				return
			case !quoted:
				// A title's stray quote must not swallow the header.
				_, data, _ = bytes.Cut(raw, []byte("\n"))
				parser, skipped = newParser(data, separator), number
			case !blank(cells) && !yield(line{number: number, cells: cells}, nil):
				return
			}
		}
	}
}

func newParser(data []byte, separator rune) *csv.Reader {
	parser := csv.NewReader(bytes.NewReader(data))
	// Lazy, because a password that was typed by hand may hold a quote.
	parser.Comma, parser.FieldsPerRecord, parser.LazyQuotes, parser.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return parser
}

// tidy trims the cells that the raw row has without quotes. It reports whether each of the others is quoted as it should be.
func tidy(cells []string, raw string, separator rune) bool {
	for i, cell := range cells {
		if separator != '\t' {
			raw = strings.TrimLeftFunc(raw, func(r rune) bool { return trim(string(r)) == "" && r != '\u200b' && r != '\ufeff' })
		}
		written := cell
		if strings.HasPrefix(raw, `"`) {
			written = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		} else {
			cells[i] = trim(cell)
		}
		rest, matches := strings.CutPrefix(raw, written)
		if !matches {
			return false
		}
		raw = strings.TrimPrefix(rest, string(separator))
		if strings.HasPrefix(cell, "=") {
			cells[i] = keptText.ReplaceAllString(cells[i], "$1")
		}
	}
	return true
}
