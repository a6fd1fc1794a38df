package testsuite_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/sandbox/zos"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

const (
	zosCurrent, zosLegacy = 100, 200

	zosCallUpdate = "zos.deployment.update"
	zosCallChain  = "author_submitAndWatchExtrinsic"
	zosDescribe   = "set: [{name: mydisk1, description: test}]"
	zosAddDisk    = "add: [{name: scratch, type: zmount, size: 1GiB}]"
)

func zosSetUp(w *harness.World) *harness.World {
	// A lost reply on the relay is only silence, so it costs a whole request timeout.
	w.Env["SLIPWAY_REQUEST_TIMEOUT"] = "6s"
	w.Secrets = append(w.Secrets, w.ZOS.Mnemonic()[2:], zos.VMPassword)
	return w
}

func zosWorld(t *testing.T) *harness.World { return zosSetUp(newWorld(t, "zos")) }

// zosUpdate reads an input in YAML's one-line form, and seals its secrets.
func zosUpdate(w *harness.World, contract uint64, fields string) *api.UpdateDeploymentInput {
	parsed, err := input.Read("test.yaml", strings.NewReader(fmt.Sprintf("{contract_id: %d, %s}", contract, fields)))
	require.NoError(w.T, err)
	in := &api.UpdateDeploymentInput{}
	require.Empty(w.T, input.Decode(parsed, in))
	for _, field := range input.Secrets(in) {
		plain, _ := field.Secret.Plain()
		*field.Secret = w.Seal(plain)
	}
	return in
}

func zosVerdicts(t testing.TB, report api.Report) (verdicts []string) {
	for _, v := range harness.Output[api.UpdateDeploymentOutput](t, report).Workloads {
		verdicts = append(verdicts, fmt.Sprintf("%s %s %s", v.Name, v.Verdict, v.Evidence))
	}
	return verdicts
}

// zosState is a deployment's version and workloads, as "v1: disk@1 ok".
func zosState(w *harness.World, contract uint64) string {
	d, err := w.ZOS.NodeOf(contract).Get(contract)
	require.NoError(w.T, err)
	var workloads []string
	for _, workload := range d.Workloads {
		workloads = append(workloads, fmt.Sprintf("%s@%d %s", workload.Name, workload.Version, workload.Result.State))
	}
	slices.Sort(workloads)
	return fmt.Sprintf("v%d: %s", d.Version, strings.Join(workloads, ", "))
}

func zosWorkload(w *harness.World, contract uint64, name string) zos.Workload {
	d, err := w.ZOS.NodeOf(contract).Get(contract)
	require.NoError(w.T, err)
	i := slices.IndexFunc(d.Workloads, func(workload zos.Workload) bool { return workload.Name == name })
	require.GreaterOrEqual(w.T, i, 0, "no workload %s", name)
	return d.Workloads[i]
}

const zosUntouched = "v0: mydisk1@0 ok, vm1@0 ok"

