package testsuite_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func retirement(erase api.Erase) *api.DecommissionInput {
	return &api.DecommissionInput{Machine: "node01", Erase: erase, AllowDeployed: true}
}

// assertRetired checks that server 1 is off and gone, and was erased so before its record went.
func assertRetired(w *harness.World, erases ...rack.Erasure) {
	w.T.Helper()
	assertNoTrace(w, 1)
	require.Len(w.T, w.MAAS.Deleted(), 1)
	assert.Equal(w.T, erases, w.MAAS.Deleted()[0].Erases)
	if len(erases) > 0 {
		assert.False(w.T, w.Rack.Server(1).Disks[1].HasData)
	}
}

func TestDecommissionErasesAsAskedFromAnyStatus(t *testing.T) {
	for _, c := range []struct {
		status maas.Status
		erase  api.Erase
		done   []rack.Erasure
	}{
		{maas.Deployed, "", []rack.Erasure{rack.QuickErase}},
		{maas.Deployed, api.EraseSecure, []rack.Erasure{rack.SecureErase}},
		{maas.Deployed, api.EraseFull, []rack.Erasure{rack.FullErase}},
		{maas.Deployed, api.EraseNone, nil},
		{maas.Ready, api.EraseFull, []rack.Erasure{rack.FullErase}},
		{maas.Ready, api.EraseNone, nil},
		{maas.StatusNew, api.EraseNone, nil},
		{maas.Allocated, "", []rack.Erasure{rack.QuickErase}},
		{maas.Broken, "", []rack.Erasure{rack.QuickErase}},
		{maas.FailedDeployment, "", []rack.Erasure{rack.QuickErase}},
		{maas.FailedDiskErasing, "", []rack.Erasure{rack.QuickErase}},
	} {
		t.Run(string(c.status)+" "+string(c.erase), func(t *testing.T) {
			w := newWorld(t)
			before := seedNode(w, c.status)
			w.Rack.Fill(1)
			in := retirement(c.erase)
			report := w.Run(in)
			harness.Expect(t, report, api.Done)
			assertRetired(w, c.done...)

			receipt := harness.Output[api.DecommissionOutput](t, report)
			assert.Equal(t, before.SystemID, receipt.SystemID)
			assert.Contains(t, receipt.MACs, api.MAC(rack.MAC(1, 0)))
			assert.Equal(t, in.Erasure(), receipt.EraseAsked)
			assert.Equal(t, []bool{c.done != nil, true, true}, []bool{receipt.Erased, receipt.PoweredOff, receipt.RecordDeleted})
			if c.done != nil {
				assert.Equal(t, api.Erase(c.done[0]), receipt.EraseDone)
				assert.Equal(t, "S1-1", receipt.Disks[1].Serial)
				assert.True(t, receipt.ReleaseStartedAt.Before(receipt.ReleaseEndedAt) && receipt.ReleaseEndedAt.Before(receipt.RecordDeletedAt))
			}
		})
	}
}

func TestDecommissionRefusesBeforeAnyWrite(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*harness.World, *api.DecommissionInput)
		kind    api.ErrorType
		words   string
	}{
		"deployed, without consent": {func(w *harness.World, in *api.DecommissionInput) {
			seedNode(w, maas.Deployed)
			in.AllowDeployed = false
		}, api.MachineInUse, "--allow-deployed"},
		"the same for the record alone": {func(w *harness.World, in *api.DecommissionInput) {
			seedNode(w, maas.Deployed)
			in.AllowDeployed, in.RecordOnly = false, true
		}, api.MachineInUse, "--allow-deployed"},
		"locked": {func(w *harness.World, _ *api.DecommissionInput) {
			w.MAAS.Seed(maas.Seed{Server: 1, Hostname: "node01", Status: maas.Deployed, Locked: true})
		}, api.MachineInUse, "is locked"},
		"a VM host": {func(w *harness.World, _ *api.DecommissionInput) {
			seedNode(w, maas.Deployed)
			w.MAAS.SeedVMHost("kvm1", "node01", rack.BMC{})
		}, api.MachineInUse, "is the VM host kvm1"},
		"a VM that deletion would destroy": {func(w *harness.World, in *api.DecommissionInput) {
			w.MAAS.SeedVMHost("kvm1", "", w.Rack.Update(1, rack.PoweredBy("lxd")).BMC)
			seedNode(w, maas.Ready)
			in.RecordOnly = true
		}, api.MachineInUse, "destroy the VM"},
		"a dead BMC": {func(w *harness.World, _ *api.DecommissionInput) {
			seedNode(w, maas.Ready)
			w.Rack.Update(1, rack.KillBMC)
			w.MAAS.Configure(func(s *maas.Settings) { s.EchoPowerPassword = true })
		}, api.BMCUnreachable, "--record-only"},
		"an erase of what was never commissioned": {func(w *harness.World, _ *api.DecommissionInput) {
			seedNode(w, maas.StatusNew)
		}, api.EraseUnavailable, "--erase none"},
		"a misspelt name": {func(w *harness.World, in *api.DecommissionInput) {
			seedNode(w, maas.Ready)
			in.Machine = "ndoe01"
		}, api.NotFound, "the nearest names are node01"},
		"a device, even with missing_ok": {func(w *harness.World, in *api.DecommissionInput) {
			w.MAAS.SeedDevice("node01", "02:00:00:00:00:01")
			in.MissingOK = true
		}, api.MachineConflict, "not a machine"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			in := retirement("")
			c.prepare(w, in)
			report := w.Run(in)
			harness.Expect(t, report, api.Refused, c.kind)
			assert.Contains(t, report.Error.Message+report.Error.Hint, c.words)
			assert.Empty(t, w.Writes(0))
		})
	}
}

