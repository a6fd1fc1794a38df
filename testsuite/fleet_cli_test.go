package testsuite_test

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/workflows/fleet/window"
)

// inventoryCSV lists the first n servers, with a wrong BMC address for those that wrong picks.
func inventoryCSV(w *harness.World, n int, wrong func(index int) bool) string {
	var file strings.Builder
	file.WriteString("hostname,pxe_mac_address,power_type,power_address,power_user,power_pass\n")
	for i := 1; i <= n; i++ {
		server := w.Rack.Server(i)
		if wrong != nil && wrong(i) {
			server.BMC.Address = strings.Replace(server.BMC.Address, "198.18.", "198.51.", 1)
		}
		fmt.Fprintf(&file, "node%02d,%s,ipmi,%s,%s,%s\n", i, server.PXEMAC(), server.BMC.Address, rack.BMCUser, rack.BMCPassword)
	}
	return file.String()
}

func readBack(sh *harness.Shell, name string) string {
	data, err := os.ReadFile(filepath.Join(sh.Dir, name))
	require.NoError(sh.T, err)
	return string(data)
}

func TestFleetCommandsFromEnrollmentToRemoval(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell().With("SLIPWAY_SECRET_BMC", rack.BMCPassword)
	rows := example(t, "fleet/rack1.csv")
	result := sh.Run("fleet", "enroll", "-f", rows, "--defaults", example(t, "fleet/defaults.yaml"), "--report", "out.json", "--yes", "--json")
	expectFleet(t, result.Expect(0, `ignoring 2 columns: "IP", "Notes"`).Report(), api.Done, counts{api.Done: 4}, 0)
	var machines []client.Machine
	require.NoError(t, json.Unmarshal([]byte(readBack(sh, "out.json")), &machines))
	require.Len(t, machines, 4)
	for i, m := range machines {
		enrolled := assertEnrolled(w, i+1)
		assert.Equal(t, []any{enrolled.Hostname, enrolled.SystemID, "done", i + 2}, []any{m.Machine, m.SystemID, m.Outcome, m.Line})
	}

	configure := []string{"fleet", "configure", "-f", rows, "--defaults", example(t, "fleet/layout.yaml")}
	sh.Run(append(configure, "--check")...).Expect(api.ExitDrift, "4 machines to change")
	sh.Run(append(configure, "--yes")...).Expect(0, "4 done")
	sh.Run(append(configure, "--check")...).Expect(0, "4 unchanged")
	assert.Equal(t, "198.19.0.13", row(w, "node03").Interfaces[0].Links[0].IP)

	sh.Run("fleet", "decommission", "--zone", "rack1").Expect(api.ExitInvalid, "--yes")
	sh.Run("fleet", "decommission", "--zone", "rack1", "--erase", "full", "--yes").Expect(0, "erase the disks (full): 4 of 4")
	assert.Empty(t, w.MAAS.Machines())
	sh.Run("fleet", "decommission", "-f", rows, "--ignore-column", "Notes", "--yes").Expect(0, "4 unchanged", "node01: already removed, by run decommission-machine/node01@")
}

func TestFleetReportAndFailuresByCause(t *testing.T) {
	w := newWorld(t)
	w.MAAS.Configure(func(s *maas.Settings) { s.EchoPowerPassword = true })
	sh := w.Shell()
	file := sh.File("rack.csv", inventoryCSV(w, 5, func(i int) bool { return i == 2 || i == 4 }))
	sh.Run("fleet", "enroll", "-f", file, "--report", file, "--yes").Expect(api.ExitInvalid, "would overwrite")
	sh.Run("fleet", "enroll", "-f", file, "--report", "out.csv", "--parallel", "1", "--max-failures", "2", "--yes").
		Expect(api.ExitRolledBack, "2 BMCUnreachable in test-bmc: node02, node04", "2 done, 2 rolled back, 1 not started")
	assert.Equal(t, []string{"run-fleet/enroll-rack partial"}, found(sh, "--resource", "enroll-rack"))
	written := readBack(sh, "out.csv")
	table, err := csv.NewReader(strings.NewReader(written)).ReadAll()
	require.NoError(t, err)
	var outcomes []string
	for _, cells := range table[1:] {
		outcomes = append(outcomes, cells[2])
	}
	assert.Equal(t, []string{"done", "rolled_back", "done", "rolled_back", "not_started"}, outcomes)
	assert.Equal(t, written, sh.Run("fleet", "report", "run-fleet/enroll-rack").Expect(0).Stdout)
	w.ScanForSecrets()
}

func TestTheReportOutlastsATermination(t *testing.T) {
	for name, id := range map[string]func(fleet *commonpb.WorkflowExecution) string{
		"of the fleet":  (*commonpb.WorkflowExecution).GetWorkflowId,
		"of its window": func(fleet *commonpb.WorkflowExecution) string { return window.ID(fleet.GetRunId()) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			sh := w.Shell().With(harness.OutsideCluster(t)...).With("SLIPWAY_AGE_KEY_FILE", "age.key")
			sh.Run("key", "rotate").Expect(0)
			sh.Start("serve").Until("Ready")
			setFaults(w, maas.Faults{CommissioningHangs: true}, 1)
			process := sh.Start("fleet", "enroll", "-f", sh.File("rack.csv", inventoryCSV(w, 2, nil)), "--yes")
			untilCommissioning(w, 1)
			c := dial(sh, "test")
			fleet, err := c.DescribeWorkflowExecution(t.Context(), "run-fleet/enroll-rack", "")
			require.NoError(t, err)
			require.NoError(t, c.TerminateWorkflow(t.Context(), id(fleet.GetWorkflowExecutionInfo().GetExecution()), "", "test"))
			process.Wait()
			assert.Regexp(t, `\nnode01,2,(running|rolled_back),.*\nnode02,3,not_started,`, sh.Run("fleet", "report", "run-fleet/enroll-rack").Expect(0).Stdout)
		})
	}
}

