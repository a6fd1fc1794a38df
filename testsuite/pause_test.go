package testsuite_test

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
)

// pauseAfter holds a run up after an activity, for longer than its checks hold, while something happens.
func pauseAfter(w *harness.World, name string, happen func()) {
	const request = 2 * time.Second
	w.Env["SLIPWAY_REQUEST_TIMEOUT"], w.Env["SLIPWAY_HEARTBEAT_TIMEOUT"] = request.String(), "30s"
	afterFirst(w, name, func() {
		happen()
		time.Sleep(3*request + time.Second/4)
	})
}

func deployAndRelease(w *harness.World) {
	for _, next := range []struct {
		op string
		to maas.Status
	}{{"deploy", maas.Deployed}, {"release", maas.Ready}} {
		require.NoError(w.T, w.MAAS.Do("node01", next.op))
		harness.Eventually(w.T, "it is "+string(next.to), func() bool { return row(w, "node01").Status == next.to })
	}
}

func TestARunPlansAgainAfterAPause(t *testing.T) {
	t.Run("and goes on if all is as it was", func(t *testing.T) {
		w := newWorld(t)
		seedNode(w, maas.Deployed)
		pauseAfter(w, "MAASPrepareRelease", func() {})
		run := w.Start(retirement(""))
		harness.Expect(t, run.Wait(), api.Done)
		assertRetired(w, rack.QuickErase)
		run.Record("planned-again-done")
	})
	t.Run("and finds that the machine has become a VM host", func(t *testing.T) {
		w := newWorld(t)
		seedNode(w, maas.Deployed)
		pauseAfter(w, "MAASPrepareRelease", func() { w.MAAS.SeedVMHost("kvm1", "node01", rack.BMC{}) })
		harness.Expect(t, w.Run(retirement("")), api.Refused, api.MachineInUse)
		assert.Empty(t, w.Writes(0))
	})
	t.Run("and finds that the BMC is another machine's", func(t *testing.T) {
		w := newWorld(t)
		in := enrollment(w, 1)
		in.PowerParameters.Address, in.PowerParameters.PrivilegeLevel = w.Rack.Server(2).BMC.Address, "ADMIN"
		pauseAfter(w, "MAASPlanEnrollment", func() { w.MAAS.Seed(maas.Seed{Server: 2, Status: maas.Deployed}) })
		harness.Expect(t, w.Run(in), api.Refused, api.BMCConflict)
		assert.Empty(t, w.Writes(0))
	})
	t.Run("and finds that its steps would differ", func(t *testing.T) {
		w := newWorld(t)
		seedNode(w, maas.Deployed)
		pauseAfter(w, "MAASPrepareRelease", func() { w.MAAS.Configure(func(s *maas.Settings) { s.EraseOnRelease = true }) })
		harness.Expect(t, w.Run(retirement(api.EraseNone)), api.Refused, api.PlanChanged)
		assert.True(t, w.Rack.Server(1).Disks[0].HasData)
	})
}

func TestConsentIsNotSpentOnAMachineThatHasMovedOn(t *testing.T) {
	for name, happen := range map[string]func(*harness.World){
		"renamed":               func(w *harness.World) { require.NoError(w.T, w.MAAS.Edit("node01", url.Values{"hostname": {"db9"}})) },
		"deployed and released": deployAndRelease,
	} {
		t.Run(name+" before the release", func(t *testing.T) {
			w := newWorld(t)
			seedNode(w, maas.Ready)
			afterFirst(w, "MAASPlanDecommission", func() { happen(w) })
			harness.Expect(t, w.Run(retirement("")), api.Refused, api.ChangedMeanwhile)
			assert.Empty(t, w.Writes(0))
		})
		t.Run(name+" before the approval", func(t *testing.T) {
			w := newWorld(t)
			seedNode(w, maas.Ready)
			in := retirement("")
			in.RequireApproval = true
			run := w.Start(in)
			plan := run.UntilWaitingFor("approval").PlanHash
			happen(w)
			require.NoError(t, run.Update(api.UpdateApprove, api.Approval{PlanHash: plan}))
			harness.Expect(t, run.Wait(), api.Refused, api.ChangedMeanwhile)
			assert.Empty(t, w.Writes(0))
		})
	}
}

func TestEnrollDoesNotAdoptARowThatItHasNotLocked(t *testing.T) {
	w := newWorld(t)
	afterFirst(w, "MAASFindByMAC", func() { w.MAAS.Seed(maas.Seed{Server: 1, SelfEnlisted: true}) })
	in := enrollment(w, 1)
	in.Adopt = true
	harness.Expect(t, w.Run(in), api.Refused, api.ChangedMeanwhile)
	assert.Empty(t, w.Writes(0))
}

func TestALaterStepRepeatsItsGuardAfterAPause(t *testing.T) {
	w := newWorld(t, "nomad")
	n := sandboxNomad(w)
	n.CreateVolumes("a", "b")
	pauseAfter(w, "NomadCheckUnclaimed", func() { n.Run("latecomer", nt.Mounts("b")) })
	harness.Expect(t, w.Run(&api.DeleteVolumesInput{Volumes: []string{"a", "b"}}), api.RolledBack, api.VolumeInUse)
	assertVolumesKept(n, "a", "b")
}
