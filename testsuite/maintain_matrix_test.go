package testsuite_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/testsuite/matrix"
)

// talosMaintenance judges a request that boots one Talos node once, and leaves it on a version.
func talosMaintenance(w talosWorld, in *api.MaintainInput, version string) matrix.Case {
	return matrix.Case{
		Input: in,
		Done: func(api.Report) {
			w.assertBack(1, version, in.Node)
		},
		AsBefore: func(api.Report) { w.assertBack(0, oldTalos, in.Node) },
		Always: func(api.Report) {
			w.assertOutAtMost(1)
			w.assertHarmless()
			assert.LessOrEqual(w.T, w.Talos.Machine(in.Node).Installs, 1)
		},
	}
}

func TestMatrixReboot(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "worker", Systems: []string{"talos"}, Composite: true, Prepare: func(world *harness.World) matrix.Case {
		return talosMaintenance(withTalos(world), rebootOf("w-1"), oldTalos)
	}})
}

func TestMatrixUpgrade(t *testing.T) {
	matrix.Run(t, matrix.Scenario{
		Name: "leader", Systems: []string{"talos"}, Composite: true, InFleet: true, Unrepeatable: []string{"TalosInstall", "Upgrade"},
		Prepare: func(world *harness.World) matrix.Case {
			return talosMaintenance(withTalos(world), upgradeOf("cp-1", newTalos), newTalos)
		},
	})
}

func TestMatrixPowerCycle(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "nomad", Systems: []string{"nomad"}, Composite: true, Prepare: func(world *harness.World) matrix.Case {
		w := withClusters(world)
		var boots atomic.Int32
		w.T.Cleanup(w.Rack.Watch(func(c rack.PowerChange) {
			if c.Name == "n-1" && c.On {
				boots.Add(1)
			}
		}))
		return matrix.Case{
			Input:    rebootOf("n-1"),
			Done:     func(api.Report) { assert.EqualValues(w.T, 1, boots.Load()) },
			AsBefore: func(api.Report) { assert.Zero(w.T, boots.Load()) },
			Always: func(api.Report) {
				w.assertInService("n-1")
				w.assertInService("n-2")
			},
		}
	}})
}

func TestMatrixReturn(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "worker", Systems: []string{"talos"}, Composite: true, Prepare: func(world *harness.World) matrix.Case {
		w := withTalos(world)
		harness.Expect(w.T, w.Run(&api.DrainNodeInput{Node: "w-1"}), api.Done)
		// The matrix needs a worker of its own.
		w.StopWorker()
		return matrix.Case{
			Input:    &api.ReturnInput{Node: "w-1"},
			Done:     func(api.Report) { w.assertBack(0, oldTalos, "w-1") },
			AsBefore: func(api.Report) { assert.True(w.T, w.node("w-1").Spec.Unschedulable) },
		}
	}})
}

func TestMatrixReplace(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "dead-control-plane", Systems: []string{"talos"}, Composite: true, Prepare: func(world *harness.World) matrix.Case {
		w := withTalos(world)
		w.Talos.PowerOff("cp-2")
		w.untilNotReady("cp-2")
		in := w.replacement("cp-2", talos.ControlPlane, "cp-4")
		in.AllowDead = true
		return matrix.Case{
			Input:    in,
			Done:     func(api.Report) { assert.ElementsMatch(w.T, []string{"cp-1", "cp-3", "cp-4"}, w.members()) },
			AsBefore: func(api.Report) { w.assertServing("cp-2") },
			Partial: func(api.Report) {
				assert.ElementsMatch(w.T, []string{"cp-1", "cp-3"}, w.members())
				assert.True(w.T, w.Talos.Machine("spare-1").Maintenance)
			},
			Always: func(api.Report) { w.assertHarmless() },
		}
	}})
}
