package testsuite_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func scaleDownWithDisks(nodes ...string) *api.ScaleDownInput {
	in := scaleDownOf(nodes...)
	in.WipeDataDisks = true
	return in
}

func (w talosWorld) server(name string) rack.Server {
	server, _ := w.Rack.ByName(name)
	return server
}

func (w talosWorld) addDisk(name string, disk rack.Disk) {
	disk.Size, disk.HasData = rack.GB, true
	w.Rack.Update(w.server(name).Index, func(s *rack.Server) { s.Disks = append(s.Disks, disk) })
}

// dataLeft says of each disk but the system's whether it holds data.
func (w talosWorld) dataLeft(name string) (left []bool) {
	for _, disk := range w.server(name).Disks[1:] {
		left = append(left, disk.HasData)
	}
	return left
}

func clusterPlan(report api.Report) string {
	var lines []string
	for _, step := range report.Steps {
		lines = append(append(lines, step.Summary), step.Details...)
	}
	return strings.Join(lines, "\n")
}

func TestResetWipesEveryPartitionOfTalos(t *testing.T) {
	w := newTalosWorld(t)
	w.Talos.SetTraits("cp-3", talos.Traits{Version: "v1.14.0", OwnPartitions: []string{"ETCD", "KUBELET", "CRI", "LOG", "u-data"}})
	report := w.Run(scaleDownOf("cp-3"))
	harness.Expect(t, report, api.Done)
	w.assertRemoved("cp-3")
	assert.Equal(t, []string{"u-data"}, w.Talos.Machine("cp-3").Partitions)
	assert.Equal(t, []bool{true}, w.dataLeft("cp-3"))
	assert.Contains(t, clusterPlan(report), "STATE, EPHEMERAL, ETCD, KUBELET, CRI and LOG")
}

func TestResetIsConfirmedOnlyByTheDisks(t *testing.T) {
	for _, left := range []string{"EPHEMERAL", "/dev/sdb"} {
		t.Run("what is left is "+left, func(t *testing.T) {
			w := newTalosWorld(t)
			w.Talos.SetFaults("w-1", talos.Faults{Unwipeable: left})
			run := w.Start(scaleDownWithDisks("w-1"))
			report := run.Wait()
			harness.Expect(t, report, api.Stuck, api.WipeNotConfirmed)
			assert.Contains(t, report.Error.Message, left)
			assert.Equal(t, api.WipeUnconfirmed, clusterOutput(t, report).Nodes[0].Wipe)
			assert.NotNil(t, w.node("w-1"))

			w.Talos.Wipe("w-1")
			w.Rack.Update(w.server("w-1").Index, func(s *rack.Server) { s.Disks[1].HasData = false })
			harness.Expect(t, run.Retry(), api.Done)
			w.assertRemoved("w-1")
		})
	}
	t.Run("nor by a new run", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Talos.SetFaults("w-1", talos.Faults{Unwipeable: "EPHEMERAL"})
		run := w.Start(scaleDownOf("w-1"))
		harness.Expect(t, run.Wait(), api.Stuck, api.WipeNotConfirmed)
		harness.Expect(t, run.Abandon(), api.Abandoned)
		w.assertRefused(scaleDownOf("w-1"), api.WipeNotConfirmed, "EPHEMERAL", "talosctl wipe disk")
		w.assertRefused(&api.DestroyInput{Confirm: "sandbox"}, api.WipeNotConfirmed, "EPHEMERAL")
		w.Talos.Wipe("w-1")
		w.assertRefused(scaleDownWithDisks("w-1"), api.WipeNotConfirmed, "/dev/sdb")
	})
	t.Run("which Talos has yet to read", func(t *testing.T) {
		w := newTalosWorld(t)
		w.before("TalosAwaitWipe", func() { w.Talos.SetFaults("w-1", talos.Faults{DisksUnprobed: true}) })
		in := scaleDownOf("w-1")
		in.WipeTimeout = api.Duration(3 * time.Second)
		w.before("TalosAwaitWipe", func() {
			harness.Eventually(t, "w-1 is back", func() bool { return w.Talos.Machine("w-1").Maintenance })
		})
		run := w.Start(in)
		report := run.Wait()
		harness.Expect(t, report, api.Stuck, api.WipeNotConfirmed)
		assert.Contains(t, report.Error.Message, "has not read")
		w.Talos.SetFaults("w-1", talos.Faults{})
		harness.Expect(t, run.Retry(), api.Done)
	})
}

