package api

import (
	"cmp"
	"fmt"
	"strings"
)

// Input is the argument of a workflow.
type Input interface {
	// Workflow is the workflow type that takes this input.
	Workflow() string
	// Subject names what the run is about, for its ID.
	Subject() string
	// Common returns the fields that every input has.
	Common() *Options
	// Validate lists what is wrong with the input, without asking any system.
	Validate() Problems
}

// DefaultConnection names the connection that environment variables define.
const DefaultConnection = "default"

// Options are the fields that every input has.
type Options struct {
	DryRun          bool     `json:"dry_run,omitempty" jsonschema:"Plan only: change nothing and take no lock."`
	RequireApproval bool     `json:"require_approval,omitempty" jsonschema:"Wait for an approval of the plan before acting."`
	ExpectPlan      string   `json:"expect_plan,omitempty" jsonschema:"Run only the plan with this hash, from a dry run."`
	Timeout         Duration `json:"timeout,omitempty" nonzero:"give the longest wait that is right, such as 24h" jsonschema:"Stop waiting this long after the first step began, such as 45m."`
	WaitForLock     LockWait `json:"wait_for_lock,omitempty" jsonschema:"Wait this long for another run to free the resource, such as 10m."`
	Connection      string   `json:"connection,omitempty" jsonschema:"A connection named in the config file."`
}

// Common returns o.
func (o *Options) Common() *Options { return o }

// ConnectionName is Connection, or DefaultConnection when that is empty.
func (o *Options) ConnectionName() string {
	if o.Connection == "" {
		return DefaultConnection
	}
	return o.Connection
}

// Under completes a row's options with those of its fleet.
func (o *Options) Under(fleet Options) {
	o.DryRun, o.Connection = fleet.DryRun, fleet.Connection
	o.Timeout, o.WaitForLock = cmp.Or(o.Timeout, fleet.Timeout), cmp.Or(o.WaitForLock, fleet.WaitForLock)
}

// Problem is one thing wrong with an input.
type Problem struct {
	// Field is a path such as "layout.disks[0].match".
	Field string `json:"field"`
	// Message says what is wrong and how to fix it.
	Message string `json:"message"`
	// Source is where the field was written, such as "node.yaml:4", when that is known.
	Source string `json:"source,omitempty"`
}

func (p Problem) String() string {
	text := p.Message
	if p.Field != "" {
		text = p.Field + ": " + text
	}
	if p.Source != "" {
		text = p.Source + ": " + text
	}
	return text
}

// Problems is everything that is wrong with an input.
type Problems []Problem

// Addf adds a problem with a field.
func (p *Problems) Addf(field, format string, args ...any) {
	*p = append(*p, Problem{Field: field, Message: fmt.Sprintf(format, args...)})
}

// First keeps n of the problems, and counts the others in one more.
func (p Problems) First(n int) Problems {
	if len(p) <= n {
		return p
	}
	first := p[:n:n]
	first.Addf("", "and more problems: %d in all", len(p))
	return first
}

// Err returns an InvalidInput error with a line for each problem, or nil.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.String()
	}
	return &Error{Type: InvalidInput, Message: strings.Join(lines, "\n")}
}

// Enum is a string type with a fixed set of values. Inputs may spell them in any case.
type Enum interface {
	Values() []string
}

// Shorthand is an object that may also be written as one plain value.
type Shorthand interface {
	SetShorthand(text string) error
}
