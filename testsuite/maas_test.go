package testsuite_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

const wrongBMC = "198.18.99.1"

// newWorld starts a test that runs beside the others.
func newWorld(t *testing.T, systems ...string) *harness.World {
	t.Helper()
	t.Parallel()
	return harness.New(t, systems...)
}

// enrollment is the right input for a racked server, named node01 for server 1.
func enrollment(w *harness.World, index int) *api.EnrollInput {
	server := w.Rack.Server(index)
	return &api.EnrollInput{
		Hostname: fmt.Sprintf("node%02d", index), PXEMACAddress: api.MAC(server.PXEMAC()), PowerType: api.PowerIPMI,
		PowerParameters: api.PowerParameters{Address: server.BMC.Address, User: rack.BMCUser, Pass: w.Seal(rack.BMCPassword)},
	}
}

// row is the machine with a hostname or MAC, which must be in MAAS.
func row(w *harness.World, name string) maas.Machine {
	w.T.Helper()
	machine, ok := w.MAAS.Machine(name)
	require.True(w.T, ok, "MAAS has no machine %s", name)
	return machine
}

func hasRow(w *harness.World, index int) bool {
	_, ok := w.MAAS.Machine(rack.MAC(index, 0))
	return ok
}

// assertEnrolled checks that a server is Ready under its name, commissioned once, and unmarked.
func assertEnrolled(w *harness.World, index int) maas.Machine {
	w.T.Helper()
	machine := row(w, rack.MAC(index, 0))
	assert.Equal(w.T, fmt.Sprintf("node%02d", index), machine.Hostname)
	assert.Equal(w.T, maas.Ready, machine.Status)
	assert.Equal(w.T, 1, machine.Commissionings)
	assert.Empty(w.T, machine.Description)
	return machine
}

// assertNoTrace checks that a server has no row and is off, so that it will not enlist itself either.
func assertNoTrace(w *harness.World, index int) {
	w.T.Helper()
	assert.False(w.T, hasRow(w, index), "a row is left")
	assert.False(w.T, w.Rack.Server(index).On, "the server is left on")
}

// MAAS can test a Deployed machine, which then has the statuses of one that is being enrolled.
func TestADeploymentUnderTestIsStillInUse(t *testing.T) {
	for status, faults := range map[maas.Status]maas.Faults{maas.Testing: {TestingHangs: true}, maas.FailedTesting: {TestingFails: true}} {
		t.Run(string(status), func(t *testing.T) {
			w := newWorld(t)
			seedNode(w, maas.Deployed)
			w.MAAS.SetFaults(1, faults)
			require.NoError(t, w.MAAS.Do("node01", "test"))
			harness.Eventually(t, "it is tested", func() bool { return row(w, "node01").Status == status })

			harness.Expect(t, w.Run(&api.DecommissionInput{Machine: "node01", RecordOnly: true}), api.Refused, api.MachineInUse)
			harness.Expect(t, w.Run(&api.DecommissionInput{Machine: "node01", Erase: api.EraseNone}), api.Refused, api.MachineInUse)
			in := enrollment(w, 1)
			in.Hostname, in.Adopt = "another", true
			harness.Expect(t, w.Run(in), api.Refused, api.MachineConflict)
			assert.Empty(t, w.Writes(0))
		})
	}
}

func TestRecommissionSparesADeploymentThatIsMarkedBroken(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Deployed)
	require.NoError(t, w.MAAS.Do("node01", "mark_broken"))
	harness.Expect(t, w.Run(&api.ConfigureInput{Machine: "node01", Recommission: true}), api.Refused, api.MachineInUse)
	assert.Empty(t, w.Writes(0))
}
