//go:build real

package testsuite_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

const (
	rollID      = "run-fleet/upgrade-sandbox"
	newVersion  = `talos_version = "` + newTalos + `"`
	twoWorkers  = `workers = { w-1 = "198.19.250.11", w-2 = "198.19.250.12" }`
	rollIsStuck = "The run is stuck (MachinesFailed)"
)

func tofuRoll(t *testing.T, home tofuHome) {
	w := newTalosWorld(t)
	w.takeOut("w-3")
	p := clusterProject(w, home)
	p.File("outputs.tf", `output "address" { value = slipway_talos_cluster.this.members["w-1"].address }`)
	p.set(twoWorkers, `talos_version = "`+oldTalos+`"`)
	p.untouched(0, "apply", "-auto-approve")

	p.set(twoWorkers, `talos_version = "v1.13"`)
	p.untouched(1, "plan").says("is not a whole version")
	p.set(twoWorkers, `talos_version = "v1.99.0"`)
	p.untouched(1, "plan").says("slipway refuses this change (UpgradeRefused)", "check the version")
	p.set(newVersion)
	p.untouched(1, "plan").says("apply the change of nodes first")

	p.set(twoWorkers, newVersion)
	shown := p.untouched(0, "plan", "-out=roll.tfplan").says(rollID, "0 to add, 1 to change, 0 to destroy",
		`version = "`+oldTalos+`" -> (known after apply)`, "Upgrade w-1 to Talos "+newTalos)
	assert.NotContains(t, shown.text, "Changes to Outputs")
	w.killInReboot(p, "w-1", "roll.tfplan")
	p.apply(0).says("Run " + rollID + " is still open")
	w.assertBack(1, newTalos, "cp-1", "cp-2", "cp-3", "w-1", "w-2")
	w.assertOutAtMost(1)
	p.assertSettled()

	// Its config installs the old version. The roll that mends that is cut off when every node has the new one.
	p.set(newVersion)
	p.apply(1).says("talos_version is "+newTalos+", but w-3 runs Talos "+oldTalos, "apply again")
	w.killInReboot(p, "w-3")
	p.apply(0).says("run " + rollID + " has not ended")
	w.assertServing(talosNodes...)
	for _, name := range talosNodes {
		assert.Equal(t, 1, w.Talos.Machine(name).Installs, name)
	}
	p.assertSettled()
}

// killInReboot kills an apply while a node is down, and returns once that runs the new version.
func (w talosWorld) killInReboot(p project, name string, args ...string) {
	w.Talos.SetFaults(name, talos.Faults{NeverBoots: true})
	p.kill(p.startUntil("apply", func() bool { m := w.Talos.Machine(name); return m.Installs > 0 && !m.Running }, args...))
	w.Talos.SetFaults(name, talos.Faults{})
	harness.Eventually(w.T, name+" is back", func() bool { m := w.Talos.Machine(name); return m.Running && m.Version == newTalos })
}

func tofuRollFails(t *testing.T, home tofuHome) {
	w := newTalosWorld(t)
	for _, name := range []string{"cp-2", "cp-3", "cp-1", "w-1"} {
		harness.Expect(t, w.Run(upgradeOf(name, newTalos)), api.Done)
	}
	p := clusterProject(w, home)
	p.File("main.tf", strings.Replace(readBack(p.Shell, "main.tf"), `name = "sandbox"`, "name = \"sandbox\"\nupgrade = { soak = \"1ms\" }", 1))
	p.set(newVersion)

	w.Talos.SetFaults("w-2", talos.Faults{BootsOldImage: true})
	p.apply(1).says(rollIsStuck, "w-2 (UpgradeFailed)", "left: w-2 is stuck", "slipway retry "+rollID, "soak for 1ms")
	assert.Empty(t, p.managed())
	assert.True(t, w.node("w-2").Spec.Unschedulable)
	w.assertBack(0, oldTalos, "w-3")
	p.untouched(1, "plan").says(rollIsStuck)

	w.Talos.SetFaults("w-2", talos.Faults{})
	p.Run("abandon", rollID)
	w.holdDrain("w-3")
	draining := p.startUntil("apply", func() bool { return w.node("w-3").Spec.Unschedulable })
	saidBy(t, draining.Signal(syscall.SIGINT).Wait().Expect(1)).says("(Cancelled)")
	w.assertBack(2, newTalos, "w-2")
	w.assertBack(0, oldTalos, "w-3")
	assert.Empty(t, p.managed())
}
