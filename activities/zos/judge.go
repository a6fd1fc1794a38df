package zos

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

// Judgement is what the node's log says of an update so far.
type Judgement struct {
	Workloads []api.WorkloadVerdict `json:"workloads"`
	// Pending says what the node still owes. It is empty once the job is accounted for.
	Pending string `json:"pending,omitempty"`
	// Dropped is the node's message if the job failed its contract check.
	Dropped string `json:"dropped,omitempty"`
	// MayBeQueued is true if the dropped job may have been the one before, with this update's still to come.
	MayBeQueued bool `json:"may_be_queued,omitempty"`
}

// judge allows for a job that was still queued ahead of this update's: a failed check may then be that job's.
func (p Plan) judge(entries []workload) Judgement {
	j := judge(p.Predictions, p.Version, entries)
	if p.Overlaps && j.Dropped != "" {
		own := judge(p.Predictions, p.Version, slices.DeleteFunc(slices.Clone(entries), func(e workload) bool {
			return dropsJob(e, p.Predictions, p.Version)
		}))
		j.Workloads, j.MayBeQueued = own.Workloads, own.Pending != ""
	}
	return j
}

// dropsJob reports whether an entry is news of a failed contract check. A no-op copies an old error forward, message and all.
func dropsJob(e workload, predictions []Prediction, version uint32) bool {
	copied := e.Version == version && slices.ContainsFunc(predictions, func(p Prediction) bool {
		return p.Name == e.Name && p.Operation == OpNoAction && p.InError
	})
	return e.failedContractCheck() && !copied
}

// judge reads only the entries that were written after the update was prepared.
// Of several for one workload the last counts, and those at other versions are somebody else's news.
func judge(predictions []Prediction, version uint32, entries []workload) Judgement {
	var j Judgement
	if i := slices.IndexFunc(entries, func(e workload) bool { return dropsJob(e, predictions, version) }); i >= 0 {
		j.Dropped = entries[i].Result.Message
	}
	var owed []string
	for _, p := range predictions {
		verdict := judgeOne(p, version, entries)
		if j.Dropped != "" && p.Operation != OpNone && verdict.Evidence != api.Confirmed {
			verdict.Verdict, verdict.Evidence, verdict.Detail = api.VerdictFailed, api.Confirmed, j.Dropped
		}
		if verdict.Verdict == api.VerdictUnknown {
			owed = append(owed, p.Name)
		}
		if !p.TraceOnly {
			j.Workloads = append(j.Workloads, verdict)
		}
	}
	if len(owed) > 0 {
		j.Pending = "no final entry yet for " + strings.Join(owed, ", ") + explainSilence(version, entries)
	}
	return j
}

// explainSilence adds what other entries suggest about a job that says nothing.
func explainSilence(version uint32, entries []workload) string {
	switch {
	case slices.ContainsFunc(entries, func(e workload) bool { return e.Version == version || e.removedByUpdate() }):
		return "; the job has started"
	case len(entries) > 0 && entries[len(entries)-1].Result.State == statePaused:
		return "; the workloads are paused, because the contract is unpaid"
	case slices.ContainsFunc(entries, func(e workload) bool { return e.Result.State == stateOK }):
		return "; its workloads were started again, so the node may have rebooted and lost the job"
	default:
		return "; the job may be queued behind other tenants' work"
	}
}

func judgeOne(p Prediction, version uint32, entries []workload) api.WorkloadVerdict {
	verdict := p.Predicted()
	if p.Operation == OpNone {
		return verdict
	}
	var last *workload
	for i, e := range entries {
		// A removal, and its failure, are logged at the old version.
		removal := p.Operation == OpRemove && (e.Result.State == stateDeleted || e.Result.State == stateError)
		if e.Name == p.Name && !dropsJob(e, []Prediction{p}, version) && (removal || e.Version == version) {
			last = &entries[i]
		}
	}
	// An entry for a workload that the node takes later shows that it is past this one.
	later := slices.IndexFunc(entries, func(e workload) bool { return e.Version == version && takenAfter(e, p) })
	conclude := func(v api.Verdict, evidence api.Grounds, detail string) api.WorkloadVerdict {
		return api.WorkloadVerdict{Name: p.Name, Verdict: v, Evidence: evidence, Detail: detail}
	}
	switch {
	case last == nil && later >= 0 && p.Operation == OpNoAction:
		return conclude(api.VerdictNoOp, api.Witnessed, fmt.Sprintf("the node went on to %s without an entry for it", entries[later].Name))
	case last == nil && later >= 0:
		return conclude(api.VerdictFailed, api.Witnessed, fmt.Sprintf("the node dropped it: it went on to %s without an entry for it", entries[later].Name))
	case last == nil && !p.Logs:
		return verdict
	case last == nil, last.Result.State == stateInit:
		return conclude(api.VerdictUnknown, api.NoEvidence, "")
	case last.Result.State == stateUnchanged:
		return conclude(api.VerdictRefused, api.Confirmed, last.Result.Message)
	case last.Result.State == stateDeleted && p.Operation != OpRemove, last.Result.State == stateError && (p.Operation != OpNoAction || !p.InError):
		return conclude(api.VerdictFailed, api.Confirmed, last.Result.Message)
	default:
		return conclude(verdict.Verdict, api.Confirmed, cmp.Or(last.Result.Message, p.Note))
	}
}

// typeOrder is the order in which a node adds and updates. The types after these come in an order that changes with each start.
var typeOrder = []string{"zmount", "volume", "qsfs", "network", "ipv4", "ip", "zmachine", "zlogs"}

// takenAfter reports whether the node surely comes to an entry's workload after the predicted one.
func takenAfter(e workload, p Prediction) bool {
	mine, other := slices.Index(typeOrder, p.Type), slices.Index(typeOrder, e.Type)
	switch {
	case p.Operation == OpRemove:
		return true
	case e.Type == p.Type:
		return e.Name > p.Name // the request is sorted by name
	default:
		return mine >= 0 && (other < 0 || other > mine)
	}
}

// lastJobPassed reports whether the log shows that the job of the stored version is past its contract
// check. Until it is, moving the hash makes the node drop it and put every workload in error.
func lastJobPassed(current deployment, log []workload) bool {
	if slices.ContainsFunc(current.Workloads, func(w workload) bool { return w.Result.State == stateInit }) {
		return false
	}
	// newest is the latest job that wrote at its own version, and removed says whether one after it removed something.
	var newest uint32
	removed := false
	for _, e := range log {
		if e.Version > newest {
			newest, removed = e.Version, false
		}
		removed = removed || e.removedByUpdate()
	}
	// A removal is logged at an old version, so it speaks for a job only if no other could have written it.
	return newest == current.Version || removed && newest+1 == current.Version
}
