//go:build amd64 || arm64

package initprogram

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestInitExitsWithItsProgramsStatus(t *testing.T) {
	path := filepath.Join(t.TempDir(), "stoke-init")
	stoketest.Must(t, Install(path))
	for program, want := range map[string]int{"exit 0": 0, "exit 7": 7, "kill -KILL $$": 137, "kill -TERM $$": 143} {
		// The shell starts an unrelated child and the program, and then replaces itself with init.
		// The program waits for that replacement before it ends, or the shell might reap it before init could.
		const script = `(exit 3) & sh -c "until grep -q stoke-init /proc/$$/comm; do sleep 0.01; done; $1" & exec "$0" $!`
		cmd := exec.Command("sh", "-c", script, path, program)
		_ = cmd.Run()
		stoketest.Equal(t, "the status after "+program, cmd.ProcessState.ExitCode(), want)
	}
}
