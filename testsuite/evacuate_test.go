package testsuite_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
)

// clustersWorld is a world with both of the sandbox's clusters.
type clustersWorld struct {
	talosWorld
	nomad *nt.World
}

func newClustersWorld(t *testing.T) clustersWorld {
	t.Parallel()
	return withClusters(harness.New(t, "talos", "nomad"))
}

func withClusters(w *harness.World) clustersWorld {
	world := clustersWorld{talosWorld: talosWorld{w}}
	if w.Talos != nil {
		world.talosWorld = withTalos(w)
	}
	if w.Nomad != nil {
		world.nomad, w.Secrets = nt.InSandbox(w.T, w.Sandbox), append(w.Secrets, w.Nomad.Token())
	}
	return world
}

func evacuationOf(machine string, changes ...func(*api.DecommissionInput)) *api.DecommissionInput {
	in := &api.DecommissionInput{Machine: machine, Evacuate: &api.Evacuation{}, AllowUncheckedErase: true}
	for _, change := range changes {
		change(in)
	}
	return in
}

func allowingDead(in *api.DecommissionInput) { in.Evacuate.AllowDead = true }

func recordOnly(in *api.DecommissionInput) { in.RecordOnly = true }

func naming(node string) func(*api.DecommissionInput) {
	return func(in *api.DecommissionInput) { in.Evacuate.Node = node }
}

func (w clustersWorld) server(name string) rack.Server {
	server, _ := w.Rack.ByName(name)
	return server
}

func (w clustersWorld) volume() nomad.Disk {
	return w.Nomad.Storage().Disk(nomad.ExternalID("my-volume"))
}

func (w clustersWorld) config(content string) {
	w.Env["SLIPWAY_CONFIG"] = filepath.Join(w.T.TempDir(), "config.yaml")
	require.NoError(w.T, os.WriteFile(w.Env["SLIPWAY_CONFIG"], []byte(content), 0o600))
}

// check sets a before_erase check, a script that runs in the directory that is returned and finds its input in the file facts.
func (w clustersWorld) check(script string) (dir string) {
	dir = w.T.TempDir()
	command, err := json.Marshal([]string{"sh", "-c", `cd "$0" && cat >facts && ` + script, dir})
	require.NoError(w.T, err)
	w.config(fmt.Sprintf("before_erase: [{name: replicas, timeout: 5s, command: %s}]", command))
	return dir
}

func (w clustersWorld) rename(from, to string) {
	require.NoError(w.T, w.MAAS.ByHand(from, "PUT", "machines/{id}/", "", map[string][]string{"hostname": {to}}))
}

// onWrite calls see before each write whose name has these words.
func (w clustersWorld) onWrite(words string, see func()) {
	w.Tap.Decide(func(call wire.Call) wire.Fate {
		if call.Write && strings.Contains(call.Name, words) {
			see()
		}
		return wire.Deliver
	})
}

// assertGone checks that a server is erased and off, and that no system has it.
func (w clustersWorld) assertGone(name string, alsoReset ...string) {
	w.T.Helper()
	_, listed := w.MAAS.Machine(w.server(name).PXEMAC())
	assert.False(w.T, listed, "MAAS still has %s", name)
	assert.False(w.T, w.server(name).On)
	assert.False(w.T, w.server(name).Disks[1].HasData)
	if w.Nomad != nil {
		assert.Nil(w.T, w.nomad.Node(name))
		assert.NotContains(w.T, w.volume().Attached, name)
	}
	if w.Talos != nil {
		assert.Nil(w.T, w.node(name))
		assert.NotContains(w.T, w.members(), name)
		w.assertHarmless(append(alsoReset, name)...)
	}
}

// assertInService checks that a server is deployed, on, whole, and takes work.
func (w clustersWorld) assertInService(name string) {
	w.T.Helper()
	machine, _ := w.MAAS.Machine(w.server(name).PXEMAC())
	assert.Equal(w.T, maas.Deployed, machine.Status)
	assert.True(w.T, w.server(name).On && w.server(name).Disks[0].HasData)
	if strings.HasPrefix(name, "n-") {
		assert.True(w.T, w.nomad.Eligible(name))
		assert.Nil(w.T, w.nomad.Node(name).DrainStrategy)
	} else {
		w.assertServing(name)
	}
}

