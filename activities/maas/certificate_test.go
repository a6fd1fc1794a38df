package maas

import (
	"encoding/hex"
	"math/rand/v2"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

func TestOnlyThePinnedCertificateIsTrusted(t *testing.T) {
	b := newBench(t, rack.New(0))
	server := httptest.NewTLSServer(b.site.Handler())
	defer server.Close()
	presented := fingerprintOf(server.Certificate()).String()
	check := func(pin string) error {
		settings := SettingsFromEnv(func(name string) string {
			return map[string]string{"MAAS_API_URL": server.URL, "SLIPWAY_MAAS_CERT_FINGERPRINT": pin}[name]
		})
		settings.APIKey = b.key
		client, err := NewClient(*settings)
		require.NoError(t, err)
		_, err = client.Check(b.ctx)
		return err
	}
	for _, pin := range []string{"", fingerprint{1}.String()} {
		err := check(pin)
		require.True(t, api.IsType(err, api.InvalidSettings), "%v", err)
		assert.ErrorContains(t, err, presented)
		assert.Contains(t, api.AsError(err).Hint, "SLIPWAY_MAAS_CERT_FINGERPRINT or the connection's cert_fingerprint")
	}
	require.NoError(t, check(presented))

	_, err := NewClient(Settings{URL: "http://127.0.0.1/MAAS", CertFingerprint: presented})
	assert.ErrorContains(t, err, "no certificate to check")
}

func TestAFingerprintIsReadHoweverItIsPrinted(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 1000 {
		var want fingerprint
		for i := range want {
			want[i] = byte(random.UintN(256))
		}
		label := pick("", " ", "sha256 Fingerprint=", "SHA256 Fingerprint=", "SHA-256 ", "SHA-256 Fingerprint\t", "sha256:", "SHA2-256(stdin)= ")
		digits := strings.ReplaceAll(want.String(), ":", pick(":", "", " ", "-", "\n"))
		digits = pick(digits, strings.ToLower(digits))
		got, err := parseFingerprint(label + digits + pick("", "\n"))
		require.NoError(t, err, label+digits)
		require.Equal(t, want, got)

		_, err = parseFingerprint(label + hex.EncodeToString(want[:])[:random.IntN(64)])
		require.Error(t, err)
	}
}
