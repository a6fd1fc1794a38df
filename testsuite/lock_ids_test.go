package testsuite_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/testsuite/harness"
	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
	"github.com/slipway-dev/slipway/workflows"
)

// A run of an earlier release holds its locks under these IDs. A release that changed one would not see that lock.
func TestLockIDsStayAsReleased(t *testing.T) {
	cases := map[string]struct {
		input string
		locks []string
	}{
		api.EnrollMachine: {
			`{"hostname": "NODE02", "pxe_mac_address": "52-54-00-00-00-02", "power_type": "ipmi", "power_parameters": {"power_address": "198.18.0.2"}}`,
			[]string{"lock/maas/<maas>/hostname/node02", "lock/maas/<maas>/mac/52:54:00:00:00:02"},
		},
		api.ConfigureMachine: {
			`{"machine": "node01", "recommission": true}`,
			[]string{"lock/maas/<maas>/hostname/node01", "lock/maas/<maas>/machine/<node01>"},
		},
		api.UpdateMachine: {
			`{"machine": "node01", "new_hostname": "WEB1"}`,
			[]string{"lock/maas/<maas>/hostname/node01", "lock/maas/<maas>/hostname/web1", "lock/maas/<maas>/machine/<node01>"},
		},
		api.DeployMachine: {
			`{"machine": "node01"}`,
			[]string{"lock/maas/<maas>/hostname/node01", "lock/maas/<maas>/machine/<node01>"},
		},
		api.DecommissionMachine: {
			`{"machine": "node01"}`,
			[]string{"lock/maas/<maas>/hostname/node01", "lock/maas/<maas>/machine/<node01>"},
		},
		api.DeleteVolumesWorkflow: {
			`{"job": "web"}`,
			[]string{"lock/nomad/<nomad>/job/default/web", "lock/nomad/<nomad>/volume/default/my-volume"},
		},
		api.DrainNodeWorkflow: {`{"node": "n-1"}`, []string{"lock/nomad/<nomad>/node/<n-1>"}},
		api.ScaleDownCluster: {
			`{"nodes": ["w-1"]}`,
			[]string{"lock/talos/<talos>/address/198.19.250.11", "lock/talos/<talos>/node/w-1"},
		},
		api.MaintainNode: {
			`{"node": "w-1", "reboot": true}`,
			[]string{"lock/kube/<kube>/node/w-1", "lock/talos/<talos>/address/198.19.250.11", "lock/talos/<talos>/node/w-1"},
		},
		api.ReturnNode: {`{"node": "n-2"}`, []string{"lock/nomad/<nomad>/node/<n-2>"}},
		api.ReplaceNode: {
			`{"node": "w-1", "with": "198.19.250.13", "config": {"secret": "WORKER"}}`,
			[]string{
				"lock/talos/<talos>/address/198.19.250.11", "lock/talos/<talos>/address/198.19.250.13", "lock/talos/<talos>/node/w-1", "lock/talos/<talos>/node/w-3",
			},
		},
		api.ScaleUpCluster: {
			`{"nodes": [{"address": "198.19.250.13", "config": {"secret": "WORKER"}}]}`,
			[]string{"lock/talos/<talos>/address/198.19.250.13", "lock/talos/<talos>/node/w-3"},
		},
		api.DestroyCluster: {
			`{"confirm": "sandbox"}`,
			[]string{
				"lock/talos/<talos>/address/198.19.250.1", "lock/talos/<talos>/address/198.19.250.11", "lock/talos/<talos>/address/198.19.250.12",
				"lock/talos/<talos>/address/198.19.250.2", "lock/talos/<talos>/address/198.19.250.3", "lock/talos/<talos>/etcd/membership",
			},
		},
		api.UpdateDeployment: {`{"contract_id": 100, "remove": ["vm1"]}`, []string{"lock/zos/<zos>/contract/100"}},
		// Each machine takes its own.
		api.RunFleet: {`{"decommission": [{"machine": "node01"}]}`, nil},
	}
	for _, name := range workflows.Names() {
		t.Run(name, func(t *testing.T) {
			require.Contains(t, cases, name)
			w := withClusters(newWorld(t, "talos", "nomad", "zos"))
			w.takeOut("w-3")
			w.Secret("WORKER", string(w.Talos.MachineConfig(talos.Worker, "w-3")))
			drawn := []string{seedNode(w.World, maas.Ready).SystemID, "<node01>", w.nomad.Node(nt.Node1).ID, "<n-1>", w.nomad.Node(nt.Node2).ID, "<n-2>"}
			for _, system := range []string{"maas", "nomad", "talos", "kube", "zos"} {
				drawn = append(drawn, w.Host().Connections.Open[api.PinKey(system, api.DefaultConnection)].Pin(), "<"+system+">")
			}

			if name == api.ReturnNode {
				harness.Expect(t, w.Run(&api.DrainNodeInput{Node: nt.Node2}), api.Done)
			}

			run := w.StartRaw(name, strings.TrimSuffix(cases[name].input, "}")+`, "require_approval": true}`)
			run.UntilWaitingFor("approval")
			var held []string
			for _, id := range run.HeldLocks() {
				if !strings.Contains(id, "/site:") { // a system's own name is drawn too; TestTwoAddressesOfOneSystemShareLocks covers these
					held = append(held, strings.NewReplacer(drawn...).Replace(id))
				}
			}
			slices.Sort(held)
			assert.Equal(t, cases[name].locks, held)
			run.Record("open-awaiting-approval")
			harness.Expect(t, run.Abandon(), api.Refused, api.NotApproved)
		})
	}
}

func TestTwoAddressesOfOneSystemShareLocks(t *testing.T) {
	w := newWorld(t, "nomad", "zos")
	seedNode(w, maas.Ready)
	other := w.Shell()
	for _, name := range []string{"MAAS_API_URL", "NOMAD_ADDR", "SUBSTRATE_URL"} {
		other = other.With(name, strings.Replace(w.Env[name], "127.0.0.1", "localhost", 1))
	}
	for _, args := range [][]string{
		{"machine", "decommission", "node01"}, {"volume", "delete", "--job", "web"}, {"node", "drain", "n-1"},
		{"deployment", "update", "100", "--remove", "vm1"},
	} {
		holder := w.Shell().With("SLIPWAY_STATE_DIR", other.Env["SLIPWAY_STATE_DIR"]).Start(append(args, "--yes", "--require-approval")...).Until("To go ahead")
		other.Run(append(args, "--yes")...).Expect(api.ExitBusy, "is held by run")
		holder.Signal(os.Interrupt).Wait()
	}
	assert.Empty(t, w.Writes(0))
}