func TestZOSNoOpsAndRemovals(t *testing.T) {
	for name, c := range map[string]struct {
		contract         uint64
		version, fields  string
		outcome          api.Outcome
		verdicts         []string
		state, warning   string
		nextNeedsTheFlag bool
	}{
		"a current node confirms a no-op": {contract: zosCurrent, fields: zosDescribe, outcome: api.Done,
			verdicts: []string{"mydisk1 no_op confirmed"}, state: "v1: mydisk1@1 ok, vm1@0 ok"},
		"a legacy node is not sent one": {contract: zosLegacy, fields: zosDescribe, outcome: api.Unchanged,
			verdicts: []string{"mydisk1 no_op predicted"}, state: zosUntouched, warning: "cannot store the description of mydisk1"},
		"nor is a node that does not tell": {contract: zosLegacy, version: "0.0.0-dev", fields: zosDescribe, outcome: api.Unchanged,
			verdicts: []string{"mydisk1 no_op predicted"}, state: zosUntouched, warning: "does not tell its version"},
		"the VM stays removed on a legacy node": {contract: zosLegacy, fields: zosDescribe + ", remove: [vm1]", outcome: api.Done,
			verdicts: []string{"mydisk1 no_op predicted", "vm1 removed confirmed"}, state: "v1: mydisk1@0 ok"},
		"and on a legacy node that does not tell": {contract: zosLegacy, version: "banana", fields: zosDescribe + ", remove: [vm1]", outcome: api.Done,
			verdicts: []string{"mydisk1 no_op predicted", "vm1 removed confirmed"}, state: "v1: mydisk1@0 ok"},
		"a later workload is a witness": {contract: zosLegacy, fields: zosDescribe + ", " + zosAddDisk, outcome: api.Done,
			verdicts: []string{"scratch applied confirmed", "mydisk1 no_op witnessed"}, state: "v1: mydisk1@0 ok, scratch@1 ok, vm1@0 ok"},
		"a disk grows once its VM goes": {contract: zosLegacy, fields: "set: [{name: mydisk1, size: 20GiB}], remove: [vm1]", outcome: api.Done,
			verdicts: []string{"mydisk1 applied confirmed", "vm1 removed confirmed"}, state: "v1: mydisk1@1 ok"},
		"what is already so is not sent": {contract: zosCurrent, fields: "set: [{name: vm1, data: {corex: false}}], remove: [vm9], missing_ok: true", outcome: api.Unchanged,
			verdicts: []string{"vm1 no_op predicted", "vm9 no_op predicted"}, state: zosUntouched},
		"the header alone gets a witness": {contract: zosCurrent, fields: "description: d, metadata: m", outcome: api.Done, state: "v1: mydisk1@1 ok, vm1@0 ok"},
		"but not on a legacy node": {contract: zosLegacy, fields: "description: d", outcome: api.Done,
			state: "v1: mydisk1@0 ok, vm1@0 ok", warning: "logs nothing", nextNeedsTheFlag: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := zosWorld(t)
			if c.version != "" {
				w.ZOS.NodeOf(c.contract).SetVersion(c.version)
			}
			report := w.Run(zosUpdate(w, c.contract, c.fields))
			harness.Expect(t, report, c.outcome)
			assert.Equal(t, c.verdicts, zosVerdicts(t, report))
			assert.Contains(t, strings.Join(report.Warnings, "\n"), c.warning)
			assert.Equal(t, c.outcome == api.Unchanged, len(w.Writes(0)) == 0)
			w.ZOS.NodeOf(c.contract).Release()
			assert.Equal(t, c.state, zosState(w, c.contract))

			next := w.Run(zosUpdate(w, c.contract, "dry_run: true, add: [{name: more, type: zmount, size: 1GiB}]"))
			assert.Equal(t, c.nextNeedsTheFlag, next.Outcome == api.Refused, harness.JSON(next))
		})
	}
}

