package run

import (
	"fmt"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Markdown is the report as Markdown, for the Web UI.
func Markdown(report api.Report) string {
	var page strings.Builder
	line := func(label, value string) { fmt.Fprintf(&page, "**%s** %s\n\n", label, text.Markdown(value)) }
	if report.Outcome != "" {
		line("Outcome:", string(report.Outcome))
	}
	if wait := report.Waiting; wait != nil {
		line("Waiting for", wait.For+", since "+wait.Since.Format(time.DateTime)+" UTC")
	}
	if report.Waiting != nil && report.Waiting.Approval {
		line("Next:", `send the update approve with the input "`+report.PlanHash+`"`)
	}
	if failure := report.Error; failure != nil {
		line(string(failure.Type)+":", failure.Message)
		if failure.Hint != "" {
			line("Next:", failure.Hint)
		}
	}
	for _, leftover := range report.Leftovers {
		line("Left:", leftover)
	}
	for _, warning := range report.Warnings {
		line("Warning:", warning)
	}
	if report.StartedBy != "" {
		line("Started by", report.StartedBy)
	}
	if report.ApprovedBy != "" {
		line("Approved by", report.ApprovedBy)
	}
	if report.Connection != "" {
		line("Connection", report.Connection)
	}
	for i, step := range report.Steps {
		note := ""
		if step.Irreversible {
			note = " (irreversible)"
		}
		fmt.Fprintf(&page, "%d. %s%s: **%s**\n", i+1, text.Markdown(step.Summary), note, text.Markdown(string(step.State)))
		// Whoever approves from here must see all that the plan does.
		for _, detail := range step.Details {
			if report.Waiting != nil && report.Waiting.Approval {
				fmt.Fprintf(&page, "    - %s\n", text.Markdown(strings.TrimSpace(detail)))
			}
		}
	}
	return page.String()
}
