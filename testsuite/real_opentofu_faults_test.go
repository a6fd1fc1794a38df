//go:build real

package testsuite_test

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// startUntil starts an apply or a destroy, and returns once it has got that far.
func (p project) startUntil(command string, holds func() bool, args ...string) *harness.Process {
	p.T.Helper()
	process := p.StartProgram("tofu", append([]string{command, "-auto-approve"}, args...)...)
	harness.Eventually(p.T, "the run is under way", func() bool { return process.Exited() || holds() })
	require.False(p.T, process.Exited(), "%s%s", &process.Stdout, &process.Stderr)
	return process
}

// kill is kill -9 of tofu alone. It waits until the provider has gone by itself.
func (p project) kill(tofu *harness.Process) {
	p.T.Helper()
	var providers []string
	threads, _ := filepath.Glob("/proc/" + strconv.Itoa(tofu.Cmd.Process.Pid) + "/task/*/children")
	for _, thread := range threads {
		children, _ := os.ReadFile(thread)
		providers = append(providers, strings.Fields(string(children))...)
	}
	require.NotEmpty(p.T, providers)
	tofu.Signal(syscall.SIGKILL).Wait()
	harness.Eventually(p.T, "no provider is left", func() bool {
		return !slices.ContainsFunc(providers, func(pid string) bool {
			_, err := os.Readlink("/proc/" + pid + "/exe") // a zombie has none
			return err == nil
		})
	})
}

func hasStatus(w *harness.World, status maas.Status) func() bool {
	return func() bool {
		m, _ := w.MAAS.Machine("node01")
		return m.Status == status
	}
}

func tofuSignals(t *testing.T, home tofuHome) {
	w := newWorld(t)
	p := newProject(w, home)
	p.write(machineBlock(1, unprotected))
	w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
	saidBy(t, p.startUntil("apply", hasStatus(w, maas.Commissioning)).Signal(syscall.SIGINT).Wait().Expect(1)).says("The run was undone (Cancelled)")
	assertNoTrace(w, 1)
	assert.Empty(t, p.managed())

	p.kill(p.startUntil("apply", hasStatus(w, maas.Commissioning)))
	begun := row(w, "node01")
	assert.Empty(t, p.managed())
	w.MAAS.SetFaults(1, maas.Faults{})
	p.apply(0).says("Run enroll-machine/node01 is still open")
	assert.Equal(t, begun.SystemID, assertEnrolled(w, 1).SystemID)
	assert.Equal(t, []string{"node01"}, p.managed())

	w.MAAS.SetFaults(1, maas.Faults{EraseHangs: true})
	p.kill(p.startUntil("destroy", func() bool { return hasStatus(w, maas.Releasing)() || hasStatus(w, maas.DiskErasing)() }))
	w.MAAS.SetFaults(1, maas.Faults{})
	p.tofu(0, "destroy", "-auto-approve").says("is still open")
	assertNoTrace(w, 1)
	require.Len(t, w.MAAS.Deleted(), 2)
	assert.Equal(t, []rack.Erasure{rack.QuickErase}, w.MAAS.Deleted()[1].Erases)
	assert.Empty(t, p.managed())
}