func TestAFleetsTimeoutFlagHasTheLastWord(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	file := sh.File("rack.csv", inventoryCSV(w, 1, nil))
	sh.Run("fleet", "decommission", "-f", file, "--evacuate", "--deadline", "30h", "--timeout", "48h", "--missing-ok", "--dry-run").Expect(0)

	setFaults(w, maas.Faults{CommissioningHangs: true}, 1)
	sh.Run("fleet", "enroll", "-f", file, "--defaults", sh.File("defaults.yaml", "timeout: 1h"), "--timeout", "1s", "--yes").
		Expect(api.ExitRolledBack, "1 TimedOut")
}

func TestABadInventoryStartsNothing(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	rows := strings.Replace(inventoryCSV(w, 4, nil), "node04", "node02", 1)
	sh.Run("fleet", "enroll", "-f", sh.File("rack.csv", strings.Replace(rows, "00:00:03", "00:03", 1)), "--yes").
		Expect(api.ExitInvalid, "rack.csv:4: pxe_mac_address", "rack.csv:5: hostname: duplicate hostname node02, which line 3 has too")
	sh.Run("fleet", "decommission", "--tag", "", "--yes").Expect(api.ExitInvalid, "--tag is empty")
	sh.Run("fleet", "decommission", "--zone", "rack1", "--zone", "default", "--yes").Expect(api.ExitInvalid, "--zone", "takes one value")
	sh.Run("fleet", "decommission", "--zone", "rack1", "--sheet", "Old", "--yes").Expect(api.ExitInvalid, "--sheet is for a workbook")
	sh.Run("fleet", "decommission", "--yes").Expect(api.ExitInvalid, "there are no machines")
	assert.Empty(t, w.Tap.Calls())
}

func TestCancellingAKilledFleetUndoesThoseInFlight(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	setFaults(w, maas.Faults{CommissioningHangs: true}, 1, 2)
	process := sh.Start("fleet", "enroll", "-f", sh.File("rack.csv", inventoryCSV(w, 4, nil)), "--canary", "0", "--parallel", "2", "--yes")
	untilCommissioning(w, 1, 2)
	process.Signal(syscall.SIGKILL).Wait()
	// They finish while nobody watches, so a worker that came before the cancellation would carry on with them.
	setFaults(w, maas.Faults{}, 1, 2)
	assert.Contains(t, sh.Run("status", "run-fleet/enroll-rack").Expect(0).Stdout, "2 running, 2 not started")
	expectFleet(t, sh.Run("cancel", "run-fleet/enroll-rack", "--json").Report(), api.RolledBack, counts{api.RolledBack: 2}, 2)
	assert.Empty(t, w.MAAS.Machines())
}

func TestALargeInventoryIsUploadedInPages(t *testing.T) {
	t.Parallel()
	w := harness.NewWith(t, sandbox.Options{Systems: []string{"maas"}, Phase: harness.Phase, Machines: 600})
	sh := w.Shell()
	file := sh.File("rack.csv", inventoryCSV(w, 600, func(i int) bool { return i == 2 }))
	result := sh.Run("fleet", "enroll", "-f", file, "--canary", "2", "--report", "out.csv", "--yes", "--json")
	assert.Equal(t, 3, expectFleet(t, result.Report(), api.Partial, counts{api.Done: 1, api.RolledBack: 1}, 598).Pages.Count)
	assert.Contains(t, readBack(sh, "out.csv"), "\nnode600,601,not_started,")
}

func TestLongFleetSurvivesTenKills(t *testing.T) {
	harness.Long(t)
	const machines, kills = 200, 10
	w := harness.NewWith(t, sandbox.Options{Systems: []string{"maas"}, Phase: 200 * time.Millisecond, Machines: machines})
	sh := w.Shell().With("SLIPWAY_POLL_INTERVAL", "200ms")
	wrong := func(i int) bool { return i%10 == 3 }
	command := []string{
		"fleet", "enroll", "-f", sh.File("rack.csv", inventoryCSV(w, machines, wrong)), "--canary", "0", "--max-failures", "100%",
		"--report", "out.csv", "--yes", "--json",
	}
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for range kills {
		// A whole run makes about 2,000 calls, so every kill comes before its end however fast the machine is.
		calls := len(w.Tap.Calls()) + 1 + random.IntN(150)
		process := sh.Start(command...)
		harness.Eventually(t, "the moment has come", func() bool { return len(w.Tap.Calls()) >= calls || process.Exited() })
		time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
		require.False(t, process.Exited(), process.Stderr.String())
		process.Signal(syscall.SIGKILL).Wait()
	}
	result := sh.Run(command...).Expect(api.ExitRolledBack, "already open")
	expectFleet(t, result.Report(), api.Partial, counts{api.Done: 180, api.RolledBack: 20}, 0)
	assert.Len(t, w.MAAS.Machines(), 180)
	for i := 1; i <= machines; i++ {
		if wrong(i) {
			assertNoTrace(w, i)
		} else {
			assertEnrolled(w, i)
		}
	}
	w.ScanForSecrets()
}
