package machine

import (
	"cmp"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Deploy installs an operating system, if one is wanted. disks, if they are known, are listed as what it overwrites.
func (m *Machine) Deploy(wanted *api.Deploy, disks []api.DiskReceipt) []run.Step {
	if wanted == nil {
		return nil
	}
	var details run.Details
	details.Add("kernel", wanted.HWEKernel)
	if !wanted.UserData.IsZero() {
		details.Add("user data", "given")
	}
	if wanted.EnableHWSync {
		details.Add("hardware sync", "on")
	}
	system := cmp.Or(wanted.DistroSeries, "MAAS's default system")
	summary := "Deploy " + system + " on " + m.Name() + ", overwriting its disks"
	leftover := m.Name() + " may be allocated, with its disks partly written"
	if wanted.Ephemeral {
		summary, leftover, disks = "Start "+system+" in the memory of "+m.Name(), m.Name()+" may be allocated", nil
	}
	afresh := &release{machine: m, erase: api.EraseNone}
	return append(m.changeSettings(maas.Wanted{MinKernel: wanted.MinHWEKernel}), run.Step{
		Name: "deploy", Summary: summary, Details: append(details, describeDisks(disks)...), Leftover: leftover,
		Irreversible: !wanted.Ephemeral, Forward: wanted.Ephemeral,
		Guard: func(r *run.Run) error {
			_, err := run.Do(r, maas.PlanLayout, maas.LayoutRequest{SystemID: m.SystemID, Deploy: true, InMemory: wanted.Ephemeral})
			if api.IsType(err, api.LayoutDoesNotFit) {
				return run.Hold(err)
			}
			return err
		},
		Do:   func(r *run.Run) error { return m.reportStatus(r, m.deploy(r, *wanted, afresh)) },
		Undo: m.giveBack,
	})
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