func tofuStuck(t *testing.T, home tofuHome) {
	w := newWorld(t)
	p := newProject(w, home)
	p.write(machineBlock(1, "deploy = {}", unprotected))
	w.MAAS.SetFaults(1, maas.Faults{DeployFails: true})
	p.apply(1).says("The run is stuck (DeployFailed)", "left: ", "slipway retry "+enrollID, "slipway abandon "+enrollID)
	assert.Empty(t, p.managed())
	p.untouched(1, "apply", "-auto-approve").says("The run is stuck (DeployFailed)")

	w.MAAS.SetFaults(1, maas.Faults{})
	p.Run("retry", enrollID).Expect(0)
	p.untouched(0, "apply", "-auto-approve").says("MAAS has node01 already")
	assert.Equal(t, []string{"node01"}, p.managed())
	assert.Equal(t, maas.Deployed, row(w, "node01").Status)
	assert.Equal(t, 1, row(w, "node01").Commissionings)

	// A reinstall that `slipway retry` has finished is not made again.
	p.write(machineBlock(1, "deploy = {}", unprotected, "reinstall = 1"))
	w.MAAS.SetFaults(1, maas.Faults{DeployFails: true})
	p.apply(1).says("The run is stuck (DeployFailed)")
	assert.Equal(t, []string{"node01"}, p.managed())
	w.MAAS.SetFaults(1, maas.Faults{})
	p.Run("retry", "deploy-machine/"+row(w, "node01").SystemID).Expect(0)
	p.untouched(0, "apply", "-auto-approve")
}

func tofuApproval(t *testing.T, home tofuHome) {
	w, other := newWorld(t), harness.New(t)
	seedNode(w, maas.Ready)
	p := newProject(w, home)
	p.write(machineBlock(1, unprotected, "decommission = { allow_deployed = true }"))
	p.untouched(0, "apply", "-auto-approve")

	elsewhere := project{p.With("MAAS_API_URL", other.Env["MAAS_API_URL"], "MAAS_API_KEY", other.Env["MAAS_API_KEY"]), other}
	elsewhere.untouched(1, "destroy", "-auto-approve").says("node01 was last seen in MAAS")

	p.tofu(0, "plan", "-destroy", "-out=destroy.tfplan")
	require.NoError(t, w.MAAS.Do("node01", "allocate"))
	p.untouched(1, "apply", "destroy.tfplan").says("PlanChanged")

	// The plan of that destroy fits again, but a replacement has not shown it.
	require.NoError(t, w.MAAS.Do("node01", "release"))
	harness.Eventually(t, "it is Ready", hasStatus(w, maas.Ready))
	p.untouched(1, "apply", "-auto-approve", "-replace=slipway_machine.node01").says("is never replaced")
	p.tofu(0, "taint", "slipway_machine.node01")
	p.untouched(1, "apply", "-auto-approve").says("a plan that tofu has not shown", "tofu untaint")
	p.tofu(0, "untaint", "slipway_machine.node01")
	assert.Equal(t, []string{"node01"}, p.managed())

	p.write(machineBlock(1, "deploy = {}"))
	p.tofu(0, "plan", "-out=deploy.tfplan")
	require.NoError(t, w.MAAS.Edit("node01", url.Values{"hostname": {"theirs"}}))
	p.untouched(1, "apply", "deploy.tfplan").says("inconsistent final plan")
	assert.Equal(t, maas.Ready, row(w, "theirs").Status)
}

func tofuOutside(t *testing.T, home tofuHome) {
	w := newWorld(t)
	p := newProject(w, home)
	p.Shell = p.With(harness.OutsideCluster(t)...).With("SLIPWAY_AGE_KEY_FILE", "age.key")
	p.Run("key", "rotate").Expect(0)
	p.With("SLIPWAY_CONFIG", p.File("strict.yaml", "policy: {require_approval: irreversible}")).Start("serve").Until("Ready")
	p.write(`provider "slipway" { connection = "default" }`, machineBlock(1), machineBlock(2, "deploy = {}"))
	held := p.apply(1).says("the worker's policy holds run enroll-machine/node02")
	assertEnrolled(w, 1)
	assertNoTrace(w, 2)

	hint := regexp.MustCompile("`slipway (approve [^`]+)`").FindStringSubmatch(held.text)
	require.NotNil(t, hint, held.text)
	assert.Equal(t, api.Done, p.Run(append(strings.Fields(hint[1]), "--json")...).Expect(0).Report().Outcome)
	p.untouched(0, "apply", "-auto-approve")
	assert.Equal(t, []string{"node01", "node02"}, p.managed())
	assert.Equal(t, maas.Deployed, row(w, "node02").Status)
}
