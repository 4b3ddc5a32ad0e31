//go:build !cluster

package cli

import (
	"io"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// TestCommandLine runs each script in testdata/scripts against a new server.
// In a script, `get PATH [HEADER]` prints the body of the router's response.
func TestCommandLine(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	scripts, err := filepath.Glob("testdata/scripts/*.txtar")
	stoketest.Must(t, err)
	for _, script := range scripts {
		t.Run(filepath.Base(script), func(t *testing.T) {
			stoke := harness.StartEmptyServer(t)
			testscript.Run(t, testscript.Params{
				Files: []string{script},
				Setup: func(env *testscript.Env) error {
					env.Setenv("STOKE_DATA_DIR", stoke.DataDir)
					env.Setenv("XDG_CONFIG_HOME", filepath.Join(env.WorkDir, "config"))
					env.Setenv("GORACE", "atexit_sleep_ms=0")
					return nil
				},
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"get": func(ts *testscript.TestScript, _ bool, args []string) {
						answer := stoke.Get(args[0], args[1:]...)
						ts.Check(answer.Err)
						_, _ = io.WriteString(ts.Stdout(), answer.Body)
					},
				},
			})
		})
	}
}
