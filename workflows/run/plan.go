package run

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

// prepare locks and plans, and returns once the plan may be carried out.
func (r *Run) prepare(op Operation) error {
	r.showProgress()
	locks, err := op.Locks(r)
	if err != nil {
		return r.asPlanChanged(err)
	}
	// A supervisor has put the run's subject into the index at the start.
	r.wanted, r.indexed = locks, !r.setup.supervised()
	if r.indexed {
		r.index(r.resources())
	}
	if !r.options.DryRun {
		if err := r.lock(locks); err != nil {
			return err
		}
	}
	r.lockWarnings = slices.Clone(r.warnings)
	return r.makePlan(op, "")
}

// makePlan returns once it has a plan that needs no approval, or has the hash that was approved.
// The world moves while a person reads, so an approved plan is made again, and goes ahead only if it comes out the same.
func (r *Run) makePlan(op Operation, approved string) error {
	for ; ; approved = r.planHash {
		r.steps, r.failureHooks, r.warnings, r.plannedAt = nil, nil, slices.Clone(r.lockWarnings), r.Now()
		steps, err := op.Plan(r)
		if err != nil {
			return r.asPlanChanged(err)
		}
		if err := r.adopt(steps); err != nil {
			return err
		}
		if err := r.checkApproved(); err != nil {
			return err
		}
		if err := r.checkExpected(); err != nil {
			return err
		}
		if err := r.checkStepLocks(); err != nil {
			return err
		}
		needsApproval := r.options.RequireApproval || r.heldByPolicy()
		if r.options.DryRun || len(steps) == 0 || !needsApproval || r.planHash == approved {
			return nil
		}
		if err := r.awaitApproval(); err != nil {
			return err
		}
	}
}

func (r *Run) checkExpected() error {
	if r.options.ExpectPlan == "" || strings.EqualFold(r.options.ExpectPlan, r.planHash) {
		return nil
	}
	return api.Errorf(api.PlanChanged, "the plan is now %s, not the expected %s", r.planHash, r.options.ExpectPlan).
		WithHint("read the steps of a new dry run, and pass its hash")
}

// adopt makes the steps the run's plan. No step can be added later, so an approval covers all that the run does.
func (r *Run) adopt(steps []Step) (err error) {
	for _, step := range steps {
		r.steps = append(r.steps, &stepRun{Step: step, state: api.StepPlanned})
	}
	// Recorded, so that rewording a summary cannot change the path of an open run.
	r.planHash, err = record(r.ctx, "Hash the plan", r.hashPlan)
	return err
}

// hashPlan covers the systems, the request, the machine and the steps. It leaves out the
// options, which differ between a dry run and the real one, and sealed values,
// which differ each time they are sealed.
func (r *Run) hashPlan() string {
	*r.input.Common() = api.Options{}
	defer func() { *r.input.Common() = r.options }()
	defer input.BlankSealed(r.input)()
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(struct { // a hash accepts every write, and a valid input encodes
		Workflow string
		Pins     api.Pins
		Input    api.Input
		Steps    []api.Step
		Target   api.Target `json:",omitzero"`
	}{r.name, r.setup.Pins, r.input, r.plan(), r.target})
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

// plan lists the steps as they were planned.
func (r *Run) plan() []api.Step {
	steps := make([]api.Step, len(r.steps))
	for i, s := range r.steps {
		steps[i] = api.Step{Name: s.Name, Summary: s.Summary, Details: s.Details, Irreversible: s.Irreversible, State: api.StepPlanned}
	}
	return steps
}
