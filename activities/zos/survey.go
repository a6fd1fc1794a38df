package zos

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// PlanUpdate reads the contract and the deployment, checks every guard, and predicts each workload's fate.
var PlanUpdate = task.Read(Tasks, "ZOSPlanUpdate", "Read the contract and the deployment", (*Client).planUpdate)

// Plan is an update as far as a history may know it.
type Plan struct {
	Address
	Release Release `json:"release,omitempty"`
	// Version is the deployment's after the update.
	Version     uint32       `json:"version"`
	Old         Stamp        `json:"old"`
	New         Stamp        `json:"new"`
	Predictions []Prediction `json:"predictions,omitempty"`
	// Header names the deployment's own fields that change.
	Header []string `json:"header,omitempty"`
	// Send is false for an update that would do and store nothing.
	Send bool `json:"send,omitempty"`
	// Overlaps is true when nothing shows that the job before this one has left the queue.
	Overlaps bool `json:"overlaps,omitempty"`
	// LogLength is where the node's log ended. Only later entries are about this update.
	LogLength int `json:"log_length"`
}

// maxContractData is the chain's limit.
const maxContractData = 512

func (c *Client) planUpdate(ctx context.Context, in api.UpdateDeploymentInput) (Plan, error) {
	at, terms, err := c.locate(ctx, in.ContractID)
	if err != nil {
		return Plan{}, err
	}
	release, err := c.release(ctx, at)
	if err != nil {
		return Plan{}, err
	}
	// The log first: if it shows that the last job is over, the deployment read after it has that job's work.
	log, err := c.changes(ctx, at)
	if err != nil {
		return Plan{}, err
	}
	current, err := c.get(ctx, at)
	if err != nil {
		return Plan{}, err
	}
	if err := checkHealth(terms, current); err != nil {
		return Plan{}, err
	}
	d, err := c.draft(ctx, in, current, release)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{
		Address: at, Release: release, Version: d.next.Version, Predictions: d.predictions, Header: d.header, Send: d.hasEffect(),
		Old: terms.Stamp, New: Stamp{Hash: d.next.hash(release), Data: terms.Data}, LogLength: len(log),
		Overlaps: !lastJobPassed(current, log),
	}
	// The usual client keeps a copy of the deployment's metadata in the contract.
	if terms.Data != "" && terms.Data == current.Metadata && len(d.next.Metadata) <= maxContractData {
		plan.New.Data = d.next.Metadata
	}
	checkAddresses(&plan, d.next, terms)
	if err := c.checkNetworks(ctx, &plan, in.AllowDataLoss); err != nil {
		return Plan{}, err
	}
	if slices.ContainsFunc(plan.Predictions, func(p Prediction) bool { return p.Refusal != "" }) {
		return plan, nil
	}
	warn(ctx, plan, d, current)
	return plan, checkQueue(ctx, in, plan, current)
}

func (c *Client) draft(ctx context.Context, in api.UpdateDeploymentInput, current deployment, node Release) (draft, error) {
	return newDraft(in, current, node, func(secret api.Secret) (string, error) { return task.Reveal(ctx, secret) })
}

func errUnpaid(contract uint64) error {
	return api.Errorf(api.ContractInactive, "contract %d is in its grace period, so its workloads are paused and the chain takes no update", contract).
		WithHint("fund the twin's account")
}

// ErrDropped is the alert for a deployment whose workloads a failed contract check has put in error.
func ErrDropped(contract uint64, message string) error {
	return api.Errorf(api.ContractCheckFailed, "the node marked the workloads of deployment %d as in error: %s", contract, message).
		WithHint("they probably still run, but no update can repair this, and the node may erase the deployment when it next restarts; copy your data off now")
}

func checkHealth(terms contract, current deployment) error {
	if terms.unpaid {
		return errUnpaid(current.ContractID)
	}
	for _, w := range current.Workloads {
		if w.failedContractCheck() && !slices.ContainsFunc(current.Workloads, func(w workload) bool { return w.Result.State == stateOK }) {
			return ErrDropped(current.ContractID, w.Result.Message)
		}
		if w.Result.State == statePaused {
			return errUnpaid(current.ContractID)
		}
	}
	for _, request := range current.Requirement.Requests {
		if request.TwinID != current.TwinID {
			return api.Errorf(api.PermissionDenied, "deployment %d also needs the signature of twin %d, which slipway cannot give", current.ContractID, request.TwinID)
		}
	}
	return nil
}

