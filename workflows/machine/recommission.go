package machine

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/maas/layout"
	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Recommission builds the steps of a commissioning that a machine's configuration outlives.
type Recommission struct {
	machine       *Machine
	in            *api.ConfigureInput
	out           *api.ConfigureOutput
	commissioning commissioning
	// wanted has the layout to apply afterwards: the input's, or else the saved one.
	wanted maas.LayoutRequest
	// hardware is what the machine had before.
	hardware []api.Hardware
	// inherited is the layout that an earlier run saved and never put back. It counts as the machine's.
	inherited runs.SavedLayout
	// restores is true if the plan goes by inherited.
	restores bool
}

// PlanRecommission checks all that can be checked before the configuration is wiped.
func (m *Machine) PlanRecommission(r *run.Run, in *api.ConfigureInput, out *api.ConfigureOutput) (*Recommission, error) {
	m.saveEvidence(r, &out.Evidence)
	c := &Recommission{
		machine: m, in: in, out: out, wanted: maas.LayoutRequest{Layout: in.Layout},
		commissioning: commissioning{machine: m, request: maas.CommissionRequest{Options: in.Commissioning, Again: true}},
	}
	if err := c.findInherited(r); err != nil {
		return nil, err
	}
	found, err := c.survey(r)
	if err != nil {
		return nil, err
	}
	target := m.Target()
	present, _ := json.Marshal(found.Layout) // it has just been decoded
	target.Configuration, target.BMC = text.Digest(string(present)), found.BMC
	r.Bind(target)
	c.restores = c.saved(found) != found.Layout
	if c.restores && in.Layout == nil {
		r.Warn("%s gets back the layout that run %s saved and did not put back; to keep what it has now, give a layout", m.Hostname, c.inherited.By)
	}
	request := maas.Recommission{SystemID: m.SystemID, Options: in.Commissioning, Layout: in.Layout}
	if _, err := run.Do(r, maas.CheckRecommission, request); err != nil {
		return nil, err
	}
	return c, c.checkLayout(r, found)
}

func (c *Recommission) findInherited(r *run.Run) (err error) {
	if m := c.machine; r.Since(run.SecondEdition) {
		c.inherited, err = run.Do(r, runs.FindSavedLayout, runs.SavedLayoutSearch{SystemID: m.SystemID, Search: runs.Search{
			Workflow: api.ConfigureMachine, Sites: []string{r.Pin(maas.System)}, Indexed: r.Indexed(),
			Names: []string{m.SystemID, m.Hostname, c.in.Machine},
		}})
	}
	return err
}

// survey saves the hardware and the configuration, and makes sure that they can be found again.
func (c *Recommission) survey(r *run.Run) (maas.Surveyed, error) {
	found, err := run.Do(r, maas.Survey, c.machine.SystemID)
	if err != nil {
		return found, err
	}
	c.machine.Row, c.hardware = found.Row, found.Hardware
	if err := maas.RequireRecommissionable(found.Row); err != nil {
		return found, err
	}
	if c.in.Layout == nil {
		c.wanted.Layout = c.saved(found)
	}
	return found, layout.RequireStable(c.wanted.Layout)
}

// saved is the layout that must outlive the commissioning.
func (c *Recommission) saved(found maas.Surveyed) *api.Layout {
	// A configuration that neither commissioning nor the earlier run has made is somebody's later work, and wins.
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

// checkLayout keeps a typo in a serial from costing the machine its configuration.
func (c *Recommission) checkLayout(r *run.Run, found maas.Surveyed) error {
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
	_, err := run.Do(r, maas.PlanLayout, maas.LayoutRequest{SystemID: c.machine.SystemID, Layout: c.in.Layout, ReportOnly: true})
	if api.IsType(err, api.HardwareMismatch) {
		return api.AsError(err).WithHint("if the layout names new hardware, re-commission without it first, then apply it")
	}
	return err
}

// TestBMC comes first, because commissioning wipes the configuration before it finds out that the BMC is dead.
func (c *Recommission) TestBMC() []run.Step { return c.machine.testBMC(c.machine.PowerType, false) }

// SaveLayout puts the present configuration into the report.
func (c *Recommission) SaveLayout() []run.Step {
	summary := "Save the present configuration of " + c.machine.Hostname
	if c.restores {
		summary = "Keep the configuration of " + c.machine.Hostname + " that run " + c.inherited.By + " saved"
	}
	return []run.Step{{
		Name: "save-layout", Summary: summary,
		Resolve: func(r *run.Run) error {
			found, err := c.survey(r)
			c.out.SavedLayout = c.saved(found)
			return err
		},
	}}
}

// Commission wipes the configuration, and has MAAS find the hardware afresh.
func (c *Recommission) Commission() []run.Step {
	wiped := []string{"MAAS wipes its links, bonds, bridges, partitions and disk tags"}
	return []run.Step{{
		Name: "commission", Summary: "Commission " + c.machine.Hostname + " again", Irreversible: true,
		Details:  append(wiped, commissioningDetails(c.in.Commissioning)...),
		Leftover: c.lostConfiguration(),
		Do:       c.commissioning.do,
	}}
}

func (c *Recommission) lostConfiguration() string {
	return c.machine.Hostname + " may have lost its configuration; output.saved_layout has it"
}

// FindHardware fails if a NIC or a disk that the machine had is gone.
func (c *Recommission) FindHardware() []run.Step {
	return []run.Step{{
		Name: "find-hardware", Summary: "Find the NICs and disks of " + c.machine.Hostname + " again", Leftover: c.lostConfiguration(),
		Do: func(r *run.Run) error {
			// Only another commissioning can find what a person has put back.
			if c.commissioning.failed || c.out.Hardware != nil && len(c.out.Hardware.Gone) > 0 {
				c.out.Hardware, c.commissioning.failed = nil, true
				if err := c.commissioning.do(r); err != nil {
					return err
				}
			}
			found, err := run.Do(r, maas.Survey, c.machine.SystemID)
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
	}}
}

// ApplyLayout configures the machine again, after which the report no longer needs the saved layout.
func (c *Recommission) ApplyLayout() []run.Step {
	steps := c.machine.ApplyLayoutLater(&c.wanted, &c.out.Changes)
	return run.AfterLast(steps, func() { c.out.SavedLayout = nil })
}
