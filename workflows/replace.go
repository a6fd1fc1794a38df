package workflows

import (
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node/talosnode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Replace swaps a Talos node for a spare.
var Replace = run.Define(run.Spec[*api.ReplaceInput, api.ClusterOutput]{
	Systems: talosnode.Systems,
	Timeout: 2 * time.Hour,
	New:     func(in *api.ReplaceInput, out *api.ClusterOutput) run.Operation { return &replace{in: in, out: out} },
})

type replace struct {
	in  *api.ReplaceInput
	out *api.ClusterOutput
}

func (p *replace) Locks(r *run.Run) ([]run.Lock, error) {
	cluster, err := talosnode.Require(r, talos.SurveyRequest{})
	if err != nil {
		return nil, err
	}
	old, err := cluster.Locks([]string{p.in.Node})
	if err != nil {
		return nil, err
	}
	spare, err := talosnode.SpareOf(p.in).Locks(r)
	return append(old, spare...), err
}

func (p *replace) Plan(r *run.Run) ([]run.Step, error) {
	cluster, err := talosnode.Require(r, talos.SurveyRequest{Probe: true})
	if err != nil {
		return nil, err
	}
	*p.out = api.ClusterOutput{Cluster: cluster.Name}
	swap, err := cluster.PlanReplacement(r, p.in, p.out)
	if err != nil {
		return nil, err
	}
	if swap.RemoveFirst {
		return slices.Concat(run.GuardPointOfNoReturn(swap.RequireSpare, swap.Remove), swap.Join), nil
	}
	return slices.Concat(swap.Join, swap.Remove), nil
}