func TestZOSEveryTypeCanBeAddedChangedAndRemoved(t *testing.T) {
	w := zosWorld(t)
	w.ZOS.Seed(w.ZOS.Current, 101, zos.NewWorkload("newer", "future", `{"colour":"red","count":2}`), zos.NewWorkload("d", "zmount", `{"size":1024,"novel":"kept"}`))
	const key, vm = "00112233445566778899AABBCCDDEEFF", "flist: f, compute_capacity: {cpu: 1, memory: 1GiB}"
	const backend = "[{address: a, namespace: n, password: backend-secret}]"
	report := w.Run(zosUpdate(w, 101, `add: [
		{name: vol, type: volume, size: 1GiB},
		{name: db, type: zdb, size: 1GB, data: {mode: user, password: zdb-secret}},
		{name: ip6, type: ip, data: {v6: true}},
		{name: net, type: network, data: {ip_range: 10.1.0.0/16, subnet: 10.1.2.0/24, wireguard_private_key: wg-secret, mycelium: {hex_key: `+key+`},
			peers: [{subnet: 10.1.3.0/24, wireguard_public_key: pub, allowed_ips: [10.1.3.0/24]}]}},
		{name: light, type: network-light, data: {subnet: 10.2.2.0/24, mycelium: {hex_key: `+key+`}}},
		{name: vm, type: zmachine, data: {`+vm+`, mounts: [{name: d, mountpoint: /d}], env: {B: env-secret, A: env-secret},
			network: {public_ip: ip6, planetary: true, interfaces: [{network: net, ip: 10.1.2.2}], mycelium: {network: net, hex_seed: A1B2C3D4E5F6}}}},
		{name: lvm, type: zmachine-light, data: {`+vm+`, network: {interfaces: [{network: light, ip: 10.2.2.2}]}}},
		{name: logs, type: zlogs, data: {zmachine: vm, output: "redis://:log-secret@host/c"}},
		{name: gw, type: gateway-name-proxy, data: {name: site, backends: ["http://10.1.2.2"], network: net}},
		{name: fq, type: gateway-fqdn-proxy, data: {fqdn: a.example, tls_passthrough: true, backends: ["10.1.2.2:443"]}},
		{name: fs, type: qsfs, data: {cache: 1GiB, config: {minimal_shards: 1, expected_shards: 2, encryption: {algorithm: AES, key: `+key+`},
			meta: {type: zdb, config: {prefix: p, backends: `+backend+`}}, groups: [{backends: `+backend+`}], compression: {algorithm: snappy}}}}]`))
	harness.Expect(t, report, api.Done)
	assert.Contains(t, report.Warnings[0], "type future")
	assert.Equal(t, 13, strings.Count(zosState(w, 101), " ok"))
	assert.Contains(t, string(zosWorkload(w, 101, "gw").Data), `"network":"net"`)

	report = w.Run(zosUpdate(w, 101, `allow_data_loss: true, remove: [logs, vm, lvm, gw, fq, ip6, light], set: [
		{name: d, size: 1MiB}, {name: db, data: {password: second-zdb-secret}}, {name: vol, description: x},
		{name: net, data: {peers: []}}, {name: fs, data: {config: {expected_shards: 3}}}]`))
	harness.Expect(t, report, api.Done)
	assert.Equal(t, "v2: d@2 ok, db@2 ok, fs@2 ok, net@2 ok, newer@0 ok, vol@2 ok", zosState(w, 101))
	assert.JSONEq(t, `{"size":1048576,"novel":"kept"}`, string(zosWorkload(w, 101, "d").Data))
	assert.Contains(t, string(zosWorkload(w, 101, "fs").Data), "backend-secret", "what an edit does not name stays")
}

func TestZOSALightNodeIsCurrent(t *testing.T) {
	w := zosWorld(t)
	const mycelium = `"mycelium":{"hex_key":"00112233445566778899aabbccddeeff"}`
	w.ZOS.Seed(w.ZOS.Light, 300, zos.Disk("mydisk1", 1), zos.NewWorkload("net", "network-light", `{"subnet":"10.2.2.0/24",`+mycelium+`}`))
	report := w.RunAndRecord("light-node", zosUpdate(w, 300, zosDescribe))
	harness.Expect(t, report, api.Done)
	assert.Equal(t, []string{"mydisk1 no_op confirmed"}, zosVerdicts(t, report))
	assert.Equal(t, "0.3.18", harness.Output[api.UpdateDeploymentOutput](t, report).NodeVersion)

	harness.Expect(t, w.Run(zosUpdate(w, 300, `add: [{name: vol, type: volume, size: 1GiB}, {name: vm, type: zmachine-light, data: {flist: f,
		compute_capacity: {cpu: 1, memory: 1GiB}, network: {interfaces: [{network: net, ip: 10.2.2.2}], mycelium: {network: net, hex_seed: A1B2C3D4E5F6}}}}]`)), api.Done)
	assert.Equal(t, "v2: mydisk1@1 ok, net@0 ok, vm@2 ok, vol@2 ok", zosState(w, 300))
}