func stepsOf(report api.Report) (names []string) {
	for _, step := range report.Steps {
		names = append(names, step.Name)
	}
	return names
}

func TestEvacuateIsRequiredForAMachineInACluster(t *testing.T) {
	w := newClustersWorld(t)
	// Under another name, so that only the hardware can give it away.
	w.rename("n-2", "other-2")
	w.rename("w-2", "other-w")
	for machine, proof := range map[string]string{"other-2": "node n-2", "other-w": "node w-2", "cp-1": "by its MAC"} {
		for _, in := range []api.DecommissionInput{{}, {RecordOnly: true}, {Erase: api.EraseNone, KeepRecord: true}, {AllowNamesake: true}} {
			in.Machine, in.AllowDeployed = machine, true
			w.assertRefused(&in, api.MachineInUse, proof, "--evacuate")
		}
	}
	// A machine in neither needs nothing more, and evacuate is no consent to end its deployment.
	seedNode(w.World, maas.Deployed)
	w.assertRefused(evacuationOf("node01"), api.MachineInUse, "--allow-deployed")
	harness.Expect(t, w.Run(retirement("")), api.Done)
}

func TestEvacuateRefusesWhenASystemCannotBeAsked(t *testing.T) {
	for name, spoil := range map[string]func(clustersWorld){
		"Nomad is down":        func(w clustersWorld) { w.Env["NOMAD_ADDR"] = "http://127.0.0.1:1" },
		"Nomad is not Nomad":   func(w clustersWorld) { w.Env["NOMAD_ADDR"] = strings.TrimSuffix(w.Env["MAAS_API_URL"], "/MAAS") },
		"the token is refused": func(w clustersWorld) { w.Env["NOMAD_TOKEN"] = "00000000-0000-4000-8000-000000000000" },
		"another connection":   func(w clustersWorld) { w.config("connections: {edge: {nomad: {address: 'http://127.0.0.1:1'}}}") },
		"Talos is down": func(w clustersWorld) {
			for _, name := range []string{"cp-1", "cp-2", "cp-3"} {
				w.Talos.PowerOff(name)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newClustersWorld(t)
			seedNode(w.World, maas.Deployed)
			spoil(w)
			report := w.Run(retirement(""))
			harness.Expect(t, report, api.Refused)
			assert.Contains(t, report.Error.Message, "cannot be asked")
			assert.Empty(t, w.Writes(0))
		})
	}
}

func TestEvacuateNomadClient(t *testing.T) {
	w := newClustersWorld(t)
	w.assertRefused(evacuationOf("n-1", func(in *api.DecommissionInput) { in.AllowUncheckedErase = false }), api.CheckMissing, nomad.Plugin)
	w.Tap.Decide(func(call wire.Call) wire.Fate {
		switch {
		case strings.Contains(call.Name, "release"):
			assert.NotContains(t, w.volume().Attached, "n-1", "released with the volume attached")
		case call.Name == nomadPurgeCall:
			assert.False(t, w.server("n-1").On, "purged while on")
		}
		return wire.Deliver
	})
	report := w.Run(evacuationOf("n-1"))
	harness.Expect(t, report, api.Done)
	assert.Equal(t, []string{"drain-node", "await-detach", "drain-system-jobs", "release", "power-off", "await-down", "purge-node", "delete-record"}, stepsOf(report))
	w.assertGone("n-1")
	assert.Equal(t, "n-2", w.nomad.AwaitRunning("web"))
	out := harness.Output[api.DecommissionOutput](t, report)
	require.Len(t, out.Nomad, 1)
	assert.True(t, out.Nomad[0].Purged && out.Erased)

	// The last client has the only controller, and nowhere to send web.
	w.assertRefused(evacuationOf("n-2"), api.OnlyController)
}

