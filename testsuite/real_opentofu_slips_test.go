//go:build real

package testsuite_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/sandbox/maas"
)

// renamed is the block of node01 under the name web.
func renamed(attributes ...string) string {
	return strings.Replace(machineBlock(1, attributes...), `"slipway_machine" "node01"`, `"slipway_machine" "web"`, 1)
}

func tofuRename(t *testing.T, home tofuHome) {
	w := newWorld(t)
	seedNode(w, maas.Ready)
	p := newProject(w, home)
	p.write(machineBlock(1, unprotected))
	p.apply(0)

	const refusal = "this plan both destroys and keeps machine node01"
	p.write(renamed(unprotected))
	p.untouched(1, "apply", "-auto-approve").says(refusal, "moved block")

	// Two resources have it, and then one goes.
	p.write(machineBlock(1, unprotected), renamed(unprotected))
	p.apply(0)
	p.write(machineBlock(1, unprotected))
	p.untouched(1, "apply", "-auto-approve").says(refusal, "tofu state rm")
	p.tofu(0, "state", "rm", "slipway_machine.web")

	p.write(renamed(unprotected), "moved {\n from = slipway_machine.node01\n to = slipway_machine.web\n}")
	p.untouched(0, "apply", "-auto-approve")
	assert.Equal(t, []string{"web"}, p.managed())
}

// The old object is deposed, and unlike a tainted one, that gets a plan of its destroy.
func tofuDeposed(t *testing.T, home tofuHome) {
	w := newWorld(t)
	seedNode(w, maas.Ready)
	p := newProject(w, home)
	p.write(machineBlock(1, unprotected, "lifecycle { create_before_destroy = true }"))
	p.apply(0)
	p.tofu(0, "taint", "slipway_machine.node01")
	p.untouched(1, "apply", "-auto-approve").says("deposed", "tofu state rm")
	p.tofu(0, "state", "rm", "slipway_machine.node01")
	p.untouched(0, "apply", "-auto-approve")
	assert.Equal(t, []string{"node01"}, p.managed())
}

func tofuClusterRename(t *testing.T, home tofuHome) {
	w := newTalosWorld(t)
	p := clusterProject(w, home)
	p.set("protected = false")
	p.apply(0)
	p.File("main.tf", strings.Replace(readBack(p.Shell, "main.tf"), `"this"`, `"prod"`, 1))
	p.untouched(1, "apply", "-auto-approve").says("this plan both destroys and keeps cluster sandbox")
}

func tofuUnseenUpgrade(t *testing.T, home tofuHome) {
	w := newTalosWorld(t)
	p := clusterProject(w, home)
	p.File("main.tf", strings.Replace(readBack(p.Shell, "main.tf"), "var.protected", "terraform_data.later.output", 1)+`resource "terraform_data" "later" { input = true }`)
	p.set(newVersion)
	p.untouched(1, "apply", "-auto-approve").says("an upgrade cannot be planned")
	p.set(`talos_version = "` + oldTalos + `"`)
	p.untouched(0, "apply", "-auto-approve")
}

func tofuSlips(t *testing.T, home tofuHome) {
	w := newWorld(t)
	w.MAAS.Seed(maas.Seed{Server: 1, Status: maas.Deployed, Hostname: "node01", Series: "jammy"})
	p := newProject(w, home)
	const deploy = `deploy = { distro_series = "jammy" }`
	p.write(machineBlock(1, deploy, unprotected, "reinstall = 2"))
	p.untouched(0, "apply", "-auto-approve")

	p.untouched(1, "destroy", "-auto-approve").says("an attribute under decommission", "apply it first")
	p.write(machineBlock(1, deploy, "reinstall = 2", `serial = "other"`))
	assert.NotContains(t, p.untouched(1, "plan").says("correct serial or pxe_mac_address").text, "--ignore-column")

	for slip, refusal := range map[string]string{
		deploy:           "reinstall: was 2", // an older manifest, after which the newer one would reinstall
		"reinstall = -1": "reinstall: is negative",
		`zone = ""`:      "zone: is empty",
	} {
		p.write(machineBlock(1, slip))
		saidBy(t, p.StartProgram("tofu", "plan").Wait()).says("Planning failed", refusal)
	}
}

func tofuNoSuchVolume(t *testing.T, home tofuHome) {
	p := newProject(newWorld(t, "nomad"), home)
	p.write(`resource "slipway_volume_detach" "data" { volumes = ["my-volume"] }`)
	p.untouched(0, "apply", "-auto-approve")
	p.write(`resource "slipway_volume_detach" "data" { volumes = ["my-volume", "my-volum"] }`, `resource "slipway_volume_detach" "new" { volumes = ["other"] }`)
	p.untouched(1, "apply", "-auto-approve").says("my-volum", "other", "correct volumes or namespace")
	assert.Equal(t, []string{"data"}, p.managed())
	assert.NotContains(t, readBack(p.Shell, "terraform.tfstate"), `"my-volum"`)
}
