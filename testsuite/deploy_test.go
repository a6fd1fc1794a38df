package testsuite_test

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

const userData = "#cloud-config\npassword: planted-in-user-data\n"

func deployment(w *harness.World) *api.EnrollInput {
	in := enrollment(w, 1)
	in.Deploy = &api.Deploy{DistroSeries: "jammy", HWEKernel: "hwe-22.04", UserData: w.Seal(userData)}
	w.Secrets = append(w.Secrets, "planted-in-user-data", base64.StdEncoding.EncodeToString([]byte(userData)))
	return in
}

func assertDeployed(w *harness.World, deployments int) {
	w.T.Helper()
	m := row(w, "node01")
	assert.Equal(w.T, []string{"Deployed", "jammy", "hwe-22.04", userData, ""}, []string{string(m.Status), m.Series, m.Kernel, m.UserData, m.Description})
	assert.Equal(w.T, deployments, m.Deployments)
}

func TestEnrollWithLayoutAndDeploy(t *testing.T) {
	for name, enrolled := range map[string]bool{"a new machine": false, "an enrolled one": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			other := w.MAAS.Seed(maas.Seed{Server: 2, Status: maas.Ready})
			if enrolled {
				seedNode(w, maas.Ready)
			}
			in := deployment(w)
			in.Layout = exampleConfiguration(t, "configure.yaml").Layout
			report := w.Run(in)
			harness.Expect(t, report, api.Done)
			assert.Equal(t, "Deployed", harness.Output[api.EnrollOutput](t, report).Status)
			for _, step := range report.Steps {
				assert.Equal(t, step.Name == "deploy", step.Irreversible, step.Name)
			}
			assertDeployed(w, 1)
			assertExampleLayout(w)
			assert.Equal(t, other, row(w, other.Hostname), "allocating by system ID takes no other Ready machine")

			calls := len(w.Tap.Calls())
			harness.Expect(t, w.Run(in), api.Unchanged)
			in.Deploy = &api.Deploy{DistroSeries: "noble"}
			harness.Expect(t, w.Run(in), api.Refused, api.MachineInUse)
			assert.Empty(t, w.Writes(calls))
		})
	}
}

func TestEnrollKeepsAMachineWhoseLayoutDoesNotFit(t *testing.T) {
	w := newWorld(t)
	in := deployment(w)
	in.Layout = configuration(t, "disks: [{match: {min_size: 1TB}, tags: [big]}]").Layout
	run := w.Start(in)
	report := run.Wait()
	harness.Expect(t, report, api.Stuck, api.HardwareMismatch)
	assert.Contains(t, report.Error.Message, "serial S1-1")
	assert.Equal(t, maas.Ready, row(w, "node01").Status)
	run.Abandon()

	in.Layout.Disks[0].Match.MinSize = 100e9
	harness.Expect(t, w.Run(in), api.Done)
	assertDeployed(w, 1)
	assert.Equal(t, 1, row(w, "node01").Commissionings)
}

func TestDeployRefusesBeforeAnyWrite(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*harness.World, *api.EnrollInput)
		kind    api.ErrorType
	}{
		"an unknown image": {func(_ *harness.World, in *api.EnrollInput) { in.Deploy.DistroSeries = "jamy" }, api.NotFound},
		"an unknown subnet": {func(w *harness.World, in *api.EnrollInput) {
			in.Layout = configuration(w.T, "interfaces: [{match: {pxe: true}, links: [{subnet: 10.0.0.0/8, mode: auto}]}]").Layout
		}, api.NotFound},
		"someone else's allocation": {func(w *harness.World, _ *api.EnrollInput) { seedNode(w, maas.Allocated) }, api.MachineInUse},
		"nothing to install on": {func(w *harness.World, in *api.EnrollInput) {
			seedNode(w, maas.Ready)
			in.Layout = configuration(w.T, "storage_layout: blank").Layout
		}, api.LayoutDoesNotFit},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			in := deployment(w)
			c.prepare(w, in)
			harness.Expect(t, w.Run(in), api.Refused, c.kind)
			assert.Empty(t, w.Writes(0))
		})
	}
}

func TestDeployFailureIsStuckNotUndone(t *testing.T) {
	for _, then := range []string{"retry", "a new run"} {
		t.Run(then, func(t *testing.T) {
			w := newWorld(t)
			w.MAAS.SetFaults(1, maas.Faults{DeployFails: true})
			run := w.Start(deployment(w))
			report := run.Wait()
			harness.Expect(t, report, api.Stuck, api.DeployFailed)
			assert.Empty(t, harness.Output[api.EnrollOutput](t, report).Status, "it is no longer Ready")
			assert.Equal(t, maas.FailedDeployment, row(w, "node01").Status)
			run.Record("open-stuck")
			if w.MAAS.SetFaults(1, maas.Faults{}); then == "retry" {
				harness.Expect(t, run.Retry(), api.Done)
				run.Record("failed-deploy-retried")
			} else {
				run.Abandon()
				harness.Expect(t, w.Run(deployment(w)), api.Done)
			}
			assertDeployed(w, 2)
		})
	}
}

func TestDeployLeavesAMachineThatSomeoneAllocatesFirst(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Ready)
	meanwhile(w, "POST machines/ allocate", func() { assert.NoError(t, w.MAAS.Do("node01", "allocate")) })
	harness.Expect(t, w.Run(deployment(w)), api.Stuck, api.ChangedMeanwhile)
	require.Zero(t, row(w, "node01").Deployments)
	assert.False(t, w.Rack.Server(1).Disks[0].HasData)
}

func TestCLIEnrollAndDeployExample(t *testing.T) {
	w := newWorld(t)
	w.Shell().Run("machine", "enroll", "-f", example(t, "enroll-and-deploy.yaml"), "--yes").Expect(0, "(irreversible)", "resolved then")
	machine := row(w, rack.MAC(3, 0))
	assert.Equal(t, "#cloud-config\npackages: [htop]\n", machine.UserData)
	assert.Equal(t, "/data", machine.Disk("S3-1").Filesystem.MountPoint)
	assert.Equal(t, "/", machine.Disk("vgroot-lvroot").Filesystem.MountPoint)
}
