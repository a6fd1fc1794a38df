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
	// FindByBMC is FindByMAC for an enrollment that gives no MAC.
	FindByBMC = task.Read(Tasks, "MAASFindByBMC", "Look for the BMC", (*Client).findByBMC)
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
	// Unqueryable is true if MAAS cannot ask whether the machine is on.
	Unqueryable bool `json:"unqueryable,omitempty"`
	// Switches is what the power settings reach. It may be made of sealed values, so only a fleet's preview, which is in no history, has it.
	Switches api.PowerTarget `json:"switches,omitzero"`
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

func (c *Client) findByBMC(ctx context.Context, in api.EnrollInput) (string, error) {
	if _, err := c.requireAdmin(ctx); err != nil {
		return "", err
	}
	power, err := c.checkPower(ctx, in.PowerType, in.PowerParameters)
	if err != nil {
		return "", err
	}
	m, err := c.machineOnBMC(ctx, power, in.Hostname)
	if m == nil {
		return "", err
	}
	return m.SystemID, nil
}

// nodeToEnroll returns the node that has the input's MAC, or without one its BMC, or nil.
func (c *Client) nodeToEnroll(ctx context.Context, in api.EnrollInput, power checkedPower) (*machine, error) {
	if in.PXEMACAddress == "" {
		return c.machineOnBMC(ctx, power, in.Hostname)
	}
	return c.nodeWith(ctx, in.PXEMACAddress)
}

func (c *Client) planEnrollment(ctx context.Context, in api.EnrollInput) (Enrollment, error) {
	power, err := c.checkPower(ctx, in.PowerType, in.PowerParameters)
	if err != nil {
		return Enrollment{}, err
	}
	if err := c.checkSite(ctx, in); err != nil {
		return Enrollment{}, err
	}
	own, err := c.nodeToEnroll(ctx, in, power)
	if err != nil {
		return Enrollment{}, err
	}
	byName, err := c.holderOfName(ctx, in.Hostname, own)
	if err != nil {
		return Enrollment{}, err
	}
	plan, err := decideEnrollment(in, own, byName, task.ScopeOf(ctx).Owner.Installation)
	if err != nil {
		return plan, err
	}
	if plan.Start == StartEnrolled {
		err = c.requireAsEnrolled(ctx, in, power, plan.Row)
	} else {
		err = c.checkNewRow(ctx, in, power, plan.Row)
		plan.Unqueryable = !power.driver.Queryable && in.PowerType != api.PowerManual
		if batchOf(ctx) != nil {
			plan.Switches = power.target()
		}
	}
	if err != nil || in.Deploy == nil {
		return plan, err
	}
	wanted, err := c.checkDeploy(ctx, *in.Deploy, plan.Row, architecture(in.Architecture, plan.Row))
	if plan.Deploy = true; err == nil && plan.Start == StartEnrolled {
		plan.Deploy, err = c.needsDeploy(ctx, *own, wanted)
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
func (c *Client) checkNewRow(ctx context.Context, in api.EnrollInput, power checkedPower, row Row) error {
	if err := c.requireArchitecture(ctx, architecture(in.Architecture, row)); err != nil {
		return err
	}
	if err := c.requireOwnBMC(ctx, power, row.SystemID); err != nil {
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

// decideEnrollment judges the nodes that hold the wanted MAC (or BMC) and hostname. Either may be nil.
func decideEnrollment(in api.EnrollInput, own, byName *machine, installation string) (Enrollment, error) {
	key, _, _ := strings.Cut(in.KnownBy(), " ")
	if byName != nil && (own == nil || own.SystemID != byName.SystemID) {
		return Enrollment{}, api.Errorf(api.MachineConflict, "hostname %s belongs to %s, which does not have %s", in.Hostname, byName.Label(), in.KnownBy()).
			WithHint("check the %s, choose another hostname, or remove that node first", key)
	}
	if own == nil {
		return Enrollment{Start: StartFresh}, nil
	}
	row := own.Row
	held := api.Errorf(api.MachineConflict, "%s belongs to %s", in.KnownBy(), row.Label())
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
		return plan, held.WithHint("check the %s, or remove that node first", key)
	case marked && !ours:
		held.Message += fmt.Sprintf(", which run %s of another slipway installation is enrolling", owner.ID)
		return plan, held.WithHint("finish enrolling it from that installation; if that installation is gone, clear the machine's description in MAAS")
	case sameName && !row.Unfinished():
		plan.Start = StartEnrolled
	case ours && (row.Unfinished() || row.Status == Ready):
		plan.Start = StartLeftover
	case !row.Unfinished() || anothersWork:
		return plan, held.WithHint("check the %s; if this is the machine, use its hostname, or remove it first", key)
	case in.Adopt:
		plan.Start = StartAdopted
	default:
		held.Message += ", which enlisted itself or was left half-added"
		return plan, held.WithHint("if this is the machine, take it over with --adopt (adopt: true)")
	}
	return plan, nil
}
