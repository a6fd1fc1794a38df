package machine

import (
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/maas/layout"
	"github.com/slipway-dev/slipway/workflows/run"
)

// configuration is a layout on its way onto a machine.
type configuration struct {
	machine *Machine
	plan    layout.Plan
	// changes is where the diff goes in the report.
	changes *[]string
}

func (c *configuration) resolve(r *run.Run, request maas.LayoutRequest) (err error) {
	request.SystemID = c.machine.SystemID
	c.plan, err = run.Do(r, maas.PlanLayout, request)
	*c.changes = c.plan.Changes()
	return err
}

// ApplyLayout plans against the hardware that MAAS knows, and puts the diff into changes.
func (m *Machine) ApplyLayout(r *run.Run, request maas.LayoutRequest, changes *[]string) ([]run.Step, error) {
	c := &configuration{machine: m, changes: changes}
	if err := c.resolve(r, request); err != nil {
		return nil, err
	}
	return c.steps(len(c.plan.Network) > 0, len(c.plan.Storage) > 0), nil
}

// ApplyLayoutLater is for hardware that a commissioning has yet to find. It reads the request again then.
// A layout that does not fit keeps the machine, for a person to look at.
func (m *Machine) ApplyLayoutLater(request *maas.LayoutRequest, changes *[]string) []run.Step {
	if request.Layout == nil {
		return nil
	}
	c := &configuration{machine: m, changes: changes}
	return append([]run.Step{{
		Name: "resolve-layout", Summary: "Match the layout to the hardware of " + m.Name(),
		Details: []string{"its NICs and disks are known only after commissioning, so the layout is resolved then"},
		Resolve: func(r *run.Run) error { return run.Hold(c.resolve(r, *request)) },
	}}, c.steps(request.Layout.HasNetwork(), request.Layout.HasStorage())...)
}

func (c *configuration) steps(network, storage bool) (steps []run.Step) {
	if network {
		steps = append(steps, c.step("network", c.plan.Network, layout.Config.Network))
	}
	if storage {
		step := c.step("storage", c.plan.Storage, layout.Config.Storage)
		// bcache and VMFS are known by name only, so nothing could put back exactly what was there.
		was, wanted := c.plan.Before.Opaque, c.plan.Target.Opaque
		if was != nil && (wanted == nil || wanted.Name != was.Name) {
			step.Irreversible, step.Undo = true, nil
		}
		steps = append(steps, step)
	}
	return steps
}

func (c *configuration) step(what string, diff []string, part func(layout.Config) layout.Config) run.Step {
	apply := func(target *layout.Config) run.Work {
		return run.CallWith(maas.Apply, func() maas.Application {
			return maas.Application{SystemID: c.machine.SystemID, Target: part(*target)}
		})
	}
	name := c.machine.Name()
	return run.Step{
		Name: "configure-" + what, Summary: "Configure the " + what + " of " + name, Details: diff,
		Leftover: "the " + what + " of " + name + " may have some or all of this run's changes",
		Do:       apply(&c.plan.Target),
		Undo:     apply(&c.plan.Before),
	}
}
