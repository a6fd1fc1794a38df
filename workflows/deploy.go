package workflows

import (
	"cmp"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// deploy installs an operating system.
func (m *machine) deploy(hostname string, wanted api.Deploy) run.Step {
	var details run.Details
	details.Add("kernel", wanted.HWEKernel)
	if !wanted.UserData.IsZero() {
		details.Add("user data", "given")
	}
	afresh := &release{machine: m, erase: api.EraseNone}
	return run.Step{
		Name: "deploy", Summary: "Deploy " + cmp.Or(wanted.DistroSeries, "MAAS's default system") + " on " + hostname + ", overwriting its disks",
		Details: details, Irreversible: true,
		Leftover: hostname + " may be allocated, with its disks partly written",
		Guard: func(r *run.Run) error {
			_, err := run.Do(r, maas.PlanLayout, maas.LayoutRequest{SystemID: m.SystemID, Deploy: true})
			if api.IsType(err, api.LayoutDoesNotFit) {
				return run.Hold(err)
			}
			return err
		},
		Do: func(r *run.Run) error {
			// MAAS deploys again only after a release.
			if m.Status == maas.FailedDeployment {
				if err := afresh.prepare(r); err != nil {
					return err
				}
				if _, err := afresh.do(r); err != nil {
					return err
				}
			}
			if err := run.Call(maas.Deploy, maas.Deployment{SystemID: m.SystemID, Deploy: wanted})(r); err != nil {
				return untouchedIfTurnedDown(r, err)
			}
			err := m.see(run.Wait(r, maas.AwaitDeployed, hostname+" to finish deploying", m.SystemID))
			if api.IsType(err, api.DeployFailed) {
				// A retry starts from this status. If it cannot be read, the retry fails the same way and reads it then.
				_ = m.see(run.Do(r, maas.Read, m.SystemID))
			}
			return err
		},
		Undo: m.giveBack,
	}
}
