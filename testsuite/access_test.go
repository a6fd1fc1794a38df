package testsuite_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/worker/engine"
	"github.com/slipway-dev/slipway/worker/statedir"
)

// uiLink is the first link to the Web UI that a process has printed.
func uiLink(t *testing.T, p *harness.Process) *url.URL {
	link, err := url.Parse(regexp.MustCompile(`Web UI: (\S+)`).FindStringSubmatch(p.Until("Web UI: ").Stderr.String())[1])
	require.NoError(t, err)
	return link
}

// tokenLink is the link that `slipway ui` prints.
func tokenLink(sh *harness.Shell) *url.URL {
	link, err := url.Parse(strings.TrimSpace(sh.Run("ui").Expect(0).Stdout))
	require.NoError(sh.T, err)
	return link
}

// listeningOn lists the TCP addresses that a process listens on, all of which must be on loopback.
func listeningOn(t *testing.T, p *harness.Process) (addresses []string) {
	proc := fmt.Sprintf("/proc/%d/", p.Cmd.Process.Pid)
	descriptors, err := filepath.Glob(proc + "fd/*")
	require.NoError(t, err)
	for i, descriptor := range descriptors {
		descriptors[i], _ = os.Readlink(descriptor)
	}
	for _, table := range []string{"net/tcp", "net/tcp6"} {
		sockets, _ := os.ReadFile(proc + table)
		for line := range strings.Lines(string(sockets)) {
			const listening = "0A"
			if f := strings.Fields(line); f[3] == listening && slices.Contains(descriptors, "socket:["+f[9]+"]") {
				host, hexPort, _ := strings.Cut(f[1], ":")
				require.Equal(t, "0100007F", host, "a port is open beyond loopback")
				port, err := strconv.ParseUint(hexPort, 16, 16)
				require.NoError(t, err)
				addresses = append(addresses, fmt.Sprintf("127.0.0.1:%d", port))
			}
		}
	}
	return addresses
}

func credentialOf(t *testing.T, path string) *tls.Config {
	dir, err := statedir.Open(path)
	require.NoError(t, err)
	credential, err := engine.LoadCredential(dir)
	require.NoError(t, err)
	return credential.TLS()
}

func TestAccessEveryPortDemandsTheCredential(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the ports of a process are read from /proc")
	}
	t.Parallel()
	sh := harness.NewShell(t)
	serve := startServe(sh)
	own := credentialOf(t, sh.Env["SLIPWAY_STATE_DIR"])
	anonymous, stranger := own.Clone(), own.Clone()
	anonymous.Certificates = nil
	// Through the callback, because a client would not offer a certificate of another authority by itself.
	foreign := credentialOf(t, t.TempDir()).Certificates[0]
	stranger.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &foreign, nil }

	getsIn := func(address string, as credentials.TransportCredentials) bool {
		conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(as))
		require.NoError(t, err)
		defer func() { _ = conn.Close() }()
		_, err = grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
		return status.Code(err) != codes.Unavailable
	}
	ports := slices.DeleteFunc(listeningOn(t, serve), func(address string) bool { return address == uiLink(t, serve).Host })
	require.GreaterOrEqual(t, len(ports), 4, "the published port, the frontend, history and matching")
	for _, address := range ports {
		assert.True(t, getsIn(address, credentials.NewTLS(own)), "%s refuses its owner", address)
		assert.False(t, getsIn(address, insecure.NewCredentials()), "%s takes plain text", address)
		assert.False(t, getsIn(address, credentials.NewTLS(anonymous)), "%s asks for no certificate", address)
		assert.False(t, getsIn(address, credentials.NewTLS(stranger)), "%s takes another directory's certificate", address)
	}
}

func TestAccessEnvIsTheWayIn(t *testing.T) {
	t.Parallel()
	sh := harness.NewShell(t)
	startServe(sh)
	env := sh.Source(sh.Run("env").Expect(0).Stdout).Env
	other := harness.NewShell(t).With("TEMPORAL_ADDRESS", env["TEMPORAL_ADDRESS"])
	other.Run("list").Expect(api.ExitNoOutcome, "cannot reach Temporal")
	for name, value := range env {
		if strings.HasPrefix(name, "TEMPORAL_") {
			other.Env[name] = value
		}
	}
	other.Run("list").Expect(0)

	for _, name := range []string{".", engine.CredentialFile, "serve.json", statedir.SealingKey} {
		info, err := os.Stat(filepath.Join(sh.Env["SLIPWAY_STATE_DIR"], name))
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, "%s is open to others", name)
	}
}

