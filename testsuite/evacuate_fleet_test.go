package testsuite_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func evacuatingFleet(machines ...string) *api.FleetInput {
	in := &api.FleetInput{}
	for _, machine := range machines {
		in.Add(evacuationOf(machine))
	}
	return in
}

func TestEvacuateFleetIsJudgedAsAWhole(t *testing.T) {
	w := newClustersWorld(t)
	w.rename("cp-1", "renamed")
	w.assertRefused(evacuatingFleet("w-1", "Renamed.maas", strings.ToUpper(w.server("cp-2").PXEMAC()), row(w.World, "cp-3").SystemID),
		api.LastControlPlane, "w-1, cp-1, cp-2")
	w.assertRefused(evacuatingFleet("n-1", "n-2"), api.NowhereToGo, "--allow-unplaced")

	w.Kube.Put(volumeOn("w-2", "w-3"))
	w.assertRefused(evacuatingFleet("w-2", "w-3"), api.VolumeLoss, "pv-data")
	consenting := evacuatingFleet("w-2", "w-3")
	for i := range consenting.Decommission {
		consenting.Decommission[i].Evacuate.AllowLocalData = true
	}
	w.assertRefused(consenting, api.VolumeLoss, "pv-data")
	for i := range consenting.Decommission {
		consenting.Decommission[i].Evacuate.AllowVolumeLoss = true
	}
	consenting.DryRun = true
	assert.Contains(t, planOf(w.Run(consenting)), "lost for good with w-3: volume pv-data of claim default/data")
	w.Kube.Delete(volumeOn("w-2"))

	for _, name := range []string{"cp-1", "cp-2", "cp-3"} {
		node := w.node(name)
		node.Spec.Taints = []corev1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule}}
		w.Kube.Put(node)
	}
	w.assertRefused(evacuatingFleet("w-1", "w-2", "w-3"), api.NowhereToGo)

	w.Talos.FreezeEtcd("cp-3", true)
	w.assertRefused(evacuatingFleet("w-1", "cp-2"), api.QuorumAtRisk)
}

func TestEvacuateFleet(t *testing.T) {
	w := newClustersWorld(t)
	fleet := w.Start(evacuatingFleet("cp-2", "n-1", "w-3"))
	harness.Expect(t, fleet.Wait(), api.Done)
	recordFleet(w.World, fleet, "evacuating")
	memberNamed(w.World, fleet, api.DecommissionMachine, "cp-2").Record("in-a-fleet-evacuating-talos")
	memberNamed(w.World, fleet, api.DecommissionMachine, "n-1").Record("in-a-fleet-evacuating-nomad")
	for _, name := range []string{"cp-2", "n-1", "w-3"} {
		w.assertGone(name, "cp-2", "w-3")
	}
	w.assertInService("w-2")
	w.assertInService("n-2")
}

// The first machine's work moves to the second, and a volume that both hold is lost only with the second.
func TestWhatTheFleetItselfMovesIsNoChangeOfPlan(t *testing.T) {
	w := newClustersWorld(t)
	w.Kube.Put(volumeOn("w-2", "w-3"))
	in := evacuatingFleet("w-2", "w-3", "n-1", "n-2")
	for i := range in.Decommission {
		options := in.Decommission[i].Evacuate
		options.AllowVolumeLoss, options.AllowUnplaced, options.AllowOnlyController = true, true, true
	}
	expectFleet(t, w.Run(in), api.Done, counts{api.Done: 4}, 0)
}

func TestAVolumeThatTheFleetsPlanDidNotNameIsNotLost(t *testing.T) {
	w := newClustersWorld(t)
	in := evacuatingFleet("w-2", "w-3")
	for i := range in.Decommission {
		in.Decommission[i].Evacuate.AllowVolumeLoss = true
	}
	fleet := pausedAtItsStart(w.World, in)
	w.Kube.Put(volumeOn("w-3"))
	output := expectFleet(t, proceed(fleet), api.Partial, counts{api.Done: 1, api.Refused: 1}, 0)
	assert.Contains(t, output.Failures[0].Error.Message, "it would now lose volume pv-data")
	w.assertInService("w-3")
}
