//go:build real

package testsuite_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

const unprotected = "deletion_protection = false"

func tofuWrongBMC(t *testing.T, home tofuHome) {
	w := newWorld(t)
	p := exampleProject(w, home, "machines")
	p.apply(1, "-var", `servers={
		node01 = {mac = "52:54:00:00:00:01", bmc = "198.18.0.1"}
		node02 = {mac = "52:54:00:00:00:02", bmc = "`+wrongBMC+`"}
	}`).says("The run was undone (BMCUnreachable)", "slipway status enroll-machine/node02")
	assertNoTrace(w, 2)
	assert.Equal(t, []string{"server node01"}, p.managed())

	p.untouched(0, "plan", "-out=second.tfplan").says("1 to add, 0 to change", "1. Add node02 to MAAS", "overwriting its disks (IRREVERSIBLE)")
	p.apply(0, "second.tfplan").says(`"node02" = tolist([ "198.19.`)
	for _, name := range []string{"node01", "node02"} {
		m := row(w, name)
		assert.Equal(t, []string{"Deployed", "noble", "compute"}, append([]string{string(m.Status), m.Series}, m.Tags...))
		assert.Equal(t, []int{1, 1}, []int{m.Commissionings, m.Deployments})
	}
	p.assertSettled()
	p.assertNoSecrets()

	p.untouched(1, "destroy", "-auto-approve", "-var", "protected=false").says("has deletion_protection on")
	p.untouched(0, "apply", "-auto-approve", "-var", "protected=false")
	p.tofu(0, "destroy", "-auto-approve", "-var", "protected=false").says("Destroying node02 runs decommission-machine/", "(IRREVERSIBLE)", "S2-1")
	assertNoTrace(w, 1)
	assertNoTrace(w, 2)
	for _, m := range w.MAAS.Deleted()[1:] { // the first is the row that was undone
		assert.Equal(t, []rack.Erasure{rack.SecureErase}, m.Erases)
	}
	assert.Empty(t, p.managed())
}

func tofuDrift(t *testing.T, home tofuHome) {
	w := newWorld(t)
	p := newProject(w, home)
	layout := `layout = yamlencode(yamldecode(file("` + example(t, "configure.yaml") + `")).layout)`
	p.write(machineBlock(1, layout, `zone = "rack1"`, `tags = ["gpu", "old"]`))
	p.apply(0)
	assertExampleLayout(w)
	before := row(w, "node01")

	harness.Expect(t, w.Run(&api.ConfigureInput{Machine: "node01", Recommission: true}), api.Done)
	assert.NotEqual(t, before.Interface(rack.MAC(1, 0)).Name, row(w, "node01").Interface(rack.MAC(1, 0)).Name)
	assert.NotEqual(t, before.Disk("S1-0").Name, row(w, "node01").Disk("S1-0").Name)
	p.assertSettled()

	// MAAS's own re-commission wipes the layout.
	require.NoError(t, w.MAAS.Do("node01", "commission"))
	harness.Eventually(t, "it is Ready", func() bool { return row(w, "node01").Status == maas.Ready })
	require.NoError(t, w.MAAS.Edit("node01", url.Values{"zone": {"default"}, "power_parameters_power_address": {wrongBMC}}))
	harness.Expect(t, w.Run(&api.UpdateInput{Machine: "node01", Tags: []string{"theirs"}, RemoveTags: []string{"gpu"}}), api.Done)
	p.write(machineBlock(1, layout, `zone = "rack1"`, `tags = ["gpu"]`))
	p.apply(0).says(`zone = "default" -> "rack1"`, wrongBMC, "198.19.0.11", "0 to add, 1 to change, 0 to destroy")
	assertExampleLayout(w)
	after := row(w, "node01")
	assert.Equal(t, []string{before.SystemID, "rack1", "198.18.0.1"}, []string{after.SystemID, after.Zone, after.Power["power_address"]})
	assert.ElementsMatch(t, []string{"gpu", "theirs"}, after.Tags)
	p.assertSettled()

	require.NoError(t, w.MAAS.Delete("node01"))
	p.untouched(0, "plan").says("1 to add")
}

