package workflows

import (
	"slices"

	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node/nomadnode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// DrainNode empties a Nomad client without stranding its volumes.
var DrainNode = run.Define(run.Spec[*api.DrainNodeInput, api.DrainNodeOutput]{
	Systems: []string{nomad.System},
	Timeout: api.DefaultDrainTimeout,
	New: func(in *api.DrainNodeInput, out *api.DrainNodeOutput) run.Operation {
		return &drainNode{in: in, out: out}
	},
})

type drainNode struct {
	in  *api.DrainNodeInput
	out *api.DrainNodeOutput
	// node is nil when it is missing and may be.
	node *nomadnode.Node
}

func (d *drainNode) Locks(r *run.Run) (_ []run.Lock, err error) {
	d.node, err = nomadnode.Named(r, d.in.Node)
	switch {
	case err == nil:
		return d.node.Locks(), nil
	case d.in.MissingOK && api.IsType(err, api.NotFound):
		r.Warn("%v", err)
		return nil, nil
	default:
		return nil, err
	}
}

func (d *drainNode) Plan(r *run.Run) ([]run.Step, error) {
	if d.node == nil {
		return nil, nil
	}
	drain, err := d.node.PlanDrain(r, d.in.DrainOptions, d.in.Purge, d.out)
	if err != nil {
		return nil, err
	}
	steps := slices.Concat(drain.Workloads, drain.SystemJobs)
	if d.in.Purge {
		steps = append(steps, d.node.Purge()...)
	}
	return steps, nil
}