func TestAccessADamagedCredentialIsNamed(t *testing.T) {
	t.Parallel()
	sh := harness.NewShell(t)
	sh.Run("list").Expect(0)
	credential := filepath.Join(sh.Env["SLIPWAY_STATE_DIR"], engine.CredentialFile)
	require.NoError(t, os.WriteFile(credential, []byte("junk"), 0o600))
	sh.Run("list").Expect(api.ExitNoOutcome, "delete "+credential)
	require.NoError(t, os.Remove(credential))
	sh.Run("list").Expect(0)
}

// fetch makes one request with headers given as name, value, name, value. It follows no redirect.
func fetch(t *testing.T, method, address string, headers ...string) (code int, header http.Header, body string) {
	request, err := http.NewRequestWithContext(t.Context(), method, address, nil)
	require.NoError(t, err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultTransport.RoundTrip(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, response.Header, string(content)
}

func TestAccessTheTokenIsPrintedOnlyAtATerminal(t *testing.T) {
	sh := newWorld(t).Shell()
	serve := startServe(sh)
	token := tokenLink(sh).Query().Get("token")
	require.NotEmpty(t, token)
	for name, said := range map[string]string{
		"a run":                  sh.Run(enrollCommand(t, "--dry-run")...).Stderr,
		"a run at CI's terminal": atTerminal(t, sh.With("CI", "true"), "", api.ExitRefused),
		"status":                 sh.Run("status", enrollID).Stderr,
		"serve":                  serve.Stderr.String(),
	} {
		assert.Contains(t, said, "Web UI: http://", name)
		assert.NotContains(t, said, token, name)
	}
	assert.Contains(t, atTerminal(t, sh, "", api.ExitRefused), "?token="+token)
}

func TestAccessWebUI(t *testing.T) {
	t.Parallel()
	sh := harness.NewShell(t)
	startServe(sh)
	link := tokenLink(sh)
	base := "http://" + link.Host

	code, header, _ := fetch(t, http.MethodGet, base+"//other.example/a%2Fb?query=x&"+link.RawQuery)
	require.Equal(t, http.StatusSeeOther, code)
	assert.Equal(t, base+"//other.example/a%2Fb?query=x", header.Get("Location"))
	cookie, err := http.ParseSetCookie(header.Get("Set-Cookie"))
	require.NoError(t, err)
	assert.True(t, cookie.HttpOnly && cookie.SameSite == http.SameSiteStrictMode)
	with := func(more ...string) []string { return append(more, "Cookie", cookie.Name+"="+cookie.Value) }

	const runs = "/api/v1/namespaces/default/workflows"
	for name, c := range map[string]struct {
		method, path string
		headers      []string
		code         int
	}{
		"the cookie":                {http.MethodGet, runs, with(), http.StatusOK},
		"a tunnel":                  {http.MethodGet, runs, with("Host", "localhost:1", "Origin", "http://localhost:1"), http.StatusOK},
		"nothing":                   {http.MethodGet, runs, nil, http.StatusUnauthorized},
		"nothing, for a page":       {http.MethodGet, "/", nil, http.StatusUnauthorized},
		"an empty token":            {http.MethodGet, runs + "?token=", nil, http.StatusUnauthorized},
		"a wrong token":             {http.MethodGet, runs + "?token=WRONG", nil, http.StatusUnauthorized},
		"a wrong cookie":            {http.MethodGet, runs, []string{"Cookie", cookie.Name + "=WRONG"}, http.StatusUnauthorized},
		"another name":              {http.MethodGet, runs, with("Host", "localhost.example:"+link.Port()), http.StatusForbidden},
		"another name, with a link": {http.MethodGet, "/?" + link.RawQuery, []string{"Host", "other.example"}, http.StatusForbidden},
		"another origin":            {http.MethodPost, runs + "/x/terminate", with("Origin", "http://127.0.0.1:1"), http.StatusForbidden},
		"another port":              {http.MethodGet, runs, with("Sec-Fetch-Site", "same-site"), http.StatusForbidden},
		"another site":              {http.MethodGet, runs, with("Sec-Fetch-Site", "cross-site"), http.StatusForbidden},
	} {
		code, _, body := fetch(t, c.method, base+c.path, c.headers...)
		assert.Equal(t, c.code, code, "%s: %s", name, body)
	}
}
