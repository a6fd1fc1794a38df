package workflows

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/maas/layout"
	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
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
	in  *api.ConfigureInput
	out *api.ConfigureOutput
	machine
}

func (c *configure) Locks(r *run.Run) ([]run.Lock, error) {
	return c.find(r, c.in.Machine, c.in.Expect)
}

func (c *configure) Plan(r *run.Run) ([]run.Step, error) {
	*c.out = api.ConfigureOutput{SystemID: c.SystemID, Hostname: c.Hostname}
	wanted := &configuration{machine: &c.machine, name: c.Hostname, changes: &c.out.Changes, request: maas.LayoutRequest{Layout: c.in.Layout}}
	if !c.in.Recommission {
		wanted.request.ReportOnly = c.in.DryRun
		return wanted.stepsNow(r)
	}

	c.saveEvidence(r, &c.out.Evidence)
	again := &recommission{configure: c, wanted: wanted, commissioning: commissioning{
		machine: &c.machine, request: maas.CommissionRequest{Options: c.in.Commissioning, Again: true},
	}}
	if err := again.check(r); err != nil {
		return nil, err
	}
	var steps []run.Step
	if c.PowerType != api.PowerManual {
		// Commissioning wipes the configuration before it finds out that the BMC is dead.
		steps = append(steps, c.testBMC(c.Hostname, false))
	}
	steps = append(steps, again.save(), again.commission(), again.findHardware())
	if then := wanted.request.Layout; then != nil {
		steps = append(steps, wanted.stepsLater(then.HasNetwork(), then.HasStorage())...)
		steps[len(steps)-1] = steps[len(steps)-1].Then(func() { c.out.SavedLayout = nil })
	}
	return steps, nil
}

// recommission is a commissioning that a machine's configuration outlives.
type recommission struct {
	*configure
	commissioning commissioning
	wanted        *configuration
	// hardware is what the machine had before.
	hardware []api.Hardware
	// inherited is the layout that an earlier run saved and never put back. It counts as the machine's.
	inherited runs.SavedLayout
	// restores is true if the plan goes by inherited.
	restores bool
}

// survey saves the hardware and the configuration, and makes sure that they can be found again.
func (c *recommission) survey(r *run.Run) (maas.Surveyed, error) {
	found, err := run.Do(r, maas.Survey, c.SystemID)
	if err != nil {
		return found, err
	}
	c.Row, c.hardware = found.Row, found.Hardware
	if err := maas.RequireRecommissionable(c.Row); err != nil {
		return found, err
	}
	if c.in.Layout == nil {
		c.wanted.request.Layout = c.saved(found)
	}
	return found, layout.RequireStable(c.wanted.request.Layout)
}

// saved is the layout that must outlive the commissioning.
func (c *recommission) saved(found maas.Surveyed) *api.Layout {
	// What no commissioning makes, and the earlier run did not either, is somebody's later work.
	if c.inherited.Layout == nil || !c.inherited.Restoring && isHandMade(found.Layout) {
		return found.Layout
	}
	return c.inherited.Layout
}

func isHandMade(l *api.Layout) bool {
	if l == nil {
		return false
	}
	static := false
	l.EachInterface(func(_ string, settings api.InterfaceSettings) {
		static = static || slices.ContainsFunc(settings.Links, func(link api.Link) bool { return link.IPAddress != "" })
	})
	return static || len(l.Bonds)+len(l.Bridges)+len(l.RAIDs) > 0
}

func (c *recommission) findInherited(r *run.Run) (err error) {
	if r.Since(run.SecondEdition) {
		c.inherited, err = run.Do(r, runs.FindSavedLayout, runs.SavedLayoutSearch{SystemID: c.SystemID, Search: runs.Search{
			Workflow: api.ConfigureMachine, Sites: []string{r.Pin(maas.System)}, Indexed: r.Indexed(),
			Names: []string{c.SystemID, c.Hostname, c.in.Machine},
		}})
	}
	return err
}

// check does all that can be done before the configuration is wiped.
func (c *recommission) check(r *run.Run) error {
	if err := c.findInherited(r); err != nil {
		return err
	}
	found, err := c.survey(r)
	if err != nil {
		return err
	}
	target := c.Target()
	present, _ := json.Marshal(found.Layout) // it has just been decoded
	target.Configuration = text.Digest(string(present))
	r.Bind(target)
	if c.restores = c.saved(found) != found.Layout; c.restores && c.in.Layout == nil {
		r.Warn("%s gets back the layout that run %s saved and did not put back; to keep what it has now, give a layout", c.Hostname, c.inherited.By)
	}
	if _, err := run.Do(r, maas.CheckRecommission, maas.Recommission{SystemID: c.SystemID, Options: c.in.Commissioning, Layout: c.in.Layout}); err != nil {
		return err
	}
	if c.in.Layout == nil {
		for _, note := range found.Notes {
			r.Warn("%s", note)
		}
		return nil
	}
	if found.Layout == nil {
		return nil
	}
	r.Warn("whatever the layout does not name goes back to MAAS's defaults")
	// A typo in a serial must not cost the machine its configuration.
	_, err = run.Do(r, maas.PlanLayout, maas.LayoutRequest{SystemID: c.SystemID, Layout: c.in.Layout, ReportOnly: true})
	if api.IsType(err, api.HardwareMismatch) {
		return api.AsError(err).WithHint("if the layout names new hardware, re-commission without it first, then apply it")
	}
	return err
}

func (c *recommission) save() run.Step {
	summary := "Save the present configuration of " + c.Hostname
	if c.restores {
		summary = "Keep the configuration of " + c.Hostname + " that run " + c.inherited.By + " saved"
	}
	return run.Step{
		Name: "save-layout", Summary: summary,
		Guard: func(r *run.Run) error {
			found, err := c.survey(r)
			c.out.SavedLayout = c.saved(found)
			return err
		},
	}
}

func (c *recommission) commission() run.Step {
	return run.Step{
		Name: "commission", Summary: "Commission " + c.Hostname + " again", Irreversible: true,
		Details:  append([]string{"MAAS wipes its links, bonds, bridges, partitions and disk tags"}, commissioningDetails(c.in.Commissioning)...),
		Leftover: c.lostConfiguration(),
		Do:       c.commissioning.do,
	}
}

func (c *recommission) lostConfiguration() string {
	return c.Hostname + " may have lost its configuration; output.saved_layout has it"
}

func (c *recommission) findHardware() run.Step {
	return run.Step{
		Name: "find-hardware", Summary: "Find the NICs and disks of " + c.Hostname + " again", Leftover: c.lostConfiguration(),
		Do: func(r *run.Run) error {
			// Only another commissioning can find what a person has put back.
			if c.commissioning.failed || c.out.Hardware != nil && len(c.out.Hardware.Gone) > 0 {
				c.out.Hardware, c.commissioning.failed = nil, true
				if err := c.commissioning.do(r); err != nil {
					return err
				}
			}
			found, err := run.Do(r, maas.Survey, c.SystemID)
			if err != nil {
				return err
			}
			c.out.Hardware = new(layout.Compare(c.hardware, found.Hardware))
			var gone []string
			for _, part := range c.out.Hardware.Gone {
				gone = append(gone, fmt.Sprintf("%s %s (was %s)", part.Kind, part.ID, part.Name))
			}
			if len(gone) > 0 {
				return api.Errorf(api.HardwareGone, "commissioning did not find %s", strings.Join(gone, ", ")).
					WithHint("put it back and retry; or abandon the run, take it out of output.saved_layout, and apply that")
			}
			return nil
		},
	}
}
