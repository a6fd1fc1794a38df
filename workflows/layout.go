package workflows

import (
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/maas/layout"
	"github.com/slipway-dev/slipway/workflows/run"
)

// configuration is a layout on its way onto a machine.
type configuration struct {
	*machine
	// name is the hostname that the machine will have by then.
	name    string
	request maas.LayoutRequest
	plan    layout.Plan
	// changes is where the diff goes in the report.
	changes *[]string
}

func (c *configuration) resolve(r *run.Run) (err error) {
	c.request.SystemID = c.SystemID
	c.plan, err = run.Do(r, maas.PlanLayout, c.request)
	*c.changes = c.plan.Changes()
	return err
}

// stepsNow plans against the hardware that MAAS knows. It gives no step for what is already so.
func (c *configuration) stepsNow(r *run.Run) ([]run.Step, error) {
	if err := c.resolve(r); err != nil {
		return nil, err
	}
	var steps []run.Step
	if len(c.plan.Network) > 0 {
		steps = append(steps, c.network())
	}
	if len(c.plan.Storage) > 0 {
		steps = append(steps, c.storage())
	}
	return steps, nil
}

// stepsLater is for hardware that a commissioning has yet to find. A layout that does not fit it keeps the machine, for a person to look at.
func (c *configuration) stepsLater(network, storage bool) []run.Step {
	steps := []run.Step{{
		Name: "resolve-layout", Summary: "Match the layout to the hardware of " + c.name,
		Details: []string{"its NICs and disks are known only after commissioning, so the layout is resolved then"},
		Guard:   func(r *run.Run) error { return run.Hold(c.resolve(r)) },
	}}
	if network {
		steps = append(steps, c.network())
	}
	if storage {
		steps = append(steps, c.storage())
	}
	return steps
}

func (c *configuration) network() run.Step {
	return c.step("network", c.plan.Network, layout.Config.Network)
}

func (c *configuration) storage() run.Step {
	step := c.step("storage", c.plan.Storage, layout.Config.Storage)
	// bcache and VMFS are known by name only, so nothing could put back exactly what was there.
	if was, wanted := c.plan.Before.Opaque, c.plan.Target.Opaque; was != nil && (wanted == nil || wanted.Name != was.Name) {
		step.Irreversible, step.Undo = true, nil
	}
	return step
}

func (c *configuration) step(what string, diff []string, part func(layout.Config) layout.Config) run.Step {
	apply := func(r *run.Run, target layout.Config) error {
		return run.Call(maas.Apply, maas.Application{SystemID: c.SystemID, Target: part(target)})(r)
	}
	return run.Step{
		Name: "configure-" + what, Summary: "Configure the " + what + " of " + c.name, Details: diff,
		Leftover: "the " + what + " of " + c.name + " may have some or all of this run's changes",
		Do:       func(r *run.Run) error { return apply(r, c.plan.Target) },
		Undo:     func(r *run.Run) error { return apply(r, c.plan.Before) },
	}
}