func TestDecommissionRecordOnly(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Deployed)
	w.Rack.Update(1, rack.KillBMC)
	in := retirement("")
	in.RecordOnly, in.MissingOK = true, true
	report := w.Run(in)
	harness.Expect(t, report, api.Done)
	assert.Contains(t, report.Warnings[0], "neither erased nor powered off")
	receipt := harness.Output[api.DecommissionOutput](t, report)
	assert.Equal(t, []bool{false, false, true}, []bool{receipt.Erased, receipt.PoweredOff, receipt.RecordDeleted})
	assert.Len(t, w.MAAS.Deleted(), 1)
	assert.True(t, w.Rack.Server(1).Disks[0].HasData)

	in.Machine = receipt.SystemID
	harness.Expect(t, w.Run(in), api.Unchanged)
}

func TestDecommissionKeepRecord(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Deployed)
	in := retirement(api.EraseFull)
	in.KeepRecord = true
	harness.Expect(t, w.Run(in), api.Done)
	assert.Equal(t, maas.Ready, row(w, "node01").Status)
	assert.Equal(t, rack.FullErase, w.Rack.Server(1).Disks[0].Erased)

	in.Erase = api.EraseNone
	harness.Expect(t, w.Run(in), api.Unchanged)
	w.Rack.PowerOn(1)
	harness.Expect(t, w.Run(in), api.Done)
	assert.False(t, w.Rack.Server(1).On)
}

func TestDecommissionNeverClaimsASecureEraseThatFellBack(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Deployed)
	w.MAAS.SetFaults(1, maas.Faults{NoSecureErase: true})
	report := w.Run(retirement(api.EraseSecure))
	harness.Expect(t, report, api.Done)
	assertRetired(w, rack.FullErase)
	assert.Equal(t, api.EraseFull, harness.Output[api.DecommissionOutput](t, report).EraseDone)
	assert.Contains(t, report.Warnings[0], "not securely erased")
}

func TestDecommissionWhereTheSiteForcesAnErase(t *testing.T) {
	for _, asked := range []api.Erase{api.EraseNone, api.EraseQuick, api.EraseFull, api.EraseSecure} {
		t.Run(string(asked), func(t *testing.T) {
			w := newWorld(t)
			seedNode(w, maas.Deployed)
			w.MAAS.Configure(func(s *maas.Settings) { s.EraseOnRelease = true })
			report := w.Run(retirement(asked))
			harness.Expect(t, report, api.Done)
			assertRetired(w, rack.SecureErase)
			assert.Contains(t, strings.Join(report.Steps[0].Details, "\n"), "this site erases")
			assert.Equal(t, api.EraseSecure, harness.Output[api.DecommissionOutput](t, report).EraseDone)
		})
	}
}

func TestDecommissionKeepsTheRecordUntilTheEraseHasEnded(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Deployed)
	w.MAAS.SetFaults(1, maas.Faults{EraseHangs: true})
	in := retirement("")
	in.Timeout = api.Duration(time.Millisecond)
	run := w.Start(in)
	run.UntilWaitingFor("to be erased")
	run.Cancel()
	time.Sleep(10 * harness.Phase)
	assert.Equal(t, maas.Releasing, row(w, "node01").Status)
	harness.Expect(t, w.Run(enrollment(w, 1)), api.Busy)

	w.MAAS.SetFaults(1, maas.Faults{})
	report := run.Wait()
	harness.Expect(t, report, api.Done)
	assert.Contains(t, report.Warnings[0], "after the point of no return")
	assertRetired(w, rack.QuickErase)
}

