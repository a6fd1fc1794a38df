package testsuite_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func countCalls(w *harness.World, name string) (n int) {
	for _, call := range w.Tap.Calls() {
		if call.Name == name {
			n++
		}
	}
	return n
}

func TestEnrollRefusesAnotherMachinesBMC(t *testing.T) {
	for _, address := range []string{"198.18.0.2", "198.018.000.002", "https://198.18.0.2/"} {
		t.Run(address, func(t *testing.T) {
			w := newWorld(t)
			w.MAAS.Seed(maas.Seed{Server: 2, Hostname: "db7", Status: maas.Deployed})
			before := w.Rack.Server(2)
			in := enrollment(w, 1)
			in.PowerParameters.Address, in.PowerParameters.PrivilegeLevel = address, "ADMIN"
			report := w.Run(in)
			harness.Expect(t, report, api.Refused, api.BMCConflict)
			assert.Contains(t, report.Error.Message, "belongs to db7")
			assert.Empty(t, w.Writes(0))
			assert.Equal(t, before, w.Rack.Server(2))
		})
	}
}

func TestAFleetAsksOnceWhoHasWhichBMC(t *testing.T) {
	w := newWorld(t)
	began := time.Now()
	expectFleet(t, w.Run(fleetOf(w, 4)), api.Done, counts{api.Done: 4}, 0)
	// An answer is kept for a minute.
	asked := countCalls(w, "GET machines/ power_parameters")
	assert.True(t, asked >= 1 && asked <= 1+int(time.Since(began).Minutes()), asked)
	assert.LessOrEqual(t, countCalls(w, "GET nodes/"), 1, "one list of nodes serves a page of the plan")
}

func TestAnUndoLeavesOnAMachineThatItFoundOn(t *testing.T) {
	w := newWorld(t)
	w.MAAS.SetFaults(2, maas.Faults{NeverNetboots: true})
	w.Rack.Update(2, func(s *rack.Server) { s.On = true })
	in := enrollment(w, 1)
	in.PowerParameters.Address = w.Rack.Server(2).BMC.Address
	run := w.Start(in)
	run.UntilWaitingFor("finish commissioning")
	run.Cancel()
	harness.Expect(t, run.Wait(), api.RolledBack)
	assertNoTrace(w, 1)
	assert.True(t, w.Rack.Server(2).On)
}

func TestAMachineThatNeverBootsIsToldSo(t *testing.T) {
	for kind, limit := range map[api.ErrorType]func(*harness.World, *api.EnrollInput){
		api.TimedOut: func(_ *harness.World, in *api.EnrollInput) { in.Timeout = api.Duration(time.Millisecond) },
		api.CommissioningFailed: func(w *harness.World, _ *api.EnrollInput) {
			w.MAAS.Configure(func(s *maas.Settings) { s.NodeTimeout = 3 * harness.Phase })
		},
	} {
		t.Run(string(kind), func(t *testing.T) {
			w := newWorld(t)
			w.MAAS.SetFaults(1, maas.Faults{NeverNetboots: true})
			in := enrollment(w, 1)
			limit(w, in)
			report := w.Run(in)
			harness.Expect(t, report, api.RolledBack, kind)
			assert.Contains(t, report.Error.Message, "booted from the network")
			assert.Contains(t, report.Error.Hint, "PXE MAC first: MAAS waited for "+rack.MAC(1, 0))
			assertNoTrace(w, 1)
		})
	}
}

func TestHostnamesMatchInAnyCase(t *testing.T) {
	for _, name := range []string{"Rack1-Db02", "MySQL-ReplicaNorth-02"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.MAAS.Seed(maas.Seed{Server: 1, Hostname: name, Status: maas.Ready})
			twin, same := enrollment(w, 2), enrollment(w, 1)
			twin.Hostname, same.Hostname = strings.ToLower(name), strings.ToUpper(name)
			harness.Expect(t, w.Run(twin), api.Refused, api.MachineConflict)
			report := w.Run(same)
			harness.Expect(t, report, api.Unchanged)
			assert.Equal(t, name, harness.Output[api.EnrollOutput](t, report).Hostname)

			report = w.Run(&api.DecommissionInput{Machine: twin.Hostname, MissingOK: true})
			harness.Expect(t, report, api.Done)
			assert.Equal(t, name, harness.Output[api.DecommissionOutput](t, report).Hostname)
			assert.Empty(t, w.MAAS.Machines())
		})
	}
}

