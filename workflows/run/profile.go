package run

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
)

// Profile is what a workflow that starts runs by the hundred hands to each of them, in the memo under MemoProfile.
// It is zero in a run that stands alone.
type Profile struct {
	// Supervisor is the ID of that workflow, which hears when the run is stuck.
	Supervisor string `json:"window,omitempty"`
	// Held are the IDs of the locks that were taken in the run's name before it began.
	Held []string `json:"held,omitempty"`
	// Approved, if set, is the only plan that the run may carry out.
	Approved *runs.Approved `json:"approved,omitempty"`
}

// MemoProfile is the memo key of a Profile.
const MemoProfile = "profile"

// profileOf believes only a run's parent: anyone can write a memo.
func profileOf(info *workflow.Info) (profile Profile) {
	fields := info.Memo.GetFields()
	if info.ParentWorkflowExecution == nil || fields[api.MemoFleet] == nil {
		return Profile{}
	}
	_ = json.Unmarshal(fields[MemoProfile].GetData(), &profile) // a supervisor of the first edition gives none
	profile.Supervisor = info.ParentWorkflowExecution.ID
	return profile
}

// supervised is true for a run that is one of hundreds, and so spares Temporal every write that it safely can.
func (p Profile) supervised() bool { return p.Supervisor != "" }

// StuckSignal carries a StuckNotice from a run to its supervisor.
const StuckSignal = "stuck"

// StuckNotice is the argument of StuckSignal.
type StuckNotice struct {
	ID string `json:"id"`
	runs.Ending
}

// tellStuck does not wait for the answer: the supervisor may have ended, and looks for itself when it starts again.
func (r *Run) tellStuck() {
	if r.setup.supervised() {
		notice := StuckNotice{ID: r.setup.Owner.ID, Ending: runs.EndingOf(r.report())}
		workflow.SignalExternalWorkflow(r.detached().ctx, r.setup.Supervisor, "", StuckSignal, notice)
	}
}
