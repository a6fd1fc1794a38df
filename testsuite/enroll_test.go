package testsuite_test

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

const (
	callCreate     = "POST machines/"
	callCommission = "POST machines/{id}/ commission"
)

// startHung starts an enrollment and returns once it waits for a commissioning that will not end by itself.
func startHung(w *harness.World, in *api.EnrollInput) *harness.Run {
	w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
	run := w.Start(in)
	run.UntilWaitingFor("finish commissioning")
	return run
}

func TestEnrollThenAgainIsUnchanged(t *testing.T) {
	w := newWorld(t)
	w.MAAS.SeedPool("batch")
	w.MAAS.SeedDomain("dc1")
	w.MAAS.SeedScript("burn-in", maas.TestingScript)
	w.MAAS.SeedScript("firmware", maas.CommissioningScript, "noauto")
	in := enrollment(w, 1)
	in.Zone, in.Pool, in.Domain, in.Tags = "rack1", "batch", "dc1", []string{"gpu", "compute", "gpu"}
	in.Commissioning = api.Commissioning{Scripts: []string{"firmware"}, Tests: []string{"burn-in"}, SkipBMCConfig: true}

	report := w.Run(in)
	harness.Expect(t, report, api.Done)
	machine := assertEnrolled(w, 1)
	assert.Equal(t, []string{"rack1", "batch", "dc1"}, []string{machine.Zone, machine.Pool, machine.Domain})
	assert.Equal(t, []string{"compute", "gpu"}, machine.Tags)
	assert.Equal(t, rack.BMCUser, machine.Power["power_user"], "skip_bmc_config keeps the account")
	assert.Equal(t, api.EnrollOutput{SystemID: machine.SystemID, Hostname: "node01", Status: "Ready"}, harness.Output[api.EnrollOutput](t, report))

	calls := len(w.Tap.Calls())
	harness.Expect(t, w.Run(in), api.Unchanged)
	assert.Empty(t, w.Writes(calls))
}

func TestEnrollEveryPowerType(t *testing.T) {
	for _, kind := range maas.PowerTypes() {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t)
			parameters := maas.PowerParameters(w.Rack.Update(1, rack.PoweredBy(kind)).BMC)
			var fields []string
			for name, value := range parameters {
				if value = `"` + value + `"`; value == `"`+rack.BMCPassword+`"` {
					value = `{"secret": "` + w.Secret("BMC", rack.BMCPassword).Name + `"}`
				}
				fields = append(fields, `"`+name+`": `+value)
			}
			run := w.StartRaw(api.EnrollMachine, `{"hostname": "node01", "pxe_mac_address": "5254.0000.0001", "power_type": "`+kind+
				`", "power_parameters": {`+strings.Join(fields, ",")+`}}`)
			if kind == "manual" {
				run.UntilWaitingFor("someone to power on node01")
				w.Rack.PowerOn(1)
			}
			harness.Expect(t, run.Wait(), api.Done)
			assert.Equal(t, kind, assertEnrolled(w, 1).PowerType)
		})
	}
}

