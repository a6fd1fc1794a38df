//go:build real

package testsuite_test

import (
	"fmt"
	"maps"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// sdkGivesUp is a little longer than Temporal's SDK repeats a call by itself.
const sdkGivesUp = 11 * time.Second

func TestRealProduction(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	// Every `up` runs the jobs again.
	s.job("schema", "credential")
	s.job("namespace", "sandbox-namespace")
	s.job("namespace")
	s.job("key")
	recipient := s.container("worker").Run("seal", "--recipient").Expect(0).Stdout
	s.job("key")
	assert.Equal(t, recipient, s.container("worker").Run("seal", "--recipient").Expect(0).Stdout)
	assert.Contains(t, s.container("namespace").exec("temporal", "operator", "namespace", "describe").Wait().Expect(0).Stdout, (90 * 24 * time.Hour).String())

	rehearseInTheSandboxProfile(t, s)
	enrollThroughOutages(t, s, strings.TrimSpace(recipient))
}

func rehearseInTheSandboxProfile(t *testing.T, s *stack) {
	box := s.container("sandbox").up()
	worker := s.container("sandbox-worker")
	serve := worker.up()
	result := worker.exec("with-sandbox", "slipway", "machine", "enroll", "-f", example(t, "enroll.yaml"), "--yes", "--json").Wait()
	harness.Expect(t, result.Expect(0).Report(), api.Done)
	assert.Empty(t, listed(t, s.container("worker").Shell), "the real workers' namespace has no rehearsal")
	serve.Signal(syscall.SIGTERM).Wait().Expect(0)
	box.Signal(syscall.SIGTERM).Wait().Expect(0)
}

func enrollThroughOutages(t *testing.T, s *stack, recipient string) {
	const machines, wrong = 40, 4
	w := harness.NewWith(t, sandbox.Options{Systems: []string{"maas"}, Phase: 300 * time.Millisecond, Machines: machines + 1})
	isWrong := func(i int) bool { return i%10 == 3 }
	var workers []*harness.Process
	var survivor container
	for range s.services["worker"].Deploy.Replicas {
		survivor = s.container("worker")
		env := maps.Clone(w.Env)
		maps.Copy(env, survivor.Env)
		survivor.Env, env["SLIPWAY_POLL_INTERVAL"] = env, "200ms"
		workers = append(workers, survivor.up())
	}

	// The fleet cannot end before the last outage has. One more machine has a run of its own, to be cancelled in an outage.
	setFaults(w, maas.Faults{CommissioningHangs: true}, machines, machines+1)
	operator := s.operator().With("SLIPWAY_AGE_RECIPIENT", recipient)
	extra := w.Rack.Server(machines + 1)
	single := operator.Start("machine", "enroll", "--yes", "-f", operator.File("extra.yaml", fmt.Sprintf(
		"{hostname: node41, pxe_mac_address: '%s', power_type: ipmi, power_parameters: {power_address: %s, power_user: %s, power_pass: %s}}",
		extra.PXEMAC(), extra.BMC.Address, rack.BMCUser, rack.BMCPassword)))
	single.Until("to finish commissioning")
	fleet := operator.Start("fleet", "enroll", "-f", operator.File("rack.csv", inventoryCSV(w, machines, isWrong)),
		"--canary", "0", "--parallel", "6", "--max-failures", "100%", "--report", "out.csv", "--yes", "--json")
	until := func(what string, holds func() bool) {
		harness.Eventually(t, what, func() bool { return fleet.Exited() || holds() })
		require.False(t, fleet.Exited(), fleet.Stderr.String())
	}
	advance := func() {
		before := len(w.MAAS.Machines())
		until("the fleet moves on", func() bool { return len(w.MAAS.Machines()) >= before+7 })
	}

	advance()
	until("both workers have work", func() bool {
		return strings.Contains(workers[0].Stderr.String(), "step ended") && strings.Contains(workers[1].Stderr.String(), "step ended")
	})
	workers[0].Signal(syscall.SIGKILL).Wait()
	advance()

	s.server.Signal(syscall.SIGKILL).Wait()
	single.Signal(syscall.SIGINT).Until("Cancelling")
	time.Sleep(sdkGivesUp)
	until("the command misses Temporal", func() bool { return strings.Contains(fleet.Stderr.String(), "Temporal does not answer") })
	s.startServer()
	advance()

	// The server answers the command from its cache, but not the health check.
	crashDatabase(s.database)
	until("the worker misses the database", func() bool { return !survivor.healthy() })
	s.startDatabase()
	advance()
	w.MAAS.SetFaults(machines, maas.Faults{})

	expectFleet(t, fleet.Wait().Expect(api.ExitRolledBack).Report(), api.Partial, counts{api.Done: machines - wrong, api.RolledBack: wrong}, 0)
	assert.Equal(t, machines-wrong, strings.Count(readBack(operator, "out.csv"), ",done,"))
	single.Wait().Expect(api.ExitRolledBack)
	assert.Len(t, w.MAAS.Machines(), machines-wrong)
	for i := 1; i <= machines; i++ {
		if isWrong(i) {
			assertNoTrace(w, i)
		} else {
			assertEnrolled(w, i)
		}
	}
	// A create may be sent again, which MAAS refuses. None may have made a second row.
	assert.Len(t, w.MAAS.Deleted(), wrong+1)
	assert.Empty(t, w.MAAS.Violations())
	assert.True(t, survivor.healthy())
	harness.Eventually(t, "the search attributes find a machine's run", func() bool {
		return strings.Contains(operator.Run("list", "--outcome", "rolled_back", "--resource", "node13", "--json").Expect(0).Stdout, "node13")
	})
}
