package workflows

import (
	"time"

	"github.com/slipway-dev/slipway/activities/zos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/deployment"
	"github.com/slipway-dev/slipway/workflows/run"
)

// UpdateDeployment updates a ZOS deployment, and says what happened to each workload.
var UpdateDeployment = run.Define(run.Spec[*api.UpdateDeploymentInput, api.UpdateDeploymentOutput]{
	Systems: []string{zos.System},
	Timeout: 30 * time.Minute,
	New: func(in *api.UpdateDeploymentInput, out *api.UpdateDeploymentOutput) run.Operation {
		return &updateDeployment{in: *in, out: out}
	},
})

type updateDeployment struct {
	in  api.UpdateDeploymentInput
	out *api.UpdateDeploymentOutput
}

func (u *updateDeployment) Locks(*run.Run) ([]run.Lock, error) {
	return []run.Lock{{System: zos.System, Site: zos.Site, Kind: "contract", Name: u.in.Subject()}}, nil
}

func (u *updateDeployment) Plan(r *run.Run) ([]run.Step, error) {
	update, err := deployment.PlanUpdate(r, u.in, u.out)
	if update == nil {
		return nil, err
	}
	return []run.Step{update.UpdateContract(), update.Send(), update.AwaitNode()}, nil
}
