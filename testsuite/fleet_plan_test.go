package testsuite_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func nodeName(index int) string { return fmt.Sprintf("node%02d", index) }

func seedReady(w *harness.World, indexes ...int) {
	for _, i := range indexes {
		w.MAAS.Seed(maas.Seed{Server: i, Status: maas.Ready, Hostname: nodeName(i)})
	}
}

// removalOf decommissions the named machines, each with the options of the template.
func removalOf(template api.DecommissionInput, names ...string) *api.FleetInput {
	in := &api.FleetInput{MaxFailures: "100%"}
	for _, name := range names {
		in.Add(template.ForMachine(name))
	}
	return in
}

// planOf is a plan as a person reads it.
func planOf(report api.Report) string {
	var lines []string
	for _, step := range report.Steps {
		lines = append(append(lines, step.Summary), step.Details...)
	}
	return strings.Join(lines, "\n")
}

// pausedAtItsStart returns a fleet whose plan is approved, and none of whose machines has had its turn.
func pausedAtItsStart(w *harness.World, in *api.FleetInput) *harness.Run {
	in.RequireApproval = true
	fleet := w.Start(in)
	plan := fleet.UntilWaitingFor("approval")
	require.NoError(w.T, fleet.Update(api.UpdatePause))
	require.NoError(w.T, fleet.Update(api.UpdateApprove, plan.PlanHash))
	fleet.UntilWaitingFor("slipway proceed")
	return fleet
}

func proceed(fleet *harness.Run) api.Report {
	_ = fleet.Update(api.UpdateProceed) // the report tells
	return fleet.Wait()
}

// deployOn installs a system on an enrolled server, as a run of its own.
func deployOn(w *harness.World, index int) {
	w.T.Helper()
	require.NoError(w.T, w.MAAS.Do(nodeName(index), "deploy"))
	harness.Eventually(w.T, "it is deployed", func() bool { return row(w, nodeName(index)).Status == maas.Deployed })
}

func bondOn(index int) *api.ConfigureInput {
	return &api.ConfigureInput{Machine: nodeName(index), Layout: &api.Layout{
		Bonds: []api.Bond{{Name: "bond0", Parents: []string{rack.MAC(index, 0), rack.MAC(index, 1)}}},
	}}
}

func hasBond(w *harness.World, index int) bool {
	for _, nic := range row(w, nodeName(index)).Interfaces {
		if nic.Name == "bond0" {
			return true
		}
	}
	return false
}

// changesSinceThePlan each make node02 another than the one that was approved.
var changesSinceThePlan = map[string]struct {
	fleet  func(w *harness.World) *api.FleetInput
	change func(w *harness.World)
	spared func(w *harness.World) bool
	says   string
}{
	"its name passes to other hardware": {
		fleet: func(w *harness.World) *api.FleetInput {
			seedReady(w, 1, 2)
			return removalOf(api.DecommissionInput{}, "node01", "node02")
		},
		change: func(w *harness.World) {
			harness.Expect(w.T, w.Run(&api.DecommissionInput{Machine: "node02", RecordOnly: true}), api.Done)
			w.MAAS.Seed(maas.Seed{Server: 3, Status: maas.Ready, Hostname: "node02"})
		},
		spared: func(w *harness.World) bool { return hasRow(w, 3) },
		says:   "its system ID is",
	},
	"it is deployed again": {
		fleet: func(w *harness.World) *api.FleetInput {
			seedReady(w, 1, 2)
			deployOn(w, 2)
			return removalOf(api.DecommissionInput{AllowDeployed: true}, "node01", "node02")
		},
		change: func(w *harness.World) {
			harness.Expect(w.T, w.Run(&api.DecommissionInput{Machine: "node02", AllowDeployed: true, KeepRecord: true}), api.Done)
			deployOn(w, 2)
		},
		spared: func(w *harness.World) bool { return row(w, "node02").Status == maas.Deployed },
		says:   "it has been deployed since",
	},
	"it gets a bond that the layout would delete": {
		fleet: func(w *harness.World) *api.FleetInput {
			seedReady(w, 1, 2)
			in := &api.FleetInput{}
			for i := 1; i <= 2; i++ {
				in.Add(&api.ConfigureInput{Machine: nodeName(i), Layout: &api.Layout{Interfaces: []api.NIC{
					{Match: api.NICMatch{MAC: api.MAC(rack.MAC(i, 0))}, InterfaceSettings: api.InterfaceSettings{
						Links: []api.Link{{Mode: api.LinkStatic, Subnet: "198.19.0.0/16", IPAddress: api.IP(fmt.Sprint("198.19.0.1", i))}},
					}},
				}}})
			}
			return in
		},
		change: func(w *harness.World) { harness.Expect(w.T, w.Run(bondOn(2)), api.Done) },
		spared: func(w *harness.World) bool { return hasBond(w, 2) },
		says:   "bond0",
	},
	"it gets a bond that a re-commission would wipe": {
		fleet: func(w *harness.World) *api.FleetInput {
			seedReady(w, 1, 2)
			return &api.FleetInput{Inventory: api.Inventory{Configure: []api.ConfigureInput{
				{Machine: "node01", Recommission: true}, {Machine: "node02", Recommission: true},
			}}}
		},
		change: func(w *harness.World) { harness.Expect(w.T, w.Run(bondOn(2)), api.Done) },
		spared: func(w *harness.World) bool { return row(w, "node02").Commissionings < row(w, "node01").Commissionings },
		says:   "its configuration has been changed since",
	},
}

