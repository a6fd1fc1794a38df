package testsuite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/testsuite/matrix"
)

func redeployment(w *harness.World) *api.DeployInput {
	return &api.DeployInput{Machine: "node01", Deploy: *deployment(w).Deploy, Reinstall: true}
}

func TestDeployByNameAndThenNothing(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Ready)
	in := redeployment(w)
	in.Reinstall, in.Layout = false, exampleConfiguration(t, "configure.yaml").Layout
	in.Deploy.EnableHWSync, in.Deploy.MinHWEKernel = true, "ga-22.04"
	report := w.RunAndRecord("with-a-layout", in)
	harness.Expect(t, report, api.Done)
	assertDeployed(w, 1)
	assertExampleLayout(w)
	assert.True(t, row(w, "node01").HWSync)
	assert.Equal(t, "ga-22.04", row(w, "node01").MinKernel)
	assert.Equal(t, []string{"198.19.0.11"}, harness.Output[api.DeployOutput](t, report).Addresses)

	calls := len(w.Tap.Calls())
	report = w.Run(in)
	harness.Expect(t, report, api.Unchanged)
	assert.Equal(t, []string{"198.19.0.11"}, harness.Output[api.DeployOutput](t, report).Addresses)
	for _, other := range []api.Deploy{{DistroSeries: "noble"}, {HWEKernel: "ga-22.04", DistroSeries: "jammy"}, {Ephemeral: true}} {
		report = w.Run(&api.DeployInput{Machine: "node01", Deploy: other})
		harness.Expect(t, report, api.Refused, api.MachineInUse)
		assert.Contains(t, report.Error.Hint, "--reinstall")
	}
	assert.Empty(t, w.Writes(calls))

	harness.Expect(t, w.Run(redeployment(w)), api.Done)
	assertDeployed(w, 2)
	assertExampleLayout(w)

	// The site's default is noble.
	harness.Expect(t, w.Run(&api.DeployInput{Machine: "node01", Reinstall: true, Deploy: api.Deploy{UserData: in.Deploy.UserData}}), api.Done)
	assertDeployed(w, 3)
}

func TestMatrixReinstall(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "reinstall", Prepare: func(w *harness.World) matrix.Case {
		before := seedNode(w, maas.Deployed)
		return matrix.Case{
			Input: redeployment(w),
			Done: func(api.Report) {
				assertDeployed(w, 1)
				assert.Equal(w.T, before.Config, row(w, before.SystemID).Config)
				assert.Empty(w.T, row(w, "node01").Erases)
			},
			AsBefore: func(api.Report) { assert.Equal(w.T, before, row(w, "node01")) },
			Remains:  map[string]func() bool{"Deploy jammy": func() bool { return true }},
		}
	}})
}

func TestAReinstallStopsIfSomeoneTakesTheMachine(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Deployed)
	talosWorld{w}.before("MAASDeploy", func() { deployOn(w, 1) })
	run := w.Start(redeployment(w))
	report := run.Wait()
	harness.Expect(t, report, api.Stuck, api.ChangedMeanwhile)
	assert.True(t, harness.Output[api.DeployOutput](t, report).Released)
	harness.Expect(t, run.Retry(), api.Stuck, api.ChangedMeanwhile)
	assert.Equal(t, []string{"noble", ""}, []string{row(w, "node01").Series, row(w, "node01").UserData})
}

