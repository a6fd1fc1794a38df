package machine

import (
	"strings"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Deployment builds the steps that install a system on an enrolled machine, or install it again.
type Deployment struct {
	machine *Machine
	in      *api.DeployInput
	out     *api.DeployOutput
	found   maas.DeploymentPlan
}

// PlanDeployment checks that the machine can be given the system, and starts the report.
func (m *Machine) PlanDeployment(r *run.Run, in *api.DeployInput, out *api.DeployOutput) (*Deployment, error) {
	found, err := run.Do(r, maas.PlanDeployment, maas.DeploymentRequest{
		Deployment: maas.Deployment{SystemID: m.SystemID, Deploy: in.Deploy}, Reinstall: in.Reinstall, ReleaseScripts: in.ReleaseScripts,
	})
	if err != nil {
		return nil, err
	}
	if err := m.requireAsPlanned(r, found.Row); err != nil {
		return nil, err
	}
	m.bindBMC(r, found.BMC)
	*out = api.DeployOutput{SystemID: m.SystemID, Hostname: m.Hostname, FQDN: m.Hostname + "." + m.Domain.Name}
	m.report = func(row maas.Row) {
		out.Status, out.System, out.Kernel, out.Addresses = row.StatusName, row.System(), row.Kernel, row.Addresses
	}
	m.report(m.Row)
	m.saveEvidence(r, &out.Evidence)
	return &Deployment{machine: m, in: in, out: out, found: found}, nil
}

// Needed is false for a machine that runs what was asked.
func (d *Deployment) Needed() bool { return d.found.Deploy }

// Found is the machine as the plan found it.
func (d *Deployment) Found() maas.RetirementPlan { return d.found.RetirementPlan }

// PlanLayout plans the input's layout, and makes sure that the machine can be deployed with what it will have.
func (d *Deployment) PlanLayout(r *run.Run) ([]run.Step, error) {
	if !d.Needed() && d.in.Layout == nil {
		return nil, nil
	}
	request := maas.LayoutRequest{Layout: d.in.Layout, Deploy: d.Needed(), InMemory: d.in.Deploy.Ephemeral, AfterRelease: d.found.Release}
	return d.machine.ApplyLayout(r, request, &d.out.Changes)
}

// Release gives up the system that a reinstall replaces. The machine keeps its record and its layout.
func (d *Deployment) Release() []run.Step {
	if !d.found.Release {
		return nil
	}
	m := d.machine
	summary := "Release " + m.Hostname + ", giving up the system on it"
	details := run.Details{"status: " + m.StatusName}
	details.Add("system", m.System())
	if d.found.WasEphemeral && !d.in.Deploy.Ephemeral {
		details.Add("ephemeral", "it was, and will now be installed on its disks; --ephemeral keeps it in memory")
	}
	details.Add("owner", m.Owner)
	details.Add("release scripts", strings.Join(d.in.ReleaseScripts, ", "))
	if d.in.Deploy.UserData.IsZero() {
		details.Add("user data", "none is given, and MAAS does not keep the earlier one")
	}
	if d.found.SiteErases {
		summary = "Release " + m.Hostname + " and erase its disks"
		details = append(append(details, "this site erases every released machine"), describeDisks(d.found.Disks)...)
	}
	l := &release{machine: m, erase: api.EraseNone, scripts: d.in.ReleaseScripts, siteErases: d.found.SiteErases}
	return []run.Step{{
		Name: "release", Summary: summary, Details: details, Irreversible: true,
		Leftover: m.Hostname + " may be released and powered off",
		Resolve:  l.prepare,
		Do: func(r *run.Run) error {
			_, err := l.do(r)
			d.out.Released = d.out.Released || err == nil
			return m.reportStatus(r, err)
		},
	}}
}

// Deploy installs the system.
func (d *Deployment) Deploy() []run.Step {
	if !d.Needed() {
		return nil
	}
	wanted := d.in.Deploy
	wanted.DistroSeries, wanted.HWEKernel = d.found.Series, d.found.Kernel
	return d.machine.Deploy(&wanted, d.found.Disks)
}

// RequireUnchanged fails if someone has taken, deployed or renamed the machine since the plan.
func (d *Deployment) RequireUnchanged(r *run.Run) error {
	if d.found.Release || d.found.Row.Status != maas.Ready {
		return nil // the release checks that, and a deployment that is being carried on changes by itself
	}
	return run.Call(maas.CheckUnchanged, d.found.Row)(r)
}
