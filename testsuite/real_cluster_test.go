//go:build real

package testsuite_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/etcd"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/testsuite/realcluster"
)

const guardedDatabase = `
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: db}
spec:
  replicas: 1
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: db}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db}
spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}
`

// realTalosWorld is the sandbox's Talos machines in front of real etcd and Kubernetes.
type realTalosWorld struct {
	talosWorld
	etcd  *realcluster.Etcd
	shell *harness.Shell
}

func (w realTalosWorld) kubectl(args ...string) string {
	return w.shell.StartProgram("kubectl", args...).Wait().Expect(0).Stdout
}

func (w realTalosWorld) host(name string) etcd.Host { return w.Talos.Machine(name).Etcd }

// expect checks the real etcd's voters and the real API server's Nodes.
func (w realTalosWorld) expect(voters, nodes string) {
	w.T.Helper()
	members, err := w.etcd.Members(w.T.Context(), w.host("cp-3"))
	require.NoError(w.T, err)
	var names []string
	for _, m := range members {
		assert.False(w.T, m.Learner)
		names = append(names, m.Name)
	}
	require.ElementsMatch(w.T, strings.Fields(voters), names)
	require.Equal(w.T, nodes, w.kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}"))
	require.Empty(w.T, w.kubectl("get", "nodes", "-o", "jsonpath={.items[*].spec.unschedulable}"))
}

// The stages share one cluster, which takes a while to start. slipway has only the rights of examples/rbac.yaml.
func TestRealCluster(t *testing.T) {
	world := harness.New(t)
	members, kubernetes := realcluster.NewEtcd(t), realcluster.NewKubernetes()
	require.NoError(t, world.StartTalos(members, kubernetes))
	w := realTalosWorld{talosWorld: withTalos(world), etcd: members}
	kubernetes.Start(t, members.URL(w.host("cp-3")))
	// Real members need real time for an election.
	w.Env["KUBECONFIG"], w.Env["SLIPWAY_RETRY_INTERVAL"], w.Env["SLIPWAY_POLL_INTERVAL"] = kubernetes.Slipway, "1s", "200ms"
	// Only this API server exists, so no node's own address is to be tried.
	w.Env["SLIPWAY_KUBE_ADDRESS_MAP"] = "127.0.0.1=127.0.0.1"
	w.shell = w.Shell().With("KUBECONFIG", kubernetes.Admin)
	w.kubectl("create", "--validate=false", "-f", example(t, "rbac.yaml"), "-f", w.shell.File("db.yaml", guardedDatabase))
	w.kubectl("create", "clusterrolebinding", "slipway", "--clusterrole=slipway", "--user=slipway")

	for _, stage := range []struct {
		name string
		run  func(realTalosWorld)
	}{
		{"a disruption budget holds a drain", realBudgetHoldsADrain},
		{"Longhorn is installed", realLonghornIsInstalled},
		{"a member freezes", realMemberFreezes},
		{"a member is killed, removed and added again", realMemberIsKilled},
		{"a disruption budget holds a reboot", realBudgetHoldsAReboot},
		{"a roll under writes", realRollUnderWrites},
		{"three members become one under writes", realShrinkUnderWrites},
	} {
		began := time.Now()
		stage.run(w)
		t.Logf("%s: %s", stage.name, time.Since(began).Round(time.Second))
	}
}

func realBudgetHoldsADrain(w realTalosWorld) {
	harness.Eventually(w.T, "the budget counts the pod", func() bool {
		return w.kubectl("get", "pdb", "db", "-o", "jsonpath={.status.currentHealthy}") == "1"
	})
	report := w.Run(scaleDownBriefly("w-1"))
	harness.Expect(w.T, report, api.RolledBack, api.TimedOut)
	assert.Regexp(w.T, `pod default/db-\w+ is held by a budget \(The disruption budget db needs 1 healthy pods and has 1 currently\)`, report.Error.Message)
	w.expect("cp-1 cp-2 cp-3", "cp-1 cp-2 cp-3 w-1 w-2 w-3")
	assert.Zero(w.T, w.Talos.Machine("w-1").Resets)

	run := w.Start(scaleDownOf("w-1"))
	run.UntilWaitingFor("w-1 to drain")
	w.kubectl("scale", "replicaset", "db", "--replicas=2")
	harness.Expect(w.T, run.Wait(), api.Done)
	w.expect("cp-1 cp-2 cp-3", "cp-1 cp-2 cp-3 w-2 w-3")
	assert.Equal(w.T, "w-2 w-2", w.kubectl("get", "pods", "-o", "jsonpath={.items[*].spec.nodeName}"))
}

