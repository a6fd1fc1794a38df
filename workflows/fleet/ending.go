package fleet

import (
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

// shownLeftovers is how many stuck machines a report names.
const shownLeftovers = 50

func (f *fleet) leftovers() []string {
	var left []string
	stuck := f.state.Stuck()
	for _, m := range stuck[:min(len(stuck), shownLeftovers)] {
		left = append(left, fmt.Sprintf("%s is stuck: `slipway status %s` says what is left of it", m.Name, text.Shell(f.state.MachineRunID(m.Name))))
	}
	for _, name := range f.state.Abandoned {
		left = append(left, fmt.Sprintf("%s was abandoned: `slipway status %s` says what is left of it", name, text.Shell(f.state.MachineRunID(name))))
	}
	if more := len(stuck) + f.out.Counts[api.Abandoned] - len(left); more > 0 {
		left = append(left, fmt.Sprintf("%d more are stuck or abandoned: `slipway fleet report %s` lists them", more, text.Shell(f.state.Fleet.ID)))
	}
	if f.out.NotStarted > 0 {
		left = append(left, "not started: "+text.Count(f.out.NotStarted, f.noun()))
	}
	return left
}

func (f *fleet) failure() *api.Error {
	p := f.out.FleetProgress
	failure := api.Errorf(api.MachinesFailed, "%d of %s did not end well", p.Failed(), text.Count(p.Total, f.noun()))
	if f.state.Cancelled {
		failure = api.Errorf(api.Cancelled, "the fleet was cancelled: %s", p)
	} else if p.NotStarted > 0 {
		failure.Message += fmt.Sprintf(", and %d did not start because %s", p.NotStarted, f.state.Halted())
	}
	if p.Counts[api.Stuck] > 0 {
		return failure.WithHint("retry and abandon on the fleet reach every %s that is stuck", f.noun())
	}
	return failure.WithHint("fix the causes, and %s", f.runAgain())
}

// end gives the fleet the worst outcome of its machines. It is refused only if none was touched.
func (f *fleet) end(d run.Delegating) (api.Outcome, *api.Error) {
	if more := f.state.Warned - len(f.state.Warnings); more > 0 {
		d.Warn("%d more %ss have warnings, which `slipway fleet report %s` lists", more, f.noun(), text.Shell(f.state.Fleet.ID))
	}
	counts := f.out.Counts
	untouched := []api.Outcome{api.Invalid, api.Refused, api.Busy}
	worst := slices.IndexFunc(untouched, func(o api.Outcome) bool { return counts[o] > 0 })
	switch {
	case f.out.Failed()+f.out.NotStarted == 0 && counts[api.Done] > 0:
		return api.Done, nil
	case f.out.Failed()+f.out.NotStarted == 0:
		return f.nothingToDo()
	case counts[api.Abandoned] > 0:
		return api.Abandoned, f.failure()
	case counts[api.Done] > 0 && d.Since(run.SecondEdition):
		return api.Partial, f.failure()
	case counts[api.Done]+counts[api.RolledBack] > 0 || f.state.Cancelled:
		return api.RolledBack, f.failure()
	case worst >= 0:
		return untouched[worst], f.failure()
	default:
		return api.Refused, f.failure()
	}
}