func TestEnrollRefusesBeforeAnyWrite(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*harness.World, *api.EnrollInput)
		kind    api.ErrorType
		words   string
	}{
		"a machine has the hostname": {func(w *harness.World, _ *api.EnrollInput) {
			w.MAAS.Seed(maas.Seed{Server: 2, Hostname: "node01"})
		}, api.MachineConflict, "hostname node01 belongs to node01 ("},
		"a device has the MAC, even with adopt": {func(w *harness.World, in *api.EnrollInput) {
			w.MAAS.SeedDevice("printer", rack.MAC(1, 0))
			in.Adopt = true
		}, api.MachineConflict, "belongs to printer"},
		"a deployed machine has the MAC, even with adopt": {func(w *harness.World, in *api.EnrollInput) {
			w.MAAS.Seed(maas.Seed{Server: 1, Hostname: "db7", Status: maas.Deployed})
			in.Adopt = true
		}, api.MachineConflict, "belongs to db7"},
		"Terraform left a row, and adopt is not set": {func(w *harness.World, _ *api.EnrollInput) {
			w.MAAS.Seed(maas.Seed{Server: 1, Hostname: "node01"})
		}, api.MachineConflict, "--adopt"},
		"another installation marked the row, even with adopt": {func(w *harness.World, in *api.EnrollInput) {
			w.MAAS.Seed(maas.Seed{Server: 1, Hostname: "node01", Description: "slipway:elsewhere:run1:enroll-machine/node01"})
			in.Adopt = true
		}, api.MachineConflict, "another slipway installation"},
		"the key is not an administrator's": {func(w *harness.World, _ *api.EnrollInput) {
			w.Env["MAAS_API_KEY"] = w.MAAS.UserKey()
		}, api.PermissionDenied, "not a MAAS administrator"},
		"the key is wrong": {func(w *harness.World, _ *api.EnrollInput) {
			w.Env["MAAS_API_KEY"] = "wrong-consumer:wrong-token:wrong-secret"
			w.Secrets = append(w.Secrets, "wrong-consumer", "wrong-token", "wrong-secret")
		}, api.PermissionDenied, "401"},
		"the zone is misspelt":  {func(_ *harness.World, in *api.EnrollInput) { in.Zone = "rakc1" }, api.NotFound, `did you mean "rack1"?`},
		"the pool is unknown":   {func(_ *harness.World, in *api.EnrollInput) { in.Pool = "batch" }, api.NotFound, `no pool "batch"`},
		"the domain is unknown": {func(_ *harness.World, in *api.EnrollInput) { in.Domain = "dc9" }, api.NotFound, `no domain "dc9"`},
		"a test is unknown": {func(_ *harness.World, in *api.EnrollInput) {
			in.Commissioning.Tests = []string{"burn-in"}
		}, api.NotFound, `no testing script "burn-in"`},
		"MAAS does not answer": {func(w *harness.World, _ *api.EnrollInput) {
			w.Tap.Decide(func(wire.Call) wire.Fate { return wire.Drop })
		}, api.SystemUnavailable, "did not answer"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			in := enrollment(w, 1)
			c.prepare(w, in)
			report := w.Run(in)
			harness.Expect(t, report, api.Refused, c.kind)
			assert.Contains(t, report.Error.Message+report.Error.Hint, c.words)
			assert.Empty(t, w.Writes(0))
		})
	}
}

func TestEnrollFindsItsRowWhenCreateSeemsToFail(t *testing.T) {
	for name, answer := range map[string]maas.Answer{
		"a 500":                  {Status: 500, Body: "boom", AfterEffect: true},
		"a 503 with Retry-After": {Status: 503, Body: "no rack", RetryAfter: 1, AfterEffect: true},
		"a duplicate":            {Status: 400, Body: `{"hostname":["Node with this Hostname already exists."]}`, AfterEffect: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.MAAS.AnswerNext(callCreate, answer)
			harness.Expect(t, w.Run(enrollment(w, 1)), api.Done)
			assertEnrolled(w, 1)
			assert.Len(t, w.MAAS.Machines(), 1)
		})
	}
}

func TestEnrollLeavesARowThatWonTheRace(t *testing.T) {
	w := newWorld(t)
	w.Tap.OnceIf(func(c wire.Call) bool {
		if c.Name == callCreate {
			w.MAAS.Seed(maas.Seed{Server: 1, Hostname: "node01"})
		}
		return c.Name == callCreate
	}, wire.Deliver)
	harness.Expect(t, w.Run(enrollment(w, 1)), api.Refused, api.MachineConflict)
	assert.Equal(t, maas.StatusNew, row(w, "node01").Status, "the same name and MAC do not make a row ours")
}

