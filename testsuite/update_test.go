package testsuite_test

import (
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/testsuite/matrix"
)

const newBMCPassword = "the-rotated-bmc-password"

func rotateBMC(w *harness.World, indexes ...int) api.Secret {
	for _, i := range indexes {
		w.Rack.Update(i, func(s *rack.Server) { s.BMC.Password = newBMCPassword })
	}
	return w.Seal(newBMCPassword)
}

// wholeUpdate changes everything of a deployed node01.
func wholeUpdate(w *harness.World) (*api.UpdateInput, maas.Machine) {
	w.MAAS.SeedPool("prod")
	w.MAAS.SeedDomain("example")
	before := w.MAAS.Seed(maas.Seed{Server: 1, Hostname: "node01", Status: maas.Deployed, Tags: []string{"old", "kept"}})
	return &api.UpdateInput{
		Machine: "node01", NewHostname: "web1", Zone: "rack1", Pool: "prod", Domain: "example", MinHWEKernel: "ga-24.04",
		Tags: []string{"web"}, RemoveTags: []string{"old"},
		PowerParameters: api.PowerParameters{User: rack.BMCUser, Pass: rotateBMC(w, 1)},
	}, before
}

func assertUpdated(w *harness.World, before maas.Machine) {
	w.T.Helper()
	m := row(w, before.SystemID)
	assert.Equal(w.T, []string{"web1", "rack1", "prod", "example", "ga-24.04"}, []string{m.Hostname, m.Zone, m.Pool, m.Domain, m.MinKernel})
	assert.ElementsMatch(w.T, []string{"kept", "web"}, m.Tags)
	assert.Equal(w.T, newBMCPassword, m.Power["power_pass"])
	assert.Equal(w.T, before.Power["power_address"], m.Power["power_address"])
	assert.Equal(w.T, maas.Deployed, m.Status)
	assert.True(w.T, w.Rack.Server(1).On)
}

func TestUpdateChangesADeployedMachineAndThenNothing(t *testing.T) {
	w := newWorld(t)
	in, before := wholeUpdate(w)
	report := w.Run(in)
	harness.Expect(t, report, api.Done)
	assertUpdated(w, before)
	out := harness.Output[api.UpdateOutput](t, report)
	assert.Subset(t, out.Changes, []string{"~ power_pass: (secret) -> (new secret)", "~ zone: default -> rack1", "+ tag web", "- tag old"})
	assert.Equal(t, []string{"web1", "on"}, []string{out.Hostname, out.PowerState})

	again := w.Run(in)
	harness.Expect(t, again, api.Refused, api.NotFound)
	assert.Contains(t, again.Error.Hint, "call it web1")

	// A system ID costs the most lookups.
	in.Machine = before.SystemID
	calls := len(w.Tap.Calls())
	harness.Expect(t, w.Run(in), api.Unchanged)
	assert.LessOrEqual(t, len(w.Tap.Calls())-calls, 4)
}

func TestMatrixUpdateMachine(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "whole", Prepare: func(w *harness.World) matrix.Case {
		in, before := wholeUpdate(w)
		return matrix.Case{
			Input: in,
			Done:  func(api.Report) { assertUpdated(w, before) },
			AsBefore: func(api.Report) {
				now := row(w, before.SystemID)
				assert.ElementsMatch(w.T, before.Tags, now.Tags)
				now.Tags = before.Tags
				assert.Equal(w.T, before, now)
			},
		}
	}})
}

