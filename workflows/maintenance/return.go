package maintenance

import (
	"fmt"
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/checks"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

func (v *Visit) errClosedByOther() *api.Error {
	return api.Errorf(api.ForeignDrain, "someone else has taken %s out of service", v.before.Name)
}

// IsSettled reports whether a node that needs no work needs no return either.
func (v *Visit) IsSettled(r *run.Run) bool {
	return !v.closedByUs(r) && r.EarlierWork() == api.WorkDone{}
}

// Return puts the node back in service, unless someone else had taken it out. One that the run has not worked on must first prove that it works.
func (v *Visit) Return(r *run.Run, work Work) (steps []run.Step) {
	if !work.Needed() {
		steps = []run.Step{v.proveBack()}
	}
	switch name := v.before.Name; {
	case work.replaces || !work.Needed() && !v.before.Closed:
	case v.before.Closed && !v.closedByUs(r):
		r.Warn("%v, so it stays out; `%s` reverses that", v.errClosedByOther(), v.before.Reopen)
	default:
		steps = append(steps, run.Step{Name: "return", Summary: "Put " + name + " back in service", Forward: true, Do: func(r *run.Run) error {
			err := v.node.Return(r)
			v.out.Returned = err == nil
			return err
		}})
	}
	return steps
}

// PlanReturn is a return by itself.
func (v *Visit) PlanReturn(r *run.Run) ([]run.Step, error) {
	switch {
	case v.before.Closed && !v.closedByUs(r):
		return nil, v.errClosedByOther().WithHint("slipway lifts only its own cordon or drain; `%s` lifts any", v.before.Reopen)
	case v.before.Down:
		return nil, api.Errorf(api.MachineUnreachable, "%s is down", v.before.Name).
			WithHint("bring it back, as with `slipway node maintain %s --reboot`, which also returns it", text.Shell(v.before.Name))
	case !v.before.Closed:
		return nil, nil
	default:
		return run.AdmitFirst(slices.Concat(v.Return(r, Work{}), v.AwaitRecovery()), v.node.NoteHealth), nil
	}
}

// AwaitRecovery waits until the displaced workloads and the storage are as healthy as before, and the health checks pass.
func (v *Visit) AwaitRecovery() []run.Step {
	name := v.before.Name
	steps := []run.Step{{Name: "await-recovery", Summary: "Wait until the workloads of " + name + " are as healthy as before", Guard: v.recovered}}
	for _, check := range v.programs.HealthChecks {
		steps = append(steps, run.Step{Name: "health-check", Summary: "Pass the health check " + check + " for " + name, Guard: v.healthy(check)})
	}
	return steps
}

// Soak lets the node work for a while, and then asks everything again.
func (v *Visit) Soak() []run.Step {
	soak := time.Duration(v.in.Soak)
	if soak == 0 {
		return nil
	}
	parts := []run.Work{func(r *run.Run) error { return r.Sleep(v.before.Name+" to soak", soak) }, v.recovered}
	for _, check := range v.programs.HealthChecks {
		parts = append(parts, v.healthy(check))
	}
	return []run.Step{{Name: "soak", Summary: fmt.Sprintf("Let %s soak for %s, and check again", v.before.Name, soak), Guard: run.InOrder(parts...)}}
}

func (v *Visit) recovered(r *run.Run) error {
	return notRecoveredIfLate(v.node.AwaitRecovery(r, v.successor(), v.limit()))
}

func (v *Visit) healthy(check string) run.Work {
	return func(r *run.Run) error {
		request := checks.NodeRequest{Name: check, Facts: v.facts(r)}
		_, err := run.Wait(r, checks.AwaitHealthy, "the health check "+check+" to pass", request, run.Within(v.limit()))
		if err == nil && !slices.Contains(v.out.HealthChecks, check) {
			v.out.HealthChecks = append(v.out.HealthChecks, check)
		}
		return notRecoveredIfLate(err)
	}
}

func notRecoveredIfLate(err error) error {
	if api.IsType(err, api.TimedOut) {
		return api.Errorf(api.NotRecovered, "%v", err).WithHint("the work on the node is done; `retry` waits again")
	}
	return err
}
