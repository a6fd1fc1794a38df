// Package pki issues the certificates of the sandbox's clusters. It panics on
// an error, since only a broken source of randomness could cause one.
package pki

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// Pair is a certificate with its key.
type Pair struct {
	certificate *x509.Certificate
	key         ed25519.PrivateKey
}

// NewCA makes a certificate authority.
func NewCA(organization string) Pair {
	return issue(nil, &x509.Certificate{
		Subject: pkix.Name{Organization: []string{organization}},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	})
}

// Server issues a certificate for loopback and the given names and addresses.
func (p Pair) Server(names ...string) Pair {
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return issue(&p, template)
}

// Client issues a client certificate. Talos reads the organization as a role.
func (p Pair) Client(organization string) Pair {
	return issue(&p, &x509.Certificate{Subject: pkix.Name{Organization: []string{organization}}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
}

func issue(by *Pair, template *x509.Certificate) Pair {
	public, key, err := ed25519.GenerateKey(rand.Reader)
	must(err)
	if by == nil {
		by = &Pair{template, key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, by.certificate, public, by.key)
	must(err)
	certificate, err := x509.ParseCertificate(der)
	must(err)
	return Pair{certificate, key}
}

// CertificatePEM encodes the certificate.
func (p Pair) CertificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.certificate.Raw})
}

// KeyPEM encodes the key as talosctl does.
func (p Pair) KeyPEM() []byte {
	der, err := x509.MarshalPKCS8PrivateKey(p.key)
	must(err)
	return pem.EncodeToMemory(&pem.Block{Type: "ED25519 PRIVATE KEY", Bytes: der})
}

// TLS returns a server's configuration that presents the certificate.
func (p Pair) TLS() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{p.certificate.Raw}, PrivateKey: p.key}}}
}

// Pool returns a pool that trusts only this authority.
func (p Pair) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(p.certificate)
	return pool
}

func must(err error) {
	if err != nil {
		panic("pki: " + err.Error())
	}
}