func TestDecommissionSticksWhenTheEraseIsNotProven(t *testing.T) {
	for name, spoil := range map[string]func(*harness.World){
		"it fails": func(w *harness.World) { w.MAAS.SetFaults(1, maas.Faults{EraseFails: true}) },
		"someone releases first, with no erase": func(w *harness.World) {
			meanwhile(w, "POST machines/{id}/ release", func() { assert.NoError(w.T, w.MAAS.Do("node01", "release")) })
		},
		"the site turns to a weaker method": func(w *harness.World) {
			meanwhile(w, "POST machines/{id}/ release", func() {
				w.MAAS.Configure(func(s *maas.Settings) { s.EraseOnRelease = true })
				w.MAAS.SetFaults(1, maas.Faults{NoSecureErase: true})
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			seedNode(w, maas.Deployed)
			spoil(w)
			run := w.Start(retirement(api.EraseFull))
			report := run.Wait()
			harness.Expect(t, report, api.Stuck, api.EraseFailed)
			assert.False(t, harness.Output[api.DecommissionOutput](t, report).Erased)
			assert.Contains(t, report.Leftovers[0], "may still hold data")
			assert.True(t, hasRow(w, 1))

			w.MAAS.SetFaults(1, maas.Faults{})
			w.MAAS.Configure(func(s *maas.Settings) { s.EraseOnRelease = false })
			harness.Expect(t, run.Retry(), api.Done)
			assertNoTrace(w, 1)
			assert.Equal(t, rack.FullErase, w.Rack.Server(1).Disks[0].Erased)
		})
	}
}

func TestDecommissionCarriesOnFromATerminatedRun(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Deployed)
	w.MAAS.SetFaults(1, maas.Faults{EraseHangs: true})
	first := w.Start(retirement(api.EraseQuick))
	first.UntilWaitingFor("to be erased")
	first.Terminate()

	second := w.Start(&api.DecommissionInput{Machine: "node01", Erase: api.EraseFull, Options: api.Options{WaitForLock: api.LockWait(time.Minute)}})
	second.UntilWaitingFor("that release to end")
	w.MAAS.SetFaults(1, maas.Faults{})
	harness.Expect(t, second.Wait(), api.Done)
	assertRetired(w, rack.QuickErase, rack.FullErase)
	second.Record("waited-for-release")
}

func TestDecommissionSparesAMachineThatSomeoneTakesMidRun(t *testing.T) {
	redeploy := func(w *harness.World) {
		assert.NoError(w.T, w.MAAS.Do("node01", "deploy"))
		harness.Eventually(w.T, "it is deployed", func() bool { return row(w, "node01").Status == maas.Deployed })
	}
	for name, c := range map[string]struct {
		from    maas.Status
		before  string
		happen  func(*harness.World)
		outcome api.Outcome
	}{
		"deployed after the plan": {maas.Ready, "GET machines/{id}/ query_power_state", redeploy, api.Refused},
		"locked after the plan": {maas.Deployed, "GET machines/{id}/ query_power_state", func(w *harness.World) {
			assert.NoError(w.T, w.MAAS.Do("node01", "lock"))
		}, api.Refused},
		"deployed anew after the plan": {maas.Deployed, "GET machines/{id}/ query_power_state", func(w *harness.World) {
			assert.NoError(w.T, w.MAAS.Do("node01", "release"))
			harness.Eventually(w.T, "it is released", func() bool { return row(w, "node01").Status == maas.Ready })
			redeploy(w)
		}, api.Refused},
		"deployed just before the allocation": {maas.Ready, "POST machines/ allocate", redeploy, api.Stuck},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			seedNode(w, c.from)
			meanwhile(w, c.before, func() { c.happen(w) })
			harness.Expect(t, w.Run(retirement("")), c.outcome, api.ChangedMeanwhile)
			assert.Equal(t, maas.Deployed, row(w, "node01").Status)
			assert.True(t, w.Rack.Server(1).Disks[0].HasData)
		})
	}
	t.Run("deployed after the erase", func(t *testing.T) {
		w := newWorld(t)
		seedNode(w, maas.Deployed)
		meanwhile(w, "POST machines/{id}/ release", func() {
			meanwhile(w, "GET machines/{id}/ query_power_state", func() { assert.NoError(t, w.MAAS.Do("node01", "allocate")) })
		})
		report := w.Run(retirement(""))
		harness.Expect(t, report, api.Stuck, api.ChangedMeanwhile)
		assert.False(t, harness.Output[api.DecommissionOutput](t, report).Erased)
		assert.Equal(t, maas.Allocated, row(w, "node01").Status)
	})
}

func TestCLIDecommissionExample(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Deployed)
	w.Shell().Run("machine", "decommission", "-f", example(t, "decommission.yaml"), "--yes").Expect(0, "erase_done: secure")
	assertRetired(w, rack.SecureErase)
}

func TestDecommissionDoesNotCountAnEraseFromBeforeALaterDeployment(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Deployed)
	w.MAAS.SetFaults(1, maas.Faults{EraseHangs: true})
	run := w.Start(retirement(""))
	run.UntilWaitingFor("to be erased")
	w.StopWorker()
	until := func(status maas.Status) {
		harness.Eventually(t, "it is "+string(status), func() bool { return row(w, "node01").Status == status })
	}
	w.MAAS.SetFaults(1, maas.Faults{})
	until(maas.Ready)
	require.NoError(t, w.MAAS.Do("node01", "deploy"))
	until(maas.Deployed)
	require.NoError(t, w.MAAS.Do("node01", "release"))
	until(maas.Ready)
	require.True(t, w.Rack.Server(1).Disks[0].HasData)

	w.StartWorker()
	report := run.Wait()
	harness.Expect(t, report, api.Stuck, api.EraseFailed)
	assert.False(t, harness.Output[api.DecommissionOutput](t, report).Erased)
	harness.Expect(t, run.Retry(), api.Done)
	assertRetired(w, rack.QuickErase, rack.QuickErase)
}
