package rows

import (
	"slices"

	"github.com/xuri/excelize/v2"
)

// sheet is the sheet of a workbook that holds the list.
type sheet struct {
	book *excelize.File
	name string
	rows []line
}

func (s *sheet) lines(yield func(line, error) bool) {
	for _, row := range s.rows {
		if !yield(row, nil) {
			return
		}
	}
}

func (r *reader) readSheet(s *sheet) error {
	// The rows are streamed first, so that a sheet which is too large is refused before the library builds it in memory.
	width, filled, cells := 0, 0, 0
	for row, err := range r.rowsOf(s.book, s.name) {
		if err != nil {
			return err
		}
		if !blank(row.cells) {
			filled++
		}
		s.rows, width, cells = append(s.rows, row), max(width, len(row.cells)), cells+len(row.cells)
		if err := r.checkSize(filled-titleRows, cells); err != nil {
			return err
		}
	}
	table := contentOf(s.lines)
	header, score := r.findHeader(table)
	header, err := r.settleHeader(table, header, score)
	if err != nil {
		return err
	}
	// In a sheet, a cell beyond the header has not slipped there: it is in a column with no heading.
	header.cells = slices.Concat(header.cells, make([]string, width-len(header.cells)))
	if s.unmerge(header) != nil {
		return r.fail(0, notXLSX)
	}
	if err := r.readTable(table, header); err != nil {
		return err
	}
	for i, row := range r.records {
		r.records[i].surplus = 0
		for j, c := range row.cells {
			row.cells[j].struck = s.isStruck(cellName(slices.Index(r.columns, c.column), row.line), c.column == row.binding.key)
		}
	}
	for i, c := range r.columns {
		if !c.read {
			continue
		}
		if number := s.firstUncalculated(i, header); number > 0 {
			return r.fail(number, "has a formula in %s that was never calculated; open the workbook in a spreadsheet program and save it, or type the values", cellName(i, number))
		}
	}
	return nil
}

func cellName(column, row int) string {
	name, _ := excelize.CoordinatesToCellName(column+1, row) // the sheet has this cell
	return name
}

// unmerge gives a merged cell's value to each row below the header that shows it. The file has it in the first alone.
func (s *sheet) unmerge(header line) error {
	merges, err := s.book.GetMergeCells(s.name, true)
	if err != nil {
		return err
	}
	for _, merge := range merges {
		column, first, _ := excelize.CellNameToCoordinates(merge.GetStartAxis()) // the library has parsed both
		_, last, _ := excelize.CellNameToCoordinates(merge.GetEndAxis())
		top, found := slices.BinarySearchFunc(s.rows, first, func(row line, number int) int { return row.number - number })
		if !found || first <= header.number || s.rows[top].cell(column-1) == "" {
			continue
		}
		for i := top + 1; i < len(s.rows) && s.rows[i].number <= last; i++ {
			if row := &s.rows[i]; !blank(row.cells) {
				row.cells = append(row.cells, make([]string, max(column-len(row.cells), 0))...)
				row.cells[column-1] = s.rows[top].cells[column-1]
			}
		}
	}
	return nil
}

// isStruck reports whether a cell's style strikes it through, or, with inPart, whether any of its text is.
func (s *sheet) isStruck(cell string, inPart bool) bool {
	style, _ := s.book.GetCellStyle(s.name, cell) // the sheet has been read
	struck := s.strikes(style)
	if struck || !inPart {
		return struck
	}
	runs, _ := s.book.GetCellRichText(s.name, cell)
	return slices.ContainsFunc(runs, func(run excelize.RichTextRun) bool { return run.Font != nil && run.Font.Strike })
}

// strikes does not use GetStyle, which leaves out a font that comes from a named style.
func (s *sheet) strikes(style int) bool {
	styles := s.book.Styles
	if styles == nil || styles.CellXfs == nil || styles.Fonts == nil || style >= len(styles.CellXfs.Xf) {
		return false
	}
	font := styles.CellXfs.Xf[style].FontID
	return font != nil && *font < len(styles.Fonts.Font) && styles.Fonts.Font[*font].Strike.Value()
}

// firstUncalculated returns the first row in which a column is blank only because a program wrote a formula without its result, or 0.
func (s *sheet) firstUncalculated(column int, header line) int {
	// A workbook is calculated as a whole, and calculating is slow, so a sample of the formulas tells.
	sample := 100
	for _, row := range s.rows {
		if row.number <= header.number || column >= len(row.cells) || row.cells[column] != "" {
			continue
		}
		cell := cellName(column, row.number)
		if formula, _ := s.book.GetCellFormula(s.name, cell); formula == "" {
			continue
		}
		// A stored result that is empty has the type of text.
		if kind, _ := s.book.GetCellType(s.name, cell); kind != excelize.CellTypeFormula {
			return row.number
		}
		if result, err := s.book.CalcCellValue(s.name, cell); err == nil && hasContent(result) {
			return row.number
		}
		if sample--; sample == 0 {
			break
		}
	}
	return 0
}
