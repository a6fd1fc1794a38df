package testsuite_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func TestLeaksAreFoundWhereverTheyAre(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	startObserved(sh)
	sh.Run(enrollCommand(t, "--yes", "--detach", "--tag", "taken-for-a-secret")...).Expect(api.ExitNoOutcome)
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
