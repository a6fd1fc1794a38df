package testsuite_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/worker/receipts"
)

// savedReceipt reads the one receipt of a name from the directory alone, as after Temporal's retention.
func savedReceipt(t *testing.T, dir, name string) api.Receipt {
	t.Helper()
	found, err := receipts.NewArchive(dir, nil).Find(t.Context(), []string{name})
	require.NoError(t, err)
	require.Len(t, found.Machines, 1)
	return found.Machines[0]
}

func diskResults(receipt api.Receipt) (results []string) {
	for _, disk := range receipt.Disks {
		results = append(results, disk.Serial+" "+string(disk.Result)+" "+string(disk.Method))
	}
	return results
}

func TestAReceiptTellsOfEachDiskAndEachAttempt(t *testing.T) {
	w, dir := newWorld(t), t.TempDir()
	w.Env["SLIPWAY_RECEIPT_DIR"] = dir
	machine := seedNode(w, maas.Deployed)
	w.MAAS.SetFaults(1, maas.Faults{DiskUnwritable: true, NoSecureErase: true})
	run := w.Start(retirement(api.EraseQuick))
	harness.Expect(t, run.Wait(), api.Stuck, api.EraseFailed)
	stuck := savedReceipt(t, dir, "node01")
	assert.False(t, stuck.Erased)
	assert.Equal(t, []string{"S1-0 erased quick", "S1-1 failed "}, diskResults(stuck)[:2])

	w.MAAS.SetFaults(1, maas.Faults{})
	harness.Expect(t, run.Retry(), api.Done)
	run.Record("with-a-receipt")
	for _, name := range []string{"NODE01.maas", machine.SystemID, "SN0001", "s1-1", run.ID} {
		receipt := savedReceipt(t, dir, name)
		assert.True(t, receipt.Erased && receipt.RecordDeleted)
		assert.Equal(t, []string{"S1-0 erased quick", "S1-1 erased quick"}, diskResults(receipt)[:2])
		require.Len(t, receipt.FailedErases, 1)
		assert.Contains(t, receipt.FailedErases[0].Cause, "sdb")
		require.Len(t, receipt.Orders, 1)
		assert.Equal(t, []string{"test", "retry", "test"}, []string{receipt.StartedBy, receipt.Orders[0].Order, receipt.Orders[0].By})
	}

	again := w.Run(&api.DecommissionInput{Machine: "node01", MissingOK: true})
	harness.Expect(t, again, api.Unchanged)
	assert.Contains(t, harness.Output[api.DecommissionOutput](t, again).Receipt, "slipway receipt node01")
	assert.True(t, savedReceipt(t, dir, "node01").Erased)
}

func TestAFleetsReceiptsNameItsPeopleAndCountItsMachines(t *testing.T) {
	w, dir := newWorld(t), t.TempDir()
	w.Env["SLIPWAY_RECEIPT_DIR"] = dir
	seedReady(w, 1, 2)
	setFaults(w, maas.Faults{DiskUnwritable: true, NoSecureErase: true}, 2)
	in := removalOf(api.DecommissionInput{}, "node01", "node02", "node03")
	in.SkipRefused, in.RequireApproval = true, true
	fleet := w.Start(in)
	require.NoError(t, fleet.Update(api.UpdateApprove, api.Approval{PlanHash: fleet.UntilWaitingFor("approval").PlanHash, By: "ann"}))
	harness.Expect(t, fleet.Wait(), api.Stuck)
	setFaults(w, maas.Faults{}, 2)
	require.NoError(t, fleet.Update(api.UpdateRetry, api.Order{By: "bob"}))
	harness.Expect(t, fleet.Until("it has ended", func(api.Report) bool { return false }), api.Partial)
	fleet.Record("with-receipts")

	found, err := receipts.NewArchive(dir, nil).Find(t.Context(), []string{fleet.ID})
	require.NoError(t, err)
	require.Len(t, found.Fleets, 1)
	assert.Equal(t, "2 done, 1 refused", found.Fleets[0].Progress.String())
	require.Len(t, found.Machines, 2)
	for _, receipt := range found.Machines {
		assert.Equal(t, api.People{StartedBy: "test", ApprovedBy: "ann"}, receipt.People)
	}
	require.Len(t, found.Machines[1].Orders, 1)
	assert.Equal(t, "bob", found.Machines[1].Orders[0].By)
}

func TestTheReceiptCommand(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1, 2)
	sh := w.Shell()
	sh.Run("machine", "decommission", "node01", "--erase", "secure", "--yes").Expect(0)
	sh.Run("receipt", "node01", "node02", "--report", "r.html").Expect(api.ExitRefused, "no receipt for node02")
	assert.NoFileExists(t, filepath.Join(sh.Dir, "r.html"))
	sh.Run("receipt", "node01", "--report", "r.pdf").Expect(api.ExitInvalid, ".html")
	assert.Regexp(t, `S1-1 .* secure +erased`, sh.Run("receipt", "SN0001", "--report", "r.html").Expect(0).Stdout)
	page, err := os.ReadFile(filepath.Join(sh.Dir, "r.html"))
	require.NoError(t, err)
	assert.Contains(t, string(page), "S1-1")

	sh.Run("backup", "b.tar.gz").Expect(0)
	assert.Contains(t, sh.StartProgram("tar", "-tzf", "b.tar.gz").Wait().Stdout, "receipts/machines/")

	// A receipt that cannot be saved is still to be had from Temporal.
	sh.With("SLIPWAY_RECEIPT_DIR", sh.File("a-file", "")).Run("machine", "decommission", "node02", "--erase", "none", "--yes").Expect(0, "the receipt could not be saved")
	var found api.Receipts
	harness.Eventually(t, "the index has the run", func() bool {
		result := sh.Run("receipt", "S2-0", "--json")
		return result.Code == 0 && json.Unmarshal([]byte(result.Stdout), &found) == nil
	})
	assert.Equal(t, "S2-0 not_erased ", diskResults(found.Machines[0])[0])
}

// A rack's receipt in which every row says erased must not hide a machine that went without an erase.
func TestAFleetsReceiptNamesTheMachinesThatHaveNone(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1, 2)
	sh := w.Shell()
	sh.Run("machine", "decommission", "node02", "--record-only", "--yes").Expect(0)
	harness.Eventually(t, "the index has the run", func() bool { return strings.Contains(sh.Run("list", "--outcome", "done").Stdout, "node02") })
	sh.Run("fleet", "decommission", "-f", sh.File("rack.txt", "52:54:00:00:00:01\nnode02\nnode03\n"), "--skip-refused", "--yes").Expect(api.ExitRolledBack)

	const id = "run-fleet/decommission-rack"
	for _, file := range []string{"r.csv", "r.html", "r.json"} {
		shown := sh.Run("receipt", id, "--report", file).Expect(0).Stdout
		saved, err := os.ReadFile(filepath.Join(sh.Dir, file))
		require.NoError(t, err)
		for _, machine := range []string{"node02", "node03"} {
			assert.Contains(t, shown, "slipway receipt "+machine)
			assert.Contains(t, string(saved), "slipway receipt "+machine, file)
		}
		assert.NotContains(t, string(saved), "slipway receipt 52:54", file)
	}

	// Once Temporal has forgotten the list, only the count is left.
	found, err := receipts.NewArchive(filepath.Join(sh.Env["SLIPWAY_STATE_DIR"], "receipts"), nil).Find(t.Context(), []string{id})
	require.NoError(t, err)
	assert.Contains(t, strings.Join(found.Gaps, "\n"), "no receipt for 2 of its 3 machines")
}
