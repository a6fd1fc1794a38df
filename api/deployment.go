package api

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// UpdateDeployment is the workflow that updates a ZOS deployment, and says what happened to each workload.
const UpdateDeployment = "UpdateDeployment"

// Error types of a deployment update.
const (
	// UpdateUnsafe means that the node would refuse the update, or do only half of it, or lose data by it.
	UpdateUnsafe ErrorType = "UpdateUnsafe"
	// JobMayBeQueued means that nothing shows that the update before this one has passed its contract check.
	JobMayBeQueued ErrorType = "JobMayBeQueued"
	// TwinMismatch means that the twin on the chain names another relay or key than slipway would use.
	TwinMismatch ErrorType = "TwinMismatch"
	// ContractInactive means that the contract is in its grace period, or was cancelled.
	ContractInactive ErrorType = "ContractInactive"
	// NodeRefused means that the node turned the whole update down, and queued nothing.
	NodeRefused ErrorType = "NodeRefused"
	// ContractCheckFailed means that the node dropped a job and marked every workload as in error.
	ContractCheckFailed ErrorType = "ContractCheckFailed"
	// WorkloadFailed means that the node ran the update, and refused or failed part of it.
	WorkloadFailed ErrorType = "WorkloadFailed"
)

// UpdateDeploymentInput is the input of UpdateDeployment.
type UpdateDeploymentInput struct {
	ContractID     uint64         `json:"contract_id" jsonschema:"The node contract of the deployment."`
	Set            []WorkloadEdit `json:"set,omitempty" jsonschema:"Workloads to change. Fields that are left out stay as they are."`
	Add            []NewWorkload  `json:"add,omitempty" jsonschema:"Workloads to add."`
	Remove         []string       `json:"remove,omitempty" jsonschema:"Names of workloads to remove."`
	Description    *string        `json:"description,omitempty" jsonschema:"The deployment's own description."`
	Metadata       *string        `json:"metadata,omitempty" jsonschema:"The deployment's own metadata."`
	AllowDataLoss  bool           `json:"allow_data_loss,omitempty" jsonschema:"Remove workloads although they hold data."`
	AllowQueuedJob bool           `json:"allow_queued_job,omitempty" jsonschema:"Go ahead although an earlier update may still be queued, which would put every workload in error."`
	MissingOK      bool           `json:"missing_ok,omitempty" jsonschema:"Take a workload to remove that is not there as removed."`
	Options
}

// WorkloadEdit names a workload and the fields to give it.
type WorkloadEdit struct {
	Name        string       `json:"name"`
	Description *string      `json:"description,omitempty"`
	Metadata    *string      `json:"metadata,omitempty"`
	Size        Size         `json:"size,omitempty" jsonschema:"Short for data.size."`
	Data        WorkloadData `json:"data,omitzero" jsonschema:"Fields of the workload's type. Objects are merged; lists are replaced."`
}

// NewWorkload is a workload to add.
type NewWorkload struct {
	WorkloadEdit
	Type WorkloadType `json:"type"`
}

// Verdict is what happened to a workload.
type Verdict string

// The verdicts.
const (
	VerdictApplied Verdict = "applied"
	VerdictRemoved Verdict = "removed"
	// VerdictNoOp means that the node had nothing to do for the workload.
	VerdictNoOp Verdict = "no_op"
	// VerdictRefused means that the workload is as it was, because slipway or the node said no.
	VerdictRefused Verdict = "refused"
	VerdictFailed  Verdict = "failed"
	// VerdictUnknown means that the node has said nothing. It is neither success nor failure.
	VerdictUnknown Verdict = "unknown"
)

// Grounds is the evidence for a verdict.
type Grounds string

// The kinds of evidence.
const (
	// Predicted follows from the node's rules, and was not seen.
	Predicted Grounds = "predicted"
	// Confirmed is an entry that the node wrote for the workload.
	Confirmed Grounds = "confirmed"
	// Witnessed is an entry for a workload that the node takes later, and none for this one.
	Witnessed Grounds = "witnessed"
	// NoEvidence goes with VerdictUnknown.
	NoEvidence Grounds = "none"
)