func TestEvacuateRemembersAPluginThatADrainHasStopped(t *testing.T) {
	w := newClustersWorld(t)
	harness.Expect(t, w.Run(&api.DrainNodeInput{Node: "n-1"}), api.Done)
	w.assertRefused(evacuationOf("n-1", func(in *api.DecommissionInput) { in.AllowUncheckedErase = false }), api.CheckMissing)
	harness.Expect(t, w.Run(evacuationOf("n-1")), api.Done)
	w.assertGone("n-1")
}

func TestEvacuateTalosNodes(t *testing.T) {
	w := newClustersWorld(t)
	node := w.node("w-1")
	node.Annotations = map[string]string{"csi.volume.kubernetes.io/nodeid": `{"pxd.portworx.com":"7"}`}
	w.Kube.Put(node)
	// Talos wipes its own partitions whatever MAAS is to do.
	w.assertRefused(&api.DecommissionInput{Machine: "w-1", Erase: api.EraseNone, Evacuate: &api.Evacuation{}}, api.CheckMissing, "pxd.portworx.com")

	report := w.Run(&api.DecommissionInput{Machine: "cp-1", Evacuate: &api.Evacuation{}})
	harness.Expect(t, report, api.Done)
	w.assertGone("cp-1")
	out := harness.Output[api.DecommissionOutput](t, report)
	require.Len(t, out.Clusters, 1)
	assertSnapshotFile(t, out.Clusters[0].Snapshots[0])
}

func TestEvacuateChecksEverySystemBeforeTheFirstChange(t *testing.T) {
	w := newClustersWorld(t)
	w.Rack.Update(w.server("w-1").Index, rack.KillBMC)
	w.assertRefused(evacuationOf("w-1"), api.BMCUnreachable)
	w.Talos.FreezeEtcd("cp-3", true)
	w.assertRefused(evacuationOf("cp-1"), api.QuorumAtRisk)
}

func TestEvacuateOnAnotherConnection(t *testing.T) {
	w := newClustersWorld(t)
	w.config(fmt.Sprintf("connections: {edge: {nomad: {address: %q, token: {secret: EDGE}}}, same: {nomad: {address: %[1]q, token: {secret: EDGE}}}}", w.Env["NOMAD_ADDR"]))
	w.Secret("EDGE", w.Env["NOMAD_TOKEN"])
	delete(w.Env, "NOMAD_ADDR")
	w.Nomad.Storage().Behave(nomad.ExternalID("my-volume"), nomad.Behaviour{HoldUnmount: true})
	run := w.Start(evacuationOf("n-1"))
	run.UntilWaitingFor("volumes to detach")
	harness.Expect(t, w.Run(&api.DrainNodeInput{Node: "n-1", Options: api.Options{Connection: "same"}}), api.Busy)
	w.Nomad.Storage().Behave(nomad.ExternalID("my-volume"), nomad.Behaviour{})
	harness.Expect(t, run.Wait(), api.Done)
	w.assertGone("n-1")
}

func TestEvacuateTakesNoNameForProof(t *testing.T) {
	w := newClustersWorld(t)
	w.rename("w-1", "old-w")
	w.rename("n-2", "old-n")
	w.MAAS.Seed(maas.Seed{Server: 1, Status: maas.Deployed, Hostname: "w-1"})
	w.MAAS.Seed(maas.Seed{Server: 2, Status: maas.Deployed, Hostname: "n-2"})
	w.assertRefused(evacuationOf("w-1"), api.NodeUnproven, "--node w-1", "--allow-namesake")
	w.assertRefused(&api.DecommissionInput{Machine: "n-2", AllowDeployed: true}, api.NodeUnproven, "alone proves nothing")
	w.assertRefused(evacuationOf("w-1", naming("w-1")), api.IdentityMismatch, "hardware UUIDs")
	w.assertRefused(evacuationOf("old-w", naming("w-2")), api.IdentityMismatch, "it is w-1")
	w.assertRefused(evacuationOf("old-w", naming("w-9")), api.NotFound)
	// A fleet gives every row missing_ok.
	w.assertRefused(evacuationOf("old-w", naming("w-9"), func(in *api.DecommissionInput) { in.MissingOK = true }), api.NotFound)

	harness.Expect(t, w.Run(&api.DecommissionInput{Machine: "w-1", AllowDeployed: true, AllowNamesake: true}), api.Done)
	w.assertInService("w-1")

	// A release frees the address, but the MAC still tells.
	harness.Expect(t, w.Run(&api.DrainNodeInput{Node: "n-1"}), api.Done)
	require.NoError(t, w.MAAS.ByHand("n-1", "POST", "machines/{id}/", "release", nil))
	harness.Eventually(t, "n-1 is released and down", func() bool {
		return row(w.World, "n-1").Status == maas.Ready && w.nomad.Node("n-1").Status == nomadapi.NodeStatusDown
	})
	harness.Expect(t, w.Run(evacuationOf("n-1")), api.Done)
	w.assertGone("n-1")
}

