package testsuite_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// unfinishedErase erases node01 and fails on node02. node01 is then deployed again, and node02 is mended.
func unfinishedErase(w *harness.World) *api.FleetInput {
	seedReady(w, 1, 2)
	in := removalOf(api.DecommissionInput{KeepRecord: true}, "node01", "node02")
	fleet := pausedAtItsStart(w, in)
	in.RequireApproval = false
	deployOn(w, 2)
	expectFleet(w.T, proceed(fleet), api.Partial, counts{api.Done: 1, api.Refused: 1}, 0)
	deployOn(w, 1)
	for i := range in.Decommission {
		in.Decommission[i].AllowDeployed = true
	}
	return in
}

func TestARerunContinuesAnUnfinishedFleet(t *testing.T) {
	w := newWorld(t)
	in := unfinishedErase(w)
	report := w.RunAndRecord("continues-another", in)
	expectFleet(t, report, api.Done, counts{api.Done: 1, api.Unchanged: 1}, 0)
	assert.Contains(t, planOf(report), "left alone, as done by an unfinished fleet: node01")
	assert.Equal(t, []maas.Status{maas.Deployed, maas.Ready}, []maas.Status{row(w, "node01").Status, row(w, "node02").Status})

	// That finished it, so the same request is now a new one.
	expectFleet(t, w.Run(in), api.Done, counts{api.Done: 2}, 0)
}

func TestAgainDoesTheFinishedMachinesToo(t *testing.T) {
	w := newWorld(t)
	in := unfinishedErase(w)
	in.Again = true
	expectFleet(t, w.Run(in), api.Done, counts{api.Done: 2}, 0)
	assert.Equal(t, maas.Ready, row(w, "node01").Status)
}

func TestOtherOptionsNeitherRepeatNorSkipAFinishedMachine(t *testing.T) {
	w := newWorld(t)
	in := unfinishedErase(w)
	for i := range in.Decommission {
		in.Decommission[i].Erase = api.EraseFull
	}
	harness.Expect(t, w.Run(in), api.Refused, api.DoneBefore)
	assert.Equal(t, maas.Deployed, row(w, "node01").Status)
}

func TestAnotherListOfAFinishedMachineIsANewRequest(t *testing.T) {
	w := newWorld(t)
	in := unfinishedErase(w)
	in.Decommission = in.Decommission[:1]
	expectFleet(t, w.Run(in), api.Done, counts{api.Done: 1}, 0)
}

func TestARerunSparesANewMachineOfAFinishedName(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1)
	in := removalOf(api.DecommissionInput{}, "node01", "node02")
	in.SkipRefused = true
	expectFleet(t, w.Run(in), api.Partial, counts{api.Done: 1, api.Refused: 1}, 0)
	w.MAAS.Seed(maas.Seed{Server: 3, Status: maas.Ready, Hostname: "node01"})
	seedReady(w, 2)
	expectFleet(t, w.Run(in), api.Done, counts{api.Done: 1, api.Unchanged: 1}, 0)
	assert.True(t, hasRow(w, 3))
}

func TestOnlyAMachineThatWasRemovedHereMayBeMissing(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1, 2)
	harness.Expect(t, w.Run(&api.DecommissionInput{Machine: row(w, "node01").SystemID}), api.Done)
	harness.Expect(t, w.Run(&api.DecommissionInput{Machine: "node02", KeepRecord: true}), api.Done)
	harness.Eventually(t, "the index has the removal", func() bool {
		return w.Run(removalOf(api.DecommissionInput{}, "Node01.maas")).Outcome == api.Unchanged
	})
	harness.Expect(t, w.Run(removalOf(api.DecommissionInput{}, "node01", "node03")), api.Refused, api.NotFound)
	report := w.Run(removalOf(api.DecommissionInput{MissingOK: true}, "node03"))
	expectFleet(t, report, api.Unchanged, counts{api.Unchanged: 1}, 0)
	assert.Contains(t, report.Warnings[0], "MAAS has no machine node03; the nearest names are node02")
}

// abandonRecommission leaves node01 without its bond.
func abandonRecommission(w *harness.World) {
	setFaults(w, maas.Faults{CommissioningFails: true}, 1)
	failed := w.Start(&api.ConfigureInput{Machine: "node01", Recommission: true})
	harness.Expect(w.T, failed.Wait(), api.Stuck)
	harness.Expect(w.T, failed.Abandon(), api.Abandoned)
	setFaults(w, maas.Faults{}, 1)
	assert.False(w.T, hasBond(w, 1))
}

