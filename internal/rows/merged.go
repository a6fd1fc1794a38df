package rows

import (
	"encoding/xml"
	"path"
	"regexp"
	"strings"

	"github.com/xuri/excelize/v2"
)

// span is a cell that is merged with those below it.
type span struct{ column, lastRow int }

var mergeCell = regexp.MustCompile(`mergeCell ref="([A-Z]+\d+):([A-Z]+\d+)"`)

// spansOf returns a sheet's spans by their first row. The library would build the whole sheet in memory to find them.
func spansOf(sheet []byte) map[int][]span {
	spans := map[int][]span{}
	for _, match := range mergeCell.FindAllSubmatch(sheet, -1) {
		column, first, err := excelize.CellNameToCoordinates(string(match[1]))
		if _, last, _ := excelize.CellNameToCoordinates(string(match[2])); err == nil && last > first {
			spans[first] = append(spans[first], span{column - 1, last})
		}
	}
	return spans
}

func sheetPart(book *excelize.File, sheet string) []byte {
	part := func(name string) []byte {
		stored, _ := book.Pkg.Load(name)
		data, _ := stored.([]byte)
		return data
	}
	var links struct {
		Relationship []struct {
			ID     string `xml:"Id,attr"`
			Target string `xml:",attr"`
		}
	}
	_ = xml.Unmarshal(part("xl/_rels/workbook.xml.rels"), &links) // the library has found the sheet by them
	for _, listed := range book.WorkBook.Sheets.Sheet {
		for _, link := range links.Relationship {
			if listed.Name != sheet || link.ID != listed.ID {
				continue
			}
			if whole, absolute := strings.CutPrefix(link.Target, "/"); absolute {
				return part(whole)
			}
			return part(path.Join("xl", link.Target))
		}
	}
	return nil
}

// unmerge gives a merged cell's value to each row below the header that shows it. The file has it in the first alone.
func unmerge(table lines, spans map[int][]span, header line) lines {
	return func(yield func(line, error) bool) {
		values, until := make([]string, len(header.cells)), make([]int, len(header.cells))
		for row, err := range table {
			for column, last := range until {
				if row.number > 0 && row.number <= last {
					row.cells = append(row.cells, make([]string, max(column+1-len(row.cells), 0))...)
					row.cells[column] = values[column]
				}
			}
			for _, s := range spans[row.number] {
				if row.number > header.number && s.column < min(len(row.cells), len(values)) {
					values[s.column], until[s.column] = row.cells[s.column], s.lastRow
				}
			}
			if !yield(row, err) {
				return
			}
		}
	}
}
