//go:build !cluster

package test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

// A keyPair is a certificate for 127.0.0.1 that signs itself, in files.
type keyPair struct{ certificate, key string }

func (k keyPair) issue(t *testing.T, name string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	stoketest.Must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	stoketest.Must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	stoketest.Must(t, err)
	stoketest.Must(t, os.WriteFile(k.certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o644))
	stoketest.Must(t, os.WriteFile(k.key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o644))
}

// startSecure starts a server with TLS on both ports. Functions may read the directory that its key is in.
func startSecure(t *testing.T, flags ...string) (*stoketest.Server, keyPair) {
	dir := t.TempDir()
	k := keyPair{filepath.Join(dir, "certificate.pem"), filepath.Join(dir, "key.pem")}
	k.issue(t, "first")
	s := startServer(t, append(flags, "--sandbox-read", dir, "--tls-cert", k.certificate, "--tls-key", k.key, "--api-tls-cert", k.certificate, "--api-tls-key", k.key)...)
	s.HTTP.Transport.(*http.Transport).TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
	return s, k
}

func TestTLSFollowsItsFiles(t *testing.T) {
	s, k := startSecure(t)
	stoketest.Contains(t, s.Run("deploy", stoketest.File(t, "f.js", mirror)), "https://127.0.0.1:")
	stoketest.Contains(t, reflected(t, s.Get("/f")).header("x-forwarded-proto"), "https")
	s.Create("caller.js", fmt.Sprintf(`module.exports = async () => [(await fetch(process.env.STOKE_ROUTER_URL + '/f')).status, ...%s.map(require('fs').existsSync)];`,
		fmt.Sprintf("[%q, %q]", k.certificate, k.key)))
	if s.Get("/caller").Expect(t, http.StatusOK, "[200,true,"); runtime.GOOS == "linux" && !strings.Contains(s.Log(), "refused") {
		s.Get("/caller").Expect(t, http.StatusOK, "false]")
	}

	presents := func(url string) string {
		conn, err := tls.Dial("tcp", strings.TrimPrefix(url, "https://"), &tls.Config{InsecureSkipVerify: true})
		stoketest.Must(t, err)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	stoketest.Must(t, os.WriteFile(k.key, []byte("half written"), 0o644))
	stoketest.Eventually(t, "the server has seen it", func() bool {
		stoketest.Contains(t, presents(s.Router), "first")
		return strings.Contains(s.Log(), "keeping the last")
	})
	k.issue(t, "second")
	stoketest.Eventually(t, "both ports have the new one", func() bool { return presents(s.Router) == "second" && presents(s.SecureAPI) == "second" })

	serve := []string{"serve", "--data-dir", t.TempDir(), "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0", "--tls-cert", k.certificate}
	stoketest.Contains(t, s.Fail(serve...), "give both --tls-cert and --tls-key")
	stoketest.Contains(t, s.Fail(append(serve, "--tls-key", k.certificate)...), "--tls-key "+k.certificate)
}

func TestLoginSavesServersAndWritesSayWhichTheyReach(t *testing.T) {
	s, k := startSecure(t, "--public-url=https://fn.example/")
	_, secret := s.NewToken("-n", "shop")
	laptop := t.TempDir()
	stoke := func(stdin string, args ...string) (output string, ok bool) {
		cmd := s.Command(args...)
		cmd.Env, cmd.Stdin = append(cmd.Env, "STOKE_DATA_DIR=", "XDG_DATA_HOME="+laptop, "XDG_CONFIG_HOME="+laptop), strings.NewReader(stdin)
		out, err := cmd.CombinedOutput()
		return string(out), err == nil
	}
	expect := func(succeeds bool, text, stdin string, args ...string) string {
		t.Helper()
		output, ok := stoke(stdin, args...)
		if ok != succeeds || !strings.Contains(output, text) {
			t.Fatalf("%v printed %q (success: %v), want %q", args, output, ok, text)
		}
		return output
	}
	expect(false, "--ca-file", secret, "login", s.SecureAPI)
	expect(false, "missing or wrong", "wrong", "login", s.SecureAPI, "--ca-file", k.certificate)
	expect(false, "no server is running", "", "fn", "list")
	expect(true, "namespace shop", secret+"\r\n", "login", s.SecureAPI, "--ca-file", k.certificate, "--name=prod")
	if info, err := os.Stat(filepath.Join(laptop, "stoke", "servers.json")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v (error: %v)", info, err)
	}

	deployed := expect(true, "https://fn.example/shop/f\n", "", "deploy", stoketest.File(t, "f.js", answering("ok")))
	if strings.Count(deployed, "Server: prod ("+s.SecureAPI+")") != 1 || strings.Contains(expect(true, "f-v1", "", "fn", "list"), "Server:") {
		t.Errorf("a write said %q, and a read must say nothing", deployed)
	}
	expect(true, "this machine's", "", "login", "local")
	expect(false, "no server is running", "", "fn", "list")
	expect(true, "f-v1", "", "fn", "list", "--server=prod")
	if strings.Contains(expect(true, "prod", "", "login", "-o", "json"), secret) {
		t.Error("the list shows the token")
	}
	expect(true, "Forgot prod", "", "logout", "prod")
	expect(false, `no server is saved as "prod"`, "", "fn", "list", "--server=prod")
}

func TestForwardedHeadersAreBelievedFromNamedProxies(t *testing.T) {
	s := startServer(t, "--trusted-proxies=127.0.0.1, 10.0.0.0/8")
	s.Create("f.js", `module.exports = async ({ request: r }) => [r.ip, r.protocol, r.get('X-Forwarded-For'), r.get('X-Forwarded-Host')];`)
	s.Get("/f", "X-Forwarded-For: 198.51.100.9, 192.0.2.1", "X-Forwarded-For: 10.1.1.1", "X-Forwarded-Proto: https", "X-Forwarded-Host: shop.example").
		Expect(t, http.StatusOK, `["192.0.2.1","https","192.0.2.1, 10.1.1.1, 127.0.0.1","shop.example"]`)
	stoketest.Contains(t, s.Fail("serve", "--trusted-proxies=nginx"), "neither an address nor a CIDR")
}

func TestTokensAreStoredHashedAndOutlastARestart(t *testing.T) {
	s := startServer(t)
	_, kept := s.NewToken()
	name, revoked := s.NewToken()
	s.Run("token", "revoke", name)
	s.Kill()
	stoketest.Must(t, filepath.WalkDir(s.DataDir, func(path string, _ fs.DirEntry, _ error) error {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(kept)) {
			t.Errorf("%s holds the token", path)
		}
		return nil
	}))
	s.Launch()
	s.Run("fn", "list", "--token", kept)
	s.Fail("fn", "list", "--token", revoked)

	s.Stop()
	stoketest.Must(t, os.WriteFile(filepath.Join(s.DataDir, "tokens.json"), []byte(`{"format": 2}`), 0o600))
	stoketest.Contains(t, s.Fail("serve", "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0"), "written by a newer Stoke")
}