func TestAnApprovalBindsEachMachineAndItsChanges(t *testing.T) {
	for name, c := range changesSinceThePlan {
		t.Run(name+", after a dry run", func(t *testing.T) {
			w := newWorld(t)
			in := c.fleet(w)
			in.DryRun = true
			plan := w.Run(in)
			harness.Expect(t, plan, api.Planned)
			c.change(w)
			calls := len(w.Tap.Calls())
			in.DryRun, in.ExpectPlan = false, plan.PlanHash
			harness.Expect(t, w.Run(in), api.Refused, api.PlanChanged)
			assert.Empty(t, w.Writes(calls))
		})
		t.Run(name+", before its turn", func(t *testing.T) {
			w := newWorld(t)
			fleet := pausedAtItsStart(w, c.fleet(w))
			c.change(w)
			output := expectFleet(t, proceed(fleet), api.Partial, counts{api.Done: 1, api.Refused: 1}, 0)
			assert.Equal(t, api.PlanChanged, output.Failures[0].Error.Type)
			assert.Contains(t, output.Failures[0].Error.Message, c.says)
			assert.True(t, c.spared(w))
		})
	}
}

func TestOneMachinesPlanHashBindsItsDeployment(t *testing.T) {
	w := newWorld(t)
	c := changesSinceThePlan["it is deployed again"]
	in := c.fleet(w).Decommission[1]
	in.DryRun = true
	plan := w.Run(&in)
	c.change(w)
	in.DryRun, in.ExpectPlan = false, plan.PlanHash
	harness.Expect(t, w.Run(&in), api.Refused, api.PlanChanged)
}

func TestBadRowsStopTheFleetAndAreReportedTogether(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1, 2, 3, 4, 5)
	deployOn(w, 3)
	calls := len(w.Tap.Calls())
	in := removalOf(api.DecommissionInput{}, "node01", "nod02", "node03", "node04", rack.MAC(4, 0), "node05")
	in.Lines = []int{2, 3, 4, 5, 6, 7}
	in.Decommission[5].Expect.MAC = api.MAC(rack.MAC(2, 0))
	report := w.RunAndRecord("rows-refused", in)
	expectFleet(t, report, api.Refused, counts{api.Refused: 5}, 1)
	for _, words := range []string{
		"nod02 (line 3): MAAS has no machine nod02; the nearest names are node02", "node03 (line 4): ", "is in use by",
		"node04 (line 5): it is the same machine as " + rack.MAC(4, 0) + " (line 6)", "node05 (line 7): ", "it has no MAC " + rack.MAC(2, 0),
	} {
		assert.Contains(t, report.Error.Message, words)
	}
	assert.Empty(t, w.Writes(calls))

	in.SkipRefused = true
	expectFleet(t, w.Run(in), api.Partial, counts{api.Done: 1, api.Refused: 5}, 0)
	assert.Equal(t, []bool{false, true, true, true, true}, []bool{hasRow(w, 1), hasRow(w, 2), hasRow(w, 3), hasRow(w, 4), hasRow(w, 5)})
}

