package testsuite_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/worker/inventory"
)

func printed[T any](t testing.TB, result harness.Result) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &value), "stdout: %s\nstderr: %s", result.Stdout, result.Stderr)
	return value
}

func machineList(sh *harness.Shell, code int, flags ...string) inventory.Listing {
	sh.T.Helper()
	return printed[inventory.Listing](sh.T, sh.Run(append([]string{"machine", "list", "--json"}, flags...)...).Expect(code))
}

// inBrief gives a word for each machine with its nodes, and for each node without one.
func inBrief(l inventory.Listing) string {
	var words []string
	for _, m := range l.Machines {
		for _, n := range m.Nodes {
			m.Hostname += ":" + n.System
		}
		words = append(words, m.Hostname)
	}
	for _, n := range l.Unmatched {
		words = append(words, "!"+n.Name)
	}
	for _, n := range l.Unchecked {
		words = append(words, "?"+n.Name)
	}
	for _, u := range l.Unreachable {
		words = append(words, "-"+u.Name())
	}
	return strings.Join(words, " ")
}

// cutOff has a proxy answer for a system, until it is called with "".
func cutOff(w *harness.World, system string) {
	w.Tap.Decide(func(c wire.Call) wire.Fate {
		if c.System == system {
			return wire.NoBackend
		}
		return wire.Deliver
	})
}

// withoutTemporal points a shell at a server that is not Temporal.
func withoutTemporal(sh *harness.Shell) *harness.Shell {
	server := httptest.NewServer(http.NotFoundHandler())
	sh.T.Cleanup(server.Close)
	return sh.With("TEMPORAL_ADDRESS", server.Listener.Addr().String())
}

func TestMachineListJoinsAndFilters(t *testing.T) {
	w := newClustersWorld(t)
	sh := w.Shell()
	w.MAAS.SeedPool("spare")
	w.MAAS.Seed(maas.Seed{Server: 1, Status: maas.Ready, Hostname: "node01", Pool: "spare", Tags: []string{"gpu", "old"}})
	w.MAAS.Seed(maas.Seed{Server: 2, Status: maas.Deployed, Hostname: "node02", Tags: []string{"gpu"}})
	w.Kube.StartKubelet(kube.Kubelet{Name: "plain", SystemUUID: w.Rack.Server(2).UUID, OS: "Ubuntu"})
	w.Nomad.Register(nomad.Client{Name: "cloud-1", MAC: "02:00:00:00:00:99"})
	const talos = "cp-1:talos cp-2:talos cp-3:talos %sw-1:talos w-2:talos w-3:talos"
	calls := len(w.Tap.Calls())

	for flags, want := range map[string]string{
		"":                            fmt.Sprintf(talos, "n-1:nomad n-2:nomad node01 node02:kubernetes ") + " !cloud-1",
		"--system nomad":              "n-1:nomad n-2:nomad !cloud-1",
		"--system kubernetes":         fmt.Sprintf(talos, "node02:kubernetes "),
		"--tag gpu --tag old":         "node01",
		"--pool spare":                "node01",
		"--status ready,new":          "node01",
		"--zone elsewhere":            "",
		"--tag gpu --cluster sandbox": "node02:kubernetes",
		"--unmatched":                 "!cloud-1",
	} {
		assert.Equal(t, want, inBrief(machineList(sh, 0, strings.Fields(flags)...)), flags)
	}
	sh.Run("machine", "list", "--system", "nomand").Expect(api.ExitInvalid, `did you mean "nomad"`)
	sh.Run("machine", "list", "--status", "ready,deployd").Expect(api.ExitInvalid, `did you mean "deployed"`)
	assert.Empty(t, machineList(sh, 0, "--status", "Failed-deployment,releasing_failed").Machines)
	sh.Run("machine", "list", "--tag", "").Expect(api.ExitInvalid, "--tag")
	harness.NewShell(t).Run("machine", "list").Expect(api.ExitInvalid, "MAAS_API_URL")
	assert.Empty(t, w.Writes(calls))
	withoutTemporal(sh).Run("machine", "list").Expect(0)
	assert.Contains(t, withoutTemporal(sh).Run("machine", "show", "n-1").Expect(api.ExitRefused, "temporal could not be asked").Stdout, "my-volume")

	terminal, screen, err := pty.Open()
	require.NoError(t, err)
	defer func() { _ = terminal.Close() }()
	require.NoError(t, pty.Setsize(terminal, &pty.Winsize{Cols: 50, Rows: 24}))
	command := sh.With("TERM", "dumb").Command("machine", "list")
	command.Stdout = screen
	sh.Launch(command).Wait().Expect(0)
	require.NoError(t, screen.Close())
	shown, _ := io.ReadAll(terminal) // a terminal ends with an error
	assert.Contains(t, string(shown), "nomad ready")
	for line := range strings.Lines(string(shown)) {
		assert.LessOrEqual(t, len([]rune(strings.TrimSpace(line))), 50, line)
	}
}

