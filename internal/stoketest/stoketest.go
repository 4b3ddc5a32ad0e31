// Package stoketest drives a real server or cluster, through its command line,
// its API and its router, for tests and benchmarks. It also has the helpers that
// all tests share: requirements, assertions, and waiting on real time or under testing/synctest.
package stoketest

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

// patience bounds every wait. It is only reached when a test fails.
const patience = 90 * time.Second

// GoFlags are those that the Makefile compiles with. A test that runs the go command
// with them, and with CGO_ENABLED=0, finds its dependencies in the build cache.
const GoFlags = "-trimpath -gcflags=all=-dwarf=false"

// Eventually waits until something is so.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	eventuallyWithin(tb, patience, what, done)
}

func eventuallyWithin(tb testing.TB, timeout time.Duration, what string, done func() bool) {
	tb.Helper()
	deadline := time.Now().Add(timeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		began := time.Now()
		if done() {
			return
		}
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
		// A check that runs a program is slow, and repeating it at once would take the CPU from the work that it waits for.
		time.Sleep(max(pause, min(2*time.Since(began), time.Second)))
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

// Equal fails the test, and lets it go on, unless two values are deeply equal. what names the value that it got.
func Equal[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if !reflect.DeepEqual(got, want) {
		tb.Errorf("%s is %v, want %v", what, got, want)
	}
}

// Contains fails the test, and lets it go on, unless got contains each wanted text.
func Contains(tb testing.TB, got string, want ...string) {
	tb.Helper()
	for _, text := range want {
		if !strings.Contains(got, text) {
			tb.Errorf("got %.2000q, want it to contain %q", got, text)
		}
	}
}
