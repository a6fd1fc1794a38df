package testsuite_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

var talosNodes = []string{"cp-1", "cp-2", "cp-3", "w-1", "w-2", "w-3"}

// rollOf is a row for every node.
func rollOf(row *api.MaintainInput) *api.FleetInput {
	in := &api.FleetInput{Select: &api.Selection{All: true}}
	in.Add(row)
	return in
}

func rebootsOf(nodes ...string) *api.FleetInput {
	in := &api.FleetInput{Name: strings.Join(nodes, " ")}
	for _, node := range nodes {
		in.Add(rebootOf(node))
	}
	return in
}

func (w talosWorld) label(key string, values map[string]string) {
	for name, value := range values {
		w.editNode(name, func(n *corev1.Node) { n.Labels[key] = value })
	}
}

func TestRollUpgradesControlPlanesFirstAndTheirLeaderLast(t *testing.T) {
	w := newTalosWorld(t)
	fleet := w.Start(rollOf(upgradeOf("", newTalos)))
	expectFleet(t, fleet.Wait(), api.Done, counts{api.Done: 6}, 0)
	recordFleet(w.World, fleet, "roll")
	memberNamed(w.World, fleet, api.MaintainNode, "cp-1").Record("in-a-roll")
	assert.Equal(t, [][]string{{"cp-2"}, {"cp-3"}, {"cp-1"}, {"w-1"}, {"w-2"}, {"w-3"}}, w.Kube.Outages())
	w.assertBack(1, newTalos, talosNodes...)
	expectFleet(t, w.Run(rollOf(upgradeOf("", newTalos))), api.Unchanged, counts{api.Unchanged: 6}, 0)
}

func TestRollTakesNodesTogetherOnlyWithinAFailureDomain(t *testing.T) {
	t.Parallel()
	w := withTalos(harness.NewWith(t, sandbox.Options{Systems: []string{"talos"}, Phase: harness.Phase, MoreWorkers: 2}))
	zones := map[string]string{"w-1": "a", "w-2": "b", "w-3": "a", "w-4": "b", "w-5": "a"}
	w.label(corev1.LabelTopologyZone, zones)
	row := &api.MaintainInput{Hold: true, MaxUnavailable: 2}
	in := rollOf(row)
	in.Select, in.Canary = &api.Selection{Labels: []string{corev1.LabelTopologyZone}}, new(0)
	fleet := w.Start(in)
	for _, together := range [][]string{{"w-1", "w-3"}, {"w-5"}, {"w-2", "w-4"}} {
		for _, name := range together {
			fleet.Machine(api.MaintainNode, name).UntilWaitingFor("slipway proceed")
		}
		for _, name := range together {
			require.NoError(t, fleet.Machine(api.MaintainNode, name).Update(api.UpdateProceed))
		}
	}
	expectFleet(t, fleet.Wait(), api.Done, counts{api.Done: 5}, 0)
	w.assertOutAtMost(2)
	for _, out := range w.Kube.Outages() {
		assert.Equal(t, zones[out[0]], zones[out[len(out)-1]], "%v", out)
	}
}

func TestRollsAndRemovalsShareOneBudget(t *testing.T) {
	w := newClustersWorld(t)
	w.plainWorker(api.Kubernetes)
	held := w.Start(&api.MaintainInput{Node: "cp-3", Hold: true})
	held.UntilWaitingFor("slipway proceed")
	removal := evacuationOf("node01")
	runs := []*harness.Run{w.Start(rebootsOf("w-1", "cp-1")), w.Start(rebootsOf("w-2", "cp-2")), w.Start(removal), w.Start(scaleDownOf("w-3"))}
	runs[2].UntilWaitingFor("able to spare")
	runs[3].UntilWaitingFor("able to spare")
	require.NoError(t, held.Update(api.UpdateProceed))
	for _, run := range runs {
		harness.Expect(t, run.Wait(), api.Done)
	}
	runs[3].Record("after-a-wait-for-the-budget")
	w.assertBack(1, oldTalos, "w-1", "w-2", "cp-1", "cp-2")
	// Two removals set no limit for each other, but none may go beside a node that is being maintained.
	for _, out := range w.Kube.Outages() {
		if len(out) > 1 {
			assert.Equal(t, []string{"node01", "w-3"}, out)
		}
	}
}

