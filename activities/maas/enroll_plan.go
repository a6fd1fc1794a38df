package maas

import (
	"cmp"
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
	m, err := c.find(ctx, "mac_address", string(mac))
	if m == nil {
		return "", err
	}
	return m.SystemID, nil
}

func (c *Client) planEnrollment(ctx context.Context, in api.EnrollInput) (Enrollment, error) {
	if _, err := revealPower(ctx, in.PowerParameters); err != nil {
		return Enrollment{}, err
	}
	if err := c.checkSite(ctx, in); err != nil {
		return Enrollment{}, err
	}
	byMAC, err := c.find(ctx, "mac_address", string(in.PXEMACAddress))
	if err != nil {
		return Enrollment{}, err
	}
	byName := byMAC
	if byMAC == nil || byMAC.Hostname != in.Hostname {
		if byName, err = c.find(ctx, "hostname", in.Hostname); err != nil {
			return Enrollment{}, err
		}
	}
	plan, err := decideEnrollment(in, byMAC, byName, task.ScopeOf(ctx).Owner.Installation)
	if err != nil {
		return plan, err
	}
	plan.Deploy = in.Deploy != nil
	if plan.Start != StartEnrolled {
		// The hardware is unknown as yet, but the site is not.
		return plan, c.checkLinks(ctx, in.Layout, plan.Row.SystemID, nil)
	}
	if plan.Deploy {
		if plan.Deploy, err = c.needsDeploy(ctx, *byMAC, *in.Deploy); err != nil {
			return plan, err
		}
	}
	return plan, c.warnOfDifferences(ctx, in, plan.Row)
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
	if in.Deploy != nil {
		if err := c.checkDeployInput(ctx, *in.Deploy); err != nil {
			return err
		}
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
		return plan, held.WithHint("finish it from there; if that installation is gone, clear the machine's description in MAAS")
	case sameName && !row.unfinished():
		plan.Start = StartEnrolled
	case ours && (row.unfinished() || row.Status == Ready):
		plan.Start = StartLeftover
	case !row.unfinished() || anothersWork:
		return plan, held.WithHint("check the MAC; if this is the machine, use its hostname, or remove it first")
	case in.Adopt:
		plan.Start = StartAdopted
	default:
		held.Message += ", which enlisted itself or was left half-added"
		return plan, held.WithHint("if this is the machine, take it over with --adopt (adopt: true)")
	}
	return plan, nil
}

// warnOfDifferences says where an enrolled machine differs from the input, since enrolling again does not move it.
func (c *Client) warnOfDifferences(ctx context.Context, in api.EnrollInput, row Row) error {
	stored, err := c.readPower(ctx, row.SystemID)
	if err != nil {
		return err
	}
	// Credentials are not compared: commissioning often replaces them.
	for _, field := range [][3]string{
		{"zone", in.Zone, row.Zone.Name},
		{"pool", in.Pool, row.Pool.Name},
		{"domain", in.Domain, row.Domain.Name},
		{"power_type", string(in.PowerType), string(row.PowerType)},
		{"power_address", in.PowerParameters.Address, stored.first("power_address")},
	} {
		if field[1] != "" && field[1] != field[2] {
			task.Warn(ctx, "%s is already enrolled with %s %s, not %s; it is left so", row.Hostname, field[0], cmp.Or(field[2], "unset"), field[1])
		}
	}
	return nil
}
