package harness

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

// A Pebble is a real ACME certificate authority on loopback. Its DNS server resolves every name to 127.0.0.1.
type Pebble struct {
	*stoketest.Daemon
	// HTTPPort and HTTPSPort are the ports at which the authority checks that a server has a host.
	HTTPPort, HTTPSPort string
	// Roots and the PEM file at RootFile have the root of the certificates that the authority issues.
	Roots    *x509.CertPool
	RootFile string

	directory string
	// identity is the certificate of the authority's own API.
	identity stoketest.KeyPair
}

// StartPebble runs an authority whose certificates are valid for some time, until the test ends.
func StartPebble(t *testing.T, validity time.Duration) *Pebble {
	stoketest.Need(t, stoketest.Pebble)
	const host = "127.0.0.1"
	newAddress := func() string { return host + ":" + stoketest.FreePort(t, host) }
	dns := newAddress()
	dnsManagement := newAddress()
	stoketest.StartDaemon(t, func() bool { return !stoketest.IsPortFree(dns) }, nil,
		"pebble-challtestsrv", "-dns01", dns, "-management", dnsManagement, "-defaultIPv6=", "-http01=", "-https01=", "-tlsalpn01=")

	api := newAddress()
	management := newAddress()
	p := &Pebble{
		HTTPPort:  stoketest.FreePort(t, host),
		HTTPSPort: stoketest.FreePort(t, host),
		Roots:     x509.NewCertPool(),
		directory: "https://" + api + "/dir",
		identity:  stoketest.NewKeyPair(t, "pebble"),
	}
	config := stoketest.File(t, "pebble.json", fmt.Sprintf(`{"pebble": {"listenAddress": %q, "managementListenAddress": %q,
		"certificate": %q, "privateKey": %q, "httpPort": %s, "tlsPort": %s, "certificateValidityPeriod": %d}}`,
		api, management, p.identity.Certificate, p.identity.Key, p.HTTPPort, p.HTTPSPort, int(validity.Seconds())))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	hasRoot := func() bool {
		resp, err := client.Get("https://" + management + "/roots/0")
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		root, _ := io.ReadAll(resp.Body) // a part of the root is not accepted below
		p.RootFile = stoketest.File(t, "root.pem", string(root))
		return p.Roots.AppendCertsFromPEM(root) && !stoketest.IsPortFree(api)
	}
	// By default, pebble sleeps and fails at random.
	predictable := []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", "PEBBLE_AUTHZREUSE=0"}
	p.Daemon = stoketest.StartDaemon(t, hasRoot, predictable, "pebble", "-config", config, "-dnsserver", dns)
	return p
}

// Setup returns the setup of a server that gets its certificates from the authority. The server listens at HTTPSPort, unless flags say otherwise.
func (p *Pebble) Setup(flags ...string) stoketest.Setup {
	return stoketest.Setup{
		Env:   []string{"SSL_CERT_FILE=" + p.identity.Certificate},
		Flags: append([]string{"--auto-tls=ops@example.com", "--acme-directory", p.directory, "--listen=127.0.0.1:" + p.HTTPSPort}, flags...),
	}
}
