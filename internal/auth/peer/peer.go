// Package peer provides mutual TLS between the processes of a Stoke installation, by pinning public keys.
// Each process has a key, and trusts a fixed list of public keys. There is no certificate
// authority, so certificates do not expire, and host names and addresses are not checked.
package peer

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"math/big"
	"slices"
	"time"
)

// A Key is a secret of any length, from which an Ed25519 key pair is derived.
type Key string

// NewKey returns a random key.
func NewKey() Key { return Key(rand.Text() + rand.Text()) }

// Derive returns a new key that is determined by k and purpose.
// The derived key reveals nothing about k, or about the keys derived for other purposes.
func (k Key) Derive(purpose string) Key { return Key(hex.EncodeToString(k.expand("key " + purpose))) }

func (k Key) expand(info string) []byte {
	return must(hkdf.Key(sha256.New, []byte(k), nil, info, ed25519.SeedSize))
}

func (k Key) privateKey() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(k.expand("identity")) }

// Public returns the public key in hex. Peers identify the holder of k by this string.
func (k Key) Public() string { return hex.EncodeToString(k.privateKey().Public().(ed25519.PublicKey)) }

// Server returns the TLS configuration for a server that accepts only clients with the given public keys.
func (k Key) Server(clients ...string) *tls.Config {
	config := k.tlsConfig(clients)
	config.ClientAuth = tls.RequireAnyClientCert
	config.SessionTicketsDisabled = true
	return config
}

// Client returns the TLS configuration for a client that accepts only a server with the given public key.
func (k Key) Client(server string) *tls.Config {
	config := k.tlsConfig([]string{server})
	// This skips the checks of the certificate chain and the host name. VerifyConnection still checks the public key.
	config.InsecureSkipVerify = true
	return config
}

// tlsConfig returns a configuration that presents a self-signed certificate for k,
// and rejects any peer whose public key is not in trusted.
func (k Key) tlsConfig(trusted []string) *tls.Config {
	private := k.privateKey()
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		VerifyConnection: func(state tls.ConnectionState) error {
			if public := PublicKeyOf(&state); public == "" || !slices.Contains(trusted, public) {
				return errors.New("the peer presented a public key that is not trusted")
			}
			return nil
		},
	}
}

// PublicKeyOf returns the public key, in hex, that the other end of a TLS connection presented.
// It returns "" if the other end presented no Ed25519 certificate.
func PublicKeyOf(state *tls.ConnectionState) string {
	if state == nil || len(state.PeerCertificates) == 0 {
		return ""
	}
	public, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	return hex.EncodeToString(public)
}

// must panics if err is not nil. It wraps calls that can fail only if their constant arguments are wrong.
func must(b []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return b
}
