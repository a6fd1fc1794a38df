package run

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Bind says which machine the plan is for, as soon as the operation knows. The plan's hash covers it, and so does an approval.
func (r *Run) Bind(target api.Target) {
	if r.Since(SecondEdition) {
		r.target = target
	}
}

// BindNode is Bind for a plan about a node, beside any machine that is bound already.
func (r *Run) BindNode(name, id string) { r.target.Hostname, r.target.Node = name, id }

// ApprovedTarget returns the machine that the run's supervisor has planned it for, if it has.
func (r *Run) ApprovedTarget() (target api.Target, planned bool) {
	if r.setup.Approved == nil {
		return target, false
	}
	return r.setup.Approved.Target, true
}

// bound returns the step without the details that an approval of many machines does not bind.
func (s Step) bound() api.Step {
	details := slices.DeleteFunc(slices.Clone(s.Details), func(line string) bool { return slices.Contains(s.Unbound, line) })
	return api.Step{Name: s.Name, Summary: s.Summary, Details: details, Irreversible: s.Irreversible}
}

func (s Step) digest() string {
	bound := s.bound()
	return text.Digest(append([]string{bound.Name, bound.Summary, fmt.Sprint(bound.Irreversible)}, bound.Details...)...)
}

// binding is the plan as such an approval binds it.
func (r *Run) binding() runs.Approved {
	binding := runs.Approved{Target: r.target}
	for _, step := range r.steps {
		binding.Steps = append(binding.Steps, step.digest())
		for _, loss := range step.Losses {
			binding.Losses = append(binding.Losses, text.Digest(loss))
		}
	}
	return binding
}

// checkApproved refuses a plan that is not the one which the run's supervisor had approved. One with no steps does no harm.
func (r *Run) checkApproved() error {
	if r.setup.Approved == nil || len(r.steps) == 0 {
		return nil
	}
	// Recorded, so that rewording a summary cannot change the path of an open run.
	difference, err := record(r.ctx, "Compare the plan with the approved one", func() string {
		return cmp.Or(r.targetDifference(), r.stepDifference())
	})
	if err != nil || difference == "" {
		return err
	}
	return errNotAsApproved(difference)
}

// asPlanChanged turns a refusal that comes from a change of the machine since its approval into PlanChanged.
func (r *Run) asPlanChanged(err error) error {
	switch failure := api.AsError(err); {
	case r.setup.Approved == nil || failure.Outcome() != api.Refused || failure.Type == api.RunWasReset:
		return err
	case r.target != (api.Target{}) && r.targetDifference() != "":
		return errNotAsApproved(r.targetDifference())
	case slices.Contains([]api.ErrorType{api.NotFound, api.MachineConflict, api.IdentityMismatch, api.ChangedMeanwhile}, failure.Type):
		return errNotAsApproved(failure.Message)
	default:
		return err
	}
}

func errNotAsApproved(difference string) error {
	return api.Errorf(api.PlanChanged, "it is no longer as it was approved: %s", difference).
		WithHint("nothing was done to it; find out what has changed, and run the list again for a new plan")
}

func (r *Run) targetDifference() string {
	was, now := r.setup.Approved.Target, r.target
	for _, field := range []struct{ name, was, now string }{
		{"system ID", was.SystemID, now.SystemID}, {"hostname", was.Hostname, now.Hostname},
		{"serial", was.Serial, now.Serial}, {"status", was.Status, now.Status},
	} {
		if field.was != field.now {
			return fmt.Sprintf("its %s is %s, and was %s", field.name, cmp.Or(field.now, "none"), cmp.Or(field.was, "none"))
		}
	}
	switch {
	case was.Node != now.Node:
		return "another installation has taken its name since"
	case was.Deployment != now.Deployment:
		return "it has been deployed since"
	case was.BMC != "" && now.BMC != "" && was.BMC != now.BMC:
		return "the address or the type of its BMC has been changed since"
	case now.Configuration != "" && was.Configuration != now.Configuration:
		return "its configuration has been changed since"
	default:
		return ""
	}
}

func (r *Run) stepDifference() string {
	approved := r.setup.Approved
	for i, step := range r.steps {
		if i >= len(approved.Steps) || step.digest() != approved.Steps[i] {
			described := step.bound()
			return "its plan now has: " + strings.TrimSuffix(described.Summary+": "+text.Few(described.Details, 8), ": ")
		}
		for _, loss := range step.Losses {
			if !slices.Contains(approved.Losses, text.Digest(loss)) {
				return "it would now lose " + loss
			}
		}
	}
	if len(r.steps) < len(approved.Steps) {
		return "its plan now ends with: " + r.steps[len(r.steps)-1].Summary
	}
	return ""
}