// WorkloadVerdict is what happened to one workload, or in a dry run what would.
type WorkloadVerdict struct {
	Name     string  `json:"name"`
	Verdict  Verdict `json:"verdict"`
	Evidence Grounds `json:"evidence"`
	Detail   string  `json:"detail,omitempty"`
}

// UpdateDeploymentOutput is the output of UpdateDeployment.
type UpdateDeploymentOutput struct {
	ContractID uint64 `json:"contract_id,omitempty"`
	NodeID     uint32 `json:"node_id,omitempty"`
	// NodeVersion is empty if the node does not tell.
	NodeVersion string `json:"node_version,omitempty"`
	// Version is the deployment's, as the node last accepted it.
	Version   uint32            `json:"version"`
	Workloads []WorkloadVerdict `json:"workloads"`
}

// Workflow returns UpdateDeployment.
func (*UpdateDeploymentInput) Workflow() string { return UpdateDeployment }

// Subject returns the contract's ID.
func (in *UpdateDeploymentInput) Subject() string { return strconv.FormatUint(in.ContractID, 10) }

var workloadName = regexp.MustCompile(`^\w{1,36}$`)

// Validate lists what is wrong with the input.
func (in *UpdateDeploymentInput) Validate() Problems {
	var problems Problems
	if in.ContractID == 0 {
		problems.Addf("contract_id", "is required")
	}
	if len(in.Set)+len(in.Add)+len(in.Remove) == 0 && in.Description == nil && in.Metadata == nil {
		problems.Addf("set", "there is nothing to do; give set, add, remove, description or metadata")
	}
	var named []string
	claim := func(field, name string) {
		switch {
		case !workloadName.MatchString(name) || name == "ygg":
			problems.Addf(field, "%q must be 1 to 36 letters, digits or underscores, and not ygg", name)
		case slices.Contains(named, name):
			problems.Addf(field, "%s is named twice; to replace a workload, add it under a new name, or remove it in one run and add it in the next", name)
		}
		named = append(named, name)
	}
	check := func(field string, edit WorkloadEdit) {
		claim(field+".name", edit.Name)
		if edit.Size != 0 && edit.Data.Size != 0 || edit.Size < 0 || edit.Data.Size < 0 {
			problems.Addf(field+".size", "must be one size with a unit, here or in data")
		}
		switch data := edit.Data; {
		case data.Cache < 0:
			problems.Addf(field+".data.cache", "must be a size with a unit, such as 1GiB")
		case data.ComputeCapacity != nil && data.ComputeCapacity.Memory < 0:
			problems.Addf(field+".data.compute_capacity.memory", "must be a size with a unit, such as 2GiB")
		case data.FList != "" && !data.PrivateFList.IsZero():
			problems.Addf(field+".data.private_flist", "replaces flist; give only one")
		case len(URL(data.FList).Credentials()) > 0:
			problems.Addf(field+".data.flist", "has a password or a token in its URL, where it would be stored in clear; give it as private_flist")
		case slices.ContainsFunc(data.Backends, func(backend string) bool { return len(URL(backend).Credentials()) > 0 }):
			problems.Addf(field+".data.backends", "has a password or a token in a URL, where it would be stored in clear; a backend is only an address and a port")
		}
	}
	for i, edit := range in.Set {
		check(fmt.Sprintf("set[%d]", i), edit)
	}
	for i, added := range in.Add {
		field := fmt.Sprintf("add[%d]", i)
		if check(field, added.WorkloadEdit); added.Type == "" {
			problems.Addf(field+".type", "is required; choose from %s", strings.Join(added.Type.Values(), ", "))
		}
	}
	for i, name := range in.Remove {
		claim(fmt.Sprintf("remove[%d]", i), name)
	}
	return problems
}
