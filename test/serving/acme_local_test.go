//go:build !cluster

package serving

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

const year = 365 * 24 * time.Hour

// startWithACME starts a server that gets certificates from an authority, with a function f at shop.example.com.
// The server's client trusts only that authority, and reaches every host on loopback.
func startWithACME(t *testing.T, authority *harness.Pebble, flags ...string) *stoketest.Server {
	stoketest.Need(t, stoketest.Node)
	stoke := authority.Setup(flags...).Start(t)
	stoke.SetPoolSize(1, "node")
	transport := stoke.HTTP.Transport.(*http.Transport)
	transport.TLSClientConfig = &tls.Config{RootCAs: authority.Roots}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(address)
		return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
	}
	output := stoke.Run("deploy", stoketest.File(t, "f.js", harness.Answering("ok")), "--host=Shop.example.com", "--url=/")
	stoketest.Contains(t, output, "https://shop.example.com:"+portOf(stoke.Router))
	return stoke
}

func portOf(url string) string { return url[strings.LastIndex(url, ":")+1:] }

func getURL(t *testing.T, stoke *stoketest.Server, url string) stoketest.Response {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	stoketest.Must(t, err)
	return stoke.Do(req)
}

// serialAt returns the serial number of the certificate that a port serves for a host, or "" if it serves no certificate.
func serialAt(port, host string) string {
	conn, err := tls.Dial("tcp", "127.0.0.1:"+port, &tls.Config{ServerName: host, InsecureSkipVerify: true})
	if err != nil {
		return ""
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0].SerialNumber.String()
}

func TestAutoTLSServesTheHostsOfRoutesAndNoOthers(t *testing.T) {
	t.Parallel()
	authority := harness.StartPebble(t, year)
	stoke := startWithACME(t, authority)
	url := "https://shop.example.com:" + authority.HTTPSPort
	getURL(t, stoke, url).Expect(t, http.StatusOK, "ok") // the first handshake waits for the certificate
	stoke.AwaitOutput("the certificate for shop.example.com is from Pebble", "route", "get", "f")
	stoketest.Contains(t, stoke.Run("check"), "valid for 1 host")
	stoketest.Equal(t, "the certificate for a host without a route", serialAt(authority.HTTPSPort, "other.example.com"), "")
	stoketest.Equal(t, "the number of certificates", strings.Count(stoke.Log(), "got a certificate"), 1)
	serial := serialAt(authority.HTTPSPort, "shop.example.com")

	_, warning, _ := stoke.Try("route", "create", "--function=f", "--url=/anywhere")
	stoketest.Contains(t, warning, "give it a --host")

	authority.Kill()
	stoke.Stop()
	stoke.Launch()
	stoketest.Equal(t, "the certificate after a restart", serialAt(authority.HTTPSPort, "shop.example.com"), serial)
	getURL(t, stoke, url).Expect(t, http.StatusOK, "ok")

	for host, want := range map[string]string{"new.example.com": "connection refused", "localhost": "not a public host name", "192.0.2.1": "not a public host name"} {
		stoke.Run("route", "update", "f", "--host", host)
		stoke.AwaitOutput(want, "route", "get", "f")
	}
	stoketest.Equal(t, "the certificate for a host that has lost its route", serialAt(authority.HTTPSPort, "shop.example.com"), "")
	stoketest.Contains(t, stoke.Run("check"), "missing or not renewed for 1 of 1 host")
	stoke.Run("route", "update", "f", "--host=shop.example.com")
	stoketest.Equal(t, "the certificate for a host that has its route again", serialAt(authority.HTTPSPort, "shop.example.com"), serial)
}

func TestAutoTLSAnswersChallengesOverHTTPAndRedirectsTheRest(t *testing.T) {
	t.Parallel()
	authority := harness.StartPebble(t, year)
	// The router is not at the port where the authority looks for TLS, so only the challenge over HTTP can succeed.
	stoke := startWithACME(t, authority, "--listen=127.0.0.1:0", "--http-listen=127.0.0.1:"+authority.HTTPPort, "--api-listen=:0")
	redirect := getURL(t, stoke, "http://shop.example.com:"+authority.HTTPPort+"//a%2Fb?c=d").Expect(t, http.StatusPermanentRedirect, "")
	location := redirect.Header.Get("Location")
	stoketest.Equal(t, "the location", location, "https://shop.example.com:"+portOf(stoke.Router)+"//a%2Fb?c=d")
	stoke.AwaitOutput("is valid until", "route", "get", "f")
	getURL(t, stoke, location).Expect(t, http.StatusOK, "ok")

	// An API that other machines can reach shares the certificate.
	getURL(t, stoke, "https://shop.example.com:"+portOf(stoke.SecureAPI)+"/readyz").Expect(t, http.StatusOK, "")
}

func TestAutoTLSReplacesADamagedCertificate(t *testing.T) {
	t.Parallel()
	authority := harness.StartPebble(t, year)
	stoke := startWithACME(t, authority)
	url := "https://shop.example.com:" + authority.HTTPSPort
	getURL(t, stoke, url).Expect(t, http.StatusOK, "ok")
	stoke.Stop()
	keys, _ := filepath.Glob(filepath.Join(stoke.DataDir, "certificates/certificates/*/*/*.key"))
	stoketest.Equal(t, "the number of stored keys", len(keys), 1)
	otherKey := harness.ReadFile(t, stoketest.NewKeyPair(t, "other").Key)
	stoketest.Must(t, os.WriteFile(keys[0], []byte(otherKey), 0o600))
	stoke.Launch()
	getURL(t, stoke, url).Expect(t, http.StatusOK, "ok")
}

func TestARouteSaysWhyTheAuthorityRefusedItsHost(t *testing.T) {
	t.Parallel()
	stoke := startWithACME(t, harness.StartPebble(t, year), "--listen=127.0.0.1:0")
	stoke.AwaitOutput("check that the host's DNS record points to this server", "route", "get", "f")
}

func TestAutoTLSRenewsWhileServing(t *testing.T) {
	t.Parallel()
	// A certificate of so short a life is due for renewal at once.
	authority := harness.StartPebble(t, 12*time.Second)
	stoke := startWithACME(t, authority)
	first := serialAt(authority.HTTPSPort, "shop.example.com")
	stoketest.Eventually(t, "another certificate is served", func() bool {
		serial := serialAt(authority.HTTPSPort, "shop.example.com")
		if serial == "" {
			t.Fatal("no certificate is served")
		}
		return serial != first
	})
	authority.Kill()
	stoke.AwaitOutput("cannot renew it", "route", "get", "f")
}
