package workflows

import (
	"cmp"
	"slices"
	"time"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node/talosnode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Destroy wipes every machine of a cluster.
var Destroy = run.Define(run.Spec[*api.DestroyInput, api.ClusterOutput]{
	Systems: talosnode.Systems,
	Timeout: time.Hour,
	New:     func(in *api.DestroyInput, out *api.ClusterOutput) run.Operation { return &destroy{in: in, out: out} },
})

// defaultWipesAtOnce is in no history, yet decides the order of its events: another value needs a new run.Edition.
const defaultWipesAtOnce = 10

type destroy struct {
	in  *api.DestroyInput
	out *api.ClusterOutput
}

func (d *destroy) Locks(r *run.Run) ([]run.Lock, error) {
	teardown, err := talosnode.SurveyForTeardown(r, d.in)
	if err != nil {
		return nil, err
	}
	return append([]run.Lock{talosnode.EtcdLock}, teardown.Locks(r)...), nil
}

func (d *destroy) Plan(r *run.Run) ([]run.Step, error) {
	teardown, err := talosnode.SurveyForTeardown(r, d.in)
	if err != nil {
		return nil, err
	}
	if err := r.RequireLocked(teardown.Locks(r)...); err != nil {
		return nil, err
	}
	if exists, err := teardown.Plan(r, d.out); !exists {
		return nil, err
	}
	workers, controlPlanes := teardown.Wipes()
	return slices.Concat(
		teardown.Snapshot(r),
		// A worker that rebooted with no control plane left would have no API to be reset through.
		run.InParallel(cmp.Or(d.in.Parallel, defaultWipesAtOnce), workers),
		controlPlanes,
	), nil
}