func TestEnrollUndoWaitsForALateCreate(t *testing.T) {
	w := newWorld(t)
	started := make(chan *harness.Run, 1)
	w.Tap.Decide(func(c wire.Call) wire.Fate {
		if c.Name != callCreate {
			return wire.Deliver
		}
		(<-started).Cancel()
		return wire.Late
	})
	run := w.Start(enrollment(w, 1))
	started <- run
	harness.Expect(t, run.Wait(), api.RolledBack, api.Cancelled)
	harness.Eventually(t, "the create has landed", w.Tap.Quiet)
	assertNoTrace(w, 1)
	assert.Len(t, w.MAAS.Deleted(), 1)
}

func TestEnrollWithABadBMCThenCorrected(t *testing.T) {
	for name, spoil := range map[string]func(*harness.World, *api.EnrollInput){
		"wrong address":  func(_ *harness.World, in *api.EnrollInput) { in.PowerParameters.Address = wrongBMC },
		"wrong password": func(w *harness.World, in *api.EnrollInput) { in.PowerParameters.Pass = w.Seal("p@ss word/&1") },
		"power-on fails": func(w *harness.World, _ *api.EnrollInput) { w.MAAS.SetFaults(1, maas.Faults{PowerOnFails: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.MAAS.Configure(func(s *maas.Settings) { s.EchoPowerPassword = true })
			in := enrollment(w, 1)
			spoil(w, in)
			report := w.Run(in)
			harness.Expect(t, report, api.RolledBack, api.BMCUnreachable)
			assert.Contains(t, report.Error.Message, "[redacted]", "MAAS's own words are passed on, without the password")
			assert.NotEmpty(t, harness.Output[api.EnrollOutput](t, report).Events)
			assertNoTrace(w, 1)

			w.MAAS.SetFaults(1, maas.Faults{})
			harness.Expect(t, w.Run(enrollment(w, 1)), api.Done)
			assertEnrolled(w, 1)
		})
	}
}

func virshEnrollment(w *harness.World, index int) *api.EnrollInput {
	in, parameters := enrollment(w, index), maas.PowerParameters(w.Rack.Server(index).BMC)
	in.PowerType = api.PowerVirsh
	in.PowerParameters = api.PowerParameters{Address: parameters["power_address"], ID: parameters["power_id"], Pass: in.PowerParameters.Pass}
	return in
}

func TestEnrollDoesNotRestartANeighbourOnTheSameVMHost(t *testing.T) {
	w := newWorld(t)
	w.Rack.Update(1, rack.PoweredBy("virsh"))
	w.Rack.Update(2, rack.PoweredBy("virsh"))
	neighbour := w.MAAS.Seed(maas.Seed{Server: 2, Status: maas.Deployed})
	in := virshEnrollment(w, 1)
	in.PowerParameters = virshEnrollment(w, 2).PowerParameters
	before := w.Rack.Server(2)
	harness.Expect(t, w.Run(in), api.Refused, api.BMCConflict)
	w.MAAS.SetFaults(2, maas.Faults{NeverNetboots: true}) // or it would enlist itself
	require.NoError(t, w.MAAS.Delete(neighbour.Hostname))
	harness.Expect(t, w.Run(in), api.RolledBack, api.MachineInUse)
	assert.Empty(t, w.MAAS.Machines())
	assert.Equal(t, before, w.Rack.Server(2))
}

func TestAdoptionDoesNotRestartANeighbourEither(t *testing.T) {
	w := newWorld(t)
	w.Rack.Update(1, rack.PoweredBy("virsh"))
	w.MAAS.SetFaults(2, maas.Faults{NeverNetboots: true})
	neighbour := w.Rack.Update(2, rack.PoweredBy("virsh"), func(s *rack.Server) { s.On = true })
	before := w.MAAS.Seed(maas.Seed{Server: 1})
	in := virshEnrollment(w, 1)
	in.Adopt, in.PowerParameters = true, virshEnrollment(w, 2).PowerParameters
	harness.Expect(t, w.Run(in), api.RolledBack, api.MachineInUse)
	assert.Equal(t, before, row(w, before.SystemID))
	assert.Equal(t, neighbour, w.Rack.Server(2))
}

func TestEnrollRestartsAMachineThatIsOnIfAllowed(t *testing.T) {
	w := newWorld(t)
	w.Rack.Update(1, rack.PoweredBy("virsh"))
	// Any sooner, and it would enlist itself.
	meanwhile(w, "GET machines/{id}/ query_power_state", func() { w.Rack.Update(1, func(s *rack.Server) { s.On = true }) })
	in := virshEnrollment(w, 1)
	in.AllowPoweredOn = true
	report := w.Run(in)
	harness.Expect(t, report, api.Done)
	assert.Contains(t, report.Warnings, "node01 was powered on; commissioning restarts it")
	assertEnrolled(w, 1)
}

func TestEnrollUndoSparesAVMOfARegisteredHost(t *testing.T) {
	w := newWorld(t)
	w.MAAS.SeedVMHost("kvm1", "", w.Rack.Update(1, rack.PoweredBy("virsh")).BMC)
	w.MAAS.SetFaults(1, maas.Faults{CommissioningFails: true})
	harness.Expect(t, w.Run(virshEnrollment(w, 1)), api.RolledBack, api.CommissioningFailed)
	assertNoTrace(w, 1)
	assert.Empty(t, w.MAAS.DestroyedVMs())
}

func TestEnrollAdoptionLeavesASharedBMCAlone(t *testing.T) {
	w := newWorld(t)
	w.Rack.Update(1, rack.PoweredBy("virsh"))
	chassis := maas.PowerParameters(w.Rack.Update(2, rack.PoweredBy("virsh")).BMC)["power_address"]
	neighbour := w.MAAS.Seed(maas.Seed{Server: 2, Status: maas.Ready})
	w.MAAS.Seed(maas.Seed{Server: 1, Power: map[string]string{"power_address": chassis}})
	in := virshEnrollment(w, 1)
	in.Adopt = true
	harness.Expect(t, w.Run(in), api.Done)
	assert.Equal(t, in.PowerParameters.Address, assertEnrolled(w, 1).Power["power_address"])
	assert.Equal(t, neighbour, row(w, neighbour.Hostname))
}

func TestEnrollCommissionsOnceWhenTheReplyIsLost(t *testing.T) {
	for name, faults := range map[string]maas.Faults{"still running": {CommissioningHangs: true}, "already over": {}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.MAAS.SetFaults(1, faults)
			w.Tap.Once(callCommission, wire.LoseReply)
			run := w.Start(enrollment(w, 1))
			if faults.CommissioningHangs {
				run.UntilWaitingFor("finish commissioning")
				w.MAAS.SetFaults(1, maas.Faults{})
			}
			harness.Expect(t, run.Wait(), api.Done)
			assertEnrolled(w, 1)
		})
	}
}

