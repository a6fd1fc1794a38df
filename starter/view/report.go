package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

func (p *Printer) plan(report api.Report, states bool) {
	p.line(bold, "Plan %s for %s:", report.PlanHash, report.ID)
	for _, line := range describeWhere(report.Where) {
		p.line(faint, "  %s", line)
	}
	for i, step := range report.Steps {
		line := p.paint(plain, fmt.Sprintf("%3d. %s", i+1, step.Summary))
		if step.Irreversible {
			line += " " + p.paint(red, "(irreversible)")
		}
		if states {
			line += " " + p.paint(appearanceOf(step.State).style, "["+string(step.State)+"]")
		}
		p.write(line + "\n")
		for _, detail := range step.Details {
			p.line(diffStyle(detail), "       %s", detail)
		}
	}
}

// describeWhere has a line for each connection, with its systems.
func describeWhere(where api.Where) (lines []string) {
	systems := map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(where.Systems)) {
		system, connection, _ := strings.Cut(key, "/")
		systems[connection] = append(systems[connection], system+" "+where.Systems[key])
	}
	for _, connection := range slices.Sorted(maps.Keys(systems)) {
		lines = append(lines, "on connection "+connection+": "+strings.Join(systems[connection], ", "))
	}
	return lines
}

func diffStyle(detail string) ansi.Style {
	switch detail = strings.TrimLeft(detail, " "); {
	case strings.HasPrefix(detail, "+ "):
		return green
	case strings.HasPrefix(detail, "- "):
		return red
	case strings.HasPrefix(detail, "~ "):
		return yellow
	default:
		return faint
	}
}

type appearance struct {
	sign  string
	style ansi.Style
}

func appearanceOf(state api.StepState) appearance {
	switch state {
	case api.StepRunning, api.StepUndoing:
		return appearance{"▸", cyan}
	case api.StepDone:
		return appearance{"✓", green}
	case api.StepFailed, api.StepUndoFailed:
		return appearance{"✗", red}
	case api.StepUndone:
		return appearance{"↩", yellow}
	default:
		return appearance{"·", faint}
	}
}

func describeWait(wait *api.Wait) string {
	line := fmt.Sprintf("waiting for %s (%s)", wait.For, max(time.Since(wait.Since), 0).Round(time.Second))
	if wait.Seen != "" {
		line += ": " + wait.Seen
	}
	return line
}

// Ending writes how a run ended.
func (p *Printer) Ending(report api.Report) {
	p.result(report)
	p.cause(report)
	p.Outcome(report)
}

// result writes a run's output, or a fleet's counts.
func (p *Printer) result(report api.Report) {
	fleet, isFleet := fleetOutput(report)
	switch {
	case isFleet:
		p.fleet(fleet)
	case report.Outcome == api.Refused || report.Outcome == api.Busy || report.Outcome == api.Invalid:
		// The output of a run that never began would only push its error down.
	case report.Outcome == api.Planned:
		p.output(report.Output, "changes") // the plan has shown them
	default:
		p.output(report.Output)
	}
}

// cause writes what went wrong, and what is left.
func (p *Printer) cause(report api.Report) {
	if report.Error != nil {
		p.Failure(report.Error)
	}
	for _, leftover := range report.Leftovers {
		p.labelled(yellow, "left:", leftover)
	}
}

// Outcome writes the last line of a run: its outcome, and what that means.
func (p *Printer) Outcome(report api.Report) {
	fleet, isFleet := fleetOutput(report)
	tone, meaning := red, "ended from outside"
	switch report.Outcome {
	case api.Done:
		tone, meaning = green, ""
	case api.Unchanged:
		tone, meaning = green, "it was already so"
	case api.Planned:
		tone, meaning = green, text.Count(len(report.Steps), "step")+" to take; nothing was changed"
	case api.Invalid, api.Refused, api.Busy:
		meaning = "nothing was changed"
	case api.RolledBack, api.Partial:
		tone, meaning = yellow, "this run's work is undone"
		// The steps decide, since the first release stored rolled_back for a partial run too.
		if slices.ContainsFunc(report.Steps, func(s api.Step) bool { return s.Irreversible && s.State == api.StepDone }) {
			meaning = "its irreversible steps that are done stand; the rest is undone or was not begun"
		}
	case api.Stuck:
		meaning = fmt.Sprintf("fix the cause and `slipway retry %s`, or give up with `slipway abandon %[1]s`", text.Shell(report.ID))
	case api.Abandoned:
		meaning = "a new run can carry on from what is left"
	}
	if isFleet && (report.Outcome == api.Partial || report.Outcome == api.RolledBack && fleet.Counts[api.Done] > 0) {
		meaning = "the " + fleet.Noun() + "s that ended well stand; the others are undone or untouched"
	} else if isFleet && report.Outcome == api.Planned {
		meaning = text.Count(fleet.Counts[api.Planned], fleet.Noun()) + " to change; nothing was changed"
	}
	if fleet.LeftAlone > 0 && (report.Outcome == api.Done || report.Outcome == api.Unchanged) {
		tone, meaning = yellow, text.Count(fleet.LeftAlone, fleet.Noun())+" left alone, as done by an unfinished fleet; --again includes them"
	}
	line := p.paint(bold, report.ID+": ") + p.paint(tone, string(report.Outcome))
	if meaning != "" {
		line += p.paint(plain, " ("+meaning+")")
	}
	p.write(line + "\n")
}