func TestResetWipesOnlyTheDataDisksOfThePlan(t *testing.T) {
	t.Run("local ones that can be written", func(t *testing.T) {
		w := newTalosWorld(t)
		w.addDisk("w-1", rack.Disk{Serial: "LOCKED", ReadOnly: true})
		w.Talos.SetTraits("w-1", talos.Traits{ISCSI: true, OwnPartitions: []string{"u-data"}})
		report := w.Shell().Run("cluster", "scale-down", "w-1", "--wipe-data-disks", "--yes", "--json").Expect(api.ExitOK).Report()
		assert.Equal(t, []bool{false, true}, w.dataLeft("w-1"))
		assert.Empty(t, w.Talos.Machine("w-1").Partitions)
		assert.Regexp(t, "data disk: /dev/sdb.*Sandbox HDD.*"+w.server("w-1").Disks[1].Serial, clusterPlan(report))
		assert.Regexp(t, "not wiped: /dev/sdc.*read-only", clusterPlan(report))
		assert.NotContains(t, clusterPlan(report), "data disk: /dev/sdx")
		assert.Len(t, clusterOutput(t, report).Nodes[0].WipedDisks, 1)
	})
	t.Run("not a new one that has taken a name", func(t *testing.T) {
		w := newTalosWorld(t)
		w.before("TalosReset", func() {
			w.addDisk("w-1", rack.Disk{Serial: "NEW"})
			w.Talos.SetTraits("w-1", talos.Traits{DisksReordered: true})
		})
		harness.Expect(t, w.Run(scaleDownWithDisks("w-1")), api.Done)
		assert.Equal(t, []bool{false, true}, w.dataLeft("w-1"))
	})
	t.Run("none if one was replaced", func(t *testing.T) {
		w := newTalosWorld(t)
		w.before("TalosSnapshot", func() {
			w.Rack.Update(w.server("cp-3").Index, func(s *rack.Server) { s.Disks[1].Serial = "OTHER" })
		})
		harness.Expect(t, w.Run(scaleDownWithDisks("cp-3")), api.RolledBack, api.ChangedMeanwhile)
		w.assertServing("cp-3")
	})
	t.Run("in a destroy", func(t *testing.T) {
		w := newTalosWorld(t)
		harness.Expect(t, w.Run(&api.DestroyInput{Confirm: "sandbox", ResetOptions: api.ResetOptions{WipeDataDisks: true}}), api.Done)
		for _, name := range w.Talos.Names() {
			assert.Equal(t, []bool{false}, w.dataLeft(name), name)
		}
	})
	t.Run("in an evacuation", func(t *testing.T) {
		w := newTalosWorld(t)
		in := evacuationOf("w-1")
		in.Erase, in.Evacuate.WipeDataDisks = api.EraseNone, true
		harness.Expect(t, w.Run(in), api.Done)
		assert.Equal(t, []bool{false}, w.dataLeft("w-1"))
	})
}

func TestResetOfAMachineThatFetchesItsConfig(t *testing.T) {
	with := func(after api.AfterReset, nodes ...string) *api.ScaleDownInput {
		in := scaleDownOf(nodes...)
		in.SelfConfiguring = after
		return in
	}
	t.Run("is refused", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Secrets = append(w.Secrets, "a-token-in-a-url")
		for source, traits := range map[string]talos.Traits{
			"talos.config":        {KernelArgs: "talos.config=https://config.example/?token=a-token-in-a-url"},
			"talos.config.inline": {KernelArgs: "talos.config.inline=KLUv"},
			"nocloud":             {Platform: "nocloud", UserData: true},
			"image":               {EmbeddedConfig: true},
		} {
			w.Talos.SetTraits("w-1", traits)
			w.assertRefused(scaleDownOf("w-1"), api.SelfConfiguring, source, "self_configuring")
		}
		w.assertRefused(&api.DestroyInput{Confirm: "sandbox"}, api.SelfConfiguring, "w-1")
		w.assertRefused(evacuationOf("w-1"), api.SelfConfiguring)
	})
	t.Run("powers it off if asked", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Talos.SetTraits("cp-3", talos.Traits{KernelArgs: "talos.config=metal-iso"})
		w.Talos.SetTraits("w-1", talos.Traits{KernelArgs: "talos.config=none"})
		report := w.Run(with(api.AfterResetPowerOff, "cp-3", "w-1"))
		harness.Expect(t, report, api.Done)
		assert.False(t, w.Talos.Machine("cp-3").On)
		assert.Empty(t, w.Talos.Machine("cp-3").Partitions)
		assert.Nil(t, w.node("cp-3"))
		assert.NotContains(t, w.members(), "cp-3")
		assert.True(t, w.Talos.Machine("w-1").Maintenance)
		nodes := clusterOutput(t, report).Nodes
		assert.Equal(t, []api.Wipe{api.WipeUnconfirmed, api.WipeConfirmed}, []api.Wipe{nodes[0].Wipe, nodes[1].Wipe})
	})
	t.Run("notices that it came back instead", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Talos.SetTraits("w-1", talos.Traits{EmbeddedConfig: true})
		w.Talos.SetFaults("w-1", talos.Faults{WipeFails: true})
		harness.Expect(t, w.Run(with(api.AfterResetPowerOff, "w-1")), api.Stuck, api.WipeNotConfirmed)
		assert.NotNil(t, w.node("w-1"))
	})
	t.Run("reboots one that is said to find none", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Talos.SetTraits("w-1", talos.Traits{Platform: "nocloud"})
		harness.Expect(t, w.Run(with(api.AfterResetReboot, "w-1")), api.Done)
		w.assertRemoved("w-1")
	})
}
