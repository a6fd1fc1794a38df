package maas

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// PlanDeployment checks the image, the machine and its BMC, and says what a deployment has to do.
var PlanDeployment = task.Read(Tasks, "MAASPlanDeployment", "Check the image, the machine and its BMC", (*Client).planDeployment)

// DeploymentRequest is the input of PlanDeployment.
type DeploymentRequest struct {
	Deployment
	Reinstall      bool     `json:"reinstall,omitempty"`
	ReleaseScripts []string `json:"release_scripts,omitempty"`
}

// DeploymentPlan is the result of PlanDeployment. Release is true if the machine must be released first.
type DeploymentPlan struct {
	RetirementPlan
	// Deploy is false for a machine that runs what was asked.
	Deploy bool `json:"deploy,omitempty"`
	// Series and Kernel are the request's. A reinstall that names no series keeps those that the machine has.
	Series string `json:"series,omitempty"`
	Kernel string `json:"kernel,omitempty"`
	// WasEphemeral is true if the machine's present system runs in memory.
	WasEphemeral bool `json:"was_ephemeral,omitempty"`
}

func (c *Client) planDeployment(ctx context.Context, in DeploymentRequest) (plan DeploymentPlan, err error) {
	m, err := c.mustRead(ctx, in.SystemID)
	if err != nil {
		return plan, err
	}
	plan.RetirementPlan = m.particulars()
	if in.Reinstall && in.DistroSeries == "" && m.Series != "" {
		in.DistroSeries = m.System()
		if in.MinHWEKernel == "" && isKernel(m.Kernel) && kernelAge(m.Kernel) >= kernelAge(m.MinKernel) {
			in.HWEKernel = cmp.Or(in.HWEKernel, m.Kernel)
		}
	}
	plan.Series, plan.Kernel = in.DistroSeries, in.HWEKernel
	wanted, err := c.checkDeploy(ctx, in.Deploy, m.Row, m.Architecture)
	switch {
	case err != nil:
		return plan, err
	case m.Unfinished():
		return plan, errInUse(m.Row, "MAAS deploys only a machine that has passed commissioning").
			WithHint("commission it with `slipway machine configure %s --recommission`", m.Hostname)
	case in.Reinstall && m.Status.In(Releasing, DiskErasing):
		return plan, errInUse(m.Row, "someone else is releasing it").WithHint("run this again once it is Ready")
	case in.Reinstall && m.Status != Ready:
		plan.Deploy, plan.WasEphemeral = true, m.Ephemeral
		plan.RetirementPlan, err = c.planRelease(ctx, m, in.ReleaseScripts)
	default:
		plan.Deploy, err = c.needsDeploy(ctx, m, wanted)
	}
	if err != nil || !plan.Deploy {
		return plan, err
	}
	if len(in.ReleaseScripts) > 0 && !plan.Release {
		task.Warn(ctx, "%s is Ready already, so it is not released, and no release script runs", m.Hostname)
	}
	if _, err := c.requireAdmin(ctx); err != nil {
		return plan, err
	}
	// MAAS accepts the deployment of a machine whose BMC is dead, and fails it later.
	if err = c.askBMC(ctx, &plan.RetirementPlan); task.IsFinal(err) {
		err = api.AsError(err).WithHint("if its address or password has changed, tell MAAS with `slipway machine update %s`", m.Hostname)
	}
	return plan, err
}

// planRelease holds a reinstall to the guards of a decommission that keeps the record and erases nothing.
func (c *Client) planRelease(ctx context.Context, m machine, scripts []string) (plan RetirementPlan, err error) {
	plan = m.particulars()
	if plan.Release, err = decideRetirement(Retirement{Erase: api.EraseNone, KeepRecord: true, AllowDeployed: true}, m, false); err != nil {
		return plan, err
	}
	if !plan.Release {
		return plan, errInUse(m.Row, "MAAS cannot release it from that status").WithHint("override the failed tests in MAAS first")
	}
	if err := c.requireNoVMHost(ctx, m.Row); err != nil {
		return plan, err
	}
	if err := c.requireReleaseScripts(ctx, scripts); err != nil {
		return plan, err
	}
	plan.SiteErases, err = c.siteErases(ctx)
	return plan, err
}

// needsDeploy judges an enrolled machine. It never deploys over a running system.
func (c *Client) needsDeploy(ctx context.Context, m machine, in api.Deploy) (bool, error) {
	differing := m.differsFrom(in)
	switch {
	case m.Status.In(Deployed, Deploying) && len(differing) > 0:
		return false, errInUse(m.Row, fmt.Sprintf("it has %s %s, which deploying would overwrite: %s", m.System(), m.Kernel, strings.Join(differing, "; "))).
			WithHint("if nothing on it is needed any more, pass --reinstall (reinstall: true) to `slipway machine deploy`")
	case m.Status == Deployed && in.MinHWEKernel != "" && in.MinHWEKernel != m.MinKernel:
		return false, errInUse(m.Row, "its min_hwe_kernel is not "+in.MinHWEKernel).
			WithHint("set that for its next deployment with `slipway machine update %s --min-hwe-kernel %s`", m.Hostname, in.MinHWEKernel)
	case m.Status == Deployed:
		if !in.UserData.IsZero() {
			task.Warn(ctx, "%s is already deployed; MAAS does not show its user data, so that was not compared", m.Hostname)
		}
		return false, nil
	case m.Status == Ready && !m.Locked:
		return true, nil
	}
	ours, err := c.allocatedByUs(ctx, m.SystemID)
	if err == nil && (!ours || m.Locked || !m.Status.In(Allocated, Deploying, FailedDeployment)) {
		err = errInUse(m.Row, "cannot be deployed by this run")
	}
	return true, err
}

// differsFrom compares a machine's deployment with one that is wanted. A series or a kernel that is left out matches any.
func (m machine) differsFrom(in api.Deploy) (found differences) {
	if in.DistroSeries != "" {
		found.compare("the series", path.Base(in.DistroSeries), m.Series)
	}
	found.compare("the kernel", in.HWEKernel, m.Kernel)
	found.compare("ephemeral", fmt.Sprint(in.Ephemeral), fmt.Sprint(m.Ephemeral))
	if in.EnableHWSync {
		found.compare("enable_hw_sync", "true", fmt.Sprint(m.HWSync))
	}
	return found
}
