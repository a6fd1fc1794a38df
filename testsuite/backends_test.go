package testsuite_test

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/pki"
	"github.com/slipway-dev/slipway/starter/view"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// proxyTo passes requests on to a simulator, websockets included.
func proxyTo(t testing.TB, address string) http.Handler {
	target, err := url.Parse(address)
	require.NoError(t, err)
	return httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: target.Host})
}

// behindTLS returns a simulator's address as it is behind a proxy with a certificate from the CA.
func behindTLS(t testing.TB, ca pki.Pair, address string) string {
	server := httptest.NewUnstartedServer(proxyTo(t, address))
	server.TLS, server.Config.ErrorLog = ca.Server().TLS(), log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	secure, _ := url.Parse(address) // proxyTo has parsed it
	secure.Scheme, secure.Host = secure.Scheme+"s", server.Listener.Addr().String()
	return secure.String()
}

// diagnose returns what `slipway doctor` finds wrong, by system.
func diagnose(t testing.TB, sh *harness.Shell) map[string]string {
	var found view.Checks
	require.NoError(t, json.Unmarshal([]byte(sh.Run("doctor", "--json").Stdout), &found))
	wrong := map[string]string{}
	for _, check := range found.Checks {
		if !check.OK {
			wrong[filepath.Dir(check.Name)] = check.Error.Message + "\n" + check.Error.Hint
		}
	}
	return wrong
}

func TestBackendsVerifyTLS(t *testing.T) {
	t.Parallel()
	w := harness.New(t, "nomad", "talos", "zos")
	ca, stranger := pki.NewCA("site"), pki.NewCA("stranger")
	sh := w.Shell().With("SLIPWAY_REQUEST_TIMEOUT", "4s")
	for _, variable := range []string{"NOMAD_ADDR", "SUBSTRATE_URL", "RELAY_URL"} {
		sh.Env[variable] = behindTLS(t, ca, w.Env[variable])
	}
	caFile := sh.File("ca.pem", string(ca.CertificatePEM()))
	assert.Empty(t, diagnose(t, sh.With("NOMAD_CACERT", caFile, "SSL_CERT_FILE", caFile)))

	for variable, key := range map[string]string{"TALOSCONFIG": "ca", "KUBECONFIG": "certificate-authority-data"} {
		config, err := os.ReadFile(w.Env[variable])
		require.NoError(t, err)
		trust := regexp.MustCompile(`(\b` + key + `"?: *"?)[A-Za-z0-9+/=]+`)
		require.Regexp(t, trust, string(config))
		sh.Env[variable] = sh.File(variable, trust.ReplaceAllString(string(config), "${1}"+base64.StdEncoding.EncodeToString(stranger.CertificatePEM())))
	}
	wrong := diagnose(t, sh)
	for _, system := range []string{"nomad", "talos", "kube"} {
		assert.Contains(t, wrong[system], "unknown authority", system)
	}
	assert.Contains(t, wrong["nomad"], "NOMAD_CACERT")
	assert.Contains(t, wrong["zos"], "does not answer")
	assert.Contains(t, diagnose(t, sh.With("NOMAD_CACERT", caFile, "NOMAD_TLS_SERVER_NAME", "other.example", "MNEMONIC", ""))["nomad"], "other.example")
}

func TestBackendsNomadOverASocket(t *testing.T) {
	t.Parallel()
	w := harness.New(t, "nomad")
	// t.TempDir can be longer than a socket's path may be.
	dir, err := os.MkdirTemp("", "slipway-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	server := httptest.NewUnstartedServer(proxyTo(t, w.Env["NOMAD_ADDR"]))
	require.NoError(t, server.Listener.Close())
	server.Listener, err = net.Listen("unix", filepath.Join(dir, "api.sock"))
	require.NoError(t, err)
	server.Start()
	t.Cleanup(server.Close)
	w.Env["NOMAD_ADDR"] = "unix://" + filepath.Join(dir, "api.sock")
	harness.Expect(t, w.Run(&api.DrainNodeInput{Node: "n-1", Options: api.Options{DryRun: true}}), api.Planned)
}

func TestBackendsNomadHonoursRetryAfter(t *testing.T) {
	t.Parallel()
	w := harness.New(t, "nomad")
	var mu sync.Mutex
	var arrivals []time.Time
	proxy := proxyTo(t, w.Env["NOMAD_ADDR"])
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if arrivals = append(arrivals, time.Now()); len(arrivals) > 1 {
			proxy.ServeHTTP(reply, request)
			return
		}
		reply.Header().Set("Retry-After", "2")
		reply.WriteHeader(http.StatusTooManyRequests)
	}))
	t.Cleanup(server.Close)
	w.Env["NOMAD_ADDR"] = server.URL
	harness.Expect(t, w.Run(&api.DrainNodeInput{Node: "n-1", Options: api.Options{DryRun: true}}), api.Planned)
	mu.Lock()
	defer mu.Unlock()
	assert.GreaterOrEqual(t, arrivals[1].Sub(arrivals[0]), 2*time.Second)
}

func TestBackendsKeepToTheirRateLimits(t *testing.T) {
	t.Parallel()
	t.Run("Nomad", func(t *testing.T) {
		assertPaced(newClustersWorld(t).World, "nomad", "SLIPWAY_NOMAD_RATE_LIMIT", &api.DrainNodeInput{Node: "n-1"})
	})
	t.Run("Kubernetes", func(t *testing.T) {
		assertPaced(newClustersWorld(t).World, "kube", "SLIPWAY_KUBE_RATE_LIMIT", scaleDownOf("w-1"))
	})
	t.Run("a queue for Talos does not pass for death", func(t *testing.T) {
		w := newClustersWorld(t)
		w.Env["SLIPWAY_TALOS_RATE_LIMIT"] = "3"
		in := scaleDownOf("cp-1", "w-1", "w-2")
		in.DryRun = true
		harness.Expect(t, w.Run(in), api.Planned)
	})
}
