package testsuite_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/zos"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func TestZOSPutsTheHashBackWhenNothingWasQueued(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*harness.World)
		kind  api.ErrorType
	}{
		"the node refuses": {func(w *harness.World) { w.ZOS.Current.Refuse("user with twin id 7 is not verified") }, api.NodeRefused},
		"the node deletes a workload after the plan": {func(w *harness.World) {
			meanwhile(w, zosCallChain, func() { w.ZOS.Current.GiveUp(zosCurrent, "vm1", "crashing") })
		}, api.ChangedMeanwhile},
	} {
		t.Run(name, func(t *testing.T) {
			w := zosWorld(t)
			hash := w.ZOS.Hash(zosCurrent)
			c.spoil(w)
			harness.Expect(t, w.Run(zosUpdate(w, zosCurrent, zosAddDisk)), api.RolledBack, c.kind)
			assert.Equal(t, hash, w.ZOS.Hash(zosCurrent))
			assert.Contains(t, zosState(w, zosCurrent), "v0: ")
		})
	}
}

func TestZOSLeavesTheHashToARivalsQueuedJob(t *testing.T) {
	w := zosWorld(t)
	w.ZOS.Current.Hold()
	meanwhile(w, zosCallUpdate, func() {
		assert.NoError(t, w.ZOS.UpdateByHand(zosCurrent, func(d *zos.Deployment) { d.Description = "a rival's" }))
	})
	run := w.Start(zosUpdate(w, zosCurrent, zosAddDisk))
	harness.Expect(t, run.Wait(), api.Stuck, api.ChangedMeanwhile)
	harness.Expect(t, w.Run(zosUpdate(w, zosCurrent, zosDescribe)), api.Busy)
	w.ZOS.Current.Release()
	assert.Equal(t, "v1: mydisk1@0 ok, vm1@0 ok", zosState(w, zosCurrent))
}

func TestZOSUndoLeavesItsOwnHashOnceARivalsJobNeedsIt(t *testing.T) {
	w := zosWorld(t)
	w.Env["SLIPWAY_ZOS_CHAIN_LAG"] = "1h"
	w.ZOS.Legacy.Hold()
	before := w.ZOS.Hash(zosLegacy)
	run := w.Start(zosUpdate(w, zosLegacy, "description: the same edit"))
	require.Eventually(t, func() bool { return w.ZOS.Hash(zosLegacy) != before }, time.Minute, 10*time.Millisecond)
	ours := w.ZOS.Hash(zosLegacy)
	require.NoError(t, w.ZOS.UpdateByHand(zosLegacy, func(d *zos.Deployment) {
		d.Description = "the same edit"
		// The node returns workloads in any order, and the hash depends on it.
		slices.SortFunc(d.Workloads, func(a, b zos.Workload) int { return strings.Compare(a.Name, b.Name) })
	}))
	require.Equal(t, ours, w.ZOS.Hash(zosLegacy))

	run.Cancel()
	harness.Expect(t, run.Wait(), api.Stuck)
	w.ZOS.Legacy.Release()
	assert.Equal(t, ours, w.ZOS.Hash(zosLegacy))
	assert.Equal(t, "v1: mydisk1@0 ok, vm1@0 ok", zosState(w, zosLegacy))
}

// zosSilent leaves a run stuck on an update that a held queue has not run.
func zosSilent(w *harness.World) *harness.Run {
	w.ZOS.Current.Hold()
	run := w.Start(zosUpdate(w, zosCurrent, "timeout: 300ms, "+zosAddDisk))
	report := run.Wait()
	harness.Expect(w.T, report, api.Stuck, api.TimedOut)
	assert.Equal(w.T, []string{"scratch unknown none"}, zosVerdicts(w.T, report))
	assert.Contains(w.T, report.Leftovers[0], "may still be queued")
	return run
}

