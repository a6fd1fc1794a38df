package workflows

import (
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/maintenance"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Return puts a node back in service that a run of this installation has left out.
var Return = run.Define(run.Spec[*api.ReturnInput, api.MaintainOutput]{
	AnyOf:   func(in *api.ReturnInput) []string { return find.SystemsOf(in.System) },
	Timeout: api.DefaultReturnTimeout,
	New: func(in *api.ReturnInput, out *api.MaintainOutput) run.Operation {
		return returnNode{maintenance.New(&api.MaintainInput{Node: in.Node, System: in.System, ReturnTimeout: in.Timeout}, out)}
	},
})

type returnNode struct{ *maintenance.Visit }

func (n returnNode) Plan(r *run.Run) ([]run.Step, error) {
	if err := n.Look(r); err != nil {
		return nil, err
	}
	return n.PlanReturn(r)
}