func TestZOSANetworkThatOthersMayUseNeedsTheFlag(t *testing.T) {
	w := zosWorld(t)
	// The VM of the other deployment on this node uses it, and the node cannot say so.
	w.ZOS.Seed(w.ZOS.Legacy, 201, zos.NewWorkload("net1", "network", "{}"), zos.Disk("d", 1))
	report := w.Run(zosUpdate(w, 201, "remove: [net1]"))
	harness.Expect(t, report, api.Refused, api.UpdateUnsafe)
	assert.Contains(t, report.Error.Message, "--allow-data-loss")
	assert.Empty(t, w.Writes(0))
	harness.Expect(t, w.Run(zosUpdate(w, 201, "remove: [net1], allow_data_loss: true")), api.Done)
}

func TestZOSAPrivateFListIsASecret(t *testing.T) {
	w := zosWorld(t)
	const address = "https://hub.example/vm.flist?token=planted-flist-token"
	w.Secrets = append(w.Secrets, "planted-flist-token")
	add := func(field string) string {
		return fmt.Sprintf(`add: [{name: vm2, type: zmachine, data: {%s: %q, compute_capacity: {cpu: 1, memory: 1GiB},
			network: {interfaces: [{network: net1, ip: 10.1.2.3}]}}}]`, field, address)
	}
	sh := w.Shell()
	sh.Run("deployment", "update", "--yes", "-f", sh.File("in.yaml", "{contract_id: 100, "+add("flist")+"}")).Expect(api.ExitInvalid, "private_flist")
	harness.Expect(t, w.Run(zosUpdate(w, zosCurrent, add("private_flist"))), api.Done)
	assert.Contains(t, string(zosWorkload(w, zosCurrent, "vm2").Data), `"flist":"`+address+`"`)
	w.ScanForSecrets()
}

func TestZOSAnEmptyValueIsAnEdit(t *testing.T) {
	w := zosWorld(t)
	w.ZOS.Seed(w.ZOS.Current, 101, zos.NewWorkload("db", "zdb", `{"size":2048,"mode":"user","password":"zdb-secret"}`),
		zos.NewWorkload("net", "network", `{"ip_range":"10.1.0.0/16","subnet":"10.1.2.0/24","wireguard_private_key":"wg-secret","wireguard_listen_port":3000}`))
	report := w.Run(zosUpdate(w, 101, `set: [{name: db, data: {password: ""}}, {name: net, data: {wireguard_listen_port: 0}}]`))
	assert.Equal(t, []string{"db applied confirmed", "net applied confirmed"}, zosVerdicts(t, report))
	assert.Contains(t, string(zosWorkload(w, 101, "db").Data), `"password":""`)
	assert.Contains(t, string(zosWorkload(w, 101, "net").Data), `"wireguard_listen_port":0`)
}

