package testsuite_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/zos"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func TestLeaksAreFoundWhereverTheyAre(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	startObserved(sh)
	sh.Run(enrollCommand(t, "--yes", "--detach", "--tag", "taken-for-a-secret")...).Expect(0)
	sh.Run("resume", enrollID).Expect(0)
	harness.Eventually(t, "the run is listed", func() bool { return len(listed(t, sh)) == 1 })
	require.Empty(t, w.Leaks())

	// Neither is a secret, so both are out in the open.
	planted := w.Secrets
	defer func() { w.Secrets = planted }()
	w.Secrets = []string{"taken-for-a-secret", "create-machine"}
	leaks := strings.Join(w.Leaks(), "\n")
	for _, place := range []string{"the command line [machine enroll", "the output of [serve", "the output of [resume", "the metrics of [serve", "the history of " + enrollID, "temporal.db"} {
		assert.Contains(t, leaks, place)
	}
}

func TestLeaksNoneThroughAURL(t *testing.T) {
	w := newWorld(t)
	const secret = "planted-in-a-url"
	sh := w.Shell()
	// Not the world's scan, which would find the secret in the command lines that this test types.
	refused := func(sh *harness.Shell, words string, args ...string) {
		t.Helper()
		result := sh.Run(args...)
		assert.Equal(t, api.ExitInvalid, result.Code, args)
		assert.Contains(t, result.Stdout+result.Stderr, words, args)
		assert.NotContains(t, result.Stdout+result.Stderr, secret, args)
	}
	for _, address := range []string{"https://admin:pa#" + secret + "@bmc", "admin:" + secret + "@bmc", "https://admin:12/" + secret + "@bmc", "https://bmc?token=" + secret} {
		refused(sh, "stored in clear", enrollCommand(t, "--dry-run", "--json", "--power-address", address)...)
		row := fmt.Sprintf("webhook,%[1]s,%[1]s,%[1]s\n", address)
		refused(sh, "stored in clear", "fleet", "enroll", "--dry-run", "-f", sh.File("rack.csv",
			"hostname,pxe_mac_address,power_type,power_on_uri,power_off_uri,power_query_uri\na,52:54:00:00:00:01,"+row+"b,52:54:00:00:00:02,"+row))
	}
	for _, address := range []string{"https://admin:pa#" + secret + "@hook", "admin:" + secret + "@hook", "https://127.0.0.1:12#" + secret + "@hook"} {
		refused(sh.With("SLIPWAY_WEBHOOK_URL", address), "webhook is malformed", "doctor")
		refused(sh.With("SLIPWAY_CONFIG", sh.File("config.yaml", "webhook: {url: '"+address+"'}")), "webhook is malformed", "list")
	}
	refused(sh.With("MNEMONIC", "0x00", "SUBSTRATE_URL", "ws://127.0.0.1:1/ws?key="+secret, "RELAY_URL", "ws://127.0.0.1:1"), "wss://host/path", "doctor")
}

func TestLeaksNoCredentialFollowsARedirect(t *testing.T) {
	w := newWorld(t, "zos")
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		assert.Fail(t, "a redirect was followed", "%s %s", request.URL, request.Header)
	}))
	t.Cleanup(elsewhere.Close)
	for _, status := range []int{http.StatusFound, http.StatusTemporaryRedirect} {
		var asked sync.Map
		front := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
			asked.Store(strings.Split(request.URL.Path, "/")[1], true)
			http.Redirect(reply, request, elsewhere.URL+request.URL.Path, status)
		}))
		t.Cleanup(front.Close)
		socket := "ws" + strings.TrimPrefix(front.URL, "http")
		sh := w.Shell()
		sh.With("SUBSTRATE_URL", socket+"/chain", "MAAS_API_URL", front.URL, "MAAS_API_KEY", "planted-a:planted-b:planted-c",
			"NOMAD_ADDR", front.URL, "NOMAD_TOKEN", "planted-token", "KUBECONFIG", kubeconfigFor(sh, front.URL, "planted-token"),
			"SLIPWAY_REQUEST_TIMEOUT", "1s").Run("doctor")
		sh.With("RELAY_URL", socket+"/relay", "SLIPWAY_REQUEST_TIMEOUT", "1s").Run("doctor")
		for _, system := range []string{"MAAS", "v1", "api", "chain", "relay"} {
			_, found := asked.Load(system)
			assert.True(t, found, "nothing asked for /%s", system)
		}
	}
}

