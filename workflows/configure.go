package workflows

import (
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/machine"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Configure converges a machine on a layout, and can commission it again first.
var Configure = run.Define(run.Spec[*api.ConfigureInput, api.ConfigureOutput]{
	Systems: []string{maas.System},
	Timeout: 2 * time.Hour,
	New: func(in *api.ConfigureInput, out *api.ConfigureOutput) run.Operation {
		return &configure{in: in, out: out}
	},
})

type configure struct {
	in      *api.ConfigureInput
	out     *api.ConfigureOutput
	machine machine.Machine
}

func (c *configure) Locks(r *run.Run) ([]run.Lock, error) {
	return c.machine.Find(r, c.in.Machine, c.in.Expect)
}

func (c *configure) Plan(r *run.Run) ([]run.Step, error) {
	*c.out = api.ConfigureOutput{SystemID: c.machine.SystemID, Hostname: c.machine.Hostname}
	if !c.in.Recommission {
		return c.machine.ApplyLayout(r, maas.LayoutRequest{Layout: c.in.Layout, ReportOnly: c.in.DryRun}, &c.out.Changes)
	}
	again, err := c.machine.PlanRecommission(r, c.in, c.out)
	if err != nil {
		return nil, err
	}
	return slices.Concat(
		again.TestBMC(),
		again.SaveLayout(),
		again.Commission(),
		again.FindHardware(),
		again.ApplyLayout(),
	), nil
}
