package rows

import (
	"archive/zip"
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/slipway-dev/slipway/internal/text"
)

const notXLSX = "is not an xlsx workbook that can be read; save it as .xlsx or CSV"

// readWorkbook reads the one sheet that has a header, or the one that was asked for.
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

	sheets := book.GetSheetList()
	if r.Sheet != "" && !slices.ContainsFunc(sheets, func(name string) bool { return strings.EqualFold(name, r.Sheet) }) {
		return r.fail(0, "has no sheet %q; %s", r.Sheet, text.Suggest(r.Sheet, sheets))
	}
	var header line
	var candidates []string
	for _, sheet := range sheets {
		if visible, _ := book.GetSheetVisible(sheet); r.Sheet == "" && !visible || r.Sheet != "" && !strings.EqualFold(sheet, r.Sheet) {
			continue
		}
		if found, score := r.findHeader(r.rowsOf(book, sheet)); score > 0 {
			header, candidates = found, append(candidates, sheet)
		}
	}
	switch len(candidates) {
	case 0:
		return r.errNoHeader()
	case 1:
		part := sheetPart(book, candidates[0])
		r.findUncalculated(part, header)
		return r.readTable(unmerge(r.rowsOf(book, candidates[0]), spansOf(part), header), header)
	default:
		return r.fail(0, "has machines on several sheets (%s); choose one with --sheet", text.Few(candidates, 10))
	}
}

// shownFormulas is enough, since one save mends them all.
const shownFormulas = 1000

// emptyFormula is a cell with a formula and no stored result, as libraries write them.
var emptyFormula = regexp.MustCompile(`<c r="([A-Z]+\d+)"([^>]*)><f(?:[^>]*/>|[^>]*>[^<]*</f>)(<v ?/>|<v></v>)?</c>`)

// findUncalculated refuses each cell of a field that would read as blank only because its formula has no result.
func (r *reader) findUncalculated(sheet []byte, header line) {
	if !bytes.Contains(sheet, []byte("<f")) {
		return
	}
	for _, match := range emptyFormula.FindAllSubmatch(sheet, -1) {
		emptyText := bytes.Contains(match[2], []byte(`t="str"`)) && len(match[3]) > 0
		column, row, _ := excelize.CellNameToCoordinates(string(match[1]))
		if row > header.number && column <= len(header.cells) && r.columns.isField(header.cells[column-1]) && !emptyText && len(r.problems) < shownFormulas {
			r.complain(row, "has a formula in "+string(match[1])+" that was never calculated; open the workbook in a spreadsheet program and save it, or type the value")
		}
	}
}

// rowsOf yields cells as the sheet shows them, which keeps the leading zeros of a number that is formatted with them.
func (r *reader) rowsOf(book *excelize.File, sheet string) lines {
	return func(yield func(line, error) bool) {
		rows, err := book.Rows(sheet)
		if err != nil {
			yield(line{}, r.fail(0, notXLSX))
			return
		}
		defer func() { _ = rows.Close() }()
		for number := 1; rows.Next() && number <= excelize.TotalRows; number++ {
			hidden := rows.GetRowOpts().Hidden
			cells, err := rows.Columns()
			if err != nil {
				yield(line{}, r.fail(number, notXLSX))
				return
			}
			for i := range cells {
				cells[i] = trim(cells[i])
			}
			if !blank(cells) && !yield(line{number: number, cells: cells, hidden: hidden}, nil) {
				return
			}
		}
		if rows.Error() != nil {
			yield(line{}, r.fail(0, notXLSX))
		}
	}
}
