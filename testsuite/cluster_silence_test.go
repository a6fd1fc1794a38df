package testsuite_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/sdk/interceptor"

	activities "github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func (w talosWorld) powerOn(name string) {
	w.Talos.PowerOn(name)
	harness.Eventually(w.T, name+" is up", func() bool { return w.Talos.Machine(name).Running || w.Talos.Machine(name).Maintenance })
}

func TestSilenceIsNotTakenForAReset(t *testing.T) {
	w := newTalosWorld(t)
	w.before("TalosReset", func() { w.Talos.PowerOff("w-1") })
	run := w.Start(scaleDownOf("w-1"))
	for _, report := range []api.Report{run.Wait(), run.Retry()} {
		harness.Expect(t, report, api.Stuck, api.MachineUnreachable)
		assert.Equal(t, "reset", report.Error.Step)
		assert.Empty(t, clusterOutput(t, report).Nodes[0].Wipe)
	}
	w.powerOn("w-1")
	harness.Expect(t, run.Retry(), api.Done)
	w.assertRemoved("w-1")
}

func TestSilenceIsNotTakenForAJoin(t *testing.T) {
	stuck := func(t *testing.T) (talosWorld, *harness.Run) {
		w := newTalosWorld(t)
		w.takeOut("w-3")
		w.before("TalosApplyConfig", func() { w.Talos.PowerOff("w-3") })
		run := w.Start(w.joining("w-3", talos.Worker, "w-9"))
		harness.Expect(t, run.Wait(), api.Stuck, api.MachineUnreachable)
		harness.Expect(t, run.Retry(), api.Stuck, api.MachineUnreachable)
		w.powerOn("w-3")
		return w, run
	}
	t.Run("the config is sent once it is back", func(t *testing.T) {
		w, run := stuck(t)
		harness.Expect(t, run.Retry(), api.Done)
		w.assertJoined("w-3", "w-9")
	})
	t.Run("someone else's config is not taken for it", func(t *testing.T) {
		w, run := stuck(t)
		w.configureByHand("w-3", "stranger")
		harness.Expect(t, run.Retry(), api.Stuck)
		assert.Nil(t, w.node("w-9"))
	})
	t.Run("nor at the last moment", func(t *testing.T) {
		w := newTalosWorld(t)
		w.takeOut("w-3")
		w.before("TalosApplyConfig", func() { w.configureByHand("w-3", "stranger") })
		harness.Expect(t, w.Run(w.joining("w-3", talos.Worker, "w-9")), api.RolledBack, api.ChangedMeanwhile)
	})
}

func (w talosWorld) configureByHand(machine, hostname string) {
	w.Talos.Configure(machine, talos.Worker, hostname)
	harness.Eventually(w.T, hostname+" has joined", func() bool { return w.Talos.Machine(machine).Running })
}

// pause makes a change start too late, as if the run had lain for days since its guard.
type pause[In any] struct {
	interceptor.WorkerInterceptorBase
	// meanwhile says whether this is the call to pause before, and then changes the world.
	meanwhile func(In) bool
}

type pausedActivity[In any] struct {
	interceptor.ActivityInboundInterceptorBase
	meanwhile func(In) bool
}

func (p *pause[In]) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &pausedActivity[In]{interceptor.ActivityInboundInterceptorBase{Next: next}, p.meanwhile}
}

func (p *pausedActivity[In]) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	if request, ok := in.Args[0].(task.Request[In]); ok && !request.Scope.StartBy.IsZero() && p.meanwhile(request.Input) {
		request.Scope.StartBy = time.Now().Add(-time.Hour)
		in.Args[0] = request
	}
	return p.Next.ExecuteActivity(ctx, in)
}

func TestClusterStepsCheckAgainAfterAPause(t *testing.T) {
	t.Run("a reset", func(t *testing.T) {
		w := newTalosWorld(t)
		w.Interceptors = append(w.Interceptors, &pause[activities.ResetRequest]{meanwhile: func(activities.ResetRequest) bool {
			w.Talos.PowerOff("w-1")
			return true
		}})
		report := w.Run(scaleDownOf("w-1"))
		harness.Expect(t, report, api.RolledBack, api.MachineUnreachable)
		assert.Empty(t, clusterOutput(t, report).Nodes[0].Wipe)
		w.assertServing("w-1")
	})
	t.Run("the second of two joins", func(t *testing.T) {
		w := newTalosWorld(t)
		w.takeOut("w-2", "w-3")
		w.Interceptors = append(w.Interceptors, &pause[activities.ApplyRequest]{meanwhile: func(in activities.ApplyRequest) bool {
			if in.Address == w3Address {
				w.configureByHand("w-3", "stranger")
			}
			return in.Address == w3Address
		}})
		in := w.joining("w-2", talos.Worker, "w-8")
		in.Nodes, in.Parallel = append(in.Nodes, w.joining("w-3", talos.Worker, "w-9").Nodes...), 1
		report := w.Run(in)
		harness.Expect(t, report, api.Stuck, api.MachineUnreachable)
		assert.Contains(t, report.Error.Message, "has left maintenance mode")
		assert.Equal(t, api.ClusterNodePending, clusterOutput(t, report).Nodes[1].State)
	})
}

