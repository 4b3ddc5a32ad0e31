// Package stoketest drives a real server or cluster, through its command line,
// its API and its router, for tests and benchmarks.
package stoketest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// patience bounds every wait. It is only reached when a test fails.
const patience = 90 * time.Second

// Need skips the test if a command fails, since what it checks for is missing.
// With CI=true it fails the test instead.
func Need(tb testing.TB, what string, command ...string) {
	tb.Helper()
	err := exec.Command(command[0], command[1:]...).Run()
	if err != nil && os.Getenv("CI") == "true" {
		tb.Fatalf("%s is missing: %v", what, err)
	} else if err != nil {
		tb.Skipf("%s is missing: %v", what, err)
	}
}

// NeedNode needs Node.js.
func NeedNode(tb testing.TB) {
	tb.Helper()
	Need(tb, "Node.js", "node", "--version")
}

// NeedPython needs Python.
func NeedPython(tb testing.TB) {
	tb.Helper()
	Need(tb, "Python", "python3", "--version")
}

// NeedFlask needs Python with Flask.
func NeedFlask(tb testing.TB) {
	tb.Helper()
	Need(tb, "Flask for python3", "python3", "-c", "import importlib.util as u; assert u.find_spec('flask')")
}

// Eventually waits until something is so.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

// File writes a file in a new directory, and returns its path.
func File(tb testing.TB, name, content string) string {
	tb.Helper()
	return filepath.Join(Dir(tb, map[string]string{name: content}), name)
}

// Dir writes files, by slash-separated path, in a new directory and returns that.
func Dir(tb testing.TB, files map[string]string) string {
	tb.Helper()
	dir := tb.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, filepath.FromSlash(name))
		Must(tb, os.MkdirAll(filepath.Dir(path), 0o755))
		Must(tb, os.WriteFile(path, []byte(content), 0o644))
	}
	return dir
}

// Must ends the test on an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
