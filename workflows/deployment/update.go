// Package deployment builds the steps that update a ZOS deployment.
package deployment

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/zos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Update is the plan to send a deployment's next version.
type Update struct {
	request zos.Update
	out     *api.UpdateDeploymentOutput
}

// PlanUpdate predicts what the node will do with each workload. It returns nil if there is nothing to send.
func PlanUpdate(r *run.Run, in api.UpdateDeploymentInput, out *api.UpdateDeploymentOutput) (*Update, error) {
	u := &Update{request: zos.Update{Input: in}, out: out}
	*u.out = api.UpdateDeploymentOutput{ContractID: in.ContractID, Workloads: []api.WorkloadVerdict{}}
	plan, err := run.Do(r, zos.PlanUpdate, in)
	if err != nil {
		return nil, err
	}
	u.request.Plan = plan
	u.out.NodeID, u.out.NodeVersion, u.out.Version = plan.Node, string(plan.Release), plan.Version-1

	var predicted, refused []api.WorkloadVerdict
	for _, p := range plan.Predictions {
		if !p.TraceOnly {
			predicted = append(predicted, p.Predicted())
		}
		if p.Refusal != "" {
			refused = append(refused, p.Predicted())
		}
	}
	switch {
	case len(refused) > 0:
		u.out.Workloads = refused
		return nil, api.Errorf(api.UpdateUnsafe, "%s", describeVerdicts(refused))
	case !plan.Send || in.DryRun:
		// A run that may yet be undone must not show predictions as if they had happened.
		u.out.Workloads = append(u.out.Workloads, predicted...)
	}
	if !plan.Send {
		return nil, nil
	}
	return u, nil
}

func describeVerdicts(verdicts []api.WorkloadVerdict) string {
	var all []string
	for _, v := range verdicts {
		all = append(all, fmt.Sprintf("%s: %s: %s", v.Name, v.Verdict, v.Detail))
	}
	return strings.Join(all, "\n")
}

// UpdateContract puts the new hash on the chain, without which the node takes no update.
func (u *Update) UpdateContract() run.Step {
	plan := u.request.Plan
	return run.Step{
		Name: "update-contract", Summary: fmt.Sprintf("Put the hash of version %d in contract %d", plan.Version, plan.Contract),
		Details:  []string{"~ " + plan.Old.Hash + " -> " + plan.New.Hash},
		Leftover: fmt.Sprintf("contract %d may hold the hash of a version that the node does not have", plan.Contract),
		Do:       run.Call(zos.SetHash, u.request),
		Undo: func(r *run.Run) error {
			// An undo is owed only if the node took nothing, so no workload's fate is open.
			u.out.Workloads = slices.DeleteFunc(u.out.Workloads, func(v api.WorkloadVerdict) bool { return v.Verdict != api.VerdictRefused })
			return run.Call(zos.RestoreHash, plan)(r)
		},
	}
}

// Send is never undone: a revert would be one more update, which brings a removed VM back and a removed disk back empty.
func (u *Update) Send() run.Step {
	plan := u.request.Plan
	var details run.Details
	if len(plan.Header) > 0 {
		details = append(details, "~ the deployment's "+strings.Join(plan.Header, ", "))
	}
	for _, p := range plan.Predictions {
		details = append(details, p.String())
	}
	return run.Step{
		Name: "send-update", Summary: fmt.Sprintf("Send version %d to node %d", plan.Version, plan.Node), Details: details, Irreversible: true,
		Leftover: fmt.Sprintf("contract %d holds the hash of version %d, which the node may have queued", plan.Contract, plan.Version),
		Resolve: func(r *run.Run) (err error) {
			// After a first try, the log may already have this update's entries.
			if !r.StepStarted() {
				u.request.Plan.LogLength, err = run.Wait(r, zos.AwaitChain, "the node to see the new hash", u.request)
			}
			return err
		},
		Do: func(r *run.Run) error {
			u.out.Workloads = append([]api.WorkloadVerdict{}, plan.Silent()...)
			_, err := run.Do(r, zos.Send, u.request)
			switch {
			case err == nil:
				u.out.Version = plan.Version
			case api.IsType(err, api.NodeRefused):
				for i, v := range u.out.Workloads {
					u.out.Workloads[i] = api.WorkloadVerdict{Name: v.Name, Verdict: api.VerdictRefused, Evidence: api.Confirmed, Detail: "the node refused the whole update"}
				}
				return run.Untouched(err)
			case api.IsType(err, api.ChangedMeanwhile), api.IsType(err, api.ContractInactive):
				return run.Untouched(err)
			}
			return err
		},
	}
}

// AwaitNode reads from the node's log what became of each workload.
func (u *Update) AwaitNode() run.Step {
	plan := u.request.Plan
	return run.Step{
		Name: "await-node", Summary: fmt.Sprintf("Read what node %d did with each workload", plan.Node),
		Do: func(r *run.Run) error {
			r.SetLeftover(fmt.Sprintf("node %d accepted version %d, and its job may still be queued: do not move the contract's hash", plan.Node, plan.Version))
			judged, err := run.Wait(r, zos.AwaitEntries, "the node's log", u.request.Plan, run.UntilTimeout)
			if err != nil {
				return err
			}
			u.out.Workloads = append([]api.WorkloadVerdict{}, judged.Workloads...)
			if judged.Pending != "" {
				return api.Errorf(api.TimedOut, "it is unknown what became of the update: %s", judged.Pending).
					WithHint("silence is neither success nor failure; retry waits on")
			}
			var bad []api.WorkloadVerdict
			for _, v := range judged.Workloads {
				if v.Verdict == api.VerdictFailed || v.Verdict == api.VerdictRefused {
					bad = append(bad, v)
				}
			}
			if !judged.MayBeQueued {
				r.SetLeftover(fmt.Sprintf("deployment %d is at version %d, with workloads that are not as asked", plan.Contract, plan.Version))
			}
			switch {
			case judged.Dropped != "":
				return zos.ErrDropped(plan.Contract, judged.Dropped)
			case len(bad) > 0:
				return api.Errorf(api.WorkloadFailed, "%s", describeVerdicts(bad)).
					WithHint("the rest of the update stands, and slipway never reverts one; abandon the run, then send a new update")
			default:
				return nil
			}
		},
	}
}
