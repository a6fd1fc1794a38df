package view

import (
	"fmt"
	"time"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/text"
)

const nothingWorks = "nothing is working on it"

// Worker says whether a run can move.
type Worker struct {
	// Attended is true while anything is working on an open run.
	Attended      bool   `json:"attended"`
	ReplayFailure string `json:"replay_failure,omitempty"`
}

func workerOf(s client.Status) Worker { return Worker{s.Attended, s.ReplayFailure} }

// Status is what `slipway status --json` prints.
type Status struct {
	api.Report
	Worker
}

// StatusOf adds what is known of an examined run's worker to its report.
func StatusOf(s client.Status) Status { return Status{s.Report, workerOf(s)} }

// Status writes an examined run: its state, the cause and the next command first.
func (p *Printer) Status(s client.Status) {
	if s.Open && s.Outcome == "" {
		p.open(s)
	} else {
		p.Outcome(s.Report)
		p.cause(s.Report)
		p.replayFailure(s)
	}
	p.write("\n")
	if s.StartedBy != "" {
		p.labelled(faint, "started by:", s.StartedBy)
	}
	if s.ApprovedBy != "" {
		p.labelled(faint, "approved by:", s.ApprovedBy)
	}
	for _, order := range s.Orders {
		if order.Order != api.UpdateApprove {
			p.labelled(faint, order.Order+" by:", order.By+", "+order.At.Local().Format(time.DateTime))
		}
	}
	if len(s.Steps) > 0 {
		p.plan(s.Report, true)
	}
	for _, warning := range s.Warnings {
		p.Warning(warning)
	}
	if _, isFleet := fleetOutput(s.Report); isFleet || s.Outcome != "" {
		p.result(s.Report)
	}
}

// open writes what an open run waits for, and what moves it on.
func (p *Printer) open(s client.Status) {
	if s.Stalled() {
		p.line(bold, "%s: open, but %s", s.ID, nothingWorks)
	} else {
		p.line(bold, "%s: open", s.ID)
	}
	if s.Waiting != nil {
		p.line(plain, "%s", describeWait(s.Waiting))
	}
	if s.Trouble != "" {
		p.labelled(yellow, "retrying:", s.Trouble)
	}
	var next string
	switch id := text.Shell(s.ID); {
	case s.ReplayFailure != "":
		p.replayFailure(s)
	case s.AwaitsApproval():
		next = fmt.Sprintf("read the plan below, then `slipway approve %s --plan %s`, or decline with `slipway abandon %[1]s`", id, s.PlanHash)
	case s.AwaitsPerson():
		next = fmt.Sprintf("go on with `slipway proceed %s`", id)
	case s.Stalled() && s.Queue == api.TaskQueue:
		next = fmt.Sprintf("start `slipway serve`, which carries on with it; to undo it instead, first `slipway cancel %s`", id)
	case s.Stalled():
		next = fmt.Sprintf("carry on with `slipway resume %s`, or undo it with `slipway cancel %[1]s`", id)
	}
	if next != "" {
		p.labelled(cyan, "next:", next)
	}
}

func (p *Printer) replayFailure(s client.Status) {
	if s.ReplayFailure != "" {
		p.labelled(red, "error:", "it fails to replay, so it can neither go on nor be undone: "+s.ReplayFailure)
		p.labelled(cyan, "next:", "with the release of slipway that began it, run `slipway resume "+text.Shell(s.ID)+"`")
	}
}