func TestAControllersHostnameIsExplained(t *testing.T) {
	w := newWorld(t)
	w.MAAS.SeedController("node01", "02:00:00:00:00:09")
	report := w.Run(enrollment(w, 1))
	harness.Expect(t, report, api.Refused, api.MachineConflict)
	assert.Contains(t, report.Error.Message, "a Rack controller")
	assertNoTrace(w, 1)
}

func TestThePlanChecksWhatMAASCanTellIt(t *testing.T) {
	deploy := func(series, kernel string) func(*api.EnrollInput) {
		return func(in *api.EnrollInput) { in.Deploy = &api.Deploy{DistroSeries: series, HWEKernel: kernel} }
	}
	for words, spoil := range map[string]func(*api.EnrollInput){
		`no kernel "ga-22.04" for ubuntu/noble`: deploy("noble", "ga-22.04"),
		`no kernel "ga-20.04" for ubuntu/noble`: deploy("", "ga-20.04"),
		`no kernel "latest"`:                    deploy("noble", "latest"),
		`no image "custom/noble"`:               deploy("custom/noble", ""),
		"MAAS calls it amd64":                   func(in *api.EnrollInput) { in.Architecture = "x86_64" },
		"choose from LAN, LAN_2_0":              func(in *api.EnrollInput) { in.PowerParameters.Driver = "lanplus" },
		"with no http://":                       func(in *api.EnrollInput) { in.PowerParameters.Address = "http://198.18.0.1/redfish/v1" },
		"such as 192.0.2.7":                     func(in *api.EnrollInput) { in.PowerParameters.Address = "198.18.2" },
		"at most 15": func(in *api.EnrollInput) {
			in.Layout = &api.Layout{Bridges: []api.Bridge{{Name: "br-storage-north", Parent: api.PXE}}}
		},
	} {
		t.Run(words, func(t *testing.T) {
			w := newWorld(t)
			in := enrollment(w, 1)
			spoil(in)
			report := w.Run(in)
			require.Contains(t, []api.Outcome{api.Refused, api.Invalid}, report.Outcome)
			assert.Contains(t, report.Error.Message+report.Error.Hint, words)
			assert.Empty(t, w.Writes(0))
		})
	}
}

func TestEnrollTakesWhatPeopleWrite(t *testing.T) {
	w := newWorld(t)
	w.Rack.Update(1, rack.PoweredBy("redfish"))
	in := enrollment(w, 1)
	in.PowerType, in.PowerParameters.Address = api.PowerRedfish, "https://"+in.PowerParameters.Address+"/"
	in.Deploy = &api.Deploy{DistroSeries: "24.04", UserData: w.Seal(base64.StdEncoding.EncodeToString([]byte(userData)) + "\n")}
	harness.Expect(t, w.Run(in), api.Done)
	m := row(w, "node01")
	assert.Equal(t, []string{"noble", userData}, []string{m.Series, m.UserData})
	harness.Expect(t, w.Run(in), api.Unchanged)
}

func TestADeploymentThatMAASTurnsDownIsUndone(t *testing.T) {
	turnDown := func(t *testing.T) *harness.World {
		w := newWorld(t)
		w.MAAS.AnswerNext("POST machines/{id}/ deploy", maas.Answer{Status: 400, Body: "Failed to render preseed: no such template"})
		return w
	}
	t.Run("a new machine goes again", func(t *testing.T) {
		w := turnDown(t)
		run := w.Start(deployment(w))
		harness.Expect(t, run.Wait(), api.RolledBack, api.RequestRejected)
		assertNoTrace(w, 1)
		run.Record("deploy-turned-down")
	})
	t.Run("an enrolled one is Ready again", func(t *testing.T) {
		w := turnDown(t)
		before := seedNode(w, maas.Ready)
		harness.Expect(t, w.Run(deployment(w)), api.RolledBack, api.RequestRejected)
		assert.Equal(t, before, row(w, "node01"))
	})
	t.Run("but not at the price of an erase", func(t *testing.T) {
		w := turnDown(t)
		seedNode(w, maas.Ready)
		w.Rack.Fill(1)
		w.MAAS.Configure(func(s *maas.Settings) { s.EraseOnRelease = true })
		report := w.Run(deployment(w))
		harness.Expect(t, report, api.Stuck, api.MachineInUse)
		assert.Equal(t, []string{"node01 is allocated; its disks are as they were"}, report.Leftovers)
		assert.True(t, w.Rack.Server(1).Disks[1].HasData)
	})
}

