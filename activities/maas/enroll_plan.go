package maas

import (
	"context"
	"fmt"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that plan an enrollment.
var (
	// FindByMAC returns the system ID of the node that has a MAC, or "".
	FindByMAC = task.Read(Tasks, "MAASFindByMAC", "Look for the MAC", (*Client).findByMAC)
	// PlanEnrollment checks everything that can be checked, and says how to begin.
	PlanEnrollment = task.Read(Tasks, "MAASPlanEnrollment", "Check the key, the site and conflicts", (*Client).planEnrollment)
)

// Start is how an enrollment begins.
type Start string

// The ways to begin.
const (
	// StartFresh means that MAAS does not know the machine.
	StartFresh Start = "create"
	// StartAdopted takes over a row that something else began.
	StartAdopted Start = "adopt"
	// StartLeftover carries on with the row of an earlier run of this installation.
	StartLeftover Start = "finish"
	// StartEnrolled means that the machine has been commissioned under this name.
	StartEnrolled Start = "enrolled"
)

// Enrollment is the result of PlanEnrollment.
type Enrollment struct {
	Start Start `json:"start"`
	// Row is the machine as found, unless it is fresh.
	Row Row `json:"row,omitzero"`
	// LeftBy is the earlier run of this installation whose marker the row carries.
	LeftBy task.Owner `json:"left_by,omitzero"`
	// Deploy is true when an operating system is asked for and not there yet.
	Deploy bool `json:"deploy,omitempty"`
}

func (c *Client) findByMAC(ctx context.Context, mac api.MAC) (string, error) {
	if _, err := c.requireAdmin(ctx); err != nil {
		return "", err
	}
	m, err := c.nodeWith(ctx, mac)
	if m == nil {
		return "", err
	}
	return m.SystemID, nil
}

func (c *Client) planEnrollment(ctx context.Context, in api.EnrollInput) (Enrollment, error) {
	power, err := revealPower(ctx, in.PowerType, in.PowerParameters)
	if err != nil {
		return Enrollment{}, err
	}
	if err := c.checkSite(ctx, in); err != nil {
		return Enrollment{}, err
	}
	byMAC, err := c.nodeWith(ctx, in.PXEMACAddress)
	if err != nil {
		return Enrollment{}, err
	}
	byName, err := c.holderOfName(ctx, in.Hostname, byMAC)
	if err != nil {
		return Enrollment{}, err
	}
	plan, err := decideEnrollment(in, byMAC, byName, task.ScopeOf(ctx).Owner.Installation)
	if err != nil {
		return plan, err
	}
	if plan.Start == StartEnrolled {
		err = c.requireAsEnrolled(ctx, in, power, plan.Row)
	} else {
		err = c.checkNewRow(ctx, in, power, plan.Row)
	}
	if err != nil || in.Deploy == nil {
		return plan, err
	}
	wanted, err := c.checkDeploy(ctx, *in.Deploy, plan.Row, architecture(in.Architecture, plan.Row))
	if plan.Deploy = true; err == nil && plan.Start == StartEnrolled {
		plan.Deploy, err = c.needsDeploy(ctx, *byMAC, wanted)
	}
	return plan, err
}

// holderOfName returns a machine that has a hostname in any case, or nil. own, which may be nil, is the machine to enroll.
func (c *Client) holderOfName(ctx context.Context, hostname string, own *machine) (*machine, error) {
	if own != nil && strings.EqualFold(own.Hostname, hostname) {
		return own, nil
	}
	holders, err := listNamed[*machine](ctx, c, hostname)
	if len(holders) == 0 {
		return nil, err
	}
	return holders[0], nil
}

// checkNewRow checks what is about to be written to a row, which is empty if there is none yet.
func (c *Client) checkNewRow(ctx context.Context, in api.EnrollInput, power powerValues, row Row) error {
	if err := c.requireArchitecture(ctx, architecture(in.Architecture, row)); err != nil {
		return err
	}
	if err := c.requirePowerChoices(ctx, in.PowerType, power); err != nil {
		return err
	}
	if err := c.requireOwnBMC(ctx, in.PowerParameters.Target(), row.SystemID); err != nil {
		return err
	}
	// The hardware is unknown as yet, but the site is not.
	return c.checkLinks(ctx, in.Layout, row.SystemID, nil)
}

func (c *Client) checkSite(ctx context.Context, in api.EnrollInput) error {
	if err := c.requirePlace(ctx, in.Zone, in.Pool); err != nil {
		return err
	}
	if err := c.requireName(ctx, "domain", "domains", in.Domain); err != nil {
		return err
	}
	if err := c.requireManualTags(ctx, in.Tags); err != nil {
		return err
	}
	return c.requireScripts(ctx, in.Commissioning)
}

// decideEnrollment judges the nodes that hold the wanted MAC and hostname. Either may be nil.
func decideEnrollment(in api.EnrollInput, byMAC, byName *machine, installation string) (Enrollment, error) {
	if byName != nil && (byMAC == nil || byMAC.SystemID != byName.SystemID) {
		return Enrollment{}, api.Errorf(api.MachineConflict, "hostname %s belongs to %s, which does not have MAC %s", in.Hostname, byName.Label(), in.PXEMACAddress).
			WithHint("check the MAC, choose another hostname, or remove that node first")
	}
	if byMAC == nil {
		return Enrollment{Start: StartFresh}, nil
	}
	row := byMAC.Row
	held := api.Errorf(api.MachineConflict, "MAC %s belongs to %s", in.PXEMACAddress, row.Label())
	sameName := strings.EqualFold(row.Hostname, in.Hostname)
	owner, marked := task.FindMark(row.Description)
	ours := marked && owner.Installation == installation
	plan := Enrollment{Row: row}
	if ours {
		plan.LeftBy = owner
	}
	// A machine that enlists itself is commissioned with no owner; one with an owner is somebody's work in hand.
	anothersWork := row.Status.In(Commissioning, Testing) && row.Owner != "" && !sameName

	switch {
	case row.NodeType != 0:
		return plan, held.WithHint("check the MAC, or remove that node first")
	case marked && !ours:
		held.Message += fmt.Sprintf(", which run %s of another slipway installation is enrolling", owner.ID)
		return plan, held.WithHint("finish enrolling it from that installation; if that installation is gone, clear the machine's description in MAAS")
	case sameName && !row.Unfinished():
		plan.Start = StartEnrolled
	case ours && (row.Unfinished() || row.Status == Ready):
		plan.Start = StartLeftover
	case !row.Unfinished() || anothersWork:
		return plan, held.WithHint("check the MAC; if this is the machine, use its hostname, or remove it first")
	case in.Adopt:
		plan.Start = StartAdopted
	default:
		held.Message += ", which enlisted itself or was left half-added"
		return plan, held.WithHint("if this is the machine, take it over with --adopt (adopt: true)")
	}
	return plan, nil
}
