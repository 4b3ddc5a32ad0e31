package test

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/stokefn/stoke/internal/stoketest"
)

// TestCommandLine runs each script against a server of its own. In a script,
// `get PATH` prints the router's answer.
func TestCommandLine(t *testing.T) {
	stoketest.NeedNode(t)
	scripts, err := filepath.Glob("testdata/cli/*.txtar")
	stoketest.Must(t, err)
	for _, script := range scripts {
		t.Run(filepath.Base(script), func(t *testing.T) {
			s := startNode(t)
			testscript.Run(t, testscript.Params{
				Files: []string{script},
				Setup: func(env *testscript.Env) error {
					env.Setenv("STOKE_DATA_DIR", s.DataDir)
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

// follow starts a command, and returns a function that reads its output up to a
// line with some text.
func follow(t *testing.T, cmd *exec.Cmd) (readTo func(text string) string) {
	t.Helper()
	out, err := cmd.StdoutPipe()
	stoketest.Must(t, err)
	cmd.Stderr = cmd.Stdout
	stoketest.Must(t, cmd.Start())
	t.Cleanup(func() {
		stoketest.Must(t, cmd.Process.Signal(syscall.SIGINT))
		_, _ = io.Copy(io.Discard, out)
		stoketest.Must(t, cmd.Wait())
	})
	lines := bufio.NewScanner(out)
	return func(text string) string {
		t.Helper()
		var seen []string
		for lines.Scan() {
			if seen = append(seen, lines.Text()); strings.Contains(lines.Text(), text) {
				return lines.Text()
			}
		}
		t.Fatalf("%v ended without printing %q:\n%s", cmd.Args, text, strings.Join(seen, "\n"))
		return ""
	}
}

func TestLogFollows(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", probe)
	pidOf(t, s.Get("/f?log=earlier"))
	readTo := follow(t, s.Command("fn", "log", "f", "--follow"))
	readTo("earlier")
	s.Run("fn", "update", "f", "--fntimeout=30")
	pidOf(t, s.Get("/f?log=later"))
	readTo("later")
}

func TestDevServesTheExampleAndReloadsOnSave(t *testing.T) {
	s := startNode(t)
	dir := filepath.Join(t.TempDir(), "hello")
	stoketest.Must(t, os.CopyFS(dir, os.DirFS("../examples/hello")))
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
	if list := s.Run("fn", "list"); strings.Contains(list, "hello") {
		t.Errorf("dev wrote to the lasting server:\n%s", list)
	}
}