func TestZOSRefusesBeforeTheContractIsTouched(t *testing.T) {
	const network = "{name: net1, type: network, data: {ip_range: 10.1.0.0/16, subnet: 10.1.2.0/24, wireguard_private_key: wg-secret}}"
	for fields, c := range map[string]struct {
		contract uint64
		kind     api.ErrorType
		words    string
	}{
		"set: [{name: vm1, description: x}]":                                  {zosCurrent, api.UpdateUnsafe, "remove vm1 and add it under a new name"},
		"set: [{name: mydisk1, size: 15GB}], remove: [vm1]":                   {zosCurrent, api.UpdateUnsafe, "cannot shrink, and it has 15GiB"},
		"set: [{name: mydisk1, size: 20GiB}]":                                 {zosCurrent, api.UpdateUnsafe, "while VM vm1 mounts it"},
		"remove: [mydisk1], allow_data_loss: true":                            {zosCurrent, api.UpdateUnsafe, "vm1 still uses it"},
		"remove: [mydisk1, vm1]":                                              {zosCurrent, api.UpdateUnsafe, "--allow-data-loss"},
		"remove: [vm2]":                                                       {zosCurrent, api.NotFound, `did you mean "vm1"?`},
		"add: [{name: vm1, type: zmount, size: 1GB}]":                         {zosCurrent, api.UpdateUnsafe, "has that name"},
		"add: [{name: a, type: ipv4}]":                                        {zosCurrent, api.UpdateUnsafe, "reserves 0 public"},
		"add: [{name: a, type: zdb, size: 1GB}]":                              {zosCurrent, api.UpdateUnsafe, "needs data.mode"},
		"add: [" + network + "]":                                              {zosCurrent, api.UpdateUnsafe, "deployment 101 on this node has a network"},
		"add: [{name: a, type: volume, size: 1GB}]":                           {zosLegacy, api.UpdateUnsafe, "has no type volume"},
		"set: [{name: db, data: {mode: seq}}]":                                {101, api.UpdateUnsafe, "mode cannot change"},
		"set: [{name: vol, size: 1KiB}]":                                      {101, api.UpdateUnsafe, "cannot shrink"},
		"remove: [net1]":                                                      {101, api.UpdateUnsafe, "vm1 of deployment 100 still uses it"},
		"set: [{name: fs, data: {config: {encryption: {key: bb22bb22}}}}]":    {101, api.UpdateUnsafe, "can no longer read its data"},
		"add: [" + strings.Replace(network, "10.1.0.0/16", "banana", 1) + "]": {zosLegacy, api.UpdateUnsafe, "is not an address range"},
		"description: x":                                                      {999, api.NotFound, "no contract 999"},
	} {
		t.Run(c.words, func(t *testing.T) {
			w := zosWorld(t)
			w.ZOS.Seed(w.ZOS.Current, 101, zos.NewWorkload("net1", "network", "{}"),
				zos.NewWorkload("db", "zdb", `{"size":2048,"mode":"user"}`), zos.NewWorkload("vol", "volume", `{"size":2048}`),
				zos.NewWorkload("fs", "qsfs", `{"cache":1024,"config":{"encryption":{"key":"aa11aa11"}}}`))
			report := w.Run(zosUpdate(w, c.contract, fields))
			harness.Expect(t, report, api.Refused, c.kind)
			assert.Contains(t, report.Error.Message, c.words)
			if c.kind == api.UpdateUnsafe {
				assert.Contains(t, zosVerdicts(t, report)[0], "refused predicted")
			}
			assert.Empty(t, w.Writes(0))
		})
	}
}

func TestZOSReportsAPartialResultAndRevertsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		failing, fields string
		verdicts        []string
		state           string
	}{
		"a removal fails at its old version": {"vm1", "remove: [vm1], " + zosAddDisk,
			[]string{"scratch applied confirmed", "vm1 failed confirmed"}, "v1: mydisk1@0 ok, scratch@1 ok, vm1@0 error"},
		"the node refuses a resize": {"mydisk1", "remove: [vm1], set: [{name: mydisk1, size: 20GiB}]",
			[]string{"mydisk1 refused confirmed", "vm1 removed confirmed"}, "v1: mydisk1@0 ok"},
	} {
		t.Run(name, func(t *testing.T) {
			w := zosWorld(t)
			w.ZOS.Current.FailNext(c.failing, "failed with PASSWORD="+zos.VMPassword)
			run := w.Start(zosUpdate(w, zosCurrent, c.fields))
			harness.Expect(t, run.Wait(), api.Stuck, api.WorkloadFailed)
			assert.Equal(t, c.verdicts, zosVerdicts(t, run.Abandon()))
			assert.Equal(t, c.state, zosState(w, zosCurrent))
		})
	}
}