func TestEnrollSavesEvidenceBeforeTheUndo(t *testing.T) {
	for status, faults := range map[string]maas.Faults{"Failed commissioning": {CommissioningFails: true}, "Failed testing": {TestingFails: true}} {
		t.Run(status, func(t *testing.T) {
			w := newWorld(t)
			w.MAAS.SetFaults(1, faults)
			report := w.Run(enrollment(w, 1))
			harness.Expect(t, report, api.RolledBack, api.CommissioningFailed)
			assert.Contains(t, report.Error.Message, status)
			evidence := harness.Output[api.EnrollOutput](t, report).Evidence
			require.NotEmpty(t, evidence.Scripts)
			assert.Contains(t, evidence.Scripts[0].Output, "Input/output error")
			assert.Contains(t, report.Error.Message, "script "+evidence.Scripts[0].Name)
			assert.True(t, slices.ContainsFunc(evidence.Events, func(e api.MachineEvent) bool { return e.Type == status }))
			assertNoTrace(w, 1)
		})
	}
}

func TestEnrollWhenSomeoneAborts(t *testing.T) {
	w := newWorld(t)
	run := startHung(w, enrollment(w, 1))
	require.NoError(t, w.MAAS.Do("node01", "abort"))
	report := run.Wait()
	harness.Expect(t, report, api.RolledBack, api.CommissioningFailed)
	assert.Contains(t, report.Error.Message, "went back to New")
	assertNoTrace(w, 1)
}

