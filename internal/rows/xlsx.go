package rows

import (
	"archive/zip"
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/slipway-dev/slipway/internal/text"
)

const notXLSX = "is not an xlsx workbook that can be read; save it as .xlsx or CSV"

// readWorkbook reads one sheet.
func (r *reader) readWorkbook(data []byte) (err error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return r.fail(0, notXLSX)
	}
	var unpacked uint64
	for _, part := range archive.File {
		if unpacked += min(part.UncompressedSize64, MaxBytes+1); unpacked > MaxBytes {
			return r.errTooLarge()
		}
	}
	defer func() {
		// The library indexes by numbers from the file.
		if recover() != nil {
			err = r.fail(0, notXLSX)
		}
	}()
	// With both limits alike, no part of the file, and so no password, is written to a temporary one.
	book, err := excelize.OpenReader(bytes.NewReader(data), excelize.Options{UnzipSizeLimit: MaxBytes, UnzipXMLSizeLimit: MaxBytes})
	if err != nil || len(book.GetSheetList()) == 0 {
		return r.fail(0, notXLSX)
	}
	defer func() { _ = book.Close() }()

	name, err := r.chooseSheet(book)
	if err != nil {
		return err
	}
	r.list.Source = fmt.Sprintf("sheet %q of %s", name, filepath.Base(r.Name))
	return r.readSheet(&sheet{book: book, name: name})
}

// chooseSheet returns the sheet that was asked for, or the only one that can be meant.
func (r *reader) chooseSheet(book *excelize.File) (string, error) {
	names := book.GetSheetList()
	if r.Sheet != "" {
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(trim(name), trim(r.Sheet)) }); i >= 0 {
			return names[i], nil
		}
		return "", r.fail(0, "has no sheet %q; %s", r.Sheet, text.Suggest(r.Sheet, names))
	}
	var shown, headed, flags []string
	for _, name := range names {
		table, flag := contentOf(r.rowsOf(book, name)), "--sheet "+text.Shell(name)
		for range table {
			if visible, _ := book.GetSheetVisible(name); !visible {
				flag += " (hidden)"
			} else if shown = append(shown, name); r.hasHeader(table) {
				headed = append(headed, name)
			}
			flags = append(flags, flag)
			break
		}
	}
	if len(headed) == 0 {
		headed = shown
	}
	const several = "has several sheets with content; choose one with %s"
	switch choices := strings.Join(flags[:min(len(flags), 30)], " or "); {
	case len(flags) == 0:
		return "", r.fail(0, "lists no machines")
	case len(shown) == 0:
		return "", r.fail(0, "has content only on hidden sheets; if one is meant, pass %s", choices)
	case len(headed) > 1, len(flags) > 1 && r.strict:
		return "", r.fail(0, several, choices)
	case len(flags) > 1:
		r.doubt(0, several, choices)
	}
	return headed[0], nil
}

func (r *reader) hasHeader(table lines) bool {
	_, score := r.findHeader(table)
	return score >= sure
}

// rowsOf yields cells as the sheet shows them, which keeps the leading zeros of a number that is formatted with them.
// A row that has only formulas with no result is blank, and is yielded too.
func (r *reader) rowsOf(book *excelize.File, name string) lines {
	return func(yield func(line, error) bool) {
		damaged := errorAt(r.Name, notXLSX)
		rows, err := book.Rows(name)
		if err != nil {
			yield(line{}, damaged)
			return
		}
		defer func() { _ = rows.Close() }()
		for number := 1; rows.Next() && number <= excelize.TotalRows; number++ {
			hidden := rows.GetRowOpts().Hidden
			cells, err := rows.Columns()
			if err != nil {
				yield(line{}, damaged)
				return
			}
			for i := range cells {
				cells[i] = trim(cells[i])
			}
			if len(cells) > 0 && !yield(line{number: number, cells: cells, hidden: hidden}, nil) {
				return
			}
		}
		if rows.Error() != nil {
			yield(line{}, damaged)
		}
	}
}

func contentOf(table lines) lines {
	return func(yield func(line, error) bool) {
		for row, err := range table {
			if (err != nil || !blank(row.cells)) && !yield(row, err) {
				return
			}
		}
	}
}
