package testsuite_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func (w talosWorld) replacement(old string, role talos.Role, hostname string) *api.ReplaceInput {
	return &api.ReplaceInput{Node: old, With: "198.19.250.21", Config: w.Seal(string(w.Talos.MachineConfig(role, hostname)))}
}

func TestReplaceRemovesADeadControlPlaneFirstAndGivesTheSpareItsName(t *testing.T) {
	w := newTalosWorld(t)
	w.Talos.PowerOff("cp-2")
	in := w.replacement("cp-2", talos.ControlPlane, "cp-2")
	in.AllowDead = true
	harness.Expect(t, w.RunAndRecord("dead", in), api.Done)
	assert.ElementsMatch(t, []string{"cp-1", "cp-2", "cp-3"}, w.members())
	assert.Equal(t, "198.19.250.21", w.member("cp-2").Address)
	assert.False(t, w.member("cp-2").Learner)
	assert.Equal(t, w.Talos.Machine("spare-1").MachineID, w.node("cp-2").Status.NodeInfo.MachineID)

	harness.Expect(t, w.RunAndRecord("again", in), api.Unchanged)
	w.assertHarmless()
	assert.Zero(t, w.Talos.Machine("spare-1").Resets)
}

func TestReplaceRemovesALiveControlPlaneOnceItsSuccessorVotes(t *testing.T) {
	w := newTalosWorld(t)
	w.before("KubeCordon", func() { assert.False(t, w.member("cp-4").Learner) })
	harness.Expect(t, w.RunAndRecord("live", w.replacement("cp-1", talos.ControlPlane, "cp-4")), api.Done)
	assert.ElementsMatch(t, []string{"cp-2", "cp-3", "cp-4"}, w.members())
	w.assertRemoved("cp-1")
}

func TestReplaceGivesTheSpareTheNameOfALiveWorker(t *testing.T) {
	w := newTalosWorld(t)
	harness.Expect(t, w.Run(w.replacement("w-1", talos.Worker, "w-1")), api.Done)
	assert.True(t, w.Talos.Machine("w-1").Maintenance)
	assert.Equal(t, w.Talos.Machine("spare-1").MachineID, w.node("w-1").Status.NodeInfo.MachineID)
	assert.False(t, w.node("w-1").Spec.Unschedulable)
}

func TestReplaceTakesNoServingNodeForASpare(t *testing.T) {
	w := newTalosWorld(t)
	for old, role := range map[string]talos.Role{"w-1": talos.Worker, "cp-1": talos.ControlPlane} {
		// A config with no hostname fits any node of its type.
		in := w.replacement(old, role, "")
		in.With = w.Talos.Machine(strings.Replace(old, "1", "2", 1)).Address
		w.assertRefused(in, api.IdentityMismatch, "not a spare", "slipway cluster scale-down "+old)
	}
	w.assertServing(talosNodes...)
}

func TestReplaceTakesNoNodeForItsOwnSpare(t *testing.T) {
	w := newTalosWorld(t)
	in := w.replacement("w-1", talos.Worker, "w-1")
	in.With = w.Talos.Machine("w-1").Address
	w.assertRefused(in, api.IdentityMismatch, "not a spare", "--missing-ok")

	in.MissingOK = true
	harness.Expect(t, w.Run(in), api.Unchanged)
	w.assertServing("w-1")
}

func TestReplaceCarriesOnOnlyWithItsOwnSpare(t *testing.T) {
	w := newTalosWorld(t)
	w.Kube.Put(kube.Pod("db-0", "db", "w-1", kube.ControlledBy("ReplicaSet")), kube.Budget("db", 1))
	in := w.replacement("w-1", talos.Worker, "w-4")
	run := w.Start(in)
	run.UntilWaitingFor("to drain")
	run.Cancel()
	harness.Expect(t, run.Wait(), api.Partial)
	w.Kube.Delete(kube.Budget("db", 1))

	w.assertRefused(w.replacement("w-2", talos.Worker, "w-4"), api.IdentityMismatch, "not a spare")
	harness.Expect(t, w.Run(in), api.Done)
	w.assertRemoved("w-1")
	w.assertServing("w-2")
	assert.Equal(t, w.Talos.Machine("spare-1").MachineID, w.node("w-4").Status.NodeInfo.MachineID)
}

func TestReplaceChecksTheSpareBeforeItTouchesAnything(t *testing.T) {
	w := newTalosWorld(t)
	w.assertRefused(w.replacement("cp-1", talos.ControlPlane, "cp-1"), api.NameTaken, "another hostname")
	w.assertRefused(w.replacement("cp-1", talos.Worker, "w-4"), api.InvalidInput, "same type")
	w.assertRefused(w.replacement("w-1", talos.Worker, "w-2"), api.NameTaken)
	w.assertRefused(w.replacement("w-9", talos.Worker, "w-4"), api.NotFound)

	inUse := w.replacement("w-1", talos.Worker, "w-4")
	inUse.With = w.Talos.Machine("w-2").Address
	assert.NotEqual(t, api.Done, w.Run(inUse).Outcome)

	w.Talos.PowerOff("spare-1")
	w.assertRefused(w.replacement("w-1", talos.Worker, "w-1"), api.MachineUnreachable)
	assert.Empty(t, w.Writes(0))
}