func TestUpdatePutsBackPowerSettingsThatDoNotWork(t *testing.T) {
	for name, change := range map[string]func(*harness.World, *api.UpdateInput){
		"password": func(w *harness.World, in *api.UpdateInput) { in.PowerParameters.Pass = w.Seal("not-the-bmc-password") },
		"address":  func(_ *harness.World, in *api.UpdateInput) { in.PowerParameters.Address = wrongBMC },
		"address and a new parameter": func(w *harness.World, in *api.UpdateInput) {
			in.PowerParameters = api.PowerParameters{Address: wrongBMC, KG: w.Seal("a-key-that-was-not-there")}
		},
		"type": func(_ *harness.World, in *api.UpdateInput) {
			in.PowerType, in.PowerParameters.Address = api.PowerRedfish, wrongBMC
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			before := seedNode(w, maas.Deployed)
			in := &api.UpdateInput{Machine: "node01", Zone: "rack1"}
			change(w, in)
			report := w.Run(in)
			harness.Expect(t, report, api.RolledBack, api.BMCUnreachable)
			assert.Contains(t, report.Error.Hint, "only what MAAS stores")
			assert.Equal(t, before, row(w, "node01"))
		})
	}
}

func TestUpdateRefusesInThePlan(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Ready)
	w.MAAS.Seed(maas.Seed{Server: 2, Hostname: "db7", Status: maas.Deployed, Locked: true})
	w.MAAS.SeedDevice("printer", "02:00:00:00:00:99")
	type update = api.UpdateInput
	for _, c := range []struct {
		in    update
		kind  api.ErrorType
		words string
	}{
		{update{}, api.InvalidInput, "nothing to change"},
		{update{Zone: "rack2"}, api.NotFound, "rack1"},
		{update{MinHWEKernel: "hwe-99.04"}, api.NotFound, "hwe-24.04"},
		{update{NewHostname: "DB7"}, api.MachineConflict, "belongs to db7"},
		{update{NewHostname: "printer"}, api.MachineConflict, "belongs to printer"},
		{update{PowerParameters: api.PowerParameters{Address: "198.018.000.002"}}, api.BMCConflict, "belongs to db7"},
		{update{PowerParameters: api.PowerParameters{Address: "http://198.18.0.3/x"}}, api.InvalidInput, "address or name alone"},
		{update{PowerParameters: api.PowerParameters{Driver: "LAN_3"}}, api.InvalidInput, "LAN_2_0"},
		{update{PowerType: "proxmox"}, api.InvalidInput, "power_vm_name: is required"},
		{update{Machine: "db7", Zone: "rack1"}, api.MachineInUse, "locked"},
	} {
		if c.in.Machine == "" {
			c.in.Machine = "node01"
		}
		report := w.Run(&c.in)
		require.NotNil(t, report.Error, c.words)
		assert.Equal(t, c.kind, report.Error.Type, c.words)
		assert.Contains(t, report.Error.Message, c.words)
	}
	assert.Empty(t, w.Writes(0))
}

func TestUpdateLeavesASettingThatSomeoneElseHasChanged(t *testing.T) {
	w := newWorld(t)
	w.MAAS.SeedPool("theirs")
	w.MAAS.SeedPool("ours")
	seedNode(w, maas.Ready)
	talosWorld{w}.before("MAASChangeSettings", func() { assert.NoError(t, w.MAAS.Edit("node01", url.Values{"pool": {"theirs"}})) })
	harness.Expect(t, w.Run(&api.UpdateInput{Machine: "node01", Pool: "ours", Tags: []string{"a"}}), api.RolledBack, api.ChangedMeanwhile)
	assert.Equal(t, "theirs", row(w, "node01").Pool)
	assert.Empty(t, row(w, "node01").Tags)
}

// seedChassis enrolls three VMs of one Proxmox host.
func seedChassis(w *harness.World) {
	for i := 1; i <= 3; i++ {
		in := proxmoxVM(w, i)
		in.PowerParameters.Address = proxmoxHost
		harness.Expect(w.T, w.Run(in), api.Done)
	}
}

func TestUpdateSaysWhomAChassisPasswordReaches(t *testing.T) {
	w := newWorld(t)
	seedChassis(w)
	in := &api.UpdateInput{Machine: "node01", PowerParameters: api.PowerParameters{Pass: w.Seal("not-the-hosts-password")}}
	harness.Expect(t, w.Run(in), api.RolledBack, api.BMCUnreachable)
	assert.Equal(t, rack.BMCPassword, row(w, "node02").Power["power_pass"])

	in.PowerParameters.Pass = rotateBMC(w, 1, 2, 3)
	report := w.Run(in)
	harness.Expect(t, report, api.Done)
	assert.Contains(t, report.Steps[0].Details, "the same BMC, and so the new password, also serves: node02, node03")
	assert.Equal(t, newBMCPassword, row(w, "node03").Power["power_pass"])
}

