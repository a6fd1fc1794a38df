package workflows

import (
	"cmp"
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node/talosnode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// ScaleUp configures machines that wait in maintenance mode, and ends when each is a working node.
var ScaleUp = run.Define(run.Spec[*api.ScaleUpInput, api.ClusterOutput]{
	Systems: talosnode.Systems,
	Timeout: time.Hour,
	New:     func(in *api.ScaleUpInput, out *api.ClusterOutput) run.Operation { return &scaleUp{in: in, out: out} },
})

type scaleUp struct {
	in  *api.ScaleUpInput
	out *api.ClusterOutput
}

func (s *scaleUp) request() talosnode.JoinRequest {
	return talosnode.JoinRequest{Nodes: s.in.Nodes, Config: s.in.Config, AllowInstalled: s.in.AllowInstalled, Timeout: s.in.Timeout}
}

func (s *scaleUp) Locks(r *run.Run) ([]run.Lock, error) { return s.request().Locks(r) }

func (s *scaleUp) Plan(r *run.Run) ([]run.Step, error) {
	cluster, err := talosnode.Require(r, talos.SurveyRequest{Probe: true})
	if err != nil {
		return nil, err
	}
	*s.out = api.ClusterOutput{Cluster: cluster.Name}
	joiners, err := cluster.PlanJoin(r, s.request(), s.out)
	if err != nil {
		return nil, err
	}
	var controlPlanes, workers []run.Step
	for _, joiner := range joiners {
		steps := run.InUnit(joiner.Result.Address, joiner.Join())
		if joiner.Result.ControlPlane {
			controlPlanes = append(controlPlanes, steps...)
		} else {
			workers = append(workers, steps...)
		}
	}
	return slices.Concat(controlPlanes, run.InParallel(cmp.Or(s.in.Parallel, defaultWorkersAtOnce), workers)), nil
}
