package api

import (
	"encoding/json"
	"time"
)

// Order is the argument of every update but UpdateApprove. It may be left out.
type Order struct {
	// By names whoever gives the order.
	By string `json:"by,omitempty"`
	// NotAfter is when the caller stops waiting. A run turns down an order that reaches it later.
	NotAfter time.Time `json:"not_after,omitzero"`
}

// UnmarshalJSON takes anything but an object for no argument, such as the empty text of a form.
func (o *Order) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return nil
	}
	type plain Order
	return json.Unmarshal(data, (*plain)(o))
}

// Approval is the argument of UpdateApprove. The bare hash is accepted too.
type Approval struct {
	PlanHash string `json:"plan_hash"`
	// By and NotAfter are as in an Order.
	By       string    `json:"by,omitempty"`
	NotAfter time.Time `json:"not_after,omitzero"`
}

// UnmarshalJSON reads an object or a bare hash.
func (a *Approval) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &a.PlanHash) == nil {
		return nil
	}
	type plain Approval
	return json.Unmarshal(data, (*plain)(a))
}

// OrderLife is how long an order may take to reach its run.
const OrderLife = 20 * time.Second

// OrderCancel names a cancellation, the one order that is no update.
const OrderCancel = "cancel"

// OrderGiven records an order that a run took.
type OrderGiven struct {
	// Order is the update's name, or OrderCancel.
	Order string    `json:"order"`
	By    string    `json:"by"`
	At    time.Time `json:"at"`
	// Cause is what the run was stuck on, if it was.
	Cause string `json:"cause,omitempty"`
}

// ApprovalPolicy says which runs a worker holds for approval, whatever their input says.
type ApprovalPolicy string

// The policies, from the laxest.
const (
	ApproveNever        ApprovalPolicy = "never"
	ApproveIrreversible ApprovalPolicy = "irreversible"
	ApproveAlways       ApprovalPolicy = "always"
)

// Values implements Enum.
func (ApprovalPolicy) Values() []string {
	return []string{string(ApproveNever), string(ApproveIrreversible), string(ApproveAlways)}
}
