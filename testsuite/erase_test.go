package testsuite_test

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

var erases = []api.Erase{api.EraseQuick, api.EraseFull, api.EraseSecure}

func TestTheMainJobRunsSinglyAndAsAFleet(t *testing.T) {
	for _, erase := range erases {
		t.Run(string(erase), func(t *testing.T) {
			w := newWorld(t)
			up, down := &api.FleetInput{}, &api.FleetInput{}
			for i := 1; i <= 3; i++ {
				in, out := enrollment(w, i), retirement(erase)
				in.Deploy, out.Machine = &api.Deploy{}, in.Hostname
				if i == 1 {
					harness.Expect(t, w.Run(in), api.Done)
					harness.Expect(t, w.Run(out), api.Done)
					continue
				}
				up.Add(in)
				down.Add(out)
			}
			expectFleet(t, w.Run(up), api.Done, counts{api.Done: 2}, 0)
			expectFleet(t, w.Run(down), api.Done, counts{api.Done: 2}, 0)
			require.Len(t, w.MAAS.Deleted(), 3)
			for i, gone := range w.MAAS.Deleted() {
				assert.Equal(t, 1, gone.Deployments)
				assert.Equal(t, []rack.Erasure{rack.Erasure(erase)}, gone.Erases)
				assertNoTrace(w, i+1)
			}
		})
	}
}

func TestAnEraseRunsNoneOfTheSitesScripts(t *testing.T) {
	for _, erase := range erases {
		for _, tags := range [][]string{{"wipe"}, {"wipe", "disk", "storage"}} {
			t.Run(fmt.Sprint(erase, tags), func(t *testing.T) {
				w := newWorld(t)
				seedNode(w, maas.Deployed)
				w.MAAS.SeedScript("reset-raid", maas.ReleaseScript, tags...)
				harness.Expect(t, w.Run(retirement(erase)), api.Done)
				assertRetired(w, rack.Erasure(erase))
				assert.Equal(t, []string{"wipe-disks"}, w.MAAS.Deleted()[0].ReleaseScripts)
			})
		}
	}
}

func TestADiskThatFailedKeepsTheRecord(t *testing.T) {
	for erase, forced := range map[api.Erase]bool{api.EraseQuick: false, api.EraseFull: false, "": true} {
		t.Run(fmt.Sprint(erase, " forced ", forced), func(t *testing.T) {
			w := newWorld(t)
			seedNode(w, maas.Deployed)
			w.Rack.Fill(1)
			w.MAAS.Configure(func(s *maas.Settings) { s.EraseOnRelease = forced })
			w.MAAS.SetFaults(1, maas.Faults{DiskUnwritable: true, NoSecureErase: true})
			run := w.Start(retirement(erase))
			report := run.Wait()
			harness.Expect(t, report, api.Stuck, api.EraseFailed)
			assert.Contains(t, report.Error.Message, "sdb (serial S1-1")
			assert.False(t, harness.Output[api.DecommissionOutput](t, report).Erased)
			assert.True(t, hasRow(w, 1) && w.Rack.Server(1).Disks[1].HasData)

			w.MAAS.SetFaults(1, maas.Faults{NoSecureErase: true})
			harness.Expect(t, run.Retry(), api.Done)
			assert.False(t, hasRow(w, 1) || w.Rack.Server(1).Disks[1].HasData)
		})
	}
}

// This is where the first release left every erase: MAAS has done a plain one, and kept no output.
func TestAnEraseWithNoOutputIsFinishedByRetry(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Deployed)
	meanwhile(w, "POST machines/{id}/ release", func() {
		assert.NoError(t, w.MAAS.ByHand("node01", "POST", "machines/{id}/", "release", url.Values{"erase": {"true"}, "quick_erase": {"true"}}))
		harness.Eventually(t, "it is erased", func() bool { return row(w, "node01").Status == maas.Ready })
	})
	run := w.Start(retirement(api.EraseQuick))
	harness.Expect(t, run.Wait(), api.Stuck, api.EraseFailed)
	harness.Expect(t, run.Retry(), api.Done)
	assertRetired(w, rack.QuickErase, rack.QuickErase)
}

func TestWhateverMayHoldASystemNeedsConsent(t *testing.T) {
	for name, prepare := range map[string]func(*harness.World){
		"a failed deployment": func(w *harness.World) { seedNode(w, maas.FailedDeployment) },
		"marked broken while off": func(w *harness.World) {
			seedNode(w, maas.Deployed)
			require.NoError(w.T, w.MAAS.Do("node01", "power_off"))
			require.NoError(w.T, w.MAAS.Do("node01", "mark_broken"))
			harness.Eventually(w.T, "it has no owner", func() bool { m := row(w, "node01"); return m.Status == maas.Broken && m.Owner == "" })
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			prepare(w)
			harness.Expect(t, w.Run(&api.DecommissionInput{Machine: "node01"}), api.Refused, api.MachineInUse)
			harness.Expect(t, w.Run(&api.DecommissionInput{Machine: "node01", RecordOnly: true}), api.Refused, api.MachineInUse)
			harness.Expect(t, w.Run(&api.ConfigureInput{Machine: "node01", Recommission: true}), api.Refused, api.MachineInUse)
			assert.Empty(t, w.Writes(0))
			harness.Expect(t, w.Run(retirement("")), api.Done)
			assertRetired(w, rack.QuickErase)
		})
	}
}

func TestAnEraseThatMAASTurnsDownLeavesTheMachineAsItWas(t *testing.T) {
	for _, status := range []maas.Status{maas.Ready, maas.Deployed} {
		t.Run(string(status), func(t *testing.T) {
			w := newWorld(t)
			before := seedNode(w, status)
			w.MAAS.AnswerNext("POST machines/{id}/ release", maas.Answer{Status: 400, Body: `{"__all__": ["Erasing disk is disabled for DPUs."]}`})
			harness.Expect(t, w.Run(retirement("")), api.RolledBack, api.RequestRejected)
			assert.Equal(t, before, row(w, "node01"))
		})
	}
}
