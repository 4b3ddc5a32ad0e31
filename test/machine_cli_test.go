//go:build !cluster

package test

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/stokefn/stoke/internal/stoketest"
)

// TestCommandLine runs each script against a server of its own. In a script,
// `get PATH` prints the router's answer.
func TestCommandLine(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	scripts, err := filepath.Glob("testdata/cli/*.txtar")
	stoketest.Must(t, err)
	for _, script := range scripts {
		t.Run(filepath.Base(script), func(t *testing.T) {
			s := startEmptyServer(t)
			testscript.Run(t, testscript.Params{
				Files: []string{script},
				Setup: func(env *testscript.Env) error {
					env.Setenv("STOKE_DATA_DIR", s.DataDir)
					env.Setenv("XDG_CONFIG_HOME", filepath.Join(env.WorkDir, "config"))
					env.Setenv("GORACE", "atexit_sleep_ms=0")
					return nil
				},
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"get": func(ts *testscript.TestScript, _ bool, args []string) {
						answer := s.Get(args[0])
						ts.Check(answer.Err)
						_, _ = io.WriteString(ts.Stdout(), answer.Body)
					},
				},
			})
		})
	}
}

func TestDevServesTheReadmesExampleWithNothingButGo(t *testing.T) {
	t.Parallel()
	s := stoketest.Start(t)
	root, err := exec.Command("go", "env", "GOROOT").Output()
	stoketest.Must(t, err)
	cmd := s.Command("dev", "../examples/hello", "--listen=127.0.0.1:0")
	cmd.Env = append(cmd.Env, "PATH="+filepath.Join(strings.TrimSpace(string(root)), "bin"), "XDG_CACHE_HOME="+filepath.Dir(filledGoCache(t)))
	readTo := follow(t, cmd)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, readTo("http://")+"?name=Ada", nil)
	stoketest.Must(t, err)
	s.Do(req).Expect(t, http.StatusOK, "Hello, Ada!")
	readTo("greeting Ada")
}

func TestDevRefusesToBePointedAtAServer(t *testing.T) {
	s := startServer(t)
	for flag, value := range map[string]string{"--server": s.API, "--data-dir": t.TempDir()} {
		stoketest.Contains(t, s.Fail("dev", "absent.js", flag, value), "takes no "+flag, "stoke deploy")
	}
}

func TestDevReloadsOnSave(t *testing.T) {
	s := startServer(t)
	dir := filepath.Join(stoketest.Dir(t, map[string]string{
		"hello/index.js": "module.exports = async ({ request }) => (console.log('greeting', request.query.name), `Hello, ${request.query.name}!`)",
	}), "hello")
	readTo := follow(t, s.Command("dev", dir, "--listen=127.0.0.1:0"))
	url := readTo("http://")
	get := func() stoketest.Response {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"?name=Ada", nil)
		stoketest.Must(t, err)
		return s.Do(req)
	}
	get().Expect(t, http.StatusOK, "Hello, Ada!")
	readTo("greeting Ada")

	stoketest.Must(t, os.WriteFile(filepath.Join(dir, "index.js"), []byte("\n\nnot valid("), 0o644))
	readTo("index.js:3: SyntaxError")
	get().Expect(t, http.StatusOK, "Hello, Ada!")

	stoketest.Must(t, os.WriteFile(filepath.Join(dir, "index.js"), []byte(answering("saved")), 0o644))
	readTo("Reloaded")
	get().Expect(t, http.StatusOK, "saved")

	stoketest.Must(t, os.WriteFile(filepath.Join(dir, "index.js"), []byte("module.exports = () => `${process.env.MOOD}`"), 0o644))
	readTo("Reloaded")
	stoketest.Must(t, os.WriteFile(filepath.Join(dir, ".env"), []byte("MOOD=calm\r\n"), 0o600))
	readTo("Reloaded")
	get().Expect(t, http.StatusOK, "calm")
	if list := s.Run("fn", "list"); strings.Contains(list, "hello") {
		t.Errorf("dev wrote to the lasting server:\n%s", list)
	}
}