func TestNodesThatAreOutAlreadyCountAgainstTheBudget(t *testing.T) {
	for name, spoil := range map[string]func(talosWorld){
		"w-3 is out of service": func(w talosWorld) { w.cordon("w-3", true) },
		"w-3 is down": func(w talosWorld) {
			w.Talos.PowerOff("w-3")
			w.untilNotReady("w-3")
		},
		"w-3 is in the hands of the stuck run": func(w talosWorld) {
			w.Talos.SetFaults("w-3", talos.Faults{BootsOldImage: true})
			harness.Expect(w.T, w.Run(upgradeOf("w-3", newTalos)), api.Stuck)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTalosWorld(t)
			spoil(w)
			in := rebootOf("w-1")
			in.Timeout = 2 * briefWait
			report := w.Run(in)
			harness.Expect(t, report, api.Refused, api.TimedOut)
			assert.Contains(t, report.Error.Message, name)
			w.assertBack(0, oldTalos, "w-1")

			in.MaxUnavailable, in.Timeout = 2, 0
			harness.Expect(t, w.Run(in), api.Done)
		})
	}
}

func TestRollStopsAtTheFirstFailureAndIsContinuedWithNoSecondReboot(t *testing.T) {
	w := newTalosWorld(t)
	w.Talos.SetFaults("w-2", talos.Faults{NeverBoots: true})
	in := rebootsOf("w-1", "w-2", "w-3")
	in.Maintain[1].ReturnTimeout = 2 * briefWait
	fleet := w.Start(in)
	expectFleet(t, fleet.Wait(), api.Stuck, counts{api.Done: 1, api.Stuck: 1}, 1)
	w.assertBack(0, oldTalos, "w-3")
	harness.Expect(t, fleet.Abandon(), api.Abandoned)

	w.Talos.SetFaults("w-2", talos.Faults{})
	harness.Eventually(t, "w-2 runs", func() bool { return w.Talos.Machine("w-2").Running })
	fleet = w.Start(in)
	expectFleet(t, fleet.Wait(), api.Done, counts{api.Done: 2, api.Unchanged: 1}, 0)
	w.assertBack(1, oldTalos, "w-1", "w-2", "w-3")
	w.assertOutAtMost(1)
}

func TestRollThatIsContinuedChecksAnUpgradedNodeThatHadNotRecovered(t *testing.T) {
	w := newClustersWorld(t)
	dir := w.programs("true", "test -e healthy")
	in := &api.FleetInput{Name: "workers"}
	for _, node := range []string{"w-1", "w-2"} {
		row := upgradeOf(node, newTalos)
		row.ReturnTimeout = 3 * briefWait
		in.Add(row)
	}
	fleet := w.Start(in)
	expectFleet(t, fleet.Wait(), api.Stuck, counts{api.Stuck: 1}, 1)
	harness.Expect(t, fleet.Abandon(), api.Abandoned)

	expectFleet(t, w.Run(in), api.Refused, counts{api.Refused: 1}, 1)
	w.assertBack(1, newTalos, "w-1")
	w.assertBack(0, oldTalos, "w-2")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "healthy"), nil, 0o600))
	expectFleet(t, w.Run(in), api.Done, counts{api.Done: 2}, 0)
	w.assertBack(1, newTalos, "w-1", "w-2")
}

func TestRollTakesNoNodeBackToAnOlderTalosUnasked(t *testing.T) {
	w := newTalosWorld(t)
	const newer = "v1.13.11"
	w.Talos.SetTraits("w-2", talos.Traits{Version: newer})
	w.assertRefused(rollOf(upgradeOf("", newTalos)), api.UpgradeRefused, "w-2 runs Talos "+newer)

	in := upgradeOf("w-2", newTalos)
	in.AllowDowngrade = true
	harness.Expect(t, w.Run(in), api.Done)
	w.assertBack(1, newTalos, "w-2")
}

func TestRollThatIsPausedFinishesTheNodeInHand(t *testing.T) {
	w := newTalosWorld(t)
	w.Talos.SetFaults("w-1", talos.Faults{NeverBoots: true})
	fleet := w.Start(rebootsOf("w-1", "w-2"))
	first := fleet.Machine(api.MaintainNode, "w-1")
	first.UntilWaitingFor("to be up")
	require.NoError(t, fleet.Update(api.UpdatePause))
	w.Talos.SetFaults("w-1", talos.Faults{})
	harness.Expect(t, first.Wait(), api.Done)
	time.Sleep(time.Second)
	w.assertBack(0, oldTalos, "w-2")

	expectFleet(t, proceed(fleet), api.Done, counts{api.Done: 2}, 0)
	w.assertBack(1, oldTalos, "w-1", "w-2")
}

