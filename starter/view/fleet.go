package view

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

const (
	barWidth = 30
	// logEvery spaces the lines of progress in a pipe.
	logEvery = 5 * time.Second
)

func fleetOutput(report api.Report) (output api.FleetOutput, ok bool) {
	ok = report.Workflow == api.RunFleet && json.Unmarshal(report.Output, &output) == nil && output.Total > 0
	return output, ok
}

// fleetPace is a fleet's progress, and its rate for as long as this command has watched.
type fleetPace struct {
	now api.FleetProgress
	// before is how many machines had ended when this command began to watch, at since.
	before int
	since  time.Time
	logged string
	logAt  time.Time
	// stages are the lines of a roll, and told those that a pipe has had.
	stages, told []string
}

func ended(p api.FleetProgress) int { return p.Total - p.Running - p.NotStarted }

func (p *fleetPace) observe(output api.FleetOutput) {
	progress := output.FleetProgress
	p.now, p.stages = progress, stageLines(output)
	if p.since.IsZero() || ended(progress) < p.before {
		p.before, p.since = ended(progress), time.Now()
	}
}

func (p *fleetPace) describe() string {
	line := fmt.Sprintf("%d/%d", ended(p.now), p.now.Total)
	rate := float64(ended(p.now)-p.before) / time.Since(p.since).Seconds()
	if rate == 0 {
		return line
	}
	switch {
	case rate >= 1:
		line += fmt.Sprintf(", %.1f a second", rate)
	case rate >= 1.0/60:
		line += fmt.Sprintf(", %.1f a minute", rate*60)
	default:
		line += fmt.Sprintf(", %.1f an hour", rate*3600)
	}
	if p.now.Running > 0 {
		line += fmt.Sprintf(", about %s left", time.Duration(float64(p.now.Running+p.now.NotStarted)/rate+1)*time.Second)
	}
	return line
}

// bar is the lines to draw at a terminal.
func (p *fleetPace) bar() []string {
	if p.now.Total == 0 {
		return nil
	}
	full := ended(p.now) * barWidth / p.now.Total
	return append([]string{"[" + strings.Repeat("#", full) + strings.Repeat("-", barWidth-full) + "] " + p.describe(), p.now.String()}, p.stages...)
}

// logLine is the line to add in a pipe, or "". A fleet that is over has its counts in the report.
func (p *fleetPace) logLine(over bool) string {
	if over || p.now.Total == 0 || p.now.String() == p.logged || time.Since(p.logAt) < logEvery {
		return ""
	}
	p.logged, p.logAt = p.now.String(), time.Now()
	return p.describe() + ": " + p.logged
}

// shownStages keeps a wide roll within a terminal.
const shownStages = 8

// stageLines says what each node of a roll is at, and what holds it.
func stageLines(output api.FleetOutput) (lines []string) {
	for _, stage := range output.InHand[:min(len(output.InHand), shownStages)] {
		lines = append(lines, stage.Name+": "+cmp.Or(stage.Step, "starting"))
		if wait := stage.Waiting; wait != nil {
			lines = append(lines, stage.Name+": waiting for "+strings.TrimSuffix(wait.For+": "+wait.Seen, ": "))
		}
	}
	if !output.WindowOpens.IsZero() {
		lines = append(lines, "the next node waits for the window, which opens on "+output.WindowOpens.Format(api.WindowTime))
	}
	return lines
}

// newStages are the lines to add in a pipe.
func (p *fleetPace) newStages() []string {
	fresh := slices.DeleteFunc(slices.Clone(p.stages), func(line string) bool { return slices.Contains(p.told, line) })
	p.told = p.stages
	return fresh
}

// fleet writes the counts, and the failures by cause.
func (p *Printer) fleet(output api.FleetOutput) {
	p.line(bold, "%s: %s", text.Count(output.Total, output.Noun()), output.FleetProgress)
	for _, line := range stageLines(output) {
		p.line(plain, "  %s", line)
	}
	for _, group := range output.Failures {
		cause, names := string(group.Error.Type), text.FewOf(group.Machines, group.Count)
		if group.Error.Step != "" {
			cause += " in " + group.Error.Step
		}
		p.write(p.paint(red, fmt.Sprintf("%5d %s:", group.Count, cause)) + " " + p.paint(plain, names) + "\n")
		p.labelled(faint, "      such as:", group.Error.Message)
		if group.Error.Hint != "" {
			p.labelled(cyan, "      hint:", group.Error.Hint)
		}
	}
}