func tofuReinstall(t *testing.T, home tofuHome) {
	w := newWorld(t, "nomad")
	w.Secrets = append(w.Secrets, "planted-in-user-data")
	p := newProject(w, home)
	deploy := func(series string) string {
		return `deploy = { distro_series = "` + series + `", user_data = file("` + p.File("user-data", userData) + `") }`
	}
	const later = `resource "terraform_data" "series" { input = "jammy" }`
	p.write(later, machineBlock(1, deploy("${terraform_data.series.output}")))
	p.apply(0).says("steps are known only in the apply", "The apply may deploy node01")
	assert.Equal(t, userData, row(w, "node01").UserData)

	p.write(machineBlock(1, deploy("noble")))
	p.untouched(1, "plan").says("slipway refuses this change (MachineInUse)", "reinstall = 1")
	p.write(strings.Replace(later, "jammy", "noble", 1), machineBlock(1, deploy("${terraform_data.series.output}"), "reinstall = 1"))
	p.untouched(1, "plan").says("a reinstall cannot be planned")

	p.write(machineBlock(1, deploy("noble"), "reinstall = 1"))
	p.tofu(0, "plan", "-out=reinstall.tfplan").says("Release node01, giving up the system on it (IRREVERSIBLE)", "node01 will be updated in-place")
	p.apply(0, "reinstall.tfplan")
	p.assertSettled()
	m := row(w, "node01")
	assert.Equal(t, []string{"Deployed", "noble", userData}, []string{string(m.Status), m.Series, m.UserData})
	assert.Equal(t, 2, m.Deployments)

	p.write(machineBlock(1, deploy("noble"), "reinstall = 2", `join = { system = "nomad" }`, unprotected, "decommission = { evacuate = {}, allow_unchecked_erase = true }"))
	p.File("user-data", userData+"# sandbox-join: nomad\n")
	p.apply(0)
	assert.Equal(t, 3, row(w, "node01").Deployments)
	p.assertNoSecrets()

	p.write()
	p.apply(0).says("Drain node01")
	assertRetired(w, rack.QuickErase)
}

func tofuImport(t *testing.T, home tofuHome) {
	w := newWorld(t)
	before := w.MAAS.Seed(maas.Seed{Server: 1, Status: maas.Deployed, Hostname: "node01", Zone: "rack1", Series: "jammy"})
	w.MAAS.Seed(maas.Seed{Server: 2, Status: maas.Ready, Hostname: "node02"})
	p := newProject(w, home)
	const rest = `
import {
  to = slipway_machine.node01
  id = "node01"
}
data "slipway_machines" "rack1" { zones = ["rack1"] }
output "rack1" { value = join(",", [for m in data.slipway_machines.rack1.machines : "${m.hostname} is ${m.status}, with ${length(m.tags)} tags"]) }`
	attributes := []string{`deploy = { distro_series = "jammy" }`, "reinstall = 3"}
	p.write(machineBlock(1, attributes...), rest)
	p.untouched(0, "apply", "-auto-approve").says("1 imported", `rack1 = "node01 is Deployed, with 0 tags"`)
	assert.Equal(t, before, row(w, "node01"))
	p.assertSettled()

	// The block of another server, as after a list has shifted under count.
	p.write(strings.Replace(machineBlock(3, attributes...), `"slipway_machine" "node03"`, `"slipway_machine" "node01"`, 1))
	p.untouched(1, "plan").says("slipway refuses this change", rack.MAC(3, 0))

	p.write(strings.Replace(machineBlock(1, attributes...), `power_user =`, `power_pass = "plain", power_user =`, 1))
	p.untouched(1, "plan").says("power_parameters.power_pass")

	rotateBMC(w, 1)
	p.Shell = p.With("TF_VAR_bmc_password", newBMCPassword)
	p.write(strings.Replace(machineBlock(1, append(attributes, "power_secrets_version = 2")...), `= "node01"`, `= "web1"`, 1))
	p.apply(0)
	after := row(w, "web1")
	assert.Equal(t, []string{before.SystemID, newBMCPassword}, []string{after.SystemID, after.Power["power_pass"]})
	assert.Zero(t, after.Deployments)
	p.assertNoSecrets()
}
