package maas

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

const (
	fingerprintVariable = "SLIPWAY_MAAS_CERT_FINGERPRINT"
	fingerprintSetting  = fingerprintVariable + " or the connection's cert_fingerprint"
)

// fingerprint is the SHA-256 digest of a whole certificate.
type fingerprint [sha256.Size]byte

func fingerprintOf(certificate *x509.Certificate) fingerprint { return sha256.Sum256(certificate.Raw) }

func (f fingerprint) String() string { return strings.ReplaceAll(fmt.Sprintf("% X", f[:]), " ", ":") }

// fingerprintDressing is what openssl and browsers print before the digits, and between them.
var fingerprintDressing = regexp.MustCompile(`(?i)^\s*sha2?-?256(\s*fingerprint|\(.*\))?\s*[=:]?|[\s:-]`)

func parseFingerprint(written string) (fingerprint, error) {
	digest, err := hex.DecodeString(fingerprintDressing.ReplaceAllString(written, ""))
	if err != nil || len(digest) != sha256.Size {
		return fingerprint{}, api.Errorf(api.InvalidSettings, "%s is not a SHA-256 fingerprint, which has 64 hex digits", fingerprintSetting).
			WithHint("take it from `openssl x509 -noout -fingerprint -sha256 -in CERTIFICATE`")
	}
	return fingerprint(digest), nil
}

// errNotPinned is why a certificate other than the pinned one fails.
var errNotPinned = errors.New("it is not the pinned certificate")

// tlsConfig returns nil where the system's certificates decide.
func (s Settings) tlsConfig(endpoint string) (*tls.Config, error) {
	switch {
	case s.CertFingerprint != "" && !strings.HasPrefix(endpoint, "https:"):
		return nil, api.Errorf(api.InvalidSettings, "%s is set, but %s has no certificate to check", fingerprintSetting, endpoint).
			WithHint("use MAAS's https:// URL, usually on port 5443")
	case s.CertFingerprint != "":
		return trustOnly(s.CertFingerprint)
	case s.CAFile != "":
		return trustCA(s.CAFile)
	default:
		return nil, nil
	}
}

func trustCA(file string) (*tls.Config, error) {
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, api.Errorf(api.InvalidSettings, "the CA file for MAAS cannot be read: %v", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, api.Errorf(api.InvalidSettings, "the CA file for MAAS, %s, holds no PEM certificate", file)
	}
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, nil
}

func trustOnly(written string) (*tls.Config, error) {
	pinned, err := parseFingerprint(written)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection takes the place of the check by CA and name.
		VerifyConnection: func(state tls.ConnectionState) error {
			// The handshake proves only that the server has the key of the first.
			if len(state.PeerCertificates) == 0 || fingerprintOf(state.PeerCertificates[0]) != pinned {
				return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: errNotPinned}
			}
			return nil
		},
	}, nil
}

func (c *Client) errUntrusted(failure *tls.CertificateVerificationError) error {
	untrusted := api.Errorf(api.InvalidSettings, "the certificate of %s is not trusted: %v", c.url, failure.Err)
	if len(failure.UnverifiedCertificates) > 0 {
		untrusted.Message += fmt.Sprintf("; its SHA-256 fingerprint is %s", fingerprintOf(failure.UnverifiedCertificates[0]))
	}
	if errors.Is(failure.Err, errNotPinned) {
		return untrusted.WithHint("if MAAS has a new certificate, check this fingerprint on its host, and put it in %s", fingerprintSetting)
	}
	return untrusted.WithHint("for a private CA, set MAAS_API_CACERT or the connection's ca_file; "+
		"or check this fingerprint on MAAS's host, and pin it with %s", fingerprintSetting)
}
