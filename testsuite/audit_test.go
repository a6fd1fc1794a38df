package testsuite_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/worker/audit"
)

// audited requires exactly these findings, each as "KIND RESOURCE".
func audited(sh *harness.Shell, want ...string) []audit.Finding {
	sh.T.Helper()
	result := sh.Run("audit", "--json")
	var got []string
	found := printed[audit.Report](sh.T, result).Findings
	for _, f := range found {
		got = append(got, string(f.Kind)+" "+f.Resource)
		assert.NotContains(sh.T, f.Fix, "--yes")
	}
	require.Equal(sh.T, want, got, result.Stdout)
	result.Expect(min(len(want), 1) * api.ExitDrift)
	return found
}

// paste runs a fix of slipway's in a shell, and approves its plan.
func paste(sh *harness.Shell, f audit.Finding) {
	sh.T.Helper()
	words, own := strings.CutPrefix(f.Fix, "slipway ")
	require.True(sh.T, own, f.Fix)
	sh.StartProgram("sh", "-c", `exec "$0" `+words+" --yes", sh.Command().Path).Wait().Expect(0)
}

// cordon does what kubectl does.
func (w talosWorld) cordon(name string, cordoned bool) {
	w.editNode(name, func(node *corev1.Node) { node.Spec.Unschedulable = cordoned })
}

func (w talosWorld) untilNotReady(name string) {
	harness.Eventually(w.T, name+" is not Ready", func() bool {
		return kube.Get[*corev1.Node](w.Kube, "", name).Status.Conditions[0].Status != corev1.ConditionTrue
	})
}

func TestAuditFindsNothingWhileRunsAreAtWork(t *testing.T) {
	t.Parallel()
	w := withClusters(harness.New(t, "talos", "nomad", "zos"))
	sh := w.Shell()
	w.Nomad.Register(nomad.Client{Name: "cloud-1", MAC: "02:00:00:00:00:99"})
	calls := len(w.Tap.Calls())
	audited(sh)
	assert.Empty(t, w.Writes(calls))

	w.Kube.Put(kube.Pod("db-0", "db", "w-3", kube.ControlledBy("ReplicaSet")), kube.Budget("db", 1))
	w.nomad.Behave("my-volume", nomad.Behaviour{HoldUnmount: true})
	hangEnrollment(w.World, sh)
	sh.Start("cluster", "scale-down", "w-3", "--yes").Until("db-0")
	sh.Start("node", "drain", "n-1", "--yes").Until("my-volume is held")
	harness.Eventually(t, "both nodes are out of service", func() bool {
		return kube.Get[*corev1.Node](w.Kube, "", "w-3").Spec.Unschedulable && !w.nomad.Eligible("n-1")
	})
	audited(sh)
	harness.NewShell(t).Run("audit").Expect(api.ExitInvalid, "no connection")
}

func TestAuditMendsRowsInMAAS(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	w.MAAS.Seed(maas.Seed{Server: 1, Hostname: "node01"})
	w.MAAS.Seed(maas.Seed{Server: 2, Status: maas.Deployed, Hostname: "node02"})
	w.MAAS.Seed(maas.Seed{Server: 3, Status: maas.Ready, Hostname: "node03", Power: map[string]string{"power_address": w.Rack.Server(2).BMC.Address, "power_user": "other"}})
	for _, f := range audited(sh, "shared_bmc node03", "half_added node01") {
		paste(sh, f)
	}
	audited(sh)
	assert.Equal(t, maas.Deployed, row(w, "node02").Status)
}

func TestAuditMendsGhostsButNamesNoneWithoutMAAS(t *testing.T) {
	w := newClustersWorld(t)
	sh := w.Shell()
	for _, name := range []string{"w-1", "w-2"} {
		w.Talos.PowerOff(name)
		w.untilNotReady(name)
	}
	client, _ := w.Rack.ByName("n-2")
	w.Rack.PowerOff(client.Index)
	harness.Eventually(t, "n-2 is down", func() bool { return w.nomad.Node("n-2").Status == "down" })
	audited(sh) // their machines are only off

	require.NoError(t, w.MAAS.Delete("w-2"))
	require.NoError(t, w.MAAS.Delete("n-2"))
	cutOff(w.World, "maas")
	assert.Equal(t, "slipway doctor", audited(sh, "unreachable maas/default")[0].Fix)
	sh.Run("doctor").Expect(api.ExitRefused)
	cutOff(w.World, "")

	w.Talos.Wipe("w-3")
	w.untilNotReady("w-3")
	for _, f := range audited(sh, "ghost_node n-2", "ghost_node w-2", "ghost_node w-3") {
		paste(sh, f)
	}
	audited(sh)
}

