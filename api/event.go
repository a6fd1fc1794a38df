package api

import "time"

// EventKind says why the webhook is called.
type EventKind string

// The kinds of Event.
const (
	EventStuck    EventKind = "stuck"
	EventApproval EventKind = "waiting_for_approval"
	EventEnded    EventKind = "ended"
)

// SignatureHeader holds "sha256=" and the hex HMAC-SHA256 of the body, if the webhook has a secret.
const SignatureHeader = "X-Slipway-Signature"

// Event is the body that the webhook gets.
type Event struct {
	Event EventKind `json:"event"`
	// Delivery is the same each time that one event is sent.
	Delivery string    `json:"delivery"`
	Time     time.Time `json:"time"`
	// Text is one line for a chat room.
	Text      string   `json:"text"`
	Workflow  string   `json:"workflow"`
	ID        string   `json:"id"`
	Outcome   Outcome  `json:"outcome,omitempty"`
	PlanHash  string   `json:"plan_hash,omitempty"`
	Error     *Error   `json:"error,omitempty"`
	Leftovers []string `json:"leftovers,omitempty"`
	People
}

// People says who is behind a run, in their own words: it is a record, not a proof.
type People struct {
	StartedBy string `json:"started_by,omitempty"`
	// ApprovedBy is whoever gave the latest approval. It is empty for a run that needed none.
	ApprovedBy string `json:"approved_by,omitempty"`
}

// ItsFleet stands for whoever gave an order to a machine's whole fleet. The fleet's report names them.
const ItsFleet = "(its fleet)"

// Unnamed stands for someone who gave an order without saying who they are.
const Unnamed = "(unnamed)"
