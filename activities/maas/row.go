package maas

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that add and remove a machine's row. The row's description
// carries the run's mark from the create itself, so even a row whose reply was
// lost proves whose it is.
var (
	// Create adds a machine, uncommissioned and marked. MAAS does not contact the BMC for that.
	Create = task.Change(Tasks, "MAASCreateMachine", "Add the machine", (*Client).create)
	// DeleteOwn deletes the row that Create made, and no other.
	DeleteOwn = task.Change(Tasks, "MAASDeleteOwnMachine", "Delete the machine that this run added", (*Client).deleteOwn)
	// Unmark takes a run's marker off a row.
	Unmark = task.Change(Tasks, "MAASUnmarkMachine", "Take the marker off", (*Client).unmark)
)

// NewMachine is what a row is made of.
type NewMachine struct {
	Identity
	MAC   api.MAC             `json:"mac"`
	Power api.PowerParameters `json:"power"`
}

// Identity is a row's name and place. An empty field is left to MAAS.
type Identity struct {
	Hostname     string        `json:"hostname"`
	Architecture string        `json:"architecture,omitempty"`
	Zone         string        `json:"zone,omitempty"`
	Pool         string        `json:"pool,omitempty"`
	Domain       string        `json:"domain,omitempty"`
	PowerType    api.PowerType `json:"power_type"`
}

func (r request) withIdentity(id Identity) request {
	if id.Architecture != "" {
		id.Architecture = architecture(id.Architecture, Row{})
	}
	return r.with("hostname", id.Hostname).withAny("architecture", id.Architecture).
		withAny("zone", id.Zone).withAny("pool", id.Pool).withAny("domain", id.Domain)
}

func marker(owner task.Owner) string { return owner.Mark() + " (enrollment in progress)" }

func (r Row) markedBy(owner task.Owner) bool {
	found, marked := task.FindMark(r.Description)
	return marked && found == owner
}

func (c *Client) create(ctx context.Context, in NewMachine) (Row, error) {
	owner := task.ScopeOf(ctx).Owner
	power, err := revealPower(ctx, in.PowerType, in.Power)
	if err != nil {
		return Row{}, err
	}
	if in.MAC == "" {
		if row, err := c.lookBeforeCreating(ctx, in); err != nil || row.SystemID != "" {
			return row, err
		}
	}
	// Without an architecture MAAS drops the MAC of an IPMI machine, and cannot commission it.
	in.Architecture = architecture(in.Architecture, Row{})
	row, err := post[Row](ctx, c, at("machines").withIdentity(in.Identity).withPower(in.PowerType, power).
		withAny("mac_addresses", string(in.MAC)).with("description", marker(owner)).with("commission", "false"))
	if err != nil {
		// The MAC and the hostname are unique, so a repeat is refused. Whatever the error, the marker says if the row is ours.
		found, lookErr := c.holderOf(ctx, in)
		switch {
		case lookErr != nil && task.IsFinal(err):
			return Row{}, lookErr
		case found == nil, in.MAC == "" && !found.markedBy(owner):
			return Row{}, c.explainConflict(ctx, err, in.Hostname)
		case !found.markedBy(owner):
			return Row{}, errTakenMeanwhile("MAC "+string(in.MAC), found.Row)
		}
		row = found.Row
	}
	if row.VMHost != nil {
		task.Warn(ctx, "%s is a VM of the registered host %s: deleting it from MAAS would destroy the VM", row.Hostname, row.VMHost.Name)
	}
	return row, nil
}

// holderOf returns the node that has what is unique about a new row, or nil.
func (c *Client) holderOf(ctx context.Context, in NewMachine) (*machine, error) {
	if in.MAC == "" {
		return c.machineBy(ctx, "hostname", in.Hostname)
	}
	return c.nodeWith(ctx, in.MAC)
}

// lookBeforeCreating stands in for the uniqueness of a MAC: MAAS would take a second row
// for a BMC. It returns the row that an earlier attempt has made, if there is one.
func (c *Client) lookBeforeCreating(ctx context.Context, in NewMachine) (Row, error) {
	power, err := c.checkPower(ctx, in.PowerType, in.Power)
	if err != nil {
		return Row{}, err
	}
	holder, err := c.machineOnBMC(ctx, power, in.Hostname)
	switch {
	case holder == nil:
		return Row{}, err
	case !holder.markedBy(task.ScopeOf(ctx).Owner):
		return Row{}, errTakenMeanwhile("BMC "+power.target().Address, holder.Row)
	default:
		return holder.Row, nil
	}
}

