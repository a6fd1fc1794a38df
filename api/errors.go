package api

import (
	"errors"
	"fmt"
)

// ErrorType is the stable name of a kind of failure. Branch on it, not on the message.
type ErrorType string

// Error types that any workflow can report.
const (
	// InvalidInput means that the input is malformed.
	InvalidInput ErrorType = "InvalidInput"
	// InvalidSettings means that a connection, key or other setting is missing or malformed.
	InvalidSettings ErrorType = "InvalidSettings"
	// SecretUnavailable means that the worker cannot find or unseal a secret.
	SecretUnavailable ErrorType = "SecretUnavailable"
	// ResourceBusy means that another run holds a lock.
	ResourceBusy ErrorType = "ResourceBusy"
	// NotApproved means that the plan was declined, or nobody approved it in time.
	NotApproved ErrorType = "NotApproved"
	// PlanChanged means that the plan is not the one in expect_plan, or the one that was approved.
	PlanChanged ErrorType = "PlanChanged"
	// ConnectionMismatch means that the worker's connection leads to another system than the run's.
	ConnectionMismatch ErrorType = "ConnectionMismatch"
	// SystemUnavailable means that a system kept failing to answer.
	SystemUnavailable ErrorType = "SystemUnavailable"
	// PermissionDenied means that a system rejects the credential, or it lacks a right.
	PermissionDenied ErrorType = "PermissionDenied"
	// NotFound means that something named in the input does not exist.
	NotFound ErrorType = "NotFound"
	// RequestRejected means that a system turned a request down; the message has its words.
	RequestRejected ErrorType = "RequestRejected"
	// ChangedMeanwhile means that someone else changed the resource during the run.
	ChangedMeanwhile ErrorType = "ChangedMeanwhile"
	// TimedOut means that a wait outlasted the timeout.
	TimedOut ErrorType = "TimedOut"
	// Cancelled means that the run was cancelled.
	Cancelled ErrorType = "Cancelled"
	// RunWasReset means that the workflow was reset in Temporal, so its record of what it did is incomplete.
	RunWasReset ErrorType = "RunWasReset"
	// RunTerminated means that the workflow was ended from outside, with no undo.
	RunTerminated ErrorType = "RunTerminated"
	// Internal means that slipway itself is at fault.
	Internal ErrorType = "Internal"
)

// Error is why a run did not finish, written for the person on call.
type Error struct {
	Type    ErrorType `json:"type"`
	Message string    `json:"message"`
	// Hint says what to do next.
	Hint string `json:"hint,omitempty"`
	// Step names the step that failed, if one did.
	Step string `json:"step,omitempty"`
}

// Errorf makes an Error.
func Errorf(kind ErrorType, format string, args ...any) *Error {
	return &Error{Type: kind, Message: fmt.Sprintf(format, args...)}
}

// WithHint returns a copy of e with the hint set.
func (e *Error) WithHint(format string, args ...any) *Error {
	hinted := *e
	hinted.Hint = fmt.Sprintf(format, args...)
	return &hinted
}

func (e *Error) Error() string { return e.Message }

// AsError returns the Error in err's chain, or err's text as an Internal one.
// It returns nil for nil.
func AsError(err error) *Error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return &Error{Type: Internal, Message: err.Error()}
}

// IsType reports whether err is an Error of that type.
func IsType(err error, kind ErrorType) bool {
	return err != nil && AsError(err).Type == kind
}

// Outcome is how a run ends that meets this error before it has touched anything.
func (e *Error) Outcome() Outcome {
	switch e.Type {
	case InvalidInput, InvalidSettings, SecretUnavailable:
		return Invalid
	case ResourceBusy:
		return Busy
	case Cancelled:
		return RolledBack
	default:
		return Refused
	}
}
