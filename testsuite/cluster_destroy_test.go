package testsuite_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func TestDestroyTakesItsSnapshotPastAHungMember(t *testing.T) {
	w := newTalosWorld(t)
	w.Env["SLIPWAY_REQUEST_TIMEOUT"] = "12s"
	w.takeOut("cp-3", "w-1", "w-2", "w-3")
	w.Talos.FreezeEtcd("cp-1", true)
	report := w.Run(&api.DestroyInput{Confirm: "sandbox"})
	harness.Expect(t, report, api.Done)
	w.assertDestroyed()
	require.Len(t, clusterOutput(t, report).Snapshots, 1)
	assertSnapshotFile(t, clusterOutput(t, report).Snapshots[0])
}

func TestDestroyStopsIfItCannotWriteTheSnapshot(t *testing.T) {
	w := newTalosWorld(t)
	require.NoError(t, os.WriteFile(w.Env["SLIPWAY_SNAPSHOT_DIR"], nil, 0o600))
	harness.Expect(t, w.Run(&api.DestroyInput{Confirm: "sandbox"}), api.RolledBack, api.InvalidSettings)
	w.assertServing(w.Talos.Names()...)
}

func TestDestroyRefusesAKubeconfigThatIsTurnedAway(t *testing.T) {
	w := newTalosWorld(t)
	// Only Kubernetes knows the workers.
	w.Talos.DisableDiscovery()
	w.useFile("KUBECONFIG", regexp.MustCompile(`token: [^}]+`).ReplaceAll(w.Kube.Kubeconfig(w.APIServers["cp-1"]), []byte("token: expired")))
	w.assertRefused(&api.DestroyInput{Confirm: "sandbox"}, api.PermissionDenied)
}

func TestDestroySaysWhatItCouldNotLookFor(t *testing.T) {
	w := newTalosWorld(t)
	for _, name := range []string{"cp-1", "cp-2", "cp-3"} {
		w.Talos.Wipe(name)
	}
	report := w.Run(&api.DestroyInput{Confirm: "sandbox", MissingOK: true})
	harness.Expect(t, report, api.Unchanged)
	assert.Contains(t, warningsOfCluster(report), "if workers remain")
}
