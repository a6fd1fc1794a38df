package testsuite_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// moveBMC points node01's record at a server that is not enrolled.
func moveBMC(w *harness.World) {
	moved := api.PowerParameters{Address: enrollment(w, 3).PowerParameters.Address}
	harness.Expect(w.T, w.Run(&api.UpdateInput{Machine: "node01", PowerParameters: moved}), api.Done)
}

func TestAnApprovalBindsTheBMC(t *testing.T) {
	for name, in := range map[string]api.Input{
		"decommission": &api.DecommissionInput{Machine: "node01"},
		"deploy":       &api.DeployInput{Machine: "node01"},
		"recommission": &api.ConfigureInput{Machine: "node01", Recommission: true},
		"fleet":        removalOf(api.DecommissionInput{}, "node01"),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			seedReady(w, 1)
			*in.Common() = api.Options{DryRun: true}
			*in.Common() = api.Options{ExpectPlan: w.Run(in).PlanHash, Timeout: api.Duration(harness.Patience / 20)}
			moveBMC(w)
			before := len(w.Tap.Calls())
			run := w.Start(in)
			report := run.Until("a step begins", func(r api.Report) bool { return len(w.Writes(before)) > 0 })
			harness.Expect(t, report, api.Refused, api.PlanChanged)
			assert.Empty(t, w.Writes(before))
		})
	}
	t.Run("at the machine's turn", func(t *testing.T) {
		w := newWorld(t)
		seedReady(w, 1)
		fleet := pausedAtItsStart(w, removalOf(api.DecommissionInput{Erase: api.EraseNone}, "node01"))
		moveBMC(w)
		assert.Contains(t, harness.JSON(proceed(fleet)), "its BMC has been changed")
		assert.True(t, hasRow(w, 1))
	})
}

func TestARerunSaysWhatItLeftAloneAndWarnsUnderANewName(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1, 2)
	sh := w.Shell()
	erase := func(name, list string, more ...string) harness.Result {
		return sh.Run(append([]string{"fleet", "decommission", "-f", sh.File(name, list), "--keep-record", "--allow-deployed", "--yes"}, more...)...)
	}
	erase("old.txt", "node01\nnode0x\n", "--skip-refused").Expect(api.ExitRolledBack)
	deployOn(w, 1)

	assert.Contains(t, erase("new.txt", "node01\nnode02\n", "--dry-run", "--json").Expect(0).Stdout, "node01: the unfinished fleet run-fleet/decommission-old has done it already")
	rerun := erase("old.txt", "node01\n").Expect(0)
	assert.Contains(t, rerun.Stdout+rerun.Stderr, "unchanged (1 machine left alone")
	assert.Equal(t, maas.Deployed, row(w, "node01").Status)
}

func TestTagFlagsAddToAListsColumns(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1)
	harness.Expect(t, w.Run(&api.UpdateInput{Machine: "node01", Tags: []string{"old1", "old2"}}), api.Done)
	sh := w.Shell()
	sh.Run("fleet", "update", "-f", sh.File("l.csv", "Machine,Tags,Remove tags\nnode01,cell,old1\n"), "--add-tag", "flag", "--remove-tag", "old2", "--yes").Expect(0)
	assert.ElementsMatch(t, []string{"cell", "flag"}, row(w, "node01").Tags)
}

func TestATagInAnotherCaseIsNotTakenForRemoved(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1)
	harness.Expect(t, w.Run(&api.UpdateInput{Machine: "node01", Tags: []string{"web"}}), api.Done)
	harness.Expect(t, w.Run(&api.UpdateInput{Machine: "node01", RemoveTags: []string{"WEB"}}), api.Refused, api.NotFound)
	respelt := &api.UpdateInput{Machine: "node01", Tags: []string{"WEB"}, RemoveTags: []string{"web"}}
	harness.Expect(t, w.Run(respelt), api.Done)
	harness.Expect(t, w.Run(respelt), api.Unchanged)
}

func TestARenameFleetsReportReadsBack(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1)
	sh := w.Shell()
	sh.Run("fleet", "update", "-f", sh.File("l.csv", "Machine,New hostname\nnode01,web1\n"), "--report", "r.csv", "--yes").Expect(0)
	report, err := os.ReadFile(filepath.Join(sh.Dir, "r.csv"))
	require.NoError(t, err)
	assert.Contains(t, string(report), "\nweb1,")
	sh.Run("fleet", "update", "-f", "r.csv", "--set-zone", "rack1", "--yes").Expect(0)
	assert.Equal(t, "rack1", row(w, "web1").Zone)
}

func TestASlipInAFlagIsExplained(t *testing.T) {
	for command, words := range map[string]string{
		"machine update node01 --power-pass-secret my-own-pass":             "not the value",
		"machine update node01 --new-hostname web9.maas":                    "write new_hostname: web9",
		"machine enroll node02 --power-type impi --power-address 192.0.2.1": `did you mean "ipmi"?`,
		"machine enroll node02 --serial SN0002":                             "power_type: is required",
		"machine deploy node01 --join true":                                 "the settings have no such cluster",
	} {
		t.Run(words, func(t *testing.T) {
			w := newWorld(t)
			seedReady(w, 1)
			result := w.Shell().Run(strings.Fields(command+" --dry-run")...).Expect(api.ExitInvalid, words)
			assert.NotContains(t, strings.ToLower(strings.ReplaceAll(result.Stdout+result.Stderr, "_", "-")), "my-own-pass")
		})
	}
}

func TestAReinstallSaysThatTheMachineWasEphemeral(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1)
	harness.Expect(t, w.Run(&api.DeployInput{Machine: "node01", Deploy: api.Deploy{Ephemeral: true}}), api.Done)
	plan := planOf(w.Run(&api.DeployInput{Machine: "node01", Reinstall: true, Options: api.Options{DryRun: true}}))
	assert.Contains(t, plan, "ephemeral: it was, and will now be installed on its disks")
}
