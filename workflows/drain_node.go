package workflows

import (
	"slices"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/node/kubenode"
	"github.com/slipway-dev/slipway/workflows/node/nomadnode"
	"github.com/slipway-dev/slipway/workflows/node/talosnode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// DrainNode empties a Nomad client or a Kubernetes node without stranding its volumes.
var DrainNode = run.Define(run.Spec[*api.DrainNodeInput, api.DrainNodeOutput]{
	AnyOf:   func(in *api.DrainNodeInput) []string { return find.SystemsOf(in.System) },
	Timeout: api.DefaultDrainTimeout,
	New: func(in *api.DrainNodeInput, out *api.DrainNodeOutput) run.Operation {
		return &drainNode{in: in, out: out}
	},
})

// drainNode has neither a client nor a node when it is missing and may be.
type drainNode struct {
	in     *api.DrainNodeInput
	out    *api.DrainNodeOutput
	client *nomadnode.Node
	node   *kubenode.Service
}

func (d *drainNode) Locks(r *run.Run) ([]run.Lock, error) {
	schedulers, err := find.Schedulers(r, d.in.System)
	if err != nil {
		return nil, err
	}
	var absent []*api.Error
	for _, scheduler := range schedulers {
		locks, err := d.find(r, scheduler)
		if !api.IsType(err, api.NotFound) {
			return locks, err
		}
		absent = append(absent, api.AsError(err))
	}
	if !d.in.MissingOK {
		return nil, find.Nowhere(absent...)
	}
	r.Warn("%v", find.Nowhere(absent...))
	return nil, nil
}

func (d *drainNode) find(r *run.Run, scheduler api.Scheduler) (_ []run.Lock, err error) {
	if scheduler == api.Nomad {
		if d.client, err = nomadnode.Named(r, d.in.Node); err != nil {
			return nil, err
		}
		return d.client.Locks(), nil
	}
	found, err := kubenode.Named(r, d.in.Node)
	if err != nil {
		return nil, err
	}
	d.node = found
	return talosnode.Serve(found).Locks(r), nil
}

func (d *drainNode) Plan(r *run.Run) ([]run.Step, error) {
	switch {
	case d.node != nil:
		return d.node.PlanDrain(r, d.in, d.out)
	case d.client == nil:
		return nil, nil
	}
	drain, err := d.client.PlanDrain(r, d.in.DrainOptions, d.in.Purge, d.out)
	if err != nil {
		return nil, err
	}
	steps := slices.Concat(drain.Workloads, drain.SystemJobs)
	if d.in.Purge {
		steps = append(steps, d.client.Purge()...)
	}
	return steps, nil
}
