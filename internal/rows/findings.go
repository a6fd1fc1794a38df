package rows

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// findings are what there is to say about a file.
type findings struct {
	file string
	// faults are of the file as a whole. They go before the rows' problems, many of which they would cause.
	faults api.Problems
	// doubts are faults only if the reading is strict, which a row may decide.
	doubts   api.Problems
	strict   bool
	problems []rowProblem
	warnings []string
}

type rowProblem struct {
	line int
	api.Problem
}

func (f *findings) source(line int) string {
	if line == 0 {
		return f.file
	}
	return fmt.Sprintf("%s:%d", f.file, line)
}

func (f *findings) fault(line int, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if !slices.ContainsFunc(f.faults, func(p api.Problem) bool { return p.Message == message }) {
		f.faults = append(f.faults, api.Problem{Source: f.source(line), Message: message})
	}
}

func (f *findings) doubt(line int, format string, args ...any) {
	f.doubts = append(f.doubts, api.Problem{Source: f.source(line), Message: fmt.Sprintf(format, args...)})
}

// fail adds a fault after which nothing more can be read.
func (f *findings) fail(line int, format string, args ...any) error {
	f.fault(line, format, args...)
	return f.fileError()
}

func (f *findings) fileError() error {
	if f.strict {
		return slices.Concat(f.faults, f.doubts).Err()
	}
	return f.faults.Err()
}

func (f *findings) complain(line int, message string) {
	f.problems = append(f.problems, rowProblem{line, api.Problem{Source: f.source(line), Message: message}})
}

func (f *findings) warn(format string, args ...any) {
	f.warnings = append(f.warnings, f.file+": "+fmt.Sprintf(format, args...))
}

// particulars are the parts of a message that differ between rows with one cause: quoted values, addresses and numbers.
var particulars = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\S*\d\S*`)

// rowsError says each cause once, at its first line. A few slips of one kind are each shown, with their values.
func (f *findings) rowsError(rows int) error {
	const few = 3
	type cause struct{ field, message string }
	slices.SortStableFunc(f.problems, func(a, b rowProblem) int { return cmp.Compare(a.line, b.line) })
	causes, alike := make([]cause, len(f.problems)), map[cause]int{}
	for i, p := range f.problems {
		causes[i] = cause{p.Field, particulars.ReplaceAllString(p.Message, "")}
		alike[causes[i]]++
	}
	lines := map[cause][]int{}
	for i, p := range f.problems {
		if alike[causes[i]] <= few {
			causes[i].message = p.Message
		}
		lines[causes[i]] = append(lines[causes[i]], p.line)
	}
	var listed api.Problems
	for i, p := range f.problems {
		on, inFile := slices.Compact(lines[causes[i]]), strings.HasPrefix(p.Source, f.file+":")
		delete(lines, causes[i])
		switch {
		case len(on) == 0:
			continue
		case len(on) == rows && !inFile:
			// It is the fault of the defaults or of a flag.
		case len(on) > 1:
			p.Source = f.source(p.line)
			p.Message += " (likewise " + lineList(on[1:]) + ")"
		default:
			p.Source = f.source(p.line)
		}
		listed = append(listed, p.Problem)
	}
	return listed.Err()
}

// lineList writes rising numbers as "line 3" or "lines 3-7, 9".
func lineList(lines []int) string {
	if len(lines) == 1 {
		return "line " + strconv.Itoa(lines[0])
	}
	var runs []string
	for from, to := 0, 0; from < len(lines); from = to + 1 {
		for to = from; to+1 < len(lines) && lines[to+1] == lines[to]+1; {
			to++
		}
		if runs = append(runs, strconv.Itoa(lines[from])); to > from {
			runs[len(runs)-1] += "-" + strconv.Itoa(lines[to])
		}
	}
	return "lines " + text.Few(runs, 40)
}

// errorAt is an error that is not recorded, for a way of reading the file that may only be on trial.
func errorAt(source, message string) error {
	return api.Problems{{Source: source, Message: message}}.Err()
}
