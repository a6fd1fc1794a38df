package testsuite_test

import (
	"sync/atomic"
	"testing"

	nomadapi "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/testsuite/matrix"
)

// evacuationCase takes the activity that undoes the drain, and the leftover that stands for a node that is still closed to work.
func (w clustersWorld) evacuationCase(name, undo, leftover string, closed func() bool) matrix.Case {
	var undoing atomic.Bool
	w.before(undo, func() { undoing.Store(true) })
	return matrix.Case{
		Input:    evacuationOf(name),
		Done:     func(api.Report) { w.assertGone(name) },
		AsBefore: func(api.Report) { w.assertInService(name) },
		Remains: map[string]func() bool{
			"Delete " + name + " (": func() bool { return !undoing.Load() && hasRow(w.World, w.server(name).Index) },
			leftover:                func() bool { return undoing.Load() && closed() },
		},
		Always: func(api.Report) {
			for _, deleted := range w.MAAS.Deleted() {
				assert.Len(w.T, deleted.Erases, 1)
			}
		},
	}
}

// A client with a job, a volume and a CSI plugin, whose data a check vouches for.
func TestMatrixEvacuateNomad(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "nomad", Composite: true, Systems: []string{"nomad"}, Prepare: func(world *harness.World) matrix.Case {
		w := withClusters(world)
		w.check("true")
		w.Nomad.Storage().Behave(nomad.ExternalID("my-volume"), nomad.Behaviour{})
		return w.evacuationCase("n-1", "NomadUndoDrain", "n-1 may be drained", func() bool { return !w.nomad.Eligible("n-1") })
	}})
}

func TestMatrixEvacuateTalos(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "talos", Composite: true, Systems: []string{"talos"}, Prepare: func(world *harness.World) matrix.Case {
		w := withClusters(world)
		return w.evacuationCase("w-1", "KubeUncordon", "w-1 may be cordoned", func() bool { return w.node("w-1").Spec.Unschedulable })
	}})
}

// A client that is cut off but still runs: whatever goes wrong, it is not drained while it has power.
func TestMatrixEvacuateDeadNode(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "dead", Composite: true, Systems: []string{"nomad"}, Prepare: func(world *harness.World) matrix.Case {
		w := withClusters(world)
		w.nomad.Silence("n-1", nomadapi.NodeStatusDown)
		var drainedWhileOff atomic.Bool
		w.before("NomadStartDrain", func() { drainedWhileOff.Store(!w.server("n-1").On) })
		return matrix.Case{
			Input: evacuationOf("n-1", allowingDead),
			Done: func(api.Report) {
				assert.True(w.T, drainedWhileOff.Load())
				w.assertGone("n-1")
			},
			AsBefore: func(api.Report) {
				assert.Equal(w.T, maas.Deployed, row(w.World, "n-1").Status)
				assert.True(w.T, w.server("n-1").On && w.server("n-1").Disks[0].HasData)
				assert.True(w.T, w.nomad.Eligible("n-1"))
			},
			Remains: map[string]func() bool{"Delete n-1 (": func() bool { return hasRow(w.World, w.server("n-1").Index) }},
		}
	}})
}