func TestWhatElseARowSaysOfAMachineMustAgree(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1, 2)
	own := api.Expected{Hostname: "NODE01.maas", SystemID: row(w, "node01").SystemID, Serial: "sn0001", MAC: api.MAC(rack.MAC(1, 1))}
	for _, other := range []api.Expected{{Hostname: "node02"}, {SystemID: row(w, "node02").SystemID}, {Serial: "SN0002"}, {MAC: api.MAC(rack.MAC(2, 0))}} {
		harness.Expect(t, w.Run(&api.DecommissionInput{Machine: "node01", Expect: other}), api.Refused, api.IdentityMismatch)
	}
	harness.Expect(t, w.RunAndRecord("as-expected", &api.DecommissionInput{Machine: "node01", Expect: own}), api.Done)
}

func TestASerialCatchesCrossedRows(t *testing.T) {
	w := newWorld(t)
	in := enrollment(w, 1)
	in.Serial = "SN0002"
	harness.Expect(t, w.Run(in), api.RolledBack, api.IdentityMismatch)
	assertNoTrace(w, 1)
	in.Serial = "SN0001"
	harness.Expect(t, w.Run(in), api.Done)
	in.Serial = "SN0002"
	harness.Expect(t, w.Run(in), api.Refused, api.IdentityMismatch)
}

func TestOnlyRowsThatChangeGetARunOrAreTheCanary(t *testing.T) {
	w := newWorld(t)
	harness.Expect(t, w.Run(enrollment(w, 1)), api.Done)
	hasRun := func(fleet *harness.Run, index int) bool {
		_, err := w.Client().DescribeWorkflowExecution(t.Context(), api.FleetMachineRunID(api.EnrollMachine, nodeName(index), fleet.RunID), "")
		return err == nil
	}
	in := fleetOf(w, 4, 2)
	in.MaxFailures, in.DryRun = "100%", true
	dry := w.Start(in)
	plan := planOf(dry.Wait())
	dry.Record("dry-run")
	assert.Contains(t, plan, "Enroll node02 first")
	assert.Contains(t, plan, "3 alike, such as node02: node02, node03, node04\n  Add node02 to MAAS")
	assert.False(t, hasRun(dry, 2))

	in.DryRun = false
	fleet := w.Start(in)
	expectFleet(t, fleet.Wait(), api.RolledBack, counts{api.Unchanged: 1, api.RolledBack: 1}, 2)
	assert.Equal(t, []bool{false, true}, []bool{hasRun(fleet, 1), hasRun(fleet, 2)})
}

func TestThePlanNamesEachMachineThatIsErased(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1, 2)
	deployOn(w, 2)
	in := removalOf(api.DecommissionInput{AllowDeployed: true}, "node01", rack.MAC(2, 0))
	in.DryRun, in.Source = true, `sheet "Wipe" of list.xlsx`
	plan := planOf(w.Run(in))
	assert.Contains(t, plan, `from: sheet "Wipe" of list.xlsx`)
	assert.Contains(t, plan, fmt.Sprintf("2 machines to be erased or removed:\n  node01 (%s, serial SN0001, Ready)\n  node02 (%s, serial SN0002, Deployed)",
		row(w, "node01").SystemID, row(w, "node02").SystemID))
}

func TestAPlanReadsTheSiteInBatches(t *testing.T) {
	const machines = 300
	t.Parallel()
	w := harness.NewWith(t, sandbox.Options{Systems: []string{"maas"}, Phase: harness.Phase, Machines: machines})
	in := &api.FleetInput{}
	password := w.Secret("BMC", rack.BMCPassword)
	for i := 1; i <= machines; i++ {
		server := w.Rack.Server(i)
		in.Add(&api.EnrollInput{
			Hostname: nodeName(i), PXEMACAddress: api.MAC(server.PXEMAC()), PowerType: api.PowerIPMI,
			PowerParameters: api.PowerParameters{Address: server.BMC.Address, User: rack.BMCUser, Pass: password},
		})
		if i%2 == 0 {
			seedReady(w, i)
		}
	}
	in.DryRun = true
	expectFleet(t, w.Run(in), api.Planned, counts{api.Planned: machines / 2, api.Unchanged: machines / 2}, 0)
	assert.Less(t, len(w.Tap.Calls()), machines/3)
}

func TestAnOutageIsNoRowsFault(t *testing.T) {
	w := newWorld(t)
	seedReady(w, 1, 2)
	w.Tap.Decide(func(wire.Call) wire.Fate { return wire.FrontEnds[0] })
	in := removalOf(api.DecommissionInput{MissingOK: true}, "node01", "node02")
	in.SkipRefused = true
	report := w.Run(in)
	harness.Expect(t, report, api.Refused, api.SystemUnavailable)
	assert.Empty(t, harness.Output[api.FleetOutput](t, report).Counts)
}
