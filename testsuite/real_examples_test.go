//go:build real

package testsuite_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// tool runs a build tool in a directory with the test's own environment, which has Go's caches.
func tool(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), name, args...)
	command.Dir = dir
	said, err := command.CombinedOutput()
	require.NoError(t, err, "%s %v: %s", name, args, said)
	return string(said)
}

func TestRealGoExample(t *testing.T) {
	w := newWorld(t)
	program := filepath.Join(t.TempDir(), "enroll")
	tool(t, "..", "go", "build", "-o", program, "./examples/go")
	for path := range strings.FieldsSeq(tool(t, "..", "go", "list", "-deps", "./examples/go")) {
		assert.NotRegexp(t, `slipway/(starter|worker|workflows)`, path)
	}
	sh := w.Shell().With("SLIPWAY_SECRET_BMC", rack.BMCPassword)
	startServe(sh)
	sh = harness.NewShell(t).Source(sh.Run("env").Expect(0).Stdout)
	assert.Contains(t, sh.StartProgram(program, "node02", rack.MAC(2, 0), wrongBMC).Wait().Expect(api.ExitRolledBack).Stdout, "BMCUnreachable")
	said := sh.StartProgram(program, "node02", rack.MAC(2, 0), "198.18.0.2").Wait().Expect(0).Stdout
	assert.Equal(t, "done: "+assertEnrolled(w, 2).SystemID+" is Ready\n", said)
}

func TestRealScheduleFindsDrift(t *testing.T) {
	w := newWorld(t)
	w.MAAS.Seed(maas.Seed{Server: 1, Status: maas.Ready, Zone: "rack1", Hostname: "node01"})
	w.MAAS.Seed(maas.Seed{Server: 2, Status: maas.Ready, Zone: "rack1", Hostname: "node02"})
	sh := w.Shell()
	sh.Run("fleet", "configure", "-f", sh.File("drift.csv", "name,ip\nnode02,198.19.0.12\n"), "--defaults", example(t, "fleet/layout.yaml"), "--yes").Expect(0)
	calls := len(w.Tap.Calls())
	startServe(sh)
	sh = sh.Source(sh.Run("env").Expect(0).Stdout)
	sh.StartProgram(example(t, "schedule/create.sh")).Wait().Expect(0)
	sh.StartProgram("temporal", "schedule", "trigger", "--schedule-id", "nightly-drift-check").Wait().Expect(0)

	id := ""
	harness.Eventually(t, "the check has started", func() bool {
		for _, run := range listed(t, sh) {
			if strings.HasPrefix(run.ID, "drift-check") {
				id = run.ID
			}
		}
		return id != ""
	})
	expectFleet(t, sh.Run("resume", id, "--json").Report(), api.Planned, counts{api.Planned: 1, api.Unchanged: 1}, 0)
	assert.Contains(t, sh.Run("fleet", "report", id).Expect(0).Stdout, "node02,,planned")
	assert.Empty(t, w.Writes(calls))
}
