// Package view shows runs to people. Everything that it prints passes through
// text.Line, so no name or error from another system can steer the terminal.
package view

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

var (
	plain  = ansi.Style{}
	bold   = plain.Bold()
	faint  = plain.Faint()
	red    = plain.ForegroundColor(ansi.Red)
	green  = plain.ForegroundColor(ansi.Green)
	yellow = plain.ForegroundColor(ansi.Yellow)
	cyan   = plain.ForegroundColor(ansi.Cyan)
)

// Printer writes to standard output or standard error.
type Printer struct {
	w io.Writer
	// live is true when lines can be redrawn.
	live   bool
	colour bool
}

// NewPrinter uses colour only at a terminal, and never under NO_COLOR.
func NewPrinter(w io.Writer, getenv func(string) string) *Printer {
	live := IsTerminal(w) && getenv("TERM") != "dumb"
	return &Printer{w: w, live: live, colour: live && getenv("NO_COLOR") == ""}
}

// IsTerminal reports whether a standard stream is a terminal.
func IsTerminal[S any](stream S) bool {
	file := fileOf(stream)
	return file != nil && term.IsTerminal(descriptor(file))
}

func descriptor(file *os.File) int { return int(file.Fd()) }

func (p *Printer) size() (width, height int) {
	width, height, err := term.GetSize(descriptor(fileOf(p.w)))
	if err != nil || width < 20 || height < 8 {
		return 80, 24
	}
	return width, height
}

// paint makes text inert, and colours it.
func (p *Printer) paint(s ansi.Style, words string) string {
	if !p.colour {
		s = plain
	}
	return s.Styled(text.Line(words))
}

// clip makes text inert, and cuts it to a number of cells. Some characters fill two.
func clip(words string, cells int) string { return ansi.Truncate(text.Line(words), cells, "…") }

// write drops errors: a closed pipe must not stop a run. A Stream keeps them for the exit code.
func (p *Printer) write(painted string) { _, _ = io.WriteString(p.w, painted) }

func (p *Printer) line(s ansi.Style, format string, args ...any) {
	p.write(p.paint(s, fmt.Sprintf(format, args...)) + "\n")
}

// labelled writes a label and a text, whose further lines are indented.
func (p *Printer) labelled(s ansi.Style, label, body string) {
	first, rest, _ := strings.Cut(body, "\n")
	p.write(p.paint(s, label) + " " + p.paint(plain, first) + "\n")
	for more := range strings.Lines(rest) {
		p.line(plain, "%s %s", strings.Repeat(" ", len(label)), strings.TrimRight(more, "\n"))
	}
}

// Note writes a line.
func (p *Printer) Note(format string, args ...any) { p.line(plain, format, args...) }

// Heading writes a line that stands out.
func (p *Printer) Heading(format string, args ...any) { p.line(bold, format, args...) }

// Prompt writes a question, and leaves the cursor after it.
func (p *Printer) Prompt(question string) { p.write(p.paint(bold, question)) }

// Warning writes a warning.
func (p *Printer) Warning(warning string) { p.labelled(yellow, "warning:", warning) }

// Failure writes an error and its hint.
func (p *Printer) Failure(failure *api.Error) {
	label := "error (" + string(failure.Type) + "):"
	if failure.Type == api.Internal {
		label = "error:"
	}
	p.labelled(red, label, failure.Message)
	if failure.Hint != "" {
		p.labelled(cyan, "hint:", failure.Hint)
	}
}

// JSON writes one value.
func (p *Printer) JSON(value any) {
	encoder := json.NewEncoder(text.InertJSON{Writer: p.w})
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
}