func errTakenMeanwhile(what string, by Row) error {
	return api.Errorf(api.MachineConflict, "%s was taken by %s during the run", what, by.Label()).
		WithHint("if the machine enlisted itself, run again with --adopt (adopt: true)")
}

// explainConflict says what stands behind MAAS's refusal of a row: a device or controller
// with its name, or a second machine on its BMC, which MAAS reports as an error to be retried.
func (c *Client) explainConflict(ctx context.Context, err error, hostname string) error {
	if a, ok := answered(err, http.StatusBadRequest); ok && strings.Contains(a.words, "Hostname already exists") {
		if holder, _ := c.anyNode(ctx, "hostname", hostname); holder != nil {
			return api.Errorf(api.MachineConflict, "hostname %s belongs to %s", hostname, holder.Label()).WithHint("choose another hostname, or remove that node first")
		}
	}
	if a, ok := answered(err, http.StatusConflict); ok && a.busy && task.Attempt(ctx) > 2 {
		return api.Errorf(api.BMCConflict, "MAAS keeps answering 409 for %s, as it does when another machine has the same BMC", hostname).
			WithHint("check power_address; no two machines may share one, except in a chassis")
	}
	return err
}

// OwnRow finds the row that a run may have made.
type OwnRow struct {
	MAC api.MAC `json:"mac"`
	// Hostname finds a row that was made with no MAC.
	Hostname string `json:"hostname,omitempty"`
	// SystemID is empty if the run never learnt it.
	SystemID string `json:"system_id,omitempty"`
}

func (c *Client) deleteOwn(ctx context.Context, in OwnRow) (task.None, error) {
	filter, value := "mac_address", string(in.MAC)
	if in.MAC == "" {
		filter, value = "hostname", in.Hostname
	}
	m, err := c.machineBy(ctx, filter, value)
	if err == nil && in.SystemID != "" && (m == nil || m.SystemID != in.SystemID) {
		// Commissioning drops a MAC that the machine turns out not to have.
		m, err = c.read(ctx, in.SystemID)
	}
	marked := m != nil && m.markedBy(task.ScopeOf(ctx).Owner)
	switch {
	case m == nil, !marked && m.SystemID != in.SystemID:
		return task.None{}, err
	case !marked:
		return task.None{}, api.Errorf(api.ChangedMeanwhile, "someone took this run's marker off %s, so slipway will not delete it", m.Label()).
			WithHint("delete the machine in MAAS and retry, or abandon the run to keep it")
	case m.Locked || !m.Unfinished() && m.Status != Ready:
		return task.None{}, errTaken(m.Row, "delete it")
	}
	if m.VMHost != nil {
		// MAAS would destroy the VM, which was there before this run.
		detached, err := c.detachBMC(ctx, m.SystemID)
		if err != nil {
			return task.None{}, err
		}
		if detached.VMHost != nil {
			return task.None{}, api.Errorf(api.MachineInUse, "deleting %s would destroy the VM on host %s", m.Label(), m.VMHost.Name)
		}
	}
	return task.None{}, c.deleteMachine(ctx, m.SystemID)
}

// deleteMachine deletes a row and reads back that it is gone.
func (c *Client) deleteMachine(ctx context.Context, systemID string) error {
	if _, err := c.send(ctx, http.MethodDelete, at("machines", systemID)); err != nil && !isGone(err) {
		return err
	}
	m, err := c.read(ctx, systemID)
	if m != nil {
		return task.Again(fmt.Errorf("%s is still in MAAS after it was deleted", m.Label()))
	}
	return err
}

// Marked is a row and the run whose marker it carries.
type Marked struct {
	SystemID string     `json:"system_id"`
	By       task.Owner `json:"by"`
}

func (c *Client) unmark(ctx context.Context, in Marked) (Row, error) {
	m, err := c.mustRead(ctx, in.SystemID)
	if err != nil || !m.markedBy(in.By) {
		return m.Row, err
	}
	// Whatever a person has written beside the marker stays.
	rest := strings.NewReplacer(marker(in.By), "", in.By.Mark(), "").Replace(m.Description)
	row, err := put[Row](ctx, c, at("machines", in.SystemID).with("description", strings.TrimSpace(rest)))
	if err == nil && row.markedBy(in.By) {
		return row, api.Errorf(api.RequestRejected, "MAAS kept the marker in the description of %s", row.Label()).
			WithHint("clear the description in MAAS, then retry")
	}
	return row, err
}
