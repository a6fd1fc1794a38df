//go:build real

package testsuite_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// withSlipway returns a shell in which other programs find slipway on PATH.
func withSlipway(sh *harness.Shell) *harness.Shell {
	self, err := os.Executable()
	require.NoError(sh.T, err)
	bin := sh.T.TempDir()
	require.NoError(sh.T, os.Symlink(self, filepath.Join(bin, "slipway")))
	return sh.With("PATH", bin+":"+sh.Env["PATH"])
}

func TestRealOpenTofu(t *testing.T) {
	w := newTalosWorld(t)
	w.Secret("CONTROLPLANE", string(w.Talos.MachineConfig(talos.ControlPlane, "")))
	w.Secret("WORKER", string(w.Talos.MachineConfig(talos.Worker, "")))
	sh := withSlipway(w.Shell()).With("CHECKPOINT_DISABLE", "1", "TF_IN_AUTOMATION", "1", "TF_INPUT", "0", "TF_CLI_ARGS", "-no-color")
	require.NoError(t, os.CopyFS(sh.Dir, os.DirFS(example(t, "opentofu"))))
	tofu := func(args ...string) harness.Result { return sh.StartProgram("tofu", args...).Wait() }
	apply := func(variables ...string) harness.Result {
		args := []string{"apply", "-auto-approve"}
		for _, variable := range variables {
			args = append(args, "-var", variable)
		}
		return tofu(args...)
	}
	tofu("fmt", "-check").Expect(0)
	tofu("init").Expect(0)
	assert.NoDirExists(t, filepath.Join(sh.Dir, ".terraform", "providers"))
	apply("worker_count=4").Expect(1, "worker_count must be from 0")
	apply("control_plane_count=0").Expect(1, "control_plane_count must be from 1")
	apply(`worker_addresses=["w-1"]`).Expect(1, "must be IP addresses")
	apply(`worker_addresses=["198.19.250.1"]`).Expect(1, "only once")

	apply().Expect(0)
	assert.Empty(t, w.Writes(0), "nodes that have joined are taken over as they are")

	apply("worker_count=1", "control_plane_count=2").Expect(0)
	w.assertRemoved("w-2", "w-3", "cp-3")
	w.assertServing("cp-1", "cp-2", "w-1")

	const odd = `it's "$(touch ran)"; touch ran`
	apply("worker_count=2", "cluster="+odd).Expect(0)
	assert.Len(t, w.members(), 3)
	assert.False(t, w.Talos.Machine("w-2").Maintenance)
	assert.True(t, w.Talos.Machine("w-3").Maintenance)

	calls := len(w.Tap.Calls())
	assert.Contains(t, tofu("destroy", "-auto-approve").Expect(1).Stdout, string(api.ClusterMismatch))
	assert.NoFileExists(t, filepath.Join(sh.Dir, "ran"))
	assert.Empty(t, w.Writes(calls), "when the cluster's destruction is refused, no node is removed")

	apply("worker_count=2").Expect(0)
	state := readBack(sh, "terraform.tfstate")
	assert.Contains(t, state, "198.19.250.12")
	for _, secret := range w.Secrets {
		assert.NotContains(t, state, secret)
	}

	calls = len(w.Tap.Calls())
	tofu("destroy", "-auto-approve").Expect(0)
	assert.Empty(t, strings.TrimSpace(tofu("state", "list").Expect(0).Stdout))
	for name, resets := range map[string]int{"cp-1": 1, "cp-2": 1, "cp-3": 2, "w-1": 1, "w-2": 2, "w-3": 1} {
		assert.True(t, w.Talos.Machine(name).Maintenance, name)
		assert.Equal(t, resets, w.Talos.Machine(name).Resets, name)
	}
	assert.Len(t, w.Writes(calls), 5, "one reset a node: nothing is drained, and nobody leaves etcd")
	w.ScanForSecrets()
}
