package maas

import (
	"context"

	"github.com/slipway-dev/slipway/activities/maas/layout"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// PlanDecommission checks every guard of a decommission, and takes down the machine's particulars.
var PlanDecommission = task.Read(Tasks, "MAASPlanDecommission", "Check the machine, its BMC and the site", (*Client).planDecommission)

// Retirement is the input of PlanDecommission.
type Retirement struct {
	SystemID      string    `json:"system_id"`
	Erase         api.Erase `json:"erase"`
	Scripts       []string  `json:"scripts,omitempty"`
	KeepRecord    bool      `json:"keep_record,omitempty"`
	RecordOnly    bool      `json:"record_only,omitempty"`
	AllowDeployed bool      `json:"allow_deployed,omitempty"`
}

// RetirementPlan is the result of PlanDecommission. Its Row is empty if the machine is gone.
type RetirementPlan struct {
	Row   Row               `json:"row,omitzero"`
	MACs  []api.MAC         `json:"macs,omitempty"`
	Disks []api.DiskReceipt `json:"disks,omitempty"`
	// Release is true when the machine must be released, with or without an erase.
	Release bool `json:"release,omitempty"`
	// SiteErases is true when the site erases on every release.
	SiteErases bool `json:"site_erases,omitempty"`
	// Power is empty when the BMC was not asked.
	Power PowerState `json:"power,omitempty"`
	// BMC is as in api.Target.
	BMC string `json:"bmc,omitempty"`
}

func (c *Client) planDecommission(ctx context.Context, in Retirement) (plan RetirementPlan, err error) {
	if _, err := c.requireAdmin(ctx); err != nil {
		return plan, err
	}
	m, err := c.read(ctx, in.SystemID)
	if m == nil {
		return plan, err
	}
	plan = m.particulars()
	ours := false
	if m.Status == Allocated {
		if ours, err = c.allocatedByUs(ctx, m.SystemID); err != nil {
			return plan, err
		}
	}
	if plan.Release, err = decideRetirement(in, *m, ours); err != nil {
		return plan, err
	}
	if err := c.requireNoVMHost(ctx, m.Row); err != nil || in.RecordOnly {
		return plan, err
	}
	if err := c.requireReleaseScripts(ctx, in.Scripts); err != nil {
		return plan, err
	}
	if plan.Release {
		if plan.SiteErases, err = c.planErase(ctx, in.Erase); err != nil {
			return plan, err
		}
	}
	// This also refreshes the stored power state, which a release trusts.
	if err = c.askBMC(ctx, &plan); task.IsFinal(err) {
		err = api.AsError(err).WithHint("fix the BMC; if it is dead for good, --record-only deletes the record with no erase and no power-off")
	}
	return plan, err
}

func (m machine) particulars() RetirementPlan {
	plan, config := RetirementPlan{Row: m.Row}, m.config(layout.Site{}, nil)
	for _, nic := range config.NICs() {
		plan.MACs = append(plan.MACs, api.MAC(nic.Key))
	}
	for _, disk := range config.Disks() {
		plan.Disks = append(plan.Disks, api.DiskReceipt{Name: disk.Name, Serial: disk.Serial, Model: disk.Model, Bytes: disk.Size})
	}
	return plan
}

// decideRetirement holds the guards that the machine's row decides, and says whether it must be released.
func decideRetirement(in Retirement, m machine, allocatedByUs bool) (release bool, err error) {
	inUse := func(why string) *api.Error {
		return api.Errorf(api.MachineInUse, "%s %s", m.Label(), why)
	}
	serving := m.Status == Reserved || m.Status == Allocated && !allocatedByUs || m.mayHoldSystem()
	idle := m.Status.In(New, FailedCommissioning, FailedTesting, Ready)
	releasable := m.Status.In(Reserved, Deployed, Broken, Deploying, Allocated, FailedDeployment, Releasing, FailedReleasing, DiskErasing, FailedDiskErasing)

	switch {
	case m.Locked:
		return false, inUse("is locked").WithHint("whoever locked it wants it left alone; unlock it in MAAS first")
	// Releasing a VM that an allocation composed destroys it too, and MAAS does not show which VMs those are.
	case m.VMHost != nil && (!in.KeepRecord || !idle):
		return false, inUse("is a VM on host " + m.VMHost.Name + ", and removing or releasing it can destroy the VM").
			WithHint("if that is what you want, do it in MAAS")
	case !idle && !releasable && (!in.RecordOnly || !m.Status.In(Commissioning, Testing) && !in.AllowDeployed):
		return false, inUse("is in a status from which MAAS cannot release it").WithHint("wait for its current operation to end, or abort it in MAAS")
	case serving && !in.AllowDeployed:
		why := "may hold an installed system"
		if m.Owner != "" {
			why = "is in use by " + m.Owner
		}
		return false, inUse(why).WithHint("if nothing on it is needed any more, pass --allow-deployed (allow_deployed: true)")
	case in.RecordOnly:
		return false, nil
	case idle && m.hidesDeployment() && in.Erase != api.EraseNone:
		return false, api.Errorf(api.EraseUnavailable, "MAAS cannot release %s from its status", m.Label()).WithHint("override the failed tests in MAAS first")
	case idle && m.Status != Ready && in.Erase != api.EraseNone:
		return false, api.Errorf(api.EraseUnavailable, "%s has not passed commissioning, and MAAS erases only a machine that has", m.Label()).
			WithHint("commission it first, or pass --erase none to leave its disks as they are")
	case idle && m.Status != Ready && len(in.Scripts) > 0:
		return false, inUse("is in a status from which MAAS runs no release script").WithHint("commission it first, or leave release_scripts out")
	default:
		return releasable || in.Erase != api.EraseNone || len(in.Scripts) > 0, nil
	}
}

func (c *Client) requireNoVMHost(ctx context.Context, m Row) error {
	hosts, err := get[[]struct {
		Name string `json:"name"`
		Host struct {
			SystemID string `json:"system_id"`
		} `json:"host"`
	}](ctx, c, at("pods"))
	for _, host := range hosts {
		if host.Host.SystemID == m.SystemID {
			return api.Errorf(api.MachineInUse, "%s is the VM host %s", m.Label(), host.Name).WithHint("move its VMs away and remove the VM host in MAAS first")
		}
	}
	return err
}