func TestMachineListShowsTheRestAndSaysThatItIsIncomplete(t *testing.T) {
	w := newClustersWorld(t)
	sh := w.Shell()
	const talos = "cp-1:talos cp-2:talos cp-3:talos %s w-1:talos w-2:talos w-3:talos"
	for system, want := range map[string]string{
		"maas":  "?n-1 ?n-2 ?cp-1 ?cp-2 ?cp-3 ?w-1 ?w-2 ?w-3 -maas/default",
		"nomad": fmt.Sprintf(talos, "n-1 n-2") + " -nomad/default",
		"talos": fmt.Sprintf(talos, "n-1:nomad n-2:nomad") + " -talos/default",
		"kube":  fmt.Sprintf(talos, "n-1:nomad n-2:nomad") + " -kube/default",
	} {
		cutOff(w.World, system)
		assert.Equal(t, want, inBrief(machineList(sh, api.ExitRefused, "--report", "all.csv")), system)
		assert.NoFileExists(t, filepath.Join(sh.Dir, "all.csv"))
	}
	cutOff(w.World, "")
	onlyNomad := sh.With("MAAS_API_URL", "", "TALOSCONFIG", "", "KUBECONFIG", "")
	assert.Equal(t, "?n-1 ?n-2", inBrief(machineList(onlyNomad, 0)))
	assert.Equal(t, "?n-1 ?n-2 -kube/default", inBrief(machineList(onlyNomad.With("KUBECONFIG", "missing"), api.ExitRefused)))
	onlyNomad.Run("machine", "list", "--unmatched").Expect(api.ExitInvalid, "no connection has a MAAS")
	assert.Contains(t, onlyNomad.Run("machine", "show", "n-1").Expect(0).Stdout, "my-volume")
	sh.With("MAAS_API_KEY", w.MAAS.UserKey()).Run("machine", "list").Expect(api.ExitRefused, "not a MAAS administrator")
}

func TestInventoryCoversEveryConnectionOnce(t *testing.T) {
	w := newClustersWorld(t)
	sh := w.Shell().With("NOMAD_ADDR", "", "KUBECONFIG", "", "TALOSCONFIG", "", "SLIPWAY_SECRET_NOMAD", w.Nomad.Token(), "SLIPWAY_SECRET_MAAS", w.MAAS.AdminKey())
	sh = sh.With("SLIPWAY_CONFIG", sh.File("config.yaml", fmt.Sprintf(
		"connections:\n  lab:\n    nomad: {address: %q, token: {secret: NOMAD}}\n    maas: {url: %q, api_key: {secret: MAAS}}\n    kube: {kubeconfig: %q}\n",
		w.Env["NOMAD_ADDR"], w.Env["MAAS_API_URL"], w.Env["KUBECONFIG"])))
	listing := machineList(sh, 0, "--cluster", "lab", "--system", "nomad")
	assert.Equal(t, "n-1:nomad n-2:nomad", inBrief(listing))
	assert.Equal(t, "lab", listing.Machines[0].Nodes[0].Connection)

	w.cordon("w-1", true)
	w.nomad.SetEligible("n-2", false)
	found := audited(sh, "left_out_of_service n-2", "left_out_of_service w-1")
	assert.Equal(t, "NOMAD_ADDR="+w.Env["NOMAD_ADDR"]+" NOMAD_REGION='' nomad node eligibility -enable "+w.nomad.Node("n-2").ID, found[0].Fix)
	assert.Equal(t, "KUBECONFIG="+w.Env["KUBECONFIG"]+" kubectl uncordon w-1", found[1].Fix)
}