// These clients are on loopback, so nothing but the user's word ties one to a machine.
var evacuationScenarios = map[string]func(nomadSite){
	"a named client is evacuated with its machine": func(s nomadSite) {
		s.CreateVolumes("data")
		s.RunOn(nt.Node1, "web", nt.Mounts("data"))
		s.slipway.MAAS.Seed(maas.Seed{Server: 1, Status: maas.Deployed, Hostname: nt.Node1})
		s.Cleanup(s.slipway.Rack.Watch(func(rack.PowerChange) { s.Cluster.Silence(nt.Node1, true) }))
		s.refuses(evacuationOf(nt.Node1), api.NodeUnproven, s.Node(nt.Node1).ID)

		in := evacuationOf(nt.Node1, naming(s.Node(nt.Node1).ID[:8]))
		in.AllowUncheckedErase = false
		s.expect(in, api.Refused, api.CheckMissing)
		in.AllowUncheckedErase = true
		s.expect(in, api.Done)
		assertRetired(s.slipway, rack.QuickErase)
		assert.Nil(s, s.Node(nt.Node1))
		assert.Equal(s, nt.Node2, s.AwaitRunning("web"))
	},
}

func TestEvacuateHeedsALockSetDuringTheDrain(t *testing.T) {
	w := newClustersWorld(t)
	w.before("KubeCordon", func() { assert.NoError(t, w.MAAS.ByHand("w-1", "POST", "machines/{id}/", "lock", nil)) })
	harness.Expect(t, w.Run(evacuationOf("w-1")), api.RolledBack, api.ChangedMeanwhile)
	w.assertInService("w-1")
}

func TestEvacuateUndoLeavesOthersWorkAlone(t *testing.T) {
	t.Run("a cordon", func(t *testing.T) {
		w := newClustersWorld(t)
		w.holdDrain("w-1")
		theirs := w.node("w-1")
		theirs.Spec.Unschedulable = true
		w.Kube.Put(theirs)
		run := w.Start(evacuationOf("w-1"))
		run.UntilWaitingFor("to drain")
		run.Cancel()
		harness.Expect(t, run.Wait(), api.RolledBack, api.Cancelled)
		assert.True(t, w.node("w-1").Spec.Unschedulable)
		assert.Equal(t, maas.Deployed, row(w.World, "w-1").Status)
	})
	t.Run("a drain", func(t *testing.T) {
		w := newClustersWorld(t)
		w.nomad.Run("slow", nt.Batch, nt.Only("n-1"))
		run := w.Start(evacuationOf("n-1"))
		harness.Eventually(t, "the drain has begun", func() bool { return w.nomad.Node("n-1").DrainStrategy != nil })
		w.nomad.Drain("n-1", nomadapi.DrainOptions{DrainSpec: &nomadapi.DrainSpec{Deadline: time.Hour}, Meta: map[string]string{"message": "kernel update"}})
		theirs := w.nomad.Node("n-1").DrainStrategy
		harness.Expect(t, run.Wait(), api.RolledBack, api.ChangedMeanwhile)
		assert.Equal(t, theirs, w.nomad.Node("n-1").DrainStrategy)
		assert.Equal(t, maas.Deployed, row(w.World, "n-1").Status)
	})
}

