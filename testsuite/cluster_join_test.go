package testsuite_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

const w3Address = "198.19.250.13"

// route lets the worker dial one more address. It must come before the first run or secret.
func (w talosWorld) route(address string) {
	dial, err := w.Talos.Route(address)
	require.NoError(w.T, err)
	w.Env["SLIPWAY_TALOS_ADDRESS_MAP"] += "," + address + "=" + dial
}

// joiningWith has w-3 join as the worker w-9, with a line of its config replaced and documents added.
func (w talosWorld) joiningWith(line, replacement, documents string) *api.ScaleUpInput {
	config := strings.Replace(string(w.Talos.MachineConfig(talos.Worker, "w-9")), line, replacement, 1) + documents
	return &api.ScaleUpInput{Nodes: []api.Joiner{{Address: w3Address, Config: w.Seal(config)}}}
}

func (w talosWorld) joiningAt(address string) *api.ScaleUpInput {
	return w.joiningWith("", "", "---\napiVersion: v1alpha1\nkind: LinkConfig\nname: eth0\naddresses:\n  - address: "+address+"/16\n")
}

func (w talosWorld) joiningFrom(image string) *api.ScaleUpInput {
	return w.joiningWith("  install:\n", "  install:\n    image: "+image+"\n", "")
}

func TestScaleUpSaysWhatTheNodeWillRun(t *testing.T) {
	schematic := strings.Repeat("ab", 32)
	factory := "factory.talos.dev/metal-installer/" + schematic
	t.Run("a machine that was reset keeps its Talos", func(t *testing.T) {
		w := newTalosWorld(t)
		w.takeOut("w-3")
		w.assertRefused(w.joiningFrom("ghcr.io/siderolabs/installer:v1.13.10"), api.InstallMismatch, "v1.13.9", "v1.13.10", "allow_installed")
		w.assertRefused(w.joiningFrom(factory+":v1.13.9"), api.InstallMismatch, "schematic abab")
		w.assertRefused(w.joiningFrom("registry.example:5000/installer@sha256:"+schematic), api.InstallMismatch, "no version")
		w.assertRefused(w.joiningWith("/dev/sda", "/dev/sdb", ""), api.InstallMismatch, "/dev/sdb")

		in := w.joiningFrom(factory + ":v1.13.10")
		in.AllowInstalled = true
		report := w.Run(in)
		harness.Expect(t, report, api.Done)
		assert.Equal(t, "v1.13.9", w.Talos.Machine("w-3").Version)
		assert.Contains(t, clusterPlan(report), "will run: Talos v1.13.9")
		assert.NotContains(t, clusterPlan(report), "Install Talos")
	})
	t.Run("which may be the config's", func(t *testing.T) {
		w := newTalosWorld(t)
		w.takeOut("w-3")
		w.Talos.SetTraits("w-3", talos.Traits{Schematic: schematic})
		harness.Expect(t, w.Run(w.joiningFrom(factory+":v1.13.9")), api.Done)
		w.assertJoined("w-3", "w-9")
	})
	t.Run("a new machine gets the config's", func(t *testing.T) {
		w := newTalosWorld(t)
		w.takeOut("w-3")
		w.Talos.SetTraits("w-3", talos.Traits{NotInstalled: true})
		report := w.Run(w.joiningFrom(factory + ":v1.13.10"))
		harness.Expect(t, report, api.Done)
		assert.Equal(t, "v1.13.10", w.Talos.Machine("w-3").Version)
		assert.Contains(t, clusterPlan(report), "will run: Talos v1.13.10")
	})
}

func TestScaleUpTriesTheConfigInThePlan(t *testing.T) {
	w := newTalosWorld(t)
	w.takeOut("w-3")
	// Talos echoes what it does not know, and the harness searches the history for it.
	w.Secrets = append(w.Secrets, "a-misplaced-secret")
	for _, version := range []string{"v1.9.6", "v1.12.6", "v1.13.9"} {
		w.Talos.SetTraits("w-3", talos.Traits{Version: version})
		w.assertRefused(w.joiningWith("  install:", "  tokenn: a-misplaced-secret\n  install:", ""), api.RequestRejected, "tokenn")
	}
	w.assertRefused(w.joiningWith("", "", "---\napiVersion: v1alpha1\nkind: DiscoveryIdentityConfig\nclusterID: another\n"), api.ClusterMismatch)
	assert.True(t, w.Talos.Machine("w-3").Maintenance)
}

func TestScaleUpRefusesAStaticAddressThatIsTaken(t *testing.T) {
	w := newTalosWorld(t)
	w.takeOut("w-2", "w-3")
	w.assertRefused(w.joiningAt("198.19.250.1"), api.NameTaken, "198.19.250.1", "cp-1")
	w.assertRefused(w.joiningAt("198.19.250.12"), api.NameTaken, "maintenance mode")
	w.Talos.PowerOff("w-1")
	w.assertRefused(w.joiningWith("  install:", "  network:\n    interfaces:\n      - {interface: eth0, addresses: [198.19.250.11/16]}\n  install:", ""), api.NameTaken, "w-1")

	shared := string(w.Talos.MachineConfig(talos.Worker, "")) + "---\napiVersion: v1alpha1\nkind: LinkConfig\nname: eth0\naddresses: [{address: 198.19.250.99/16}]\n"
	w.assertRefused(&api.ScaleUpInput{Nodes: []api.Joiner{{Address: "198.19.250.12"}, {Address: w3Address}}, Config: w.Seal(shared)}, api.NameTaken, "both")
}

func TestScaleUpFollowsANodeToItsStaticAddress(t *testing.T) {
	w := newTalosWorld(t)
	w.route("198.19.250.99")
	w.takeOut("w-3")
	in := w.joiningAt("198.19.250.99")
	report := w.Run(in)
	harness.Expect(t, report, api.Done)
	w.assertJoined("w-3", "w-9")
	assert.Equal(t, "198.19.250.99", clusterOutput(t, report).Nodes[0].Address)
	harness.Expect(t, w.Run(in), api.Unchanged)
}

func TestClusterWithoutAnID(t *testing.T) {
	w := newTalosWorld(t)
	for _, name := range w.Talos.Names() {
		w.Talos.SetTraits(name, talos.Traits{Version: "v1.14.0", NoClusterID: true})
	}
	harness.Expect(t, w.Run(scaleDownOf("w-3")), api.Done)
	harness.Expect(t, w.Run(w.joining("w-3", talos.Worker, "w-3")), api.Done)
	w.assertJoined("w-3", "w-3")
}