func TestZOSAnAddThatALegacyNodeDropsIsWitnessedAsFailed(t *testing.T) {
	w := zosWorld(t)
	w.ZOS.Seed(w.ZOS.Legacy, 201, zos.NewWorkload("net1", "network", "{}"))
	report := w.Run(zosUpdate(w, zosLegacy, `add: [{name: ip6, type: ip, data: {v6: true}},
		{name: net1, type: network, data: {ip_range: 10.1.0.0/16, subnet: 10.1.2.0/24, wireguard_private_key: wg-secret}}]`))
	harness.Expect(t, report, api.Stuck, api.WorkloadFailed)
	assert.Equal(t, []string{"ip6 applied confirmed", "net1 failed witnessed"}, zosVerdicts(t, report))
}

func TestZOSWorkloadsThatWerePausedOrInError(t *testing.T) {
	w := zosWorld(t)
	w.ZOS.Current.FailNext("broken", "no space")
	w.ZOS.Seed(w.ZOS.Current, 101, zos.Disk("broken", 1), zos.Disk("fine", 1))
	report := w.Run(zosUpdate(w, 101, "set: [{name: broken, description: x}]"))
	assert.Equal(t, []string{"broken no_op confirmed"}, zosVerdicts(t, report))
	assert.Equal(t, []string{"broken was in error before this update: no space"}, report.Warnings)
	report = w.Run(zosUpdate(w, 101, "add: [{name: broken, type: zmount, size: 1GiB}]"))
	harness.Expect(t, report, api.Refused, api.UpdateUnsafe)
	assert.Contains(t, report.Error.Message, "it is there, but in error")

	w.ZOS.SetUnpaid(zosCurrent, true)
	harness.Expect(t, w.Run(zosUpdate(w, zosCurrent, zosAddDisk)), api.Refused, api.ContractInactive)
	w.ZOS.SetUnpaid(zosCurrent, false)
	// Old entries, and a poll that fails, count for nothing.
	meanwhile(w, zosCallUpdate, func() { w.Tap.Once("zos.deployment.changes", wire.Drop) })
	harness.Expect(t, w.Run(zosUpdate(w, zosCurrent, zosAddDisk)), api.Done)
}

func TestCLIDeployment(t *testing.T) {
	w := zosWorld(t)
	sh := w.Shell()
	w.ZOS.SetTwinRelay("relay.example")
	update := []string{"deployment", "update", "-f", example(t, "update-deployment.yaml"), "--yes"}
	sh.Run(update...).Expect(api.ExitRefused, "slipway deployment update-twin")
	sh.Run("deployment", "show", "100").Expect(api.ExitRefused)
	sh.Run("deployment", "update-twin").Expect(api.ExitInvalid)
	assert.Equal(t, "relay.example", w.ZOS.TwinRelay())
	sh.Run("deployment", "update-twin", "--yes").Expect(0)

	sh.Run(update...).Expect(0)
	assert.Equal(t, "v1: mydisk1@1 ok, vm2@1 ok", zosState(w, zosCurrent))
	assert.Contains(t, string(zosWorkload(w, zosCurrent, "vm2").Data), `"env":{"DEBUG":"no","EMPTY":"","SSH_KEY":"ssh-ed25519 AAAA..."}`)
	sh.Run(append(update, "--missing-ok")...).Expect(0, "unchanged")

	shown := sh.Run("deployment", "show", "200", "--json").Expect(0)
	assert.Empty(t, shown.Stderr, "the grid's libraries stay quiet")
	assert.True(t, json.Valid([]byte(shown.Stdout)))
	assert.Contains(t, shown.Stdout, `"PASSWORD": "[redacted]"`)
	sh.With("MNEMONIC", "planted words that are no mnemonic").Run("deployment", "show", "200").Expect(api.ExitInvalid, "malformed")
}
