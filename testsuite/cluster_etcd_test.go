package testsuite_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func TestScaleDownKeepsTheLastControlPlane(t *testing.T) {
	w := newTalosWorld(t)
	w.assertRefused(scaleDownOf("w-1", "cp-1", "cp-2", "cp-3"), api.LastControlPlane, "slipway cluster destroy")

	report := w.Run(scaleDownOf("cp-1", "198.19.250.2", "CP-2"))
	harness.Expect(t, report, api.Done)
	w.assertRemoved("cp-1", "cp-2")
	assert.Equal(t, []string{"etcd is left with 1 voter, 1 healthy, and tolerates no failure"}, report.Warnings)
	snapshots := clusterOutput(t, report).Snapshots
	require.Len(t, snapshots, 2)
	assertSnapshotFile(t, snapshots[0])
	assertSnapshotFile(t, snapshots[1])

	w.assertRefused(scaleDownOf("cp-3"), api.LastControlPlane)
}

func TestScaleDownRemovesTheDeadMemberFirst(t *testing.T) {
	w := newTalosWorld(t)
	w.Talos.PowerOff("cp-3")
	w.assertRefused(scaleDownOf("cp-1"), api.QuorumAtRisk, "cp-3")
	w.assertRefused(scaleDownOf("cp-1", "cp-3"), api.MachineUnreachable, "allow_dead")

	report := w.Run(scaleDownDead("cp-1", "cp-3"))
	harness.Expect(t, report, api.Done)
	w.assertRemoved("cp-1")
	assert.Equal(t, []string{"cp-2"}, w.members())
	assert.Nil(t, w.node("cp-3"))
	assert.Equal(t, api.WipeSkipped, clusterOutput(t, report).Nodes[1].Wipe)
	assert.Contains(t, warningsOfCluster(report), "the disk of cp-3 is not wiped")
}

func TestScaleDownSeesAMemberThatHasJustHung(t *testing.T) {
	w := newTalosWorld(t)
	// After the step's guard, and too late for etcd's own check, which would allow the leave.
	w.before("TalosLeave", func() { w.Talos.FreezeEtcd("cp-2", true) })
	harness.Expect(t, w.Run(scaleDownOf("cp-3")), api.RolledBack, api.QuorumAtRisk)
	w.assertServing("cp-3")
	w.assertHarmless()
}

func TestScaleDownOutwaitsAMemberThatHasJustRestarted(t *testing.T) {
	w := newTalosWorld(t)
	w.before("TalosLeave", func() {
		host := w.Talos.Machine("cp-2").Etcd
		w.Etcd.Kill(host)
		assert.NoError(t, w.Etcd.Start(host))
	})
	harness.Expect(t, w.Run(scaleDownOf("cp-3")), api.Done)
	w.assertRemoved("cp-3")
}

func TestScaleDownNeedsASoundEtcd(t *testing.T) {
	t.Run("quorum is lost", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Talos.PowerOff("cp-2")
		w.Talos.PowerOff("cp-3")
		w.assertRefused(scaleDownDead("cp-2", "cp-3"), api.QuorumLost, "no leader")
	})
	t.Run("an alarm is set", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Etcd.RaiseAlarm("NOSPACE")
		w.assertRefused(scaleDownOf("w-1"), api.EtcdAlarm, "NOSPACE on cp-1")
	})
}

func TestScaleDownChangesEtcdOneRunAtATime(t *testing.T) {
	w := newTalosWorld(t)
	w.takeOut("cp-3")
	leaving, proceed := make(chan struct{}), make(chan struct{})
	w.before("TalosLeave", func() {
		close(leaving)
		<-proceed
	})
	first := w.Start(scaleDownOf("cp-1"))
	<-leaving
	second := w.Start(scaleDownOf("cp-2"))
	second.UntilWaitingFor("the lock on etcd membership")
	harness.Expect(t, w.Run(scaleDownOf("w-1")), api.Done)
	harness.Expect(t, w.Run(scaleDownOf("198.19.250.1")), api.Busy)

	close(proceed)
	harness.Expect(t, first.Wait(), api.Done)
	harness.Expect(t, second.Wait(), api.RolledBack, api.LastControlPlane)
	w.assertRemoved("cp-1", "w-1")
	w.assertServing("cp-2")
	second.Record("waited-for-step-lock")
}