func TestEvacuateDeadNodes(t *testing.T) {
	for _, name := range []string{"n-1", "w-1", "cp-3"} {
		t.Run(name+" is off", func(t *testing.T) {
			w := newClustersWorld(t)
			w.Rack.PowerOff(w.server(name).Index)
			harness.Eventually(t, "it is off", func() bool { return name == "n-1" || !w.Talos.Machine(name).On })
			report := w.Run(evacuationOf(name))
			harness.Expect(t, report, api.Done)
			w.assertGone(name)
			assert.NotContains(t, nomadWarnings(report), "not wiped")
		})
	}
	t.Run("cut off but on", func(t *testing.T) {
		w := newClustersWorld(t)
		w.nomad.Silence("n-1", nomadapi.NodeStatusDown)
		w.assertRefused(evacuationOf("n-1"), api.MachineUnreachable, "--allow-dead")
		w.assertRefused(evacuationOf("n-1", recordOnly), api.MachineUnreachable, "no BMC")
		w.onWrite("/drain", func() { assert.False(t, w.server("n-1").On, "its claims were given up while it ran") })
		report := w.Run(evacuationOf("n-1", allowingDead))
		harness.Expect(t, report, api.Done)
		assert.Equal(t, "cut-power", report.Steps[0].Name)
		w.assertGone("n-1")
	})
	t.Run("hung but on", func(t *testing.T) {
		w := newClustersWorld(t)
		w.Talos.Hang("w-1")
		w.assertRefused(evacuationOf("w-1"), api.MachineUnreachable, "--allow-dead")
		w.onWrite("DELETE", func() { assert.False(t, w.server("w-1").On, "its pods were given up while it ran") })
		harness.Expect(t, w.Run(evacuationOf("w-1", allowingDead)), api.Done)
		w.assertGone("w-1")
	})
}

func TestEvacuateWithoutABMCDrainsButDoesNotPurge(t *testing.T) {
	w := newClustersWorld(t)
	report := w.Run(evacuationOf("n-1", recordOnly))
	harness.Expect(t, report, api.Done)
	assert.False(t, w.nomad.Eligible("n-1"))
	assert.True(t, w.server("n-1").Disks[0].HasData)
	assert.Contains(t, nomadWarnings(report), "--purge")
}

func TestEvacuateStopsIfTheNodeIsPutBackInService(t *testing.T) {
	w := newClustersWorld(t)
	dir := w.check(`grep -q '"stage":"plan"' facts || test -e go || exit 75`)
	harness.Expect(t, w.Run(&api.DrainNodeInput{Node: "n-1"}), api.Done)
	run := w.Start(evacuationOf("n-1"))
	harness.Eventually(t, "the plan is over", func() bool { return readFacts(dir).Stage == api.StageErase })
	w.nomad.SetEligible("n-1", true)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
	harness.Expect(t, run.Wait(), api.Refused, api.ChangedMeanwhile)
	w.assertInService("n-1")
}

func readFacts(dir string) (facts api.MachineFacts) {
	data, _ := os.ReadFile(filepath.Join(dir, "facts")) // empty until the check has written it
	_ = json.Unmarshal(data, &facts)
	return facts
}