func TestClusterStepsWaitOutAnOutageOfTalos(t *testing.T) {
	for activity, prepare := range map[string]func(talosWorld) api.Input{
		"TalosSnapshot":       func(talosWorld) api.Input { return &api.DestroyInput{Confirm: "sandbox"} },
		"TalosMoveLeadership": func(talosWorld) api.Input { return scaleDownOf("cp-3") },
		"TalosReset":          func(talosWorld) api.Input { return scaleDownOf("w-1") },
		"TalosVerify":         func(w talosWorld) api.Input { w.Talos.PowerOff("w-1"); return scaleDownDead("w-1") },
		"TalosApplyConfig":    func(w talosWorld) api.Input { w.takeOut("w-3"); return w.joining("w-3", talos.Worker, "w-3") },
	} {
		t.Run(activity, func(t *testing.T) {
			w := newTalosWorld(t)
			w.before(activity, func() {
				w.Tap.Decide(func(call wire.Call) wire.Fate {
					if call.System == "talos" {
						return wire.Drop
					}
					return wire.Deliver
				})
			})
			run := w.Start(prepare(w))
			run.UntilWaitingFor("Talos to answer again")
			w.Tap.Decide(nil)
			report := run.Wait()
			harness.Expect(t, report, api.Done)
			assert.NotContains(t, warningsOfCluster(report), "snapshot")
		})
	}
}

func TestDestroySparesANodeThatJoinedAfterItsLocks(t *testing.T) {
	w := newTalosWorld(t)
	w.takeOut("w-3")
	var surveys atomic.Int32
	around(w.World, "TalosSurvey", func(run func()) {
		if surveys.Add(1) == 2 {
			w.configureByHand("w-3", "w-3")
		}
		run()
	})
	w.assertRefused(&api.DestroyInput{Confirm: "sandbox"}, api.ChangedMeanwhile, w3Address)
}

func TestScaleDownDialsEachAddressOfANode(t *testing.T) {
	w := newTalosWorld(t)
	w.route("198.19.251.3")
	w.route("198.19.251.100")
	w.Talos.SetTraits("cp-3", talos.Traits{SecondAddress: "198.19.251.3", VIP: "198.19.251.100"})
	w.Talos.SetFaults("cp-3", talos.Faults{Firewalled: true})
	report := w.Run(scaleDownOf("cp-3"))
	harness.Expect(t, report, api.Done)
	w.assertRemoved("cp-3")
	assert.Equal(t, "198.19.251.3", clusterOutput(t, report).Nodes[0].Address, "its own, and not the one that moves on")
}

func TestASharedUUIDProvesNoWipe(t *testing.T) {
	for name, c := range map[string]struct {
		uuid     string
		machines []string
	}{
		"a known placeholder":     {"03000200-0400-0500-0006-000700080009", []string{"w-1", "w-2"}},
		"one that two Nodes have": {"5a4db0c5-0000-4000-8000-0000000000ff", []string{"w-1", "w-2", "w-3"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTalosWorld(t)
			for _, machine := range c.machines {
				w.Rack.Update(w.server(machine).Index, func(s *rack.Server) { s.UUID = c.uuid })
				node := w.node(machine)
				node.Status.NodeInfo.SystemUUID = c.uuid
				w.Kube.Put(node)
			}
			// w-1 is off with its data, and another board answers at its address.
			w.takeOut("w-2")
			w.Talos.PowerOff("w-1")
			w.Talos.SwapAddresses("w-1", "w-2")
			report := w.Run(scaleDownOf("w-1"))
			assert.Equal(t, api.WipeUnconfirmed, clusterOutput(t, report).Nodes[0].Wipe)
		})
	}
}

func TestEvacuationTakesNoPlaceholderUUIDForProof(t *testing.T) {
	w := newTalosWorld(t)
	const placeholder = "03000200-0400-0500-0006-000700080009"
	w.Rack.Update(1, func(s *rack.Server) { s.UUID = placeholder })
	w.MAAS.Seed(maas.Seed{Server: 1, Status: maas.Ready, Hostname: "spare"})
	node := w.node("w-1")
	node.Status.NodeInfo.SystemUUID = placeholder
	w.Kube.Put(node)
	// A dead node has no MACs to speak against it.
	w.Talos.PowerOff("w-1")
	harness.Expect(t, w.Run(evacuationOf("spare", allowingDead)), api.Done)
	assert.NotNil(t, w.node("w-1"))
}
