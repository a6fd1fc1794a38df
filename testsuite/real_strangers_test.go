//go:build real

package testsuite_test

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/worker/engine"
	"github.com/slipway-dev/slipway/worker/statedir"
)

func TestRealStackRefusesStrangers(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	s.job("namespace")
	s.operator().Run("list").Expect(0)
	harness.NewShell(t).With("TEMPORAL_ADDRESS", s.instead["TEMPORAL_ADDRESS"]).Run("list").Expect(api.ExitNoOutcome, "cannot reach Temporal")

	dir := filepath.Join(s.base.Dir, "credential")
	info, err := os.Stat(filepath.Join(dir, engine.CredentialFile))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o640), info.Mode().Perm())
	credential, err := engine.LoadCredential(statedir.Dir(dir))
	require.NoError(t, err)
	own, anonymous, stranger := credential.TLS(), credential.TLS(), credential.TLS()
	anonymous.Certificates = nil
	foreign := credentialOf(t, t.TempDir()).Certificates[0]
	stranger.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &foreign, nil }
	ports := listeningOn(t, s.server)
	require.GreaterOrEqual(t, len(ports), 8, "gRPC, HTTP and membership")
	for _, address := range ports {
		assert.True(t, admits(address, own), "%s refuses its owner, or has no TLS", address)
		assert.False(t, admits(address, anonymous), "%s asks for no certificate", address)
		assert.False(t, admits(address, stranger), "%s takes another authority's certificate", address)
	}

	ui := s.container("ui")
	serving := ui.up()
	link, err := url.Parse(strings.TrimSpace(ui.exec("slipway", "ui").Wait().Expect(0).Stdout))
	require.NoError(t, err)
	runs := "http://" + s.ui + "/api/v1/namespaces/default/workflows"
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		code, _, _ := fetch(t, method, runs)
		assert.Equal(t, http.StatusUnauthorized, code, method)
	}
	_, header, _ := fetch(t, http.MethodGet, link.String())
	cookie, _, _ := strings.Cut(header.Get("Set-Cookie"), ";")
	code, _, body := fetch(t, http.MethodGet, runs, "Cookie", cookie)
	assert.Equal(t, http.StatusOK, code, body)
	assert.NotContains(t, serving.Signal(syscall.SIGTERM).Wait().Expect(0, "Web UI: ").Stderr, link.Query().Get("token"))
}

// admits reads after the handshake, since that is when TLS 1.3 tells a client that it is refused.
func admits(address string, config *tls.Config) bool {
	conn, err := tls.Dial("tcp", address, config)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetReadDeadline(time.Now().Add(time.Second))
	_, err = conn.Read(make([]byte, 1))
	return err == nil || errors.Is(err, os.ErrDeadlineExceeded)
}