func kubeconfigFor(sh *harness.Shell, server, token string) string {
	return sh.File("kubeconfig", fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}], users: [{name: u, user: {token: %q}}]}`, server, token))
}

func TestLeaksASecretThatIsAWord(t *testing.T) {
	t.Run("stays in slipway's own sentences", func(t *testing.T) {
		w := zosWorld(t)
		w.ZOS.Seed(w.ZOS.Current, 101, zos.NewWorkload("vm", "zmachine", `{"env":{"DEBUG":"no","ROLE":"workload","PIN":"xq7"}}`))
		assert.Contains(t, w.Run(zosUpdate(w, 101, "remove: [gone]")).Error.Message, "has no workload")

		w.ZOS.Current.FailNext("scratch", "no space left, with PIN xq7 and ROLE=workload")
		verdict := harness.Output[api.UpdateDeploymentOutput](t, w.Run(zosUpdate(w, 101, zosAddDisk))).Workloads[0]
		assert.Equal(t, "no space left, with PIN [redacted] and ROLE=[redacted]", verdict.Detail)
	})
	t.Run("is cut out of an echo", func(t *testing.T) {
		echo := httptest.NewTLSServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
			reply.Header().Set("Content-Type", "application/json")
			reply.WriteHeader(http.StatusBadRequest)
			_, _ = fmt.Fprintf(reply, `{"kind":"Status","apiVersion":"v1","status":"Failure","code":400,"message":"bad header %s%s!"}`,
				request.Header.Get("X-Nomad-Token"), request.Header.Get("Authorization"))
		}))
		t.Cleanup(echo.Close)
		sh := harness.NewShell(t)
		said := sh.With("NOMAD_ADDR", echo.URL, "NOMAD_SKIP_VERIFY", "1", "NOMAD_TOKEN", "read", "KUBECONFIG", kubeconfigFor(sh, echo.URL, "to")).Run("doctor").Stdout
		assert.Regexp(t, `cannot read .*bad header \[redacted\]!`, said)
		assert.Regexp(t, `refused to .*bad header Bearer \[redacted\]!`, said)
	})
}

func TestLeaksNoneThroughWhatABackendEchoes(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusForbidden, http.StatusInternalServerError} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			w := newWorld(t)
			echo := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
				body, _ := io.ReadAll(request.Body)
				http.Error(reply, fmt.Sprintf("echo: %s %s %s", request.Header.Get("X-Nomad-Token"), request.Header.Get("Authorization"), body), status)
			}))
			t.Cleanup(echo.Close)
			const token = "planted-nomad-token"
			w.Secrets = append(w.Secrets, token)
			sh := w.Shell().With("MAAS_API_URL", echo.URL, "NOMAD_ADDR", echo.URL, "NOMAD_TOKEN", token)
			startObserved(sh, "--log-level", "debug")
			sh.Run(enrollCommand(t, "--yes", "--detach")...)
			sh.Run("resume", enrollID).Expect(api.ExitRefused, "echo:", "[redacted]")
			sh.Run("node", "drain", "client-1", "--yes", "--json").Expect(api.ExitRefused)
			assert.Contains(t, sh.Run("doctor").Stdout, "[redacted]")
			w.ScanForSecrets()
		})
	}
	t.Run("a BMC's password", func(t *testing.T) {
		w := newWorld(t)
		w.MAAS.Configure(func(s *maas.Settings) { s.EchoPowerPassword = true })
		sh := w.Shell()
		startObserved(sh, "--log-level", "debug")
		sh.Run(enrollCommand(t, "--yes", "--detach", "--power-address", wrongBMC)...)
		sh.Run("resume", enrollID, "--json").Expect(api.ExitRolledBack, "[redacted]")
		w.ScanForSecrets()
	})
}
