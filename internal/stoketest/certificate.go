package stoketest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// A KeyPair is the paths of a self-signed certificate and of its private key.
type KeyPair struct{ Certificate, Key string }

// NewKeyPair writes a key pair to a temporary directory. See [KeyPair.Generate] for the arguments.
func NewKeyPair(tb testing.TB, name string, hosts ...string) KeyPair {
	dir := tb.TempDir()
	pair := KeyPair{filepath.Join(dir, "certificate.pem"), filepath.Join(dir, "key.pem")}
	pair.Generate(tb, name, hosts...)
	return pair
}

// Generate overwrites the pair with a new one that has a common name. It is valid for an hour, for some hosts.
// A host may be an IP address. If none is, the pair is also valid for 127.0.0.1.
func (k KeyPair) Generate(tb testing.TB, name string, hosts ...string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(tb, err)
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().Add(time.Hour),
	}
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	if template.IPAddresses == nil {
		template.IPAddresses = []net.IP{{127, 0, 0, 1}}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	Must(tb, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	Must(tb, err)
	Must(tb, os.WriteFile(k.Certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o644))
	Must(tb, os.WriteFile(k.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o644))
}

// Flags returns the flags with which `stoke serve` uses the pair for its router.
func (k KeyPair) Flags() []string { return []string{"--tls-cert", k.Certificate, "--tls-key", k.Key} }

// ServerConfig returns the configuration of a TLS server that has the pair, and offers some protocols.
func (k KeyPair) ServerConfig(tb testing.TB, protocols ...string) *tls.Config {
	loaded, err := tls.LoadX509KeyPair(k.Certificate, k.Key)
	Must(tb, err)
	return &tls.Config{Certificates: []tls.Certificate{loaded}, NextProtos: protocols}
}
