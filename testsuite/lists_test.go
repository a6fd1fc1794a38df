package testsuite_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// sampleList is the path of a list in the shape of one that people bring.
func sampleList(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join("..", "internal", "rows", "testdata", name))
	require.NoError(t, err)
	return path
}

func hostnamesIn(w *harness.World) (names []string) {
	for _, machine := range w.MAAS.Machines() {
		names = append(names, machine.Hostname)
	}
	return names
}

func TestAnUnclearListReachesNoSystem(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	for name, says := range map[string]string{
		"wipe-and-keep-sheets.xlsx": "--sheet Wipe", "struck-row.xlsx": "--where 'Hostname!=node02'",
		"yes-no.csv": "--where Decommission=yes", "netbox-status.csv": "--where Status=Decommissioning",
	} {
		sh.Run("fleet", "decommission", "-f", sampleList(t, name), "--yes").Expect(api.ExitInvalid, says)
	}
	notes := example(t, "fleet/rack1.csv")
	sh.Run("fleet", "configure", "-f", notes, "--recommission", "--yes").Expect(api.ExitInvalid, "--ignore-column Notes")
	deploys := sh.File("deploy.yaml", "{power_type: ipmi, deploy: noble}")
	sh.Run("fleet", "enroll", "-f", notes, "--defaults", deploys, "--yes").Expect(api.ExitInvalid, "--ignore-column Notes")
	for _, flag := range []string{"--where=a=b", "--column=machine=a", "--ignore-column=a", "--encoding=latin1"} {
		sh.Run("fleet", "decommission", "--zone", "rack1", flag, "--yes").Expect(api.ExitInvalid, "picked machines have none")
	}
	sh.Run("fleet", "decommission", "-f", notes, "--ignore-column", "", "--yes").Expect(api.ExitInvalid, "--ignore-column is empty")
	assert.Empty(t, w.Tap.Calls())
}

func TestAListsFlagsPickItsMachines(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	sh.Run("fleet", "enroll", "-f", sh.File("rack.csv", inventoryCSV(w, 4, nil)), "--report", "enrolled.csv", "--canary", "0", "--yes").Expect(0)

	sh.Run("fleet", "decommission", "-f", sampleList(t, "yes-no.csv"), "--where", "Decommission=yes", "--yes").Expect(0, "leaves out 1 of 2 rows")
	assert.ElementsMatch(t, []string{"node02", "node03", "node04"}, hostnamesIn(w))

	own := sh.File("own.csv", "Ger\xe4t;Bemerkung, kurz\nnode02;defekt\n")
	sh.Run("fleet", "decommission", "-f", own, "--encoding", "windows-1252", "--column", "machine=Gerät", "--ignore-column", "Bemerkung, kurz", "--yes").Expect(0)
	assert.ElementsMatch(t, []string{"node03", "node04"}, hostnamesIn(w))

	sh.Run("fleet", "decommission", "-f", "enrolled.csv", "--where", "machine=node03", "--dry-run", "--report", "planned.json").Expect(0)
	sh.Run("fleet", "decommission", "-f", "planned.json", "--yes").Expect(0)
	assert.Equal(t, []string{"node04"}, hostnamesIn(w))
}
