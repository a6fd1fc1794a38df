// Package nomadtest gives tests one view of a Nomad cluster, simulated or real,
// so that a scenario is written once and holds the simulator to the real thing.
package nomadtest

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/sandbox/nomad"
)

// The two clients of every cluster.
const (
	Node1 = "n-1"
	Node2 = "n-2"
)

// Cluster is a server and two clients, with ACLs on and the CSI plugin
// nomad.Plugin running on both. All else is done through Nomad's API.
type Cluster interface {
	// Address is the URL of the API.
	Address() string
	// Token is a management token.
	Token() string
	// Storage is the array behind the plugin.
	Storage() *nomad.Storage
	// Silence cuts a client off from the server, or lets it back. It reports whether it could.
	Silence(node string, silent bool) bool
	// SetPower kills a client's agent, or starts it again with its data. It reports whether it could.
	SetPower(node string, on bool) bool
}

type simulated struct {
	*nomad.Sim
	address string
}

func (s simulated) Address() string { return s.address }

// InSandbox returns the default namespace of a sandbox's cluster, with what the sandbox seeds there.
func InSandbox(tb testing.TB, box *sandbox.Sandbox) *World {
	tb.Helper()
	return inDefault(tb, simulated{box.Nomad, box.Env["NOMAD_ADDR"]})
}

// Simulated starts a simulated cluster that lasts as long as the test.
func Simulated(tb testing.TB) Cluster {
	tb.Helper()
	sim := nomad.New(nomad.Options{Phase: 200 * time.Millisecond})
	sim.SeedPlugin()
	server := httptest.NewServer(sim.Handler())
	tb.Cleanup(func() {
		sim.Close()
		server.Close()
	})
	return simulated{sim, server.URL}
}
