package testsuite_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/testsuite/matrix"
)

func (w clustersWorld) evacuationCase(name string) matrix.Case {
	return matrix.Case{
		Input:    evacuationOf(name),
		Done:     func(api.Report) { w.assertGone(name) },
		AsBefore: func(api.Report) { w.assertInService(name) },
		Remains:  map[string]func() bool{"Delete " + name + " (": func() bool { return hasRow(w.World, w.server(name).Index) }},
		Always: func(api.Report) {
			for _, deleted := range w.MAAS.Deleted() {
				assert.Len(w.T, deleted.Erases, 1)
			}
		},
	}
}

// A client with a job, a volume and a CSI plugin, whose data a check vouches for.
func TestMatrixEvacuateNomad(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "nomad", Systems: []string{"nomad"}, Prepare: func(world *harness.World) matrix.Case {
		w := withClusters(world)
		w.check("true")
		w.Nomad.Storage().Behave(nomad.ExternalID("my-volume"), nomad.Behaviour{})
		return w.evacuationCase("n-1")
	}})
}

func TestMatrixEvacuateTalos(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "talos", Systems: []string{"talos"}, Prepare: func(world *harness.World) matrix.Case {
		return withClusters(world).evacuationCase("w-1")
	}})
}