func TestAuditAndDoctorSeeADeadControlPlane(t *testing.T) {
	w := newTalosWorld(t)
	sh := w.Shell()
	w.Talos.PowerOff("cp-3")
	w.untilNotReady("cp-3")
	said := sh.Run("doctor").Expect(api.ExitRefused).Stdout
	assert.Contains(t, said, "etcd has 2 of its 3 voters, and needs 2; not healthy: cp-3")
	assert.Contains(t, said, "not Ready: cp-3")
	found := audited(sh, "quorum_at_risk etcd", "dead_member cp-3")
	assert.Equal(t, found[0].Fix, found[1].Fix)
	paste(sh, found[1])
	audited(sh)
	sh.Run("doctor").Expect(0)

	w.Talos.PowerOff("cp-2")
	assert.Contains(t, sh.Run("audit").Expect(api.ExitDrift).Stdout, "quorum_at_risk etcd")
}

func TestAuditMendsNodesLeftOutOfService(t *testing.T) {
	w := newClustersWorld(t)
	sh := w.Shell()
	w.cordon("w-1", true)
	w.nomad.SetEligible("n-2", false)
	found := audited(sh, "left_out_of_service n-2", "left_out_of_service w-1")
	assert.Equal(t, "nomad node eligibility -enable "+w.nomad.Node("n-2").ID, found[0].Fix)
	assert.Equal(t, "kubectl uncordon w-1", found[1].Fix)

	noTemporal := withoutTemporal(sh)
	assert.Contains(t, audited(noTemporal, "unreachable temporal", "left_out_of_service n-2", "left_out_of_service w-1")[1].Message, "a run may be at work")
	w.cordon("w-1", false)
	w.nomad.SetEligible("n-2", true)
	audited(sh)
}

func TestAuditMendsTheClaimOfADeadClient(t *testing.T) {
	t.Parallel()
	w := withClusters(harness.New(t, "nomad"))
	sh := w.Shell()
	w.nomad.Behave("my-volume", nomad.Behaviour{HoldDetach: true})
	w.nomad.Silence("n-1", "down")
	found := audited(sh, "stale_claim default/my-volume")
	w.nomad.Behave("my-volume", nomad.Behaviour{})
	paste(sh, found[0])
	audited(sh)
}

func TestAuditMendsRuns(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	hangEnrollment(w, sh).Signal(syscall.SIGKILL).Wait()
	found := audited(sh, "unattended_run "+enrollID)
	w.MAAS.SetFaults(1, maas.Faults{})
	paste(sh, found[0])
	audited(sh)

	w.MAAS.SetFaults(1, maas.Faults{DeployFails: true})
	sh.Run("machine", "deploy", "node01", "--yes").Expect(api.ExitStuck)
	found = audited(sh, "stuck_run deploy-machine/node01")
	w.MAAS.SetFaults(1, maas.Faults{})
	paste(sh, found[0])
	audited(sh)
}

func TestServeCountsFindings(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	sh.Run("serve", "--port", "0", "--ui-port", "0", "--audit-interval", "1m").Expect(api.ExitInvalid, "--metrics-address")
	w.MAAS.Seed(maas.Seed{Server: 1, Hostname: "node01"})
	_, address := startObserved(sh, "--audit-interval", "100ms")
	untilMetrics(t, address, `slipway_audit_findings{kind="half_added"} 1`, `slipway_audit_findings{kind="ghost_node"} 0`)
	cutOff(w, "maas")
	assert.Contains(t, untilMetrics(t, address, `slipway_audit_findings{kind="unreachable"} 1`), `{kind="half_added"} 1`, "a zero would end an alert")
	require.NoError(t, w.MAAS.Delete("node01"))
	cutOff(w, "")
	untilMetrics(t, address, `slipway_audit_findings{kind="half_added"} 0`, `slipway_audit_findings{kind="unreachable"} 0`)
}
