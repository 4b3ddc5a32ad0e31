package harness

import (
	"bufio"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

// followTimeout is the longest wait for one line of a followed command.
const followTimeout = 3 * time.Minute

// Follow starts a command that keeps running, and interrupts it when the test ends.
// readTo reads stdout and stderr up to the next line that contains text, and returns that line.
func Follow(t *testing.T, cmd *exec.Cmd) (readTo func(text string) string) {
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
		// Killing the command ends its output, so that a text that never comes fails the test and does not hang it.
		watchdog := time.AfterFunc(followTimeout, func() { _ = cmd.Process.Kill() })
		defer watchdog.Stop()
		var seen []string
		for lines.Scan() {
			seen = append(seen, lines.Text())
			if strings.Contains(lines.Text(), text) {
				return lines.Text()
			}
		}
		t.Fatalf("%v ended without printing %q:\n%s", cmd.Args, text, strings.Join(seen, "\n"))
		return ""
	}
}
