package workflows

import (
	"slices"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/maintenance"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Maintain takes a node out of service, works on it, proves that it is back, and returns it.
var Maintain = run.Define(run.Spec[*api.MaintainInput, api.MaintainOutput]{
	AnyOf: func(in *api.MaintainInput) []string {
		return append(find.SystemsOf(maintenance.SchedulerOf(in)), maas.System)
	},
	Searches: func(in *api.MaintainInput) []string {
		if in.Reinstall == nil {
			return nil
		}
		return find.Systems
	},
	Timeout: api.DefaultMaintainTimeout,
	Holds:   true,
	New: func(in *api.MaintainInput, out *api.MaintainOutput) run.Operation {
		return maintain{maintenance.New(in, out)}
	},
})

type maintain struct{ *maintenance.Visit }

func (m maintain) Plan(r *run.Run) ([]run.Step, error) {
	if err := m.Look(r); err != nil {
		return nil, err
	}
	work, err := m.PlanWork(r)
	if err != nil || !work.Needed() && m.IsSettled(r) {
		return nil, err
	}
	turn, err := m.Turn(r, work)
	if err != nil {
		return nil, err
	}
	return run.AdmitFirst(slices.Concat(
		work.Prepare,
		work.Drain,
		work.Steps,
		m.Return(r, work),
		m.AwaitRecovery(),
		m.Soak(),
	), turn), nil
}
