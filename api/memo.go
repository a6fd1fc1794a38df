package api

import "encoding/json"

// Pins ties a run to its systems. Each key is made by PinKey, and each value
// is the endpoint or cluster identity that the connection must lead to.
type Pins map[string]string

// PinKey names one system of one connection, such as "maas/default".
func PinKey(system, connection string) string { return system + "/" + connection }

// Memo is what a run mirrors in its Temporal memo, a key for each field, so
// that it can be read without a worker.
type Memo struct {
	Outcome   Outcome  `json:"outcome"`
	Waiting   *Wait    `json:"waiting"`
	Leftovers []string `json:"leftovers"`
	Warnings  []string `json:"warnings"`
	Error     *Error   `json:"error"`
	PlanHash  string   `json:"plan_hash"`
	// Plan and States are apart so that a step's progress does not copy the plan into history again.
	Plan   []Step      `json:"plan"`
	States []StepState `json:"states"`
	// Output is mirrored only while the run is stuck or waits for approval; a closed run has it in its result.
	Output json.RawMessage `json:"output"`
	Pins   Pins            `json:"pins"`
	People
	Orders []OrderGiven `json:"orders,omitempty"`
	Where
}

// Memo keys that a starter may set.
const (
	// MemoPins holds Pins. Without it the run takes the pins of the worker that begins it.
	MemoPins = "pins"
	// MemoRequest holds a keyed digest of the request, by which a repeated command finds its run.
	MemoRequest = "request"
	// MemoStartedBy holds the name of whoever starts the run.
	MemoStartedBy = "started_by"
)

// Report rebuilds the report of an open run.
func (m Memo) Report(workflow, id string) Report {
	report := NewReport(workflow, id)
	report.Outcome, report.Waiting, report.Error, report.PlanHash = m.Outcome, m.Waiting, m.Error, m.PlanHash
	report.People, report.Orders, report.Where = m.People, m.Orders, m.Where
	report.Warnings = append(report.Warnings, m.Warnings...)
	report.Leftovers = append(report.Leftovers, m.Leftovers...)
	for i, step := range m.Plan {
		if i < len(m.States) {
			step.State = m.States[i]
		}
		report.Steps = append(report.Steps, step)
	}
	if len(m.Output) > 0 && string(m.Output) != "null" {
		report.Output = m.Output
	}
	return report
}
