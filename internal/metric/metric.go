// Package metric names what workflows and activities measure, for the worker that exports it.
package metric

// The metrics.
const (
	RunsEnded     = "slipway_runs_ended_total"
	StepDuration  = "slipway_step_duration_seconds"
	BackendErrors = "slipway_backend_errors_total"
	TaskFailures  = "slipway_workflow_task_failures_total"
)

// Their labels. None holds a user's text, since anyone who reaches the port can read them.
const (
	Workflow = "workflow"
	Outcome  = "outcome"
	Step     = "step"
	State    = "state"
	System   = "system"
	Type     = "type"
)