func TestASavedLayoutOutlivesAbandonedRecommissions(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1)
	harness.Expect(t, w.Run(bondOn(1)), api.Done)
	abandonRecommission(w)
	abandonRecommission(w)
	in := &api.FleetInput{}
	in.Add(&api.ConfigureInput{Machine: "node01", Recommission: true})
	fleet := w.Start(in)
	expectFleet(t, fleet.Wait(), api.Done, counts{api.Done: 1}, 0)
	memberNamed(w, fleet, api.ConfigureMachine, "node01").Record("with-an-inherited-layout")
	assert.True(t, hasBond(w, 1))

	again := &api.ConfigureInput{Machine: "node01", Recommission: true, Options: api.Options{DryRun: true}}
	assert.Contains(t, planOf(w.Run(again)), "Save the present configuration")
}

func TestAFleetFromABackupSparesAMachineThatWasDeployedSince(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1, 2)
	sh := w.Shell()
	setFaults(w, maas.Faults{EraseHangs: true}, 1)
	process := sh.Start("fleet", "decommission", "-f", sh.File("old.txt", "node01\nnode02\n"), "--keep-record", "--allow-deployed", "--yes")
	harness.Eventually(t, "the first is being erased", func() bool { return row(w, "node01").Status == maas.Releasing })
	sh.Run("backup", "backup.tar.gz").Expect(0)
	setFaults(w, maas.Faults{}, 1)
	process.Wait().Expect(0)
	deployOn(w, 2)

	restored := sh.With("SLIPWAY_STATE_DIR", filepath.Join(sh.Dir, "restored"))
	require.NoError(t, os.Mkdir(restored.Env["SLIPWAY_STATE_DIR"], 0o700))
	sh.StartProgram("tar", "-xzf", "backup.tar.gz", "-C", "restored").Wait().Expect(0)
	restored.Run("resume", "run-fleet/decommission-old").Expect(api.ExitRolledBack, "PlanChanged")
	assert.Equal(t, maas.Deployed, row(w, "node02").Status)
}

func TestARerunNoticesASecretThatHasChanged(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1)
	reinstall := func(userData string) api.Report {
		in := &api.FleetInput{SkipRefused: true}
		for _, name := range []string{"node01", "node02"} {
			in.Add(&api.DeployInput{Machine: name, Reinstall: true, Deploy: api.Deploy{UserData: w.Seal(userData)}})
		}
		return w.Run(in)
	}
	expectFleet(t, reinstall("#cloud-config\na: 1"), api.Partial, counts{api.Done: 1, api.Refused: 1}, 0)
	report := reinstall("#cloud-config\na: 2")
	assert.Contains(t, harness.JSON(report), api.DoneBefore)

	seedReady(w, 2)
	expectFleet(t, reinstall("#cloud-config\na: 1"), api.Done, counts{api.Done: 1, api.Unchanged: 1}, 0)
	assert.Equal(t, 1, row(w, "node01").Deployments)
}

func TestARenamedMachineIsNotMissing(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1)
	mac, systemID := api.MAC(rack.MAC(1, 0)), row(w, "node01").SystemID
	rename := &api.FleetInput{SkipRefused: true}
	rename.Add(&api.UpdateInput{Machine: "node01", NewHostname: "web1", Expect: api.Expected{MAC: mac}})
	rename.Add(&api.UpdateInput{Machine: "node02", NewHostname: "web2"})
	expectFleet(t, w.Run(rename), api.Partial, counts{api.Done: 1, api.Refused: 1}, 0)
	seedReady(w, 2)
	expectFleet(t, w.Run(rename), api.Done, counts{api.Done: 1, api.Unchanged: 1}, 0)

	for _, known := range []api.Expected{{MAC: mac}, {SystemID: systemID}} {
		removal := api.DecommissionInput{Machine: "node01", Expect: known, MissingOK: true}
		harness.Expect(t, w.Run(&removal), api.Refused, api.IdentityMismatch)
		report := w.Run(removalOf(removal, "node01"))
		harness.Expect(t, report, api.Refused, api.IdentityMismatch)
		assert.Contains(t, report.Error.Message, "web1")
	}
	gone := api.Expected{MAC: api.MAC(rack.MAC(3, 0)), SystemID: "abc234"}
	harness.Expect(t, w.Run(&api.DecommissionInput{Machine: "node03", Expect: gone, MissingOK: true}), api.Unchanged)
}

func TestAMachineThatWasRemovedUnerasedDoesNotPassForErased(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1)
	sh := w.Shell()
	list := sh.File("rack.csv", "hostname\nnode01\n")
	sh.Run("machine", "decommission", "node01", "--record-only", "--yes").Expect(0)
	sh.Run("fleet", "decommission", "-f", list, "--erase", "secure", "--yes").Expect(api.ExitRefused, "has removed it without erasing its disks")
	sh.Run("fleet", "decommission", "-f", list, "--missing-ok", "--yes").Expect(0, "already removed without erasing its disks")
	sh.Run("fleet", "decommission", "-f", list, "--record-only", "--yes").Expect(0, "1 unchanged")
}
