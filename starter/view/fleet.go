package view

import (
	"encoding/json"
	"fmt"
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
}

func ended(p api.FleetProgress) int { return p.Total - p.Running - p.NotStarted }

func (p *fleetPace) observe(progress api.FleetProgress) {
	p.now = progress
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
	return []string{"[" + strings.Repeat("#", full) + strings.Repeat("-", barWidth-full) + "] " + p.describe(), p.now.String()}
}

// logLine is the line to add in a pipe, or "". A fleet that is over has its counts in the report.
func (p *fleetPace) logLine(over bool) string {
	if over || p.now.Total == 0 || p.now.String() == p.logged || time.Since(p.logAt) < logEvery {
		return ""
	}
	p.logged, p.logAt = p.now.String(), time.Now()
	return p.describe() + ": " + p.logged
}

// fleet writes the counts, and the failures by cause.
func (p *Printer) fleet(output api.FleetOutput) {
	p.line(bold, "%s: %s", text.Count(output.Total, "machine"), output.FleetProgress)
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
