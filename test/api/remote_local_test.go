//go:build !cluster

package api

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// startWithTLS starts a server with TLS on both ports. The sandbox lets functions read the directory that holds the key,
// so that a test can check that the key itself stays hidden.
func startWithTLS(t *testing.T, flags ...string) (*stoketest.Server, stoketest.KeyPair) {
	keys := stoketest.NewKeyPair(t, "first")
	dir := filepath.Dir(keys.Key)
	stoke := harness.StartServer(t, append(flags, "--sandbox-read", dir, "--tls-cert", keys.Certificate, "--tls-key", keys.Key, "--api-tls-cert", keys.Certificate, "--api-tls-key", keys.Key)...)
	stoke.HTTP.Transport.(*http.Transport).TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
	return stoke, keys
}

func TestTLSCertificatesAreReloadedFromTheirFiles(t *testing.T) {
	stoke, keys := startWithTLS(t)
	stoketest.Contains(t, stoke.Run("deploy", stoketest.File(t, "f.js", harness.Echo)), "https://127.0.0.1:")
	stoketest.Contains(t, harness.ParseEcho(t, stoke.Get("/f")).Header("x-forwarded-proto"), "https")
	stoke.Create("caller.js", fmt.Sprintf(`module.exports = async () => [(await fetch(process.env.STOKE_ROUTER_URL + '/f')).status, ...%s.map(require('fs').existsSync)];`,
		fmt.Sprintf("[%q, %q]", keys.Certificate, keys.Key)))
	stoke.Get("/caller").Expect(t, http.StatusOK, "[200,true,")
	if runtime.GOOS == "linux" && !strings.Contains(stoke.Log(), "refused") {
		stoke.Get("/caller").Expect(t, http.StatusOK, "false]")
	}

	commonNameAt := func(url string) string {
		conn, err := tls.Dial("tcp", strings.TrimPrefix(url, "https://"), &tls.Config{InsecureSkipVerify: true})
		stoketest.Must(t, err)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	stoketest.Must(t, os.WriteFile(keys.Key, []byte("half written"), 0o644))
	stoketest.Eventually(t, "the server has read the broken key", func() bool {
		stoketest.Contains(t, commonNameAt(stoke.Router), "first")
		return strings.Contains(stoke.Log(), "keeping the last")
	})
	keys.Generate(t, "second")
	stoketest.Eventually(t, "both ports have the new certificate", func() bool {
		return commonNameAt(stoke.Router) == "second" && commonNameAt(stoke.SecureAPI) == "second"
	})

	serve := []string{"serve", "--data-dir", t.TempDir(), "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0", "--tls-cert", keys.Certificate}
	stoketest.Contains(t, stoke.Fail(serve...), "give both --tls-cert and --tls-key")
	stoketest.Contains(t, stoke.Fail(append(serve, "--tls-key", keys.Certificate)...), "--tls-key "+keys.Certificate)
}

func TestLoginSavesServersAndWriteCommandsNameTheirServer(t *testing.T) {
	stoke, keys := startWithTLS(t, "--public-url=https://fn.example/")
	_, secret := stoke.NewToken("-n", "shop")
	laptop := t.TempDir()
	runOnLaptop := func(stdin string, args ...string) (output string, ok bool) {
		cmd := stoke.Command(args...)
		cmd.Env = append(cmd.Env, "STOKE_DATA_DIR=", "XDG_DATA_HOME="+laptop, "XDG_CONFIG_HOME="+laptop)
		cmd.Stdin = strings.NewReader(stdin)
		out, err := cmd.CombinedOutput()
		return string(out), err == nil
	}
	expect := func(succeeds bool, text, stdin string, args ...string) string {
		t.Helper()
		output, ok := runOnLaptop(stdin, args...)
		if ok != succeeds || !strings.Contains(output, text) {
			t.Fatalf("%v printed %q (success: %v), want %q", args, output, ok, text)
		}
		return output
	}
	expect(false, "--ca-file", secret, "login", stoke.SecureAPI)
	expect(false, "missing or wrong", "wrong", "login", stoke.SecureAPI, "--ca-file", keys.Certificate)
	expect(false, "no server is running", "", "fn", "list")
	expect(true, "namespace shop", secret+"\r\n", "login", stoke.SecureAPI, "--ca-file", keys.Certificate, "--name=prod")
	if info, err := os.Stat(filepath.Join(laptop, "stoke", "servers.json")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v (error: %v)", info, err)
	}

	deployed := expect(true, "https://fn.example/shop/f\n", "", "deploy", stoketest.File(t, "f.js", harness.Answering("ok")))
	if strings.Count(deployed, "Server: prod ("+stoke.SecureAPI+")") != 1 || strings.Contains(expect(true, "f-v1", "", "fn", "list"), "Server:") {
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

func TestForwardedHeadersAreAcceptedFromTrustedProxies(t *testing.T) {
	stoke := harness.StartServer(t, "--trusted-proxies=127.0.0.1, 10.0.0.0/8")
	stoke.Create("f.js", `module.exports = async ({ request: r }) => [r.ip, r.protocol, r.get('X-Forwarded-For'), r.get('X-Forwarded-Host')];`)
	stoke.Get("/f", "X-Forwarded-For: 198.51.100.9, 192.0.2.1", "X-Forwarded-For: 10.1.1.1", "X-Forwarded-Proto: https", "X-Forwarded-Host: shop.example").
		Expect(t, http.StatusOK, `["192.0.2.1","https","192.0.2.1, 10.1.1.1, 127.0.0.1","shop.example"]`)
	stoketest.Contains(t, stoke.Fail("serve", "--trusted-proxies=nginx"), "neither an address nor a CIDR")
}

func TestTokensAreStoredHashedAndSurviveARestart(t *testing.T) {
	stoke := harness.StartServer(t)
	_, kept := stoke.NewToken()
	name, revoked := stoke.NewToken()
	stoke.Run("token", "revoke", name)
	stoke.Kill()
	stoketest.Must(t, filepath.WalkDir(stoke.DataDir, func(path string, _ fs.DirEntry, _ error) error {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(kept)) {
			t.Errorf("%s holds the token", path)
		}
		return nil
	}))
	stoke.Launch()
	stoke.Run("fn", "list", "--token", kept)
	stoke.Fail("fn", "list", "--token", revoked)

	stoke.Stop()
	stoketest.Must(t, os.WriteFile(filepath.Join(stoke.DataDir, "tokens.json"), []byte(`{"format": 2}`), 0o600))
	stoketest.Contains(t, stoke.Fail("serve", "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0"), "written by a newer Stoke")
}

func TestANamespacedTokenCannotUseTheServersNetworkOrFiles(t *testing.T) {
	stoke := harness.StartServer(t)
	_, secret := stoke.NewToken("-n", stoke.Namespace)

	t.Run("it cannot fetch from local addresses", func(t *testing.T) {
		var requests atomic.Int32
		origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			fmt.Fprint(w, harness.Answering("private"))
		}))
		defer origin.Close()
		for i, url := range []string{origin.URL, strings.Replace(origin.URL, "127.0.0.1", "localhost", 1)} {
			stoketest.Contains(t, stoke.Fail("pkg", "create", fmt.Sprint("p", i), "--code", url+"/f.js", "--insecure", "--token", secret), "its own or a link-local address")
		}
		if requests.Load() > 0 {
			t.Error("the server fetched it")
		}
		stoke.Run("pkg", "create", "operators", "--code", origin.URL+"/f.js", "--insecure")
	})

	t.Run("it cannot run programs from the server's files", func(t *testing.T) {
		stoke.Run("apply", "--token", secret, "-f", stoketest.File(t, "e.yaml", harness.CustomEnvironment(t, "own", 3, "")))
		stoke.Try("fn", "create", "f", "--env=own", "--code", stoketest.File(t, "f.txt", "code"))
		stoke.AwaitOutput("RuntimeFailed", "env", "get", "own")
		stoke.Apply(harness.CustomEnvironment(t, "own", 3, ""))
		stoketest.Contains(t, stoke.Run("fn", "test", "f"), "code")
	})
}

func TestWithoutASandboxNamespacedTokensAreRefused(t *testing.T) {
	t.Parallel()
	sandboxed := stoketest.Start(t)
	_, secret := sandboxed.NewToken("-n", "default")
	sandboxed.Stop()
	stoke := stoketest.Setup{DataDir: sandboxed.DataDir, Flags: []string{"--sandbox=off"}}.Start(t)
	stoketest.Contains(t, stoke.Fail("token", "create", "team", "-n", "default"), "not sandboxed")
	stoketest.Contains(t, stoke.Fail("env", "create", "e", "--image=node-env", "--token", secret), "not sandboxed")
	stoketest.Contains(t, stoke.Run("check"), "reduced", "off, by --sandbox")
}
