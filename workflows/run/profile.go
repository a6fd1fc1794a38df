package run

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/api"
)

// Profile is what a workflow that starts runs by the hundred hands to each of them, in the memo under MemoProfile.
// It is zero in a run that stands alone.
type Profile struct {
	// Supervisor is the ID of that workflow, which hears when the run is stuck.
	Supervisor string `json:"window,omitempty"`
	// Held are the IDs of the locks that were taken in the run's name before it began.
	Held []string `json:"held,omitempty"`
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

// sparing is true for a run that is one of hundreds, and so spares Temporal every write that it safely can.
func (p Profile) sparing() bool { return p.Supervisor != "" }