func TestZOSSilenceIsUnknown(t *testing.T) {
	t.Run("retry waits on", func(t *testing.T) {
		w := zosWorld(t)
		run := zosSilent(w)
		run.Cancel()
		w.ZOS.Current.Release()
		assert.Equal(t, []string{"scratch applied confirmed"}, zosVerdicts(t, run.Retry()))
		assert.Equal(t, "v1: mydisk1@0 ok, scratch@1 ok, vm1@0 ok", zosState(w, zosCurrent))
	})
	t.Run("a later run is refused until the job has passed", func(t *testing.T) {
		w := zosWorld(t)
		zosSilent(w).Abandon()
		hash := w.ZOS.Hash(zosCurrent)
		harness.Expect(t, w.Run(zosUpdate(w, zosCurrent, zosDescribe)), api.Refused, api.JobMayBeQueued)
		assert.Equal(t, hash, w.ZOS.Hash(zosCurrent))
		w.ZOS.Current.Release()
		harness.Expect(t, w.Run(zosUpdate(w, zosCurrent, zosDescribe)), api.Done)
	})
	t.Run("after a reboot the flag goes ahead", func(t *testing.T) {
		w := zosWorld(t)
		run := zosSilent(w)
		w.ZOS.Current.Reboot()
		report := run.Retry()
		harness.Expect(t, report, api.Stuck, api.TimedOut)
		assert.Contains(t, report.Error.Message, "may have rebooted")
		run.Abandon()
		harness.Expect(t, w.Run(zosUpdate(w, zosCurrent, zosAddDisk)), api.Refused, api.JobMayBeQueued)
		harness.Expect(t, w.Run(zosUpdate(w, zosCurrent, "allow_queued_job: true, "+zosAddDisk)), api.Done)
		assert.Equal(t, "v2: mydisk1@0 ok, scratch@2 ok, vm1@0 ok", zosState(w, zosCurrent))
	})
	t.Run("a failed contract check is an alert", func(t *testing.T) {
		w := zosWorld(t)
		run := zosSilent(w)
		w.ZOS.SetHash(zosCurrent, strings.Repeat("0", 32))
		w.ZOS.Current.Release()
		report := run.Retry()
		harness.Expect(t, report, api.Stuck, api.ContractCheckFailed)
		assert.Equal(t, []string{"scratch failed confirmed"}, zosVerdicts(t, report))
		run.Abandon()
		harness.Expect(t, w.Run(zosUpdate(w, zosCurrent, "allow_queued_job: true, "+zosDescribe)), api.Refused, api.ContractCheckFailed)
	})
	t.Run("the node deletes what it had reported ok", func(t *testing.T) {
		w := zosWorld(t)
		run := zosSilent(w)
		w.ZOS.Current.Release()
		w.ZOS.Current.GiveUp(zosCurrent, "scratch", "broken")
		assert.Equal(t, []string{"scratch failed confirmed"}, zosVerdicts(t, run.Retry()))
	})
	t.Run("the contract is cancelled", func(t *testing.T) {
		w := zosWorld(t)
		run := zosSilent(w)
		w.ZOS.CancelContract(zosCurrent)
		harness.Expect(t, run.Retry(), api.Stuck, api.ContractInactive)
	})
}

func TestZOSASecretThatIsAWordOfTheNodesDoesNotHideAFailedCheck(t *testing.T) {
	w := zosWorld(t)
	w.ZOS.Seed(w.ZOS.Current, 101, zos.NewWorkload("db", "zdb", `{"size":2048,"mode":"user","password":"match"}`))
	w.ZOS.Current.Hold()
	run := w.Start(zosUpdate(w, 101, "timeout: 300ms, "+zosAddDisk))
	harness.Expect(t, run.Wait(), api.Stuck, api.TimedOut)
	w.ZOS.SetHash(101, strings.Repeat("0", 32))
	w.ZOS.Current.Release()
	report := run.Retry()
	harness.Expect(t, report, api.Stuck, api.ContractCheckFailed)
	assert.NotContains(t, harness.JSON(report), "not match")
}

func TestZOSAnAddThatNeverLogsAndHasNoWitnessIsUnknown(t *testing.T) {
	w := zosWorld(t)
	w.ZOS.Seed(w.ZOS.Legacy, 201, zos.NewWorkload("net1", "network", "{}"))
	run := w.Start(zosUpdate(w, zosLegacy, `timeout: 300ms,
		add: [{name: net1, type: network, data: {ip_range: 10.1.0.0/16, subnet: 10.1.2.0/24, wireguard_private_key: wg-secret}}]`))
	harness.Expect(t, run.Wait(), api.Stuck, api.TimedOut)
	w.ZOS.Legacy.Release()
	assert.Equal(t, []string{"net1 unknown none"}, zosVerdicts(t, run.Retry()))
	assert.Equal(t, "v1: mydisk1@0 ok, vm1@0 ok", zosState(w, zosLegacy))
}