func TestMatrixUpdateMovesOneVMOfAChassis(t *testing.T) {
	const otherHost = "198.18.0.10"
	matrix.Run(t, matrix.Scenario{Name: "chassis", Prepare: func(w *harness.World) matrix.Case {
		var before []maas.Machine
		for i := 1; i <= 2; i++ {
			proxmoxVM(w, i)
			before = append(before, w.MAAS.Seed(maas.Seed{Server: i, Status: maas.Ready, Hostname: nodeName(i), Power: map[string]string{"power_vm_name": fmt.Sprint(100 + i)}}))
		}
		w.Rack.Update(1, func(s *rack.Server) { s.BMC.Address = otherHost })
		return matrix.Case{
			Input:    &api.UpdateInput{Machine: "node01", Zone: "rack1", PowerParameters: api.PowerParameters{Address: otherHost}},
			Done:     func(api.Report) { assert.Equal(w.T, otherHost, row(w, "node01").Power["power_address"]) },
			AsBefore: func(api.Report) { assert.Equal(w.T, before[0], row(w, "node01")) },
			Always:   func(api.Report) { assert.Equal(w.T, before[1], row(w, "node02")) },
		}
	}})
}

func TestRenamingANodeNeedsConsent(t *testing.T) {
	w := newClustersWorld(t)
	for _, name := range []string{"n-1", "w-1"} {
		in := &api.UpdateInput{Machine: name, NewHostname: "new-" + name}
		harness.Expect(t, w.Run(in), api.Refused, api.MachineInUse)
		harness.Expect(t, w.Run(&api.UpdateInput{Machine: name, Zone: "rack1"}), api.Done)
		in.AllowNodeRename = true
		harness.Expect(t, w.Run(in), api.Done)
		row(w.World, "new-"+name)
	}
}

func TestEnrollPointsToUpdate(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Ready)
	in := enrollment(w, 1)
	in.Zone = "rack1"
	assert.Contains(t, w.Run(in).Error.Hint, "slipway machine update node01")
}

func TestFleetUpdateCommands(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1, 2, 3)
	sh := w.Shell().With("SLIPWAY_SECRET_BMC", newBMCPassword)
	list := sh.File("moves.csv", "Hostname;New name;Zone\nnode01;web1;rack1\nnode02;web2;rack1\nnode03;;\n")
	sh.Run("fleet", "update", "-f", list, "--add-tag", "seen", "--yes").Expect(0)
	assert.Equal(t, []string{"rack1", "rack1", "default"}, []string{row(w, "web1").Zone, row(w, "web2").Zone, row(w, "node03").Zone})

	// The second machine's BMC has yet to get the password.
	rotateBMC(w, 1)
	rotate := []string{"fleet", "update", "--zone", "rack1", "--power-user", "admin", "--power-pass-secret", "BMC", "--yes"}
	sh.Run(rotate...).Expect(api.ExitRolledBack, "BMCUnreachable")
	for i := 1; i <= 2; i++ {
		w.Rack.Update(i, func(s *rack.Server) { s.BMC.Password = "a-third-password" })
	}
	sh.With("SLIPWAY_SECRET_BMC", "a-third-password").Run(rotate...).Expect(0)
	for _, m := range w.MAAS.Machines() {
		assert.Equal(t, m.Zone == "rack1", m.Power["power_pass"] == "a-third-password", m.Hostname)
		assert.True(t, slices.Contains(m.Tags, "seen"))
	}

	same := sh.File("same.csv", "hostname,bmc ip\nweb1,198.18.0.5\nweb2,198.18.0.5\n")
	sh.Run("fleet", "update", "-f", same, "--yes").Expect(api.ExitRefused, "BMCConflict: web1, web2")
}