func TestDeployRefusesInThePlan(t *testing.T) {
	w := newClustersWorld(t)
	w.MAAS.Seed(maas.Seed{Server: 1, Hostname: "node01", Status: maas.Deployed})
	w.MAAS.Seed(maas.Seed{Server: 2, Hostname: "dead-bmc", Status: maas.Ready})
	w.MAAS.Seed(maas.Seed{Server: 3, Hostname: "new"})
	w.MAAS.Seed(maas.Seed{Server: 4, Hostname: "locked", Status: maas.Deployed, Locked: true})
	w.MAAS.SeedScript("firmware", maas.ReleaseScript)
	w.Rack.Update(2, rack.KillBMC)
	type deploy = api.DeployInput
	for _, c := range []struct {
		in    deploy
		kind  api.ErrorType
		words string
	}{
		{deploy{Machine: "n-1"}, api.MachineInUse, "of Nomad"},
		{deploy{Machine: "w-1"}, api.MachineInUse, "of Talos cluster"},
		{deploy{Machine: "dead-bmc"}, api.BMCUnreachable, ""},
		{deploy{Machine: "new"}, api.MachineInUse, "passed commissioning"},
		{deploy{Machine: "locked"}, api.MachineInUse, "locked"},
		{deploy{Deploy: api.Deploy{DistroSeries: "nobel"}}, api.NotFound, "ubuntu/noble"},
		{deploy{Deploy: api.Deploy{DistroSeries: "jammy", MinHWEKernel: "ga-24.04"}}, api.NotFound, "as new as"},
		{deploy{Deploy: api.Deploy{HWEKernel: "ga-24.04", MinHWEKernel: "hwe-24.04"}}, api.InvalidInput, "choose from hwe-24.04"},
		{deploy{ReleaseScripts: []string{"firmwar"}}, api.NotFound, "firmware"},
		{deploy{ReleaseScripts: []string{"wipe"}}, api.InvalidInput, "wipe-disks"},
		{deploy{Layout: configuration(t, "storage_layout: blank").Layout}, api.LayoutDoesNotFit, "mounted at /"},
		{deploy{Join: &api.Join{}}, api.InvalidInput, "Nomad, Kubernetes"},
		{deploy{Join: &api.Join{Connection: "nowhere"}}, api.InvalidSettings, "no such cluster"},
	} {
		if c.in.Reinstall = true; c.in.Machine == "" {
			c.in.Machine = "node01"
		}
		report := w.Run(&c.in)
		require.NotNil(t, report.Error, c.words)
		assert.Equal(t, c.kind, report.Error.Type, report.Error.Message)
		assert.Contains(t, report.Error.Message, c.words)
	}
	assert.Empty(t, w.Writes(0))
}

func TestAnEphemeralDeploymentLeavesTheDisksAlone(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Ready)
	in := &api.DeployInput{Machine: "node01", Deploy: api.Deploy{Ephemeral: true}, Layout: configuration(t, "storage_layout: blank").Layout}
	harness.Expect(t, w.Run(in), api.Done)
	assert.True(t, row(w, "node01").Ephemeral)
	assert.False(t, w.Rack.Server(1).Disks[0].HasData)
	harness.Expect(t, w.Run(in), api.Unchanged)
}

func TestReleaseScriptsRun(t *testing.T) {
	w := newWorld(t)
	w.MAAS.SeedScript("firmware", maas.ReleaseScript)
	seedNode(w, maas.Deployed)
	in := redeployment(w)
	in.ReleaseScripts = []string{"firmware"}
	w.MAAS.SetFaults(1, maas.Faults{ReleaseScriptFails: true})
	run := w.Start(in)
	harness.Expect(t, run.Wait(), api.Stuck)
	w.MAAS.SetFaults(1, maas.Faults{})
	harness.Expect(t, run.Retry(), api.Done)
	assert.Equal(t, []string{"firmware", "firmware"}, row(w, "node01").ReleaseScripts)

	for _, erase := range []api.Erase{api.EraseFull, api.EraseNone} {
		harness.Expect(t, w.Run(&api.DecommissionInput{
			Machine: "node01", AllowDeployed: true, KeepRecord: true, Erase: erase, ReleaseScripts: in.ReleaseScripts,
		}), api.Done)
	}
	assert.ElementsMatch(t, []string{"firmware", "firmware", "firmware", "wipe-disks", "firmware"}, row(w, "node01").ReleaseScripts)
	assert.Equal(t, []rack.Erasure{rack.FullErase}, row(w, "node01").Erases)
}

func TestAReinstallShowsTheSitesOwnErase(t *testing.T) {
	w := newWorld(t)
	w.MAAS.Configure(func(s *maas.Settings) { s.EraseOnRelease = true })
	seedNode(w, maas.Deployed)
	report := w.Run(redeployment(w))
	harness.Expect(t, report, api.Done)
	assert.Contains(t, report.Steps[0].Details, "disk S1-1: Sandbox HDD, 128 GB")
	assert.Len(t, row(w, "node01").Erases, 1)
}

func joining(w *harness.World, system api.Scheduler) (*api.Deploy, *api.Join) {
	return &api.Deploy{UserData: w.Seal("#cloud-config\n# sandbox-join: " + string(system) + "\n")}, &api.Join{System: system}
}

