package view

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/slipway-dev/slipway/internal/text"
)

const (
	columnGap = 2
	// narrowest is as far as a column is cut.
	narrowest = 6
)

// fitted writes a table within a terminal's width. A pipe gets all of it.
func (p *Printer) fitted(table [][]string, essential int) {
	if IsTerminal(p.w) {
		width, _ := p.size()
		table = fit(table, essential, width)
	}
	for _, line := range align(table) {
		p.Note("%s", line)
	}
}

// fit drops columns from the right, down to the essential ones, and then cuts the widest.
func fit(table [][]string, essential, room int) [][]string {
	widths, total := widthsOf(table), -columnGap
	for _, width := range widths {
		total += width + columnGap
	}
	for total > room && len(widths) > essential {
		total, widths = total-widths[len(widths)-1]-columnGap, widths[:len(widths)-1]
	}
	for ; total > room; total-- {
		widest := 0
		for i, width := range widths {
			if width >= widths[widest] {
				widest = i
			}
		}
		widths[widest] = max(widths[widest]-1, min(widths[widest], narrowest))
	}
	cut := make([][]string, len(table))
	for i, row := range table {
		for j, width := range widths {
			cut[i] = append(cut[i], clip(row[j], width))
		}
	}
	return cut
}

func widthsOf(table [][]string) (widths []int) {
	for _, row := range table {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], ansi.StringWidth(text.Line(cell)))
		}
	}
	return widths
}

// align pads by the cells that a terminal fills, where a tabwriter counts characters.
func align(table [][]string) (lines []string) {
	widths := widthsOf(table)
	for _, row := range table {
		var line strings.Builder
		for i, cell := range row {
			cell = text.Line(cell)
			line.WriteString(cell + strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+columnGap))
		}
		lines = append(lines, strings.TrimRight(line.String(), " "))
	}
	return lines
}