func TestEnrollingAgainRefusesWhatDiffers(t *testing.T) {
	w := newWorld(t)
	w.MAAS.SeedPool("batch")
	w.MAAS.SeedDomain("dc1")
	kept, replaced := enrollment(w, 1), enrollment(w, 2)
	kept.Commissioning.SkipBMCConfig = true
	harness.Expect(t, w.Run(kept), api.Done)
	harness.Expect(t, w.Run(replaced), api.Done)
	calls := len(w.Tap.Calls())

	kept.PowerParameters.Pass, replaced.PowerParameters.Pass = w.Seal("a-newer-password"), w.Seal("a-newer-password")
	harness.Expect(t, w.Run(replaced), api.Unchanged)
	report := w.Run(kept)
	harness.Expect(t, report, api.Refused, api.MachineConflict)
	assert.Contains(t, report.Error.Message, "power_pass is another")

	replaced.Zone, replaced.Pool, replaced.Domain, replaced.PowerParameters.Address, replaced.DryRun = "rack1", "batch", "dc1", wrongBMC, true
	report = w.Run(replaced)
	harness.Expect(t, report, api.Refused, api.MachineConflict)
	assert.Contains(t, report.Error.Message, "zone is default, not rack1; pool is default, not batch; domain is maas, not dc1; the BMC is 198.18.0.2, not "+wrongBMC)
	assert.Empty(t, w.Writes(calls))
}

func TestAnEmptyListMeansNone(t *testing.T) {
	w := newWorld(t)
	w.MAAS.SeedScript("flash-firmware", maas.CommissioningScript)
	w.MAAS.SetFaults(1, maas.Faults{TestingFails: true})
	in := enrollment(w, 1)
	in.Commissioning = api.Commissioning{Scripts: []string{}, Tests: []string{}, SkipBMCConfig: true}
	in.PowerParameters.WorkaroundFlags = []string{}
	harness.Expect(t, w.Run(in), api.Done)
	m := assertEnrolled(w, 1)
	assert.Empty(t, m.Power["workaround_flags"])
	assert.Contains(t, m.CommissioningScripts, "maas-lshw")
	assert.NotContains(t, m.CommissioningScripts, "flash-firmware")
}

func TestBootFalseSparesTheBootDisk(t *testing.T) {
	w := newWorld(t)
	before := seedNode(w, maas.Ready)
	harness.Expect(t, w.Run(configuration(t, "disks: [{match: {serial: S1-1}, partitions: [{fs_type: ext4}]}]")), api.Done)
	harness.Expect(t, w.Run(configuration(t, "disks: [{match: {boot: false, all: true}, partitions: []}]")), api.Done)
	assert.Equal(t, before.Config, row(w, "node01").Config)
	harness.Expect(t, w.Run(configuration(t, "disks: [{match: {serial: S1-0}, boot: false}]")), api.Refused, api.LayoutDoesNotFit)
}

func TestAZeroIsNotTakenForTheDefault(t *testing.T) {
	w := newWorld(t)
	for workflow, in := range map[string]string{
		api.DrainNodeWorkflow:   `{"node": "n1", "deadline": "0s"}`,
		api.DecommissionMachine: `{"machine": "node01", "timeout": "0s"}`,
		api.RunFleet:            `{"decommission": [{"machine": "node01"}], "parallel": 0}`,
	} {
		report := w.StartRaw(workflow, in).Wait()
		harness.Expect(t, report, api.Invalid, api.InvalidInput)
		assert.Contains(t, report.Error.Message, "cannot be zero")
	}
}
