package engine

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"go.temporal.io/server/common/rpc/encryption"

	"github.com/slipway-dev/slipway/worker/statedir"
)

const (
	// AuthorityFile holds the certificate that signed the credential. Its key is not kept, so it signs no other.
	AuthorityFile = "engine-ca.pem"
	// CredentialFile holds the certificate and key that both ends of every connection show.
	CredentialFile = "engine.pem"
	// ServerName is the name in that certificate.
	ServerName = "localhost"
)

// Credential is the proof that a process can read the state directory.
type Credential struct {
	certificate tls.Certificate
	authority   *x509.CertPool
}

// LoadCredential reads a state directory's credential, and makes one if it has none.
func LoadCredential(dir statedir.Dir) (*Credential, error) {
	unlock, err := dir.Lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	if _, err := os.Stat(dir.Path(CredentialFile)); errors.Is(err, fs.ErrNotExist) {
		if err := issueCredential(dir); err != nil {
			return nil, err
		}
	}
	c := &Credential{authority: x509.NewCertPool()}
	authority, _ := os.ReadFile(dir.Path(AuthorityFile)) // without it, the credential does not verify
	c.authority.AppendCertsFromPEM(authority)
	if c.certificate, err = tls.LoadX509KeyPair(dir.Path(CredentialFile), dir.Path(CredentialFile)); err == nil {
		_, err = c.certificate.Leaf.Verify(x509.VerifyOptions{Roots: c.authority})
	}
	if err != nil {
		return nil, fmt.Errorf("the engine's credential is damaged (%w); stop every slipway process and delete %s, which is then made anew", err, dir.Path(CredentialFile))
	}
	return c, nil
}

func issueCredential(dir statedir.Dir) error {
	authorityKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	// Neither an expiry nor a wrong clock may lock the owner out of an open run.
	from, until := time.Unix(0, 0), time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "slipway engine authority"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	member := &x509.Certificate{
		Subject: pkix.Name{CommonName: "slipway engine"}, NotBefore: from, NotAfter: until,
		DNSNames: []string{ServerName}, IPAddresses: []net.IP{net.ParseIP(loopback)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	authorityDER, err1 := x509.CreateCertificate(rand.Reader, authority, authority, authorityKey.Public(), authorityKey)
	memberDER, err2 := x509.CreateCertificate(rand.Reader, member, authority, key.Public(), authorityKey)
	keyDER, err3 := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(err1, err2, err3); err != nil {
		return fmt.Errorf("make the engine's credential: %w", err)
	}
	encode := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	// The credential goes last: while it is missing, both are made again.
	if err := dir.Write(AuthorityFile, encode("CERTIFICATE", authorityDER)); err != nil {
		return err
	}
	return dir.Write(CredentialFile, append(encode("CERTIFICATE", memberDER), encode("PRIVATE KEY", keyDER)...))
}

// TLS is the configuration of either end: each shows the credential, and demands it of the other.
func (c *Credential) TLS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}, Certificates: []tls.Certificate{c.certificate},
		ServerName: ServerName, RootCAs: c.authority,
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: c.authority,
	}
}

// ClientVariables are the variables that give Temporal's own clients the credential.
func ClientVariables(dir statedir.Dir) [][2]string {
	return [][2]string{
		{"TEMPORAL_TLS", "true"},
		{"TEMPORAL_TLS_SERVER_CA_CERT_PATH", dir.Path(AuthorityFile)},
		{"TEMPORAL_TLS_CLIENT_CERT_PATH", dir.Path(CredentialFile)},
		{"TEMPORAL_TLS_CLIENT_KEY_PATH", dir.Path(CredentialFile)},
		{"TEMPORAL_TLS_SERVER_NAME", ServerName},
	}
}

// everyPort gives the server the same mutual TLS on its frontend and between its services.
type everyPort struct{ *Credential }

func (p everyPort) GetInternodeServerConfig() (*tls.Config, error) { return p.TLS(), nil }
func (p everyPort) GetInternodeClientConfig() (*tls.Config, error) { return p.TLS(), nil }
func (p everyPort) GetFrontendServerConfig() (*tls.Config, error)  { return p.TLS(), nil }
func (p everyPort) GetFrontendClientConfig() (*tls.Config, error)  { return p.TLS(), nil }

func (p everyPort) GetRemoteClusterClientConfig(string) (*tls.Config, error) { return p.TLS(), nil }

func (everyPort) GetExpiringCerts(time.Duration) (expiring, expired encryption.CertExpirationMap, err error) {
	return nil, nil, nil
}
