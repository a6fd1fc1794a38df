package api

import (
	"encoding/json"
	"time"
)

// Outcome is how a run ended. It is empty while the run is under way.
type Outcome string

// The outcomes of a run.
const (
	// Done means that the run changed what was asked.
	Done Outcome = "done"
	// Unchanged means that everything was already so.
	Unchanged Outcome = "unchanged"
	// Planned is the end of a dry run.
	Planned Outcome = "planned"
	// Invalid means bad input or settings; nothing was touched.
	Invalid Outcome = "invalid"
	// Refused means that a guard said no or a system could not be read; nothing was touched.
	Refused Outcome = "refused"
	// RolledBack means that the run failed or was cancelled, and nothing of it stands.
	RolledBack Outcome = "rolled_back"
	// Partial means that some nodes, volumes or machines are finished, and the others undone or not begun.
	Partial Outcome = "partial"
	// Stuck means that the run is open, holds its locks and waits for retry or abandon.
	Stuck Outcome = "stuck"
	// Abandoned means that a stuck run was ended with its leftovers in place.
	Abandoned Outcome = "abandoned"
	// Busy means that another run holds the resource.
	Busy Outcome = "busy"
)

// The exit codes of the command line.
const (
	ExitOK         = 0
	ExitNoOutcome  = 1
	ExitInvalid    = 2
	ExitRefused    = 3
	ExitRolledBack = 4
	ExitStuck      = 5
	ExitBusy       = 6
	// ExitDrift is for a dry run under --check that found changes to make.
	ExitDrift = 7
)

// ExitCode is the command line's exit code for the outcome.
func (o Outcome) ExitCode() int {
	switch o {
	case Done, Unchanged, Planned:
		return ExitOK
	case Invalid:
		return ExitInvalid
	case Refused:
		return ExitRefused
	case RolledBack, Partial:
		return ExitRolledBack
	case Stuck, Abandoned:
		return ExitStuck
	case Busy:
		return ExitBusy
	default:
		return ExitNoOutcome
	}
}

// StepState is how far a step has come.
type StepState string

// The states of a step.
const (
	StepPlanned    StepState = "planned"
	StepRunning    StepState = "running"
	StepDone       StepState = "done"
	StepFailed     StepState = "failed"
	StepUndoing    StepState = "undoing"
	StepUndone     StepState = "undone"
	StepUndoFailed StepState = "undo_failed"
	// StepSkipped is a step that the run ended without reaching.
	StepSkipped StepState = "skipped"
)

// Step is one step of a plan.
type Step struct {
	Name         string    `json:"name"`
	Summary      string    `json:"summary"`
	State        StepState `json:"state"`
	Irreversible bool      `json:"irreversible"`
	// Details spell out the change, a line each.
	Details []string `json:"details,omitempty"`
}

// Wait is what an open run is waiting for.
type Wait struct {
	For   string    `json:"for"`
	Since time.Time `json:"since"`
	// Approval is true when the run needs an UpdateApprove to go on.
	Approval bool `json:"approval,omitempty"`
	// Policy is true when the worker's config asks for that approval, so that --yes cannot give it.
	Policy bool `json:"policy,omitempty"`
	// Proceed is true when it needs an UpdateProceed.
	Proceed bool `json:"proceed,omitempty"`
	// Seen is the latest sighting. It comes from the waiting activity's
	// heartbeat, so the command line shows it and the report query does not.
	Seen string `json:"seen,omitempty"`
}

// ReportOf is a run's result, the detail of its failure and the answer to
// QueryReport. Output is the workflow's own output type.
type ReportOf[Output any] struct {
	Workflow string  `json:"workflow"`
	ID       string  `json:"id"`
	Outcome  Outcome `json:"outcome,omitempty"`
	PlanHash string  `json:"plan_hash,omitempty"`
	Steps    []Step  `json:"steps"`
	Waiting  *Wait   `json:"waiting,omitempty"`
	Error    *Error  `json:"error,omitempty"`
	// Warnings include what no undo restores.
	Warnings []string `json:"warnings"`
	// Leftovers says what remains of a stuck or abandoned run.
	Leftovers []string `json:"leftovers"`
	Output    Output   `json:"output"`
	People
	// Orders are the latest that the run has taken, oldest first.
	Orders []OrderGiven `json:"orders,omitempty"`
	Where
}

// Where says what a run works on.
type Where struct {
	Connection string `json:"connection,omitempty"`
	// Systems has an address or a cluster's name under each PinKey.
	Systems map[string]string `json:"systems,omitempty"`
}

// Report is the report of any workflow.
type Report = ReportOf[json.RawMessage]

// NewReport returns a report whose lists and output are empty, not null.
func NewReport(workflow, id string) Report {
	return Report{
		Workflow: workflow, ID: id,
		Steps: []Step{}, Warnings: []string{}, Leftovers: []string{}, Output: json.RawMessage("{}"),
	}
}
