// Package api is slipway's public contract: names, inputs, reports and error
// types. With it and the Temporal SDK, any Go program can start and steer a run.
package api

import (
	"strings"
	"unicode"
)

// TaskQueue is the queue that `slipway serve` polls.
const TaskQueue = "slipway"

// LockWorkflow is the type of the child workflow that holds one resource for a run of the first release.
const LockWorkflow = "ResourceLock"

// The updates and the query that every run answers.
const (
	// UpdateApprove takes an Approval and lets a waiting plan go ahead.
	UpdateApprove = "approve"
	// UpdateRetry makes a stuck run try again.
	UpdateRetry = "retry"
	// UpdateAbandon ends a stuck run as it is, or declines a plan that waits for approval.
	UpdateAbandon = "abandon"
	// UpdatePause makes a fleet start no more machines until UpdateProceed. No other run takes it.
	UpdatePause = "pause"
	// UpdateProceed ends a pause, or the hold of a MaintainNode.
	UpdateProceed = "proceed"
	// UpdateResume is answered by `slipway serve` on the embedded engine, which then works on the run.
	UpdateResume = "resume"
	// QueryReport returns the Report so far.
	QueryReport = "report"
)

// RunID is the workflow ID that the command line gives a request, such as
// "enroll-machine/node01". Any other ID works as well: locks do not depend on it.
func RunID(in Input) string { return RunIDOf(in.Workflow(), in.Subject()) }

// RunIDOf is RunID for a workflow and a subject.
func RunIDOf(workflow, subject string) string {
	var id strings.Builder
	for i, r := range workflow {
		if i > 0 && unicode.IsUpper(r) {
			id.WriteByte('-')
		}
		id.WriteRune(unicode.ToLower(r))
	}
	return id.String() + "/" + subject
}