func TestOneRunTakesAServerToWorkAndAnotherTakesItBack(t *testing.T) {
	for _, system := range []api.Scheduler{api.Nomad, api.Kubernetes} {
		t.Run(string(system), func(t *testing.T) {
			w := newClustersWorld(t)
			isNode := func() bool { return w.nomad.Node("node01") != nil || w.node("node01") != nil }
			in := enrollment(w.World, 1)
			in.Deploy, in.Join = joining(w.World, system)
			report := w.RunAndRecord("joins-"+string(system), in)
			harness.Expect(t, report, api.Done)
			assert.True(t, isNode())
			out := harness.Output[api.EnrollOutput](t, report)
			assert.Equal(t, "node01", out.Node.Name)
			assert.NotEmpty(t, out.Addresses)
			harness.Expect(t, w.Run(in), api.Unchanged)

			harness.Expect(t, w.Run(&api.DeployInput{Machine: "node01", Reinstall: true}), api.Refused, api.MachineInUse)
			harness.Expect(t, w.RunAndRecord("plain-"+string(system), evacuationOf("node01")), api.Done)
			assert.False(t, isNode())
			assert.False(t, hasRow(w.World, 1))
		})
	}
}

func TestMatrixDeployAndJoin(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "join", Composite: true, Systems: []string{"nomad"}, Prepare: func(world *harness.World) matrix.Case {
		w, before := withClusters(world), seedNode(world, maas.Ready)
		deploy, join := joining(world, api.Nomad)
		return matrix.Case{
			Input:    &api.DeployInput{Machine: "node01", Deploy: *deploy, Join: join},
			Done:     func(api.Report) { assert.Equal(w.T, "ready", w.nomad.Node("node01").Status) },
			AsBefore: func(api.Report) { assert.Equal(w.T, before, row(world, "node01")) },
			Always:   func(api.Report) { assert.LessOrEqual(w.T, row(world, "node01").Deployments, 1) },
		}
	}})
}

func TestANamesakeDoesNotPassForAJoin(t *testing.T) {
	w := newClustersWorld(t)
	w.rename("n-1", "elsewhere")
	w.MAAS.Seed(maas.Seed{Server: 1, Hostname: "n-1", Status: maas.Ready})
	in := &api.DeployInput{Machine: "n-1", Join: &api.Join{System: api.Nomad, Timeout: api.Duration(time.Millisecond)}}
	harness.Expect(t, w.Run(in), api.Refused, api.NodeUnproven)
	in.AllowNamesake = true
	run := w.Start(in)
	report := run.Wait()
	harness.Expect(t, report, api.Stuck, api.NotJoined)
	assert.Contains(t, report.Error.Message, "has its name")
	assert.Equal(t, []string{"not done: Wait for n-1 to join Nomad"}, report.Leftovers)
	run.Abandon()
	// Nor does a rerun say that all is well.
	harness.Expect(t, w.Run(in), api.Stuck, api.NotJoined)
	assert.Equal(t, 1, row(w.World, "n-1").Deployments)
}

func TestFleetDeployCommands(t *testing.T) {
	w := newClustersWorld(t)
	seedReady(w.World, 1, 2)
	sh := w.Shell()
	userData := sh.File("init.yaml", "#cloud-config\n# sandbox-join: nomad\n")
	sh.Run("fleet", "deploy", "-f", sh.File("os.csv", "Hostname,OS\nnode01,jammy\n"), "--yes").Expect(api.ExitInvalid, `"OS"`)
	deploy := []string{"fleet", "deploy", "-f", sh.File("new.txt", "node01\nnode02\n"), "--user-data", userData, "--join", "nomad", "--yes"}
	sh.Run(deploy...).Expect(0, "to have the disks overwritten")
	sh.Run(deploy...).Expect(0, "unchanged")

	list := sh.File("box.csv", "hostname,bmc ip\nnode03,198.18.0.3\n")
	sh.With("SLIPWAY_SECRET_BMC", rack.BMCPassword).Run("fleet", "enroll", "-f", list, "--power-type", "ipmi", "--power-user", "admin", "--power-pass-secret", "BMC",
		"--defaults", sh.File("join.yaml", "deploy: {user_data: '# sandbox-join: nomad'}\njoin: nomad\n"), "--yes").Expect(0)
	for _, name := range []string{"node01", "node02", "node03"} {
		assert.Equal(t, "ready", w.nomad.Node(name).Status)
		assert.Equal(t, 1, row(w.World, name).Deployments)
	}
}
