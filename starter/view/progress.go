package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/slipway-dev/slipway/api"
)

// Progress shows a run as it goes: redrawn in place at a terminal, and a line for each change in a pipe.
type Progress struct {
	p        *Printer
	planHash string
	warned   []string
	// These are what the last update showed.
	states                 []api.StepState
	waitFor, seen, trouble string
	// began and took time the steps, as far as this command has seen them.
	began map[int]time.Time
	took  map[int]time.Duration
	pace  fleetPace
	// drawn is the number of lines that the next redraw replaces.
	drawn int
}

// NewProgress starts with nothing shown.
func NewProgress(p *Printer) *Progress { return &Progress{p: p} }

// Show brings the display up to date. trouble is a failure that is being retried.
func (v *Progress) Show(report api.Report, trouble string) {
	if report.PlanHash != v.planHash {
		v.planHash, v.states = report.PlanHash, nil
		v.began, v.took = map[int]time.Time{}, map[int]time.Duration{}
		v.erase()
		if len(report.Steps) > 0 {
			v.p.plan(report, false)
		}
	}
	for _, warning := range report.Warnings {
		if !slices.Contains(v.warned, warning) {
			v.warned = append(v.warned, warning)
			v.erase()
			v.p.Warning(warning)
		}
	}
	if report.Outcome == api.Stuck {
		report.Waiting = nil
	}
	v.timeSteps(report.Steps)
	if fleet, ok := fleetOutput(report); ok && slices.ContainsFunc(report.Steps, hasBegun) {
		v.pace.observe(fleet)
		if report.Waiting != nil && !report.Waiting.Proceed {
			report.Waiting = nil
		}
	}
	if v.p.live {
		v.redraw(report, trouble)
	} else {
		v.log(report, trouble)
	}
}

// Note writes a line that stays.
func (v *Progress) Note(note string) {
	if v.p.live {
		// Clears the ^C that the terminal has echoed.
		v.p.write("\r" + ansi.EraseLineRight)
	}
	v.erase()
	v.p.Note("%s", note)
}

// Close leaves the last drawing on the screen.
func (v *Progress) Close() { v.drawn = 0 }

func hasBegun(s api.Step) bool { return s.State != api.StepPlanned && s.State != api.StepSkipped }

func isActive(state api.StepState) bool { return state == api.StepRunning || state == api.StepUndoing }

func (v *Progress) timeSteps(steps []api.Step) {
	for i, step := range steps {
		began, timing := v.began[i]
		switch {
		case isActive(step.State) && !timing:
			v.began[i] = time.Now()
		case timing:
			v.took[i] = time.Since(began)
			if !isActive(step.State) {
				delete(v.began, i)
			}
		}
	}
}

func (v *Progress) stepLine(i int, step api.Step) string {
	line := step.Summary
	if took := v.took[i].Round(time.Second); took > 0 {
		line += fmt.Sprintf(" (%s)", took)
	}
	return line
}

func (v *Progress) log(report api.Report, trouble string) {
	// Several steps may have moved since the last update: forward ones are told in order, undone ones in reverse.
	var forward, backward []string
	for i, step := range report.Steps {
		if i < len(v.states) && v.states[i] == step.State || !hasBegun(step) {
			continue
		}
		line := fmt.Sprintf("%-8s %s", step.State, v.stepLine(i, step))
		if strings.HasPrefix(string(step.State), "undo") {
			backward = append([]string{line}, backward...)
		} else {
			forward = append(forward, line)
		}
	}
	for _, line := range append(forward, backward...) {
		v.p.Note("%s", line)
	}
	v.states = v.states[:0]
	for _, step := range report.Steps {
		v.states = append(v.states, step.State)
	}

	var wait api.Wait
	if report.Waiting != nil {
		wait = *report.Waiting
	}
	if wait.For != "" && (wait.For != v.waitFor || wait.Seen != v.seen) {
		v.p.Note("         %s", describeWait(&wait))
	}
	if line := v.pace.logLine(report.Outcome != ""); line != "" {
		v.p.Note("         %s", line)
	}
	for _, line := range v.pace.newStages() {
		v.p.Note("         %s", line)
	}
	if trouble != "" && trouble != v.trouble {
		v.p.Note("         retrying: %s", trouble)
	}
	v.waitFor, v.seen, v.trouble = wait.For, wait.Seen, trouble
}

func (v *Progress) redraw(report api.Report, trouble string) {
	width, height := v.p.size()
	var lines []string
	// A line that wraps would throw the next erase off.
	add := func(s ansi.Style, line string) { lines = append(lines, v.p.paint(s, clip(line, width-1))) }
	asking := report.Waiting != nil && report.Waiting.Approval
	if !asking && slices.ContainsFunc(report.Steps, hasBegun) {
		room := height - 6
		active := max(slices.IndexFunc(report.Steps, func(s api.Step) bool { return isActive(s.State) }), 0)
		first := max(min(active-room/2, len(report.Steps)-room), 0)
		lines = append(lines, "")
		for i := first; i < min(first+room, len(report.Steps)); i++ {
			step := report.Steps[i]
			line := "  " + appearanceOf(step.State).sign + " " + v.stepLine(i, step)
			if strings.HasPrefix(string(step.State), "undo") {
				line += ": " + strings.ReplaceAll(string(step.State), "_", " ")
			}
			add(appearanceOf(step.State).style, line)
		}
	}
	if report.Waiting != nil && !asking {
		add(plain, "    "+describeWait(report.Waiting))
	}
	for _, line := range v.pace.bar() {
		add(plain, "    "+line)
	}
	if trouble != "" {
		add(yellow, "    retrying: "+trouble)
	}
	var frame strings.Builder
	frame.WriteString(v.eraser())
	for _, line := range lines {
		frame.WriteString(line + "\n")
	}
	v.p.write(frame.String())
	v.drawn = len(lines)
}

func (v *Progress) eraser() string {
	if v.drawn == 0 {
		return ""
	}
	return "\r" + ansi.CursorUp(v.drawn) + ansi.EraseScreenBelow
}

func (v *Progress) erase() {
	v.p.write(v.eraser())
	v.drawn = 0
}