func TestANamespacesTokenDoesNotBorrowTheServersReach(t *testing.T) {
	s := startServer(t)
	_, secret := s.NewToken("-n", s.Namespace)

	t.Run("of addresses", func(t *testing.T) {
		var requests atomic.Int32
		origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			fmt.Fprint(w, answering("private"))
		}))
		defer origin.Close()
		for i, url := range []string{origin.URL, strings.Replace(origin.URL, "127.0.0.1", "localhost", 1)} {
			stoketest.Contains(t, s.Fail("pkg", "create", fmt.Sprint("p", i), "--code", url+"/f.js", "--insecure", "--token", secret), "its own or a link-local address")
		}
		if requests.Load() > 0 {
			t.Error("the server fetched it")
		}
		s.Run("pkg", "create", "operators", "--code", origin.URL+"/f.js", "--insecure")
	})

	t.Run("of files", func(t *testing.T) {
		s.Run("apply", "--token", secret, "-f", stoketest.File(t, "e.yaml", customEnvironment(t, "own", 3, "")))
		s.Try("fn", "create", "f", "--env=own", "--code", stoketest.File(t, "f.txt", "code"))
		s.AwaitOutput("RuntimeFailed", "env", "get", "own")
		s.Apply(customEnvironment(t, "own", 3, ""))
		stoketest.Contains(t, s.Run("fn", "test", "f"), "code")
	})
}

func TestWithoutASandboxNoTokenIsKeptToANamespace(t *testing.T) {
	t.Parallel()
	sandboxed := stoketest.Start(t)
	_, secret := sandboxed.NewToken("-n", "default")
	sandboxed.Stop()
	s := stoketest.Setup{DataDir: sandboxed.DataDir, Flags: []string{"--sandbox=off"}}.Start(t)
	stoketest.Contains(t, s.Fail("token", "create", "team", "-n", "default"), "not sandboxed")
	stoketest.Contains(t, s.Fail("env", "create", "e", "--image=node-env", "--token", secret), "not sandboxed")
	stoketest.Contains(t, s.Run("check"), "reduced", "off, by --sandbox")
}
