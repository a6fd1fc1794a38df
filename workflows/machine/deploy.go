package machine

import (
	"cmp"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Deploy installs an operating system, if one is wanted.
func (m *Machine) Deploy(wanted *api.Deploy) []run.Step {
	if wanted == nil {
		return nil
	}
	var details run.Details
	details.Add("kernel", wanted.HWEKernel)
	if !wanted.UserData.IsZero() {
		details.Add("user data", "given")
	}
	system := cmp.Or(wanted.DistroSeries, "MAAS's default system")
	afresh := &release{machine: m, erase: api.EraseNone}
	return []run.Step{{
		Name: "deploy", Summary: "Deploy " + system + " on " + m.Name() + ", overwriting its disks",
		Details: details, Irreversible: true,
		Leftover: m.Name() + " may be allocated, with its disks partly written",
		Guard: func(r *run.Run) error {
			_, err := run.Do(r, maas.PlanLayout, maas.LayoutRequest{SystemID: m.SystemID, Deploy: true})
			if api.IsType(err, api.LayoutDoesNotFit) {
				return run.Hold(err)
			}
			return err
		},
		Do:   func(r *run.Run) error { return m.reportStatus(r, m.deploy(r, *wanted, afresh)) },
		Undo: m.giveBack,
	}}
}

func (m *Machine) deploy(r *run.Run, wanted api.Deploy, afresh *release) error {
	// MAAS deploys again only after a release.
	if m.Status == maas.FailedDeployment {
		if err := afresh.prepare(r); err != nil {
			return err
		}
		if _, err := afresh.do(r); err != nil {
			return err
		}
	}
	if _, err := run.Do(r, maas.Deploy, maas.Deployment{SystemID: m.SystemID, Deploy: wanted}); err != nil {
		return untouchedIfTurnedDown(r, err)
	}
	err := m.setRow(run.Wait(r, maas.AwaitDeployed, m.Name()+" to finish deploying", m.SystemID))
	if api.IsType(err, api.DeployFailed) {
		// A retry starts from this status. If it cannot be read, the retry fails the same way and reads it then.
		_ = m.setRow(run.Do(r, maas.Read, m.SystemID))
	}
	return err
}