func TestBeforeErase(t *testing.T) {
	checked := func(in *api.DecommissionInput) { in.AllowUncheckedErase = false }
	t.Run("passes", func(t *testing.T) {
		w := newClustersWorld(t)
		dir := w.check(`test -e asked || { touch asked; echo rebalancing; exit 75; }`)
		report := w.Run(evacuationOf("n-1", checked))
		harness.Expect(t, report, api.Done)
		assert.Contains(t, nomadWarnings(report), "rebalancing")
		facts := readFacts(dir)
		assert.Equal(t, []string{"erase", "n-1", w.server("n-1").UUID}, []string{string(facts.Stage), facts.Hostname, facts.HardwareUUID})
		assert.Equal(t, []string{nomad.Plugin}, facts.Nodes[0].CSIPlugins)
		assert.Equal(t, w.server("n-1").Disks[0].Serial, facts.Disks[0].Serial)
		assert.Equal(t, []string{"replicas"}, harness.Output[api.DecommissionOutput](t, report).ChecksPassed)
	})
	t.Run("fails in the plan, whatever the flag, and outside any cluster", func(t *testing.T) {
		w := newClustersWorld(t)
		w.check(`echo 3 replicas here >&2; exit 1`)
		w.assertRefused(evacuationOf("n-1"), api.CheckFailed, "3 replicas here")
		seedNode(w.World, maas.Deployed)
		w.assertRefused(retirement(""), api.CheckFailed)
		harness.Expect(t, w.Run(retirement(api.EraseNone)), api.Done)
	})
	for _, name := range []string{"n-1", "cp-2"} {
		t.Run("fails after the drain of "+name, func(t *testing.T) {
			w := newClustersWorld(t)
			w.check(`grep -q '"stage":"plan"' facts`)
			harness.Expect(t, w.Run(evacuationOf(name)), api.RolledBack, api.CheckFailed)
			w.assertInService(name)
		})
	}
	t.Run("hangs", func(t *testing.T) {
		w := newClustersWorld(t)
		w.config("before_erase: [{name: slow, command: [sh, -c, 'sleep 60; true'], timeout: 50ms}]")
		w.assertRefused(evacuationOf("n-1"), api.CheckFailed, "no verdict within 50ms")
	})
	t.Run("is not there", func(t *testing.T) {
		w := newClustersWorld(t)
		w.config("before_erase: [{name: typo, command: [./no-such-program]}]")
		w.assertRefused(evacuationOf("n-1"), api.InvalidSettings, "typo")
	})
	t.Run("never comes from an input", func(t *testing.T) {
		w := newClustersWorld(t)
		report := w.StartRaw(api.DecommissionMachine, `{"machine": "n-1", "evacuate": true, "before_erase": [{"name": "x", "command": ["true"]}]}`).Wait()
		harness.Expect(t, report, api.Invalid, api.InvalidInput)
	})
}

func TestEvacuateCLI(t *testing.T) {
	w := newClustersWorld(t)
	sh := w.Shell()
	sh.Run("machine", "decommission", "w-1", "--allow-dead", "--yes").Expect(api.ExitInvalid, "--allow-dead needs --evacuate")
	sh.With("TALOSCONFIG", "missing").Run("machine", "decommission", "n-1", "--dry-run").Expect(api.ExitInvalid, "must be searched")
	sh.With("TALOSCONFIG", "").Run("machine", "decommission", "w-1", "--evacuate", "--dry-run").Expect(api.ExitRefused, "has no talos settings")
	sh.With("KUBECONFIG", "").Run("machine", "decommission", "w-1", "--evacuate", "--dry-run").Expect(api.ExitRefused, "has no kube settings")

	// The flag keeps the file's options.
	plan := sh.Run("machine", "decommission", "-f", example(t, "evacuate.yaml"), "--dry-run", "--json").Expect(api.ExitOK).Report()
	sh.Run("machine", "decommission", "-f", example(t, "evacuate.yaml"), "--evacuate", "--expect-plan", plan.PlanHash, "--yes").Expect(api.ExitOK)
	w.assertGone("n-1")
}

// A starter that knows only MAAS cannot hide the worker's clusters.
func TestEvacuateSearchesTheWorkersClustersToo(t *testing.T) {
	w := newClustersWorld(t)
	w.StartWorker()
	pins, err := w.Host().Connections.Pins([]string{"maas"}, nil, api.DefaultConnection)
	require.NoError(t, err)
	options := client.StartWorkflowOptions{TaskQueue: w.Queue(), Memo: map[string]any{api.MemoPins: pins}}
	started, err := w.Client().ExecuteWorkflow(t.Context(), options, api.DecommissionMachine, api.DecommissionInput{Machine: "n-1", AllowDeployed: true})
	require.NoError(t, err)
	harness.Expect(t, w.Attach(started.GetID(), started.GetRunID()).Wait(), api.Refused, api.MachineInUse)
	w.assertInService("n-1")
}