func TestEnrollOutlastsMAASsTimeoutWhileAlive(t *testing.T) {
	w := newWorld(t)
	w.MAAS.Configure(func(s *maas.Settings) { s.NodeTimeout = 3 * harness.Phase })
	run := startHung(w, enrollment(w, 1))
	time.Sleep(10 * harness.Phase)
	w.MAAS.SetFaults(1, maas.Faults{})
	harness.Expect(t, run.Wait(), api.Done)
	assertEnrolled(w, 1)
}

func TestEnrollTimeoutUndoes(t *testing.T) {
	w := newWorld(t)
	w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
	in := enrollment(w, 1)
	in.Timeout = api.Duration(time.Millisecond)
	harness.Expect(t, w.Run(in), api.RolledBack, api.TimedOut)
	assertNoTrace(w, 1)
}

func TestEnrollAdoptsAMachineThatIsEnlistingItself(t *testing.T) {
	w := newWorld(t)
	w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
	w.Rack.PowerOn(1)
	harness.Eventually(t, "the server has enlisted itself", func() bool { return hasRow(w, 1) })
	enlisted := row(w, rack.MAC(1, 0))

	in := enrollment(w, 1)
	report := w.Run(in)
	harness.Expect(t, report, api.Refused, api.MachineConflict)
	assert.Contains(t, report.Error.Message, enlisted.Hostname)

	in.Adopt = true
	run := w.Start(in)
	run.UntilWaitingFor("the commissioning that is under way")
	assert.Empty(t, w.Writes(0))
	w.MAAS.SetFaults(1, maas.Faults{})
	harness.Expect(t, run.Wait(), api.Done)
	machine := row(w, "node01")
	assert.Equal(t, enlisted.SystemID, machine.SystemID)
	assert.Equal(t, maas.Ready, machine.Status)
}

func TestEnrollUndoRestoresASelfEnlistedRow(t *testing.T) {
	w := newWorld(t)
	before := w.MAAS.Seed(maas.Seed{Server: 1, SelfEnlisted: true})
	w.Secrets = append(w.Secrets, before.Power["power_pass"])
	in := enrollment(w, 1)
	in.Adopt, in.PowerParameters.Address = true, wrongBMC
	harness.Expect(t, w.Run(in), api.RolledBack, api.BMCUnreachable)
	assert.Equal(t, before, row(w, before.SystemID))
}

