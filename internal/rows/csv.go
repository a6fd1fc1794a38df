package rows

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"strings"
)

var (
	// separatorLine is how a file tells Excel its separator.
	separatorLine = regexp.MustCompile(`(?i)\A"?sep=([,;\t|])"?[,;\t|]*\n`)
	// keptText is how exports stop a spreadsheet from dropping leading zeros.
	keptText = regexp.MustCompile(`^="([^"]*)"$`)
)

// longestLine keeps a file that is no table from being split into millions of cells.
const longestLine = 1 << 20

// readText reads a table with whichever separator gives the best header.
func (r *reader) readText(data []byte) error {
	for written := range bytes.Lines(data) {
		if len(written) > longestLine {
			return r.fail(0, "has a line of more than 1 MiB; is it the right file?")
		}
	}
	separators := ",;\t|"
	if named := separatorLine.FindSubmatch(data); named != nil {
		separators, data = string(named[1]), data[len(named[0])-1:] // the line stays, blank, so that the others keep their numbers
	}
	var header line
	separator, best := rune(separators[0]), 0
	for _, candidate := range separators {
		found, score := r.findHeader(r.split(data, candidate, unknownHeader))
		if score > best || score == best && score > 0 && len(found.cells) > len(header.cells) {
			header, separator, best = found, candidate, score
		}
	}
	header, err := r.settleHeader(r.split(data, separator, unknownHeader), header, best)
	if err != nil {
		return err
	}
	if err := r.readTable(r.split(data, separator, header.number), header); err != nil {
		return err
	}
	r.findSplitSecrets()
	r.findShiftedSecrets()
	return nil
}

// unknownHeader stands for the header's line until that is found.
const unknownHeader = -1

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
				yield(line{}, errorAt(r.Name, "is not a table: "+err.Error()))
				return
			}
			number, _ := parser.FieldPos(0)
			number += skipped
			raw := bytes.TrimLeft(data[from:], "\n")
			switch quoted := tidy(cells, string(raw[:len(raw)-len(data[parser.InputOffset():])]), separator); {
			case !quoted && (header >= 0 && number > header || number > titleRows):
				yield(line{}, errorAt(r.source(number), `has a quote that is not closed where its cell ends; inside quotes, write a quote twice ("")`))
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
