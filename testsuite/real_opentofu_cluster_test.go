//go:build real

package testsuite_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func clusterProject(w talosWorld, home tofuHome) project {
	p := exampleProject(w.World, home, "cluster")
	p.Shell = p.With("TF_VAR_configs", filepath.Dir(w.Env["TALOSCONFIG"]))
	return p
}

func (p project) set(variables ...string) {
	p.File("terraform.tfvars", strings.Join(variables, "\n"))
}

func tofuCluster(t *testing.T, home tofuHome) {
	w := newTalosWorld(t)
	w.takeOut("w-3")
	p := clusterProject(w, home)
	p.tofu(0, "plan", "-out=first.tfplan")
	p.apply(0, "first.tfplan")
	assert.True(t, w.Talos.Machine("w-3").Running)
	w.assertServing("cp-1", "cp-2", "cp-3", "w-1", "w-2")
	p.assertSettled()
	p.assertNoSecrets()

	p.untouched(1, "destroy", "-auto-approve").says("cluster sandbox has deletion_protection on")
	p.set("control_planes = {}")
	p.untouched(1, "plan").says("slipway refuses this change (LastControlPlane)")

	p.set(`control_planes = { cp-1 = "198.19.250.1", cp-2 = "198.19.250.2" }`, "protected = false")
	removal := p.apply(0).says("0 to add, 1 to change, 0 to destroy", "Remove cp-3 from etcd (IRREVERSIBLE)", "tolerates no failure")
	assert.NotContains(t, removal.text, `- "cp-1"`, "the plan shows no other node as going")
	assert.True(t, w.Talos.Machine("cp-3").Maintenance)
	assert.Nil(t, w.node("cp-3"))
	assert.Equal(t, []string{"cp-1", "cp-2"}, w.members())
	assert.Empty(t, w.Etcd.Mishaps())
	w.assertServing("cp-1", "cp-2", "w-1", "w-2")

	// Killed when the cluster no longer answers, which the next plan has to put up with.
	p.kill(p.startUntil("destroy", func() bool { return w.Talos.Machine("cp-1").Resets+w.Talos.Machine("cp-2").Resets > 0 }))
	p.tofu(0, "destroy", "-auto-approve").says("Destroying cluster sandbox")
	for _, name := range []string{"cp-1", "cp-2", "cp-3", "w-1", "w-2", "w-3"} {
		assert.True(t, w.Talos.Machine(name).Maintenance, name)
		assert.Equal(t, 1, w.Talos.Machine(name).Resets, name)
	}
	assert.Empty(t, p.managed())
}

func tofuClusterDrift(t *testing.T, home tofuHome) {
	w := newTalosWorld(t)
	p := clusterProject(w, home)
	p.tofu(0, "import", "slipway_talos_cluster.this", "sandbox")
	p.untouched(1, "destroy", "-auto-approve").says("has deletion_protection on")
	p.set(twoWorkers)
	p.untouched(1, "apply", "-auto-approve").says("nodes: does not list w-3")
	p.set()
	p.untouched(0, "apply", "-auto-approve")
	p.assertSettled()

	p.set(`workers = { w-1 = "198.19.250.11", w-2 = "198.19.250.12", w-3 = "198.19.250.99" }`)
	p.untouched(1, "plan").says("node w-3 is at 198.19.250.13", "give that a new key")

	// A new key alone moves nothing, and a node that someone has taken out joins again.
	harness.Expect(t, w.Run(scaleDownOf("w-2")), api.Done)
	p.set(`workers = { first = "198.19.250.11", w-2 = "198.19.250.12", w-3 = "198.19.250.13" }`)
	p.apply(0).says("w-2 is absent")
	assert.True(t, w.Talos.Machine("w-2").Running)
	w.assertHarmless("w-2")

	p.set(`workers = { w-1 = "198.19.250.11", w-2 = "198.19.250.12" }`)
	p.apply(0)
	require.True(t, w.Talos.Machine("w-3").Maintenance)
	p.set(`workers = { w-2 = "198.19.250.12", w-3 = "198.19.250.13" }`)
	p.apply(0)
	assert.Equal(t, talos.Worker, w.Talos.Machine("w-3").Role)
	assert.True(t, w.Talos.Machine("w-1").Maintenance)
	assert.Nil(t, w.node("w-1"))
	p.assertSettled()
}