func TestScaleDownMovesLeadership(t *testing.T) {
	t.Run("to another member", func(t *testing.T) {
		w := newTalosWorld(t)
		require.Equal(t, "cp-1", w.Etcd.Leader())
		harness.Expect(t, w.Run(scaleDownOf("cp-1")), api.Done)
		w.assertRemoved("cp-1")
	})
	t.Run("or gives up in time", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Env["SLIPWAY_REQUEST_TIMEOUT"] = "12s"
		w.takeOut("w-3")
		harness.Expect(t, w.Run(w.joining("w-3", talos.ControlPlane, "cp-4")), api.Done)
		// Talos hands over to the first other member.
		w.Talos.PowerOff("cp-2")
		harness.Expect(t, w.Run(scaleDownOf("cp-1")), api.RolledBack, api.LeadershipNotMoved)
		w.assertServing("cp-1")
	})
}

func TestScaleDownSurvivesItsOnlyEndpoint(t *testing.T) {
	w := newTalosWorld(t)
	w.Talos.DisableDiscovery()
	w.useFile("TALOSCONFIG", w.Talos.Talosconfig("os:admin", "cp-1"))
	w.useFile("KUBECONFIG", w.Kube.Kubeconfig(w.APIServers["cp-1"]))
	harness.Expect(t, w.Run(scaleDownOf("cp-1", "cp-2")), api.Done)
	w.assertRemoved("cp-1", "cp-2")
}

func TestScaleDownLeavesOnceWhenTheReplyIsLost(t *testing.T) {
	w := newTalosWorld(t)
	w.Tap.Once("EtcdLeaveCluster", wire.LoseReply)
	harness.Expect(t, w.Run(scaleDownOf("cp-3")), api.Done)
	w.assertRemoved("cp-3")
	assert.Len(t, slices.DeleteFunc(w.Writes(0), func(call string) bool { return call != "EtcdLeaveCluster" }), 1)
}

func TestScaleDownRemovesAMemberThatRejoined(t *testing.T) {
	t.Run("before its reset", func(t *testing.T) {
		w := newTalosWorld(t)
		// With two voters, wiping the one that rejoined would cost the quorum.
		w.takeOut("cp-3")
		w.before("TalosReset", func() {
			w.Talos.Reboot("cp-2")
			harness.Eventually(t, "cp-2 has rejoined", func() bool { return w.Talos.Machine("cp-2").Running })
		})
		report := w.Run(scaleDownOf("cp-2"))
		harness.Expect(t, report, api.Done)
		w.assertRemoved("cp-2")
		assert.Contains(t, warningsOfCluster(report), "joined etcd again")
	})
	t.Run("as its reset began", func(t *testing.T) {
		w := newTalosWorld(t)
		w.before("TalosAwaitWipe", func() { w.Etcd.AddStale("", "198.19.250.3", true) })
		harness.Expect(t, w.Run(scaleDownOf("cp-3")), api.Done)
		assert.Equal(t, []string{"cp-1", "cp-2"}, w.members())
	})
}

func TestScaleDownRejectsAShortSnapshot(t *testing.T) {
	w := newTalosWorld(t)
	for _, name := range w.members() {
		w.Talos.SetFaults(name, talos.Faults{ShortSnapshots: 1000})
	}
	harness.Expect(t, w.Run(scaleDownOf("cp-3")), api.RolledBack, api.SnapshotFailed)
	w.assertServing("cp-3")
	left, err := os.ReadDir(w.Env["SLIPWAY_SNAPSHOT_DIR"])
	require.NoError(t, err)
	assert.Empty(t, left)

	w.Talos.SetFaults("cp-2", talos.Faults{ShortSnapshots: 1})
	report := w.Run(scaleDownOf("cp-3"))
	harness.Expect(t, report, api.Done)
	saved := clusterOutput(t, report).Snapshots[0]
	assertSnapshotFile(t, saved)
	assert.Equal(t, w.Env["SLIPWAY_SNAPSHOT_DIR"], filepath.Dir(saved.Path))
}