func TestRollStartsNoNodeOutsideItsWindow(t *testing.T) {
	w := newTalosWorld(t)
	window := func(from, until time.Duration) api.Window {
		return api.Window(time.Now().UTC().Add(from).Format("Mon 15:04-") + time.Now().UTC().Add(until).Format("15:04 UTC"))
	}
	in := rebootsOf("w-1", "w-2")
	in.Maintain[0].Window, in.Maintain[1].Window = window(-time.Hour, time.Hour), window(2*time.Hour, 3*time.Hour)
	fleet, alone := w.Start(in), w.Start(&api.MaintainInput{Node: "w-3", Reboot: true, Window: in.Maintain[1].Window})
	alone.UntilWaitingFor("its window")
	var shown api.FleetOutput
	harness.Eventually(t, "the roll waits for its window", func() bool {
		status, err := client.New(w.Client(), client.Options{}).Describe(t.Context(), fleet.ID, "")
		return err == nil && json.Unmarshal(status.Output, &shown) == nil && !shown.WindowOpens.IsZero()
	})
	assert.WithinDuration(t, time.Now().Add(2*time.Hour), shown.WindowOpens, 5*time.Minute)
	recordFleet(w.World, fleet, "roll-waits-for-its-window")

	alone.Cancel()
	harness.Expect(t, alone.Wait(), api.RolledBack, api.Cancelled)
	fleet.Cancel()
	expectFleet(t, fleet.Wait(), api.Partial, counts{api.Done: 1}, 1)
	w.assertBack(1, oldTalos, "w-1")
	w.assertBack(0, oldTalos, "w-2", "w-3")
}

func TestRollFromTheCommandLine(t *testing.T) {
	w := newClustersWorld(t)
	sh := w.Shell()
	sh.Run("fleet", "maintain", "--label", "rack=9", "--reboot", "--yes").Expect(api.Refused.ExitCode(), "no node to reboot")
	sh.Run("fleet", "maintain", "-f", sh.File("nodes.csv", "Node\nw-1\nw-9\n"), "--reboot", "--yes").Expect(api.Refused.ExitCode(), "w-9")
	assert.Empty(t, w.Writes(0))

	sh.Run("fleet", "maintain", "--zone", "dc1", "--reboot", "--yes").Expect(0, "2 done")
	w.assertInService("n-1")
	w.assertInService("n-2")
	w.assertBack(0, oldTalos, talosNodes...)
	assert.Len(t, w.nomad.Running("web"), 1)
}

func TestRollSpeaksOfNodes(t *testing.T) {
	w := newClustersWorld(t)
	sh := w.Shell()
	w.Talos.SetFaults("w-2", talos.Faults{BootsOldImage: true})
	list := sh.File("nodes.csv", "node\nw-1\nw-2\nw-3\n")
	for _, step := range []struct {
		command string
		ends    api.Outcome
		says    string
	}{
		{"fleet maintain --reboot --yes", api.Invalid, "there are no nodes"},
		{"fleet maintain --zone dc2 --reboot --yes", api.Refused, "dc1"},
		{"fleet maintain --all --reboot --dry-run", api.Planned, "8 nodes to change"},
		{"fleet maintain --all --reinstall --dry-run", api.Refused, "8 nodes: 8 refused"},
		{"node maintain n-1 --upgrade " + newTalos + " --yes", api.Refused, "an upgrade is for Talos nodes"},
		{"fleet maintain -f " + list + " --upgrade " + newTalos + " --yes", api.Stuck, "1 of 3 nodes did not end well"},
		{"abandon run-fleet/maintain-nodes --yes", api.Abandoned, "the nodes that are done"},
	} {
		result := sh.Run(strings.Fields(step.command)...)
		result.Expect(step.ends.ExitCode(), step.says)
		assert.NotRegexp(t, `\bmachines\b|(\d|every|other) machine\b`, result.Stdout+result.Stderr, step.command)
	}
}

func TestTheSandboxHoldsADrainEachTimeItIsAsked(t *testing.T) {
	w := newTalosWorld(t)
	rehearse := func(name string) {
		i := slices.IndexFunc(sandbox.Faults, func(f sandbox.Fault) bool { return f.Name == name })
		require.NoError(t, sandbox.Faults[i].Apply(w.Sandbox, "w-2"))
	}
	for boots := range 2 {
		rehearse("hold-drain")
		in := rebootOf("w-2")
		in.Timeout = 2 * briefWait
		harness.Expect(t, w.Run(in), api.RolledBack)
		w.assertBack(boots, oldTalos, "w-2")
		rehearse("mend")
		harness.Expect(t, w.Run(rebootOf("w-2")), api.Done)
	}
}
