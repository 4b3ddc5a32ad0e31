package test

import (
	"bufio"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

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
	instanceOf(t, s.Get("/f?log=earlier"))
	readTo := follow(t, s.Command("fn", "log", "f", "--follow"))
	readTo("earlier")
	s.Run("fn", "update", "f", "--fntimeout=30")
	instanceOf(t, s.Get("/f?log=later"))
	readTo("later")
}