// checkQueue comes last, so that its flag is never asked for in vain. It holds even
// when nothing is to be sent: a queued job may yet change what looks as asked.
func checkQueue(ctx context.Context, in api.UpdateDeploymentInput, plan Plan, current deployment) error {
	switch {
	case !plan.Overlaps:
		return nil
	case !plan.Send:
		task.Warn(ctx, "nothing shows that the node has run version %d of the deployment, so it may yet change", current.Version)
		return nil
	case in.AllowQueuedJob:
		task.Warn(ctx, "version %d may still be queued on the node; if it is, this update puts every workload in error", current.Version)
		return nil
	default:
		return api.Errorf(api.JobMayBeQueued, "the node accepted version %d of deployment %d, but its log does not show that the job has run", current.Version, in.ContractID).
			WithHint("wait: while the last update is queued, another would put every workload in error. If you know that it ran or was lost in a reboot, pass --allow-queued-job (allow_queued_job: true)")
	}
}

// checkAddresses refuses an IPv4 address that the node would accept and then fail.
func checkAddresses(plan *Plan, next deployment, terms contract) {
	takesAddress := func(w workload) bool { return w.Type == "ipv4" || w.Type == "ip" && w.Data.at("v4").flag() }
	addresses := len(slices.DeleteFunc(slices.Clone(next.Workloads), func(w workload) bool { return !takesAddress(w) }))
	for i, p := range plan.Predictions {
		if p.Operation == OpAdd && p.Refusal == "" && takesAddress(*next.find(p.Name)) && addresses > int(terms.publicIPs) {
			plan.Predictions[i].Refusal = fmt.Sprintf("the contract reserves %d public IPv4 addresses, and that number cannot change", terms.publicIPs)
		}
	}
}

// checkNetworks looks at the twin's other deployments on the node, since they all share its networks.
func (c *Client) checkNetworks(ctx context.Context, plan *Plan, allowLoss bool) error {
	comesOrGoes := func(p Prediction) bool {
		return workload{Type: p.Type}.isNetwork() && p.Refusal == "" && (p.Operation == OpAdd || p.Operation == OpRemove)
	}
	if !slices.ContainsFunc(plan.Predictions, comesOrGoes) {
		return nil
	}
	others, err := call[[]deployment](ctx, c, plan.Address, "zos.deployment.list", struct{}{})
	_, tooOld := errors.AsType[verdictOfNode](err)
	if err != nil && !tooOld {
		return err
	}
	for i, p := range plan.Predictions {
		if tooOld && comesOrGoes(p) && p.Operation == OpRemove && !allowLoss {
			plan.Predictions[i].Refusal = "the node does not tell whether another deployment uses it, whose VMs would be cut off; if none does, pass --allow-data-loss (allow_data_loss: true)"
		}
		for _, other := range others {
			for _, w := range other.Workloads {
				switch {
				case !comesOrGoes(p) || other.ContractID == plan.Contract:
				case p.Operation == OpAdd && w.isNetwork() && w.Name == p.Name:
					plan.Predictions[i].Refusal = fmt.Sprintf("deployment %d on this node has a network of that name, so the node would drop it without a word", other.ContractID)
				case p.Operation == OpRemove && slices.Contains(w.networks(), p.Name):
					plan.Predictions[i].Refusal = fmt.Sprintf("%s %s of deployment %d still uses it; remove that first", w.Type, w.Name, other.ContractID)
				}
			}
		}
	}
	return nil
}

func warn(ctx context.Context, plan Plan, d draft, current deployment) {
	for _, p := range plan.Predictions {
		switch {
		case p.Operation != OpNoAction || p.Logs:
		case plan.Release == "":
			task.Warn(ctx, "node %d does not tell its version; if it is older than 3.10, it cannot store the %s of %s", plan.Node, p.Note, p.Name)
		default:
			task.Warn(ctx, "node %d runs ZOS %s, which cannot store the %s of %s", plan.Node, plan.Release, p.Note, p.Name)
		}
	}
	for _, w := range current.Workloads {
		if w.Result.State == stateError && d.next.find(w.Name) != nil {
			task.Warn(ctx, "%s was in error before this update: %s", w.Name, w.Result.Message)
		}
	}
	if !plan.Send {
		return
	}
	if !slices.ContainsFunc(plan.Predictions, func(p Prediction) bool { return p.Logs }) {
		task.Warn(ctx, "the node logs nothing for this update, so nothing will show that its job has run, and the next update will need allow_queued_job")
	}
	if plan.New.Data != plan.Old.Data {
		task.Warn(ctx, "contract %d holds a copy of the deployment's metadata, so the new metadata goes on the public chain", plan.Contract)
	}
	for _, warning := range d.warnings {
		task.Warn(ctx, "%s", warning)
	}
}