// longhornKind stands in for one of Longhorn's definitions, with no operator behind it.
const longhornKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.longhorn.io}
spec:
  group: longhorn.io
  scope: Namespaced
  names: {plural: %[1]ss, kind: %[2]s}
  versions: [{name: v1beta2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---`

// The stage before has shown that a real server's 404 for an unknown group is taken as its own.
func realLonghornIsInstalled(w realTalosWorld) {
	unknown := w.shell.StartProgram("kubectl", "get", "--raw", "/apis/longhorn.io", "-v=8").Wait().Expect(1).Stderr
	assert.Contains(w.T, unknown, "404 page not found")
	assert.Contains(w.T, unknown, "Audit-Id")

	kinds := w.shell.File("longhorn.yaml", fmt.Sprintf(longhornKind, "volume", "Volume")+fmt.Sprintf(longhornKind, "replica", "Replica"))
	w.kubectl("create", "--validate=false", "-f", kinds)
	w.kubectl("wait", "--for=condition=Established", "-f", kinds)
	w.kubectl("create", "--validate=false", "-f", w.shell.File("volume.yaml",
		"apiVersion: longhorn.io/v1beta2\nkind: Volume\nmetadata: {name: data}\nstatus: {state: attached, robustness: degraded}\n"))
	report := w.Run(scaleDownBriefly("w-2"))
	harness.Expect(w.T, report, api.RolledBack, api.TimedOut)
	assert.Contains(w.T, report.Error.Message, "Longhorn volume data is degraded")

	// The budget holds the drain, so the turn is taken and given back.
	w.kubectl("patch", "volumes.longhorn.io", "data", "--type=merge", "-p", `{"status": {"robustness": "healthy"}}`)
	w.kubectl("patch", "pdb", "db", "--type=merge", "-p", `{"spec": {"minAvailable": 2}}`)
	report = w.Run(scaleDownBriefly("w-2"))
	harness.Expect(w.T, report, api.RolledBack, api.TimedOut)
	assert.Contains(w.T, report.Error.Message, "is held by a budget")
	assert.NotContains(w.T, w.kubectl("get", "node", "w-2", "-o", "yaml"), "slipway.dev/")

	w.kubectl("patch", "clusterrole", "slipway", "--type=json", "-p", `[{"op": "replace", "path": "/rules/6/apiGroups", "value": ["other.example"]}]`)
	harness.Expect(w.T, w.Run(scaleDownOf("w-2")), api.Refused, api.PermissionDenied)
	w.kubectl("delete", "-f", kinds)
	w.expect("cp-1 cp-2 cp-3", "cp-1 cp-2 cp-3 w-2 w-3")
}

func realMemberFreezes(w realTalosWorld) {
	run := w.Start(&api.ScaleDownInput{Nodes: []string{"cp-1"}, Options: api.Options{RequireApproval: true}})
	plan := run.UntilWaitingFor("approval")
	// For the next seconds, etcd itself would let cp-1 go and lose its quorum.
	w.Talos.FreezeEtcd("cp-2", true)
	require.NoError(w.T, run.Update(api.UpdateApprove, api.Approval{PlanHash: plan.PlanHash}))
	report := run.Wait()
	w.Talos.FreezeEtcd("cp-2", false)
	harness.Expect(w.T, report, api.Refused)
	// If cp-2 was the leader, the probe may come during the election.
	assert.Contains(w.T, []api.ErrorType{api.QuorumAtRisk, api.QuorumLost}, report.Error.Type, report.Error.Message)
	harness.Eventually(w.T, "cp-2 serves again", func() bool { return w.etcd.Serves(w.host("cp-2")) })
	w.expect("cp-1 cp-2 cp-3", "cp-1 cp-2 cp-3 w-2 w-3")
}

func realMemberIsKilled(w realTalosWorld) {
	w.Talos.PowerOff("cp-2")
	harness.Eventually(w.T, "the others serve", func() bool { return w.etcd.Serves(w.host("cp-1")) && w.etcd.Serves(w.host("cp-3")) })
	harness.Expect(w.T, w.Run(scaleDownOf("cp-1")), api.Refused, api.QuorumAtRisk)
	harness.Expect(w.T, w.Run(scaleDownDead("cp-2")), api.Done)
	w.expect("cp-1 cp-3", "cp-1 cp-3 w-2 w-3")

	w.Talos.Wipe("cp-2")
	harness.Expect(w.T, w.Run(w.joining("cp-2", talos.ControlPlane, "cp-2")), api.Done)
	w.expect("cp-1 cp-2 cp-3", "cp-1 cp-2 cp-3 w-2 w-3")
}

func realShrinkUnderWrites(w realTalosWorld) {
	// The first to go leads, so that leadership has to move.
	first, err := w.etcd.Status(w.T.Context(), w.host("cp-1"))
	require.NoError(w.T, err)
	for _, name := range []string{"cp-2", "cp-3"} {
		_ = w.etcd.MoveLeader(w.T.Context(), w.host(name), first.ID) // only the leader can
	}

	var report api.Report
	early := w.underWrites("/written/", func() { report = w.Run(scaleDownOf("cp-1", "cp-2")) })
	harness.Expect(w.T, report, api.Done)
	w.expect("cp-3", "cp-3 w-2 w-3")
	harness.Expect(w.T, w.Run(scaleDownOf("cp-3")), api.Refused, api.LastControlPlane)

	saved := clusterOutput(w.T, report).Snapshots[0]
	assertSnapshotFile(w.T, saved)
	restored := w.etcd.Restore(saved.Path)
	assert.Subset(w.T, w.keys(restored, "/written/"), early)
	assert.Contains(w.T, w.keys(restored, "/registry/minions/"), "/registry/minions/cp-1")
}

func TestRealTalosctlAndKubectlWorkOnTheSandbox(t *testing.T) {
	w := newTalosWorld(t)
	shell := w.Shell()
	run := func(command string) string {
		words := strings.Fields(command)
		result := shell.StartProgram(words[0], words[1:]...).Wait().Expect(0)
		return result.Stdout + result.Stderr
	}
	assert.Contains(t, run("talosctl -n 198.19.250.11 version"), "v1.13.9")
	assert.Regexp(t, fmt.Sprintf(`%016x +cp-2 +https://198.19.250.2:2380`, w.member("cp-2").ID), run("talosctl -n 198.19.250.1 etcd members"))
	assert.Regexp(t, fmt.Sprintf(`198.19.250.3 +%016x .* %016x`, w.member("cp-3").ID, w.member("cp-1").ID), run("talosctl -n 198.19.250.2,198.19.250.3 etcd status"))
	assert.Regexp(t, `w-2 +worker +Talos \(v1.13.9\) +\["198.19.250.12"\]`, run("talosctl -n 198.19.250.1 get members"))

	run("kubectl cordon w-2")
	assert.Regexp(t, `w-2 +Ready,SchedulingDisabled`, run("kubectl get nodes"))
	assert.Regexp(t, `web-a +Running +w-1`, run("kubectl get pods"))

	// talosctl's defaults: leave etcd, erase the whole system disk, power off, and leave the Node behind.
	run("talosctl -e " + w.Talos.AddressMap()["198.19.250.1"] + " -n 198.19.250.3 reset --timeout 1m")
	harness.Eventually(t, "cp-3 is off", func() bool { return !w.Talos.Machine("cp-3").On })
	server, _ := w.Rack.ByName("cp-3")
	assert.False(t, server.Disks[0].HasData)
	assert.Equal(t, []string{"cp-1", "cp-2"}, w.members())
	assert.NotNil(t, w.node("cp-3"))
}