func TestMachineListIsAFleetsListThatChangesOnlyWhatWasEdited(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	w.MAAS.SeedPool("spare")
	w.MAAS.SeedPool("moved")
	w.Rack.Update(1, func(s *rack.Server) { s.Serial = "=1+1;@x\x1b[2J" })
	w.MAAS.Seed(maas.Seed{Server: 1, Status: maas.Ready, Hostname: "node01", Tags: []string{"gpu", "old"}})
	w.MAAS.Seed(maas.Seed{Server: 2, Status: maas.Ready, Hostname: "node02", Pool: "spare"})
	sh.Run("machine", "list", "--report", "all.csv").Expect(0)
	written, err := os.ReadFile(filepath.Join(sh.Dir, "all.csv"))
	require.NoError(t, err)
	assert.Contains(t, string(written), `,'=1+1;'@x\x1b[2J,`)
	edited := func(was, now string) string {
		require.Contains(t, string(written), was)
		return sh.File("edited.csv", strings.Replace(string(written), was, now, 1))
	}

	// What has changed in MAAS since the list was written stays.
	require.NoError(t, w.MAAS.Edit("node02", url.Values{"pool": {"moved"}}))
	calls := len(w.Tap.Calls())
	assert.NotContains(t, sh.Run("fleet", "update", "-f", "all.csv", "--yes").Expect(0, ": unchanged").Stderr, "warning")
	sh.Run("fleet", "decommission", "-f", "all.csv", "--dry-run").Expect(0)
	sh.Run("fleet", "deploy", "-f", "all.csv", "--dry-run").Expect(0)
	sh.Run("fleet", "configure", "-f", "all.csv", "--recommission", "--dry-run").Expect(0)
	sh.Run("fleet", "update", "-f", edited("gpu,old", "gpu"), "--yes").Expect(api.ExitInvalid, "tags no longer has old")
	sh.Run("fleet", "decommission", "-f", edited(",spare,", ",moved,"), "--yes").Expect(api.ExitInvalid, `column "pool" was edited`)
	assert.Empty(t, w.Writes(calls))

	sh.Run("fleet", "update", "-f", edited(`default,maas,"gpu,old"`, `spare,maas,"gpu,old,new"`), "--yes").Expect(0)
	assert.Equal(t, "spare", row(w, "node01").Pool)
	assert.ElementsMatch(t, []string{"gpu", "old", "new"}, row(w, "node01").Tags)
	assert.Equal(t, "moved", row(w, "node02").Pool)
	sh.Run("fleet", "decommission", "-f", "all.csv", "--where", "pool=spare", "--yes").Expect(0)
	assert.Equal(t, "node01", inBrief(machineList(sh, 0)))
}

func TestMachineShowFindsAMachineByAnyName(t *testing.T) {
	w := newClustersWorld(t)
	sh := w.Shell()
	server, _ := w.Rack.ByName("w-3")
	w.Kube.Put(kube.Pod("db-0", "db", "w-3", kube.Mounting("data")))
	sh.Run("machine", "update", "w-3", "--tag", "db", "--yes").Expect(0)
	for _, name := range []string{"w-3", row(w.World, "w-3").SystemID, server.PXEMAC(), strings.ToLower(server.Serial), server.Disks[1].Serial} {
		d := printed[inventory.Detail](t, sh.Run("machine", "show", name, "--json").Expect(0))
		assert.Equal(t, "w-3", d.Hostname, name)
		assert.Len(t, d.Hardware.Disks, 2)
		assert.Len(t, d.Workloads, 3)
		assert.Equal(t, []inventory.Placed{{System: "talos", Node: "w-3", Name: "default/data"}}, d.Volumes)
		require.Len(t, d.Runs, 1)
		assert.Equal(t, api.Done, d.Runs[0].Outcome)
	}
	cutOff(w.World, "maas")
	sh.Run("machine", "show", server.Serial).Expect(api.ExitRefused, "SystemUnavailable", "maas/default could not be asked")
	assert.Contains(t, sh.Run("machine", "show", "w-3").Expect(api.ExitRefused, "incomplete").Stdout, "default/db-0")
}