func TestEnrollKeepOnFailure(t *testing.T) {
	stick := func(t *testing.T, faults maas.Faults) (*harness.World, *harness.Run) {
		w := newWorld(t)
		w.MAAS.SetFaults(1, faults)
		in := enrollment(w, 1)
		in.KeepOnFailure = true
		run := w.Start(in)
		report := run.Wait()
		harness.Expect(t, report, api.Stuck, api.CommissioningFailed)
		assert.Contains(t, report.Leftovers[0], row(w, "node01").SystemID)
		assert.NotEmpty(t, harness.Output[api.EnrollOutput](t, report).Scripts)
		w.MAAS.SetFaults(1, maas.Faults{})
		return w, run
	}
	t.Run("retry commissions again", func(t *testing.T) {
		w, run := stick(t, maas.Faults{CommissioningFails: true})
		report := run.Retry()
		harness.Expect(t, report, api.Done)
		assert.Equal(t, maas.Ready, row(w, "node01").Status)
		assert.Zero(t, harness.Output[api.EnrollOutput](t, report).Evidence, "the first try's failure is no part of the result")
	})
	t.Run("retry runs failed tests again", func(t *testing.T) {
		w, run := stick(t, maas.Faults{TestingFails: true})
		harness.Expect(t, run.Retry(), api.Done)
		assertEnrolled(w, 1)
	})
	t.Run("cancel undoes", func(t *testing.T) {
		w, run := stick(t, maas.Faults{CommissioningFails: true})
		run.Cancel()
		harness.Expect(t, run.Until("it ends", func(api.Report) bool { return false }), api.RolledBack)
		assertNoTrace(w, 1)
	})
	t.Run("a new run finishes what was abandoned", func(t *testing.T) {
		w, run := stick(t, maas.Faults{CommissioningFails: true})
		kept := row(w, "node01").SystemID
		report := run.Abandon()
		harness.Expect(t, report, api.Abandoned)
		assert.NotEmpty(t, report.Leftovers)
		harness.Expect(t, w.Run(enrollment(w, 1)), api.Done)
		machine := row(w, "node01")
		assert.Equal(t, []string{kept, "Ready", ""}, []string{machine.SystemID, string(machine.Status), machine.Description})
	})
}

func TestEnrollFinishesTheRowOfATerminatedRun(t *testing.T) {
	w := newWorld(t)
	run := startHung(w, enrollment(w, 1))
	dry := enrollment(w, 1)
	dry.DryRun = true
	harness.Expect(t, w.Run(dry), api.Busy, api.ResourceBusy)

	run.Terminate()
	w.MAAS.SetFaults(1, maas.Faults{})
	harness.Expect(t, w.Run(enrollment(w, 1)), api.Done)
	assertEnrolled(w, 1)
}

func TestEnrollUndoLeavesARowThatSomeoneTookOver(t *testing.T) {
	w := newWorld(t)
	run := startHung(w, enrollment(w, 1))
	require.NoError(t, w.MAAS.Edit("node01", url.Values{"description": {"mine now"}}))
	run.Cancel()
	report := run.Wait()
	harness.Expect(t, report, api.Stuck, api.ChangedMeanwhile)
	assert.Len(t, report.Leftovers, 1)
	assert.True(t, hasRow(w, 1))

	require.NoError(t, w.MAAS.Delete("node01"))
	harness.Expect(t, run.Retry(), api.RolledBack, api.Cancelled)
}

func TestEnrollKeepsANoteBesideTheMarker(t *testing.T) {
	w := newWorld(t)
	run := startHung(w, enrollment(w, 1))
	require.NoError(t, w.MAAS.Edit("node01", url.Values{"description": {row(w, "node01").Description + " loose cable"}}))
	w.MAAS.SetFaults(1, maas.Faults{})
	harness.Expect(t, run.Wait(), api.Done)
	assert.Equal(t, "loose cable", row(w, "node01").Description)
}

func TestEnrollKeepsAnEchoedKeyOutOfTheReport(t *testing.T) {
	w := newWorld(t)
	w.MAAS.AnswerNext("GET users/ whoami", maas.Answer{Status: http.StatusUnauthorized, Body: "bad header: " + url.QueryEscape(w.MAAS.AdminKey())})
	report := w.Run(enrollment(w, 1))
	harness.Expect(t, report, api.Refused, api.PermissionDenied)
	assert.Contains(t, report.Error.Message, "bad header: [redacted]")
}

func TestEnrollWithAMalformedKeyDoesNotRepeatIt(t *testing.T) {
	w := newWorld(t)
	w.Env["MAAS_API_KEY"] = "only-two:key-parts"
	w.Secrets = append(w.Secrets, "only-two", "key-parts")
	harness.Expect(t, w.Run(enrollment(w, 1)), api.Invalid, api.InvalidSettings)
}
