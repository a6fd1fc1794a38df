package testsuite_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/testsuite/matrix"
)

// The leader of two voters, with a pod on it: every step there is, and no margin for a mistake.
func TestMatrixScaleDown(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "leader", Systems: []string{"talos"}, Prepare: func(world *harness.World) matrix.Case {
		w := withTalos(world)
		w.dropMember("cp-3")
		w.Kube.Put(kube.Pod("dns", "dns", "cp-1", kube.ControlledBy("ReplicaSet")))
		return matrix.Case{
			Input:    scaleDownOf("cp-1"),
			Done:     func(api.Report) { w.assertRemoved("cp-1") },
			AsBefore: func(api.Report) { w.assertServing("cp-1") },
			Remains: map[string]func() bool{
				// A run that is going forward has a Node to delete, and one that is going back a cordon to lift.
				"Node cp-1": func() bool { return w.node("cp-1") != nil && w.node("cp-1").Spec.Unschedulable },
			},
			Always: func(api.Report) {
				w.assertHarmless("cp-1")
				assert.LessOrEqual(w.T, w.Talos.Machine("cp-1").Resets, 1)
			},
		}
	}})
}

func TestMatrixScaleUp(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "control-plane", Systems: []string{"talos"}, Prepare: func(world *harness.World) matrix.Case {
		w := withTalos(world)
		w.takeOut("cp-3")
		return matrix.Case{
			Input:    w.joining("cp-3", talos.ControlPlane, "cp-3"),
			Done:     func(api.Report) { w.assertJoined("cp-3", "cp-3") },
			AsBefore: func(api.Report) { w.assertRemoved("cp-3") },
			Always:   func(api.Report) { w.assertHarmless() },
		}
	}})
}

// Two machines are left of the cluster, and a third has moved to another.
func TestMatrixDestroy(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "two-nodes", Composite: true, Systems: []string{"talos"}, Prepare: func(world *harness.World) matrix.Case {
		w := withTalos(world)
		w.takeOut("cp-2", "cp-3", "w-2", "w-3")
		w.Talos.JoinAnotherCluster("w-3")
		return matrix.Case{
			Input:    &api.DestroyInput{Confirm: "sandbox"},
			Done:     func(api.Report) { w.assertDestroyed("w-3") },
			AsBefore: func(api.Report) { w.assertServing("cp-1", "w-1") },
			// A cancel finishes the machine in hand, and the report says that it has.
			Partial: func(report api.Report) {
				assert.Contains(w.T, report.Warnings, "not undone, because it cannot be: Wipe STATE and EPHEMERAL on w-1, and reboot it")
				assert.True(w.T, w.Talos.Machine("w-1").Maintenance)
				w.assertServing("cp-1")
				assert.Empty(w.T, w.Etcd.Mishaps())
			},
			Always: func(api.Report) { assert.Zero(w.T, w.Talos.Machine("w-3").Resets) },
		}
	}})
}
