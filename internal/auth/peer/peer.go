// Package peer lets the parts of an installation know each other over TLS. Each
// has a key, and trusts the public keys that it was told of. There is no
// authority, so nothing expires and no name or address needs to match.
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

// A Key is a secret of any length, from which an Ed25519 key pair follows.
type Key string

// NewKey returns a random key.
func NewKey() Key { return Key(rand.Text() + rand.Text()) }

// Derive returns the key for a purpose. It says nothing of k or of other purposes' keys.
func (k Key) Derive(purpose string) Key { return Key(hex.EncodeToString(k.expand("key " + purpose))) }

func (k Key) expand(info string) []byte {
	return must(hkdf.Key(sha256.New, []byte(k), nil, info, ed25519.SeedSize))
}

func (k Key) private() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(k.expand("identity")) }

// Public is the name by which others know the key's holder.
func (k Key) Public() string { return hex.EncodeToString(k.private().Public().(ed25519.PublicKey)) }

// Server returns the configuration of a server that only some clients may use.
func (k Key) Server(clients ...string) *tls.Config {
	config := k.config(clients)
	config.ClientAuth, config.SessionTicketsDisabled = tls.RequireAnyClientCert, true
	return config
}

// Client returns the configuration for connecting to one server.
func (k Key) Client(server string) *tls.Config {
	config := k.config([]string{server})
	config.InsecureSkipVerify = true // of the chain and the name; the key is verified
	return config
}

func (k Key) config(trusted []string) *tls.Config {
	private := k.private()
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		VerifyConnection: func(state tls.ConnectionState) error {
			if name := Of(&state); name == "" || !slices.Contains(trusted, name) {
				return errors.New("the peer's key is not the one expected")
			}
			return nil
		},
	}
}

// Of returns the public key of a connection's other end.
func Of(state *tls.ConnectionState) string {
	if state == nil || len(state.PeerCertificates) == 0 {
		return ""
	}
	public, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	return hex.EncodeToString(public)
}

// must is for calls that fail only if their constant arguments are wrong.
func must(b []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return b
}
