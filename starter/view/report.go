package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

func (p *Printer) plan(report api.Report, states bool) {
	p.line(bold, "Plan %s for %s:", report.PlanHash, report.ID)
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

// Status writes a whole report.
func (p *Printer) Status(report api.Report, trouble string) {
	if report.StartedBy != "" {
		p.labelled(faint, "started by:", report.StartedBy)
	}
	if report.ApprovedBy != "" {
		p.labelled(faint, "approved by:", report.ApprovedBy)
	}
	if len(report.Steps) > 0 {
		p.plan(report, true)
	}
	for _, warning := range report.Warnings {
		p.Warning(warning)
	}
	if report.Outcome != "" || report.Error != nil && report.Error.Type == api.RunTerminated {
		p.Ending(report)
		return
	}
	if fleet, ok := fleetOutput(report); ok {
		p.fleet(fleet)
	}
	if report.Waiting != nil {
		p.line(plain, "%s", describeWait(report.Waiting))
	}
	if trouble != "" {
		p.labelled(yellow, "retrying:", trouble)
	}
	p.line(bold, "%s: open", report.ID)
	if report.Waiting != nil && report.Waiting.Proceed {
		p.labelled(cyan, "hint:", "it is paused; go on with `slipway proceed "+text.Shell(report.ID)+"`")
		return
	}
	p.labelled(cyan, "hint:", "if nothing is working on it, carry on with `slipway resume "+text.Shell(report.ID)+"`")
}

// Ending writes how a run ended.
func (p *Printer) Ending(report api.Report) {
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
	if report.Error != nil {
		p.Failure(report.Error)
	}
	for _, leftover := range report.Leftovers {
		p.labelled(yellow, "left:", leftover)
	}
	p.Outcome(report)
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
		meaning = "the machines that ended well stand; the others are undone or untouched"
	} else if isFleet && report.Outcome == api.Planned {
		meaning = text.Count(fleet.Counts[api.Planned], "machine") + " to change; nothing was changed"
	}
	line := p.paint(bold, report.ID+": ") + p.paint(tone, string(report.Outcome))
	if meaning != "" {
		line += p.paint(plain, " ("+meaning+")")
	}
	p.write(line + "\n")
}
