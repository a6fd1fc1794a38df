package testsuite_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/testsuite/harness"
	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
)

func TestNomadCommandsAndExamples(t *testing.T) {
	w := newWorld(t, nomad.System)
	n, shell := sandboxNomad(w), w.Shell()
	examples, err := filepath.Abs("../examples/nomad")
	require.NoError(t, err)

	shell.Run("volume", "delete", "--yes").Expect(api.ExitInvalid, "volumes: name the volumes to delete")
	shell.Run("volume", "delete", "my-volume", "--namespace", "", "--yes").Expect(api.ExitInvalid, "--namespace is empty")
	shell.Run("node", "drain", "n-1", "--deadline", "3h", "--yes").Expect(api.ExitInvalid, "set a longer timeout too")
	shell.Run("volume", "delete", "my-volume", "--yes").Expect(api.ExitRefused, "job web on n-1")
	shell.Run("volume", "delete", "my-volume", "--stop-job", "web", "--check").Expect(api.ExitDrift)

	drained := shell.Run("node", "drain", "-f", filepath.Join(examples, "drain-node.yaml"), "--yes", "--json").Expect(api.ExitOK).Report()
	assert.Equal(t, nt.Node2, harness.Output[api.DrainNodeOutput](t, drained).Moved[0].To)

	deleted := shell.Run("volume", "delete", "-f", filepath.Join(examples, "delete-volumes.yaml"), "--yes", "--json").Expect(api.ExitOK).Report()
	assert.Equal(t, "delete-volumes/my-volume", deleted.ID)
	assertVolumesDeleted(n, "my-volume")
	assert.Len(t, n.Disk("my-volume").Snapshots, 1)
}
