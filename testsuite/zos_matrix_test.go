package testsuite_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/testsuite/matrix"
)

func TestMatrixUpdateDeployment(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "legacy", Systems: []string{"zos"}, Prepare: func(w *harness.World) matrix.Case {
		hash := zosSetUp(w).ZOS.Hash(zosLegacy)
		return matrix.Case{
			Input: zosUpdate(w, zosLegacy, zosDescribe+", remove: [vm1], "+zosAddDisk),
			Done: func(report api.Report) {
				assert.Equal(w.T, "v1: mydisk1@0 ok, scratch@1 ok", zosState(w, zosLegacy), "the version is raised once")
				assert.Equal(w.T, []string{"scratch applied confirmed", "mydisk1 no_op witnessed", "vm1 removed confirmed"}, zosVerdicts(w.T, report))
			},
			AsBefore: func(report api.Report) {
				assert.Equal(w.T, zosUntouched, zosState(w, zosLegacy))
				assert.Equal(w.T, hash, w.ZOS.Hash(zosLegacy))
				assert.Empty(w.T, zosVerdicts(w.T, report))
			},
			Remains: map[string]func() bool{"hash": func() bool { return w.ZOS.Hash(zosLegacy) != hash }},
			Always: func(api.Report) {
				w.ZOS.Legacy.Release()
				assert.NotContains(w.T, zosState(w, zosLegacy), "error", "a hash mismatch put workloads in error")
				assert.Equal(w.T, zosUntouched, zosState(w, zosCurrent))
			},
		}
	}})
}
