//go:build !cluster

package cli

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestDevServesTheReadmesExampleWithNothingButGo(t *testing.T) {
	t.Parallel()
	stoke := stoketest.Start(t)
	root, err := exec.Command("go", "env", "GOROOT").Output()
	stoketest.Must(t, err)
	cmd := stoke.Command("dev", "../../examples/hello", "--listen=127.0.0.1:0")
	cmd.Env = append(cmd.Env, "PATH="+filepath.Join(strings.TrimSpace(string(root)), "bin"), "XDG_CACHE_HOME="+filepath.Dir(harness.SharedCacheDir(t)))
	readTo := harness.Follow(t, cmd)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, readTo("http://")+"?name=Ada", nil)
	stoketest.Must(t, err)
	stoke.Do(req).Expect(t, http.StatusOK, "Hello, Ada!")
	readTo("greeting Ada")
}

func TestDevRefusesTheServerAndDataDirFlags(t *testing.T) {
	stoke := harness.StartServer(t)
	for flag, value := range map[string]string{"--server": stoke.API, "--data-dir": t.TempDir()} {
		stoketest.Contains(t, stoke.Fail("dev", "absent.js", flag, value), "takes no "+flag, "stoke deploy")
	}
}

func TestDevReloadsOnSave(t *testing.T) {
	stoke := harness.StartServer(t)
	dir := filepath.Join(stoketest.Dir(t, map[string]string{
		"hello/index.js": "module.exports = async ({ request }) => (console.log('greeting', request.query.name), `Hello, ${request.query.name}!`)",
	}), "hello")
	readTo := harness.Follow(t, stoke.Command("dev", dir, "--listen=127.0.0.1:0"))
	url := readTo("http://")
	get := func() stoketest.Response {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"?name=Ada", nil)
		stoketest.Must(t, err)
		return stoke.Do(req)
	}
	get().Expect(t, http.StatusOK, "Hello, Ada!")
	readTo("greeting Ada")

	stoketest.Must(t, os.WriteFile(filepath.Join(dir, "index.js"), []byte("\n\nnot valid("), 0o644))
	readTo("index.js:3: SyntaxError")
	get().Expect(t, http.StatusOK, "Hello, Ada!")

	stoketest.Must(t, os.WriteFile(filepath.Join(dir, "index.js"), []byte(harness.Answering("saved")), 0o644))
	readTo("Reloaded")
	get().Expect(t, http.StatusOK, "saved")

	stoketest.Must(t, os.WriteFile(filepath.Join(dir, "index.js"), []byte("module.exports = () => `${process.env.MOOD}`"), 0o644))
	readTo("Reloaded")
	stoketest.Must(t, os.WriteFile(filepath.Join(dir, ".env"), []byte("MOOD=calm\r\n"), 0o600))
	readTo("Reloaded")
	get().Expect(t, http.StatusOK, "calm")
	if list := stoke.Run("fn", "list"); strings.Contains(list, "hello") {
		t.Errorf("dev wrote to the long-running server:\n%s", list)
	}
}

func TestDevRunsAProjectAndReloadsOnlyWhatChanged(t *testing.T) {
	stoke := harness.StartServer(t)
	stoketest.Need(t, stoketest.Python)
	dir := t.TempDir()
	stoketest.Must(t, os.CopyFS(dir, os.DirFS("../../examples/shop")))
	readTo := harness.Follow(t, stoke.Command("dev", dir, "--listen=127.0.0.1:0"))
	url := strings.Fields(readTo("http://"))[1]
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(`{"item": "tea", "quantity": 2}`))
	stoketest.Must(t, err)
	req.Header.Set("Content-Type", "application/json")
	stoke.Do(req).Expect(t, http.StatusAccepted, "")
	readTo("worker: shipping 2 tea (test)")

	harness.WriteFile(t, dir, "report.js", "module.exports = async () => (console.log('tick'), '')")
	stoketest.Contains(t, readTo("Reloaded"), "Reloaded report.")
	harness.WriteFile(t, dir, "stoke.yaml", strings.Replace(harness.ReadFile(t, filepath.Join(dir, "stoke.yaml")), "@daily", "@every 1s", 1))
	readTo("report: tick")
}

func TestDevRunsACommandAndWatchesItsDependencies(t *testing.T) {
	stoke := harness.StartServer(t)
	dir := stoketest.Dir(t, map[string]string{
		"api/package.json": `{"scripts": {"start": "node -r lib web.js"}, "dependencies": {"lib": "file:../lib"}}`,
		"api/web.js":       "require('node:http').createServer((req, res) => res.end(globalThis.word)).listen(3000);",
		"lib/package.json": `{"name": "lib", "version": "1.0.0"}`,
		"lib/index.js":     "globalThis.word = 'first';",
	})
	readTo := harness.Follow(t, stoke.Command("dev", filepath.Join(dir, "api"), "--listen=127.0.0.1:0"))
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, readTo("http://"), nil)
	stoketest.Must(t, err)
	stoke.Do(req).Expect(t, http.StatusOK, "first")

	harness.WriteFile(t, dir, "lib/index.js", "globalThis.word = 'saved';")
	readTo("Reloaded")
	stoke.Do(req).Expect(t, http.StatusOK, "saved")
}
