// Package stoketest drives a real server or cluster through the command line, the API and the router,
// for tests and benchmarks. It also has the helpers that all tests share: requirements, assertions,
// and waiting, both in real time and under testing/synctest.
package stoketest

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

// waitTimeout bounds how long a helper waits. Only a failing test waits this long.
const waitTimeout = 90 * time.Second

// GoFlags are the flags that the Makefile compiles with. A test that runs the go command
// with these flags and CGO_ENABLED=0 finds its dependencies in the build cache.
const GoFlags = "-trimpath -gcflags=all=-dwarf=false"

// Eventually polls done until it returns true, and ends the test if that takes over 90 seconds.
// what describes the condition, for the failure message.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	eventuallyWithin(tb, waitTimeout, what, done)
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
		// Wait longer after a slow check, such as running a program.
		// Repeating the check at once would take the CPU from the work that the test is waiting for.
		time.Sleep(max(pause, min(2*time.Since(began), time.Second)))
	}
}

// File writes a file in a new directory, and returns its path.
func File(tb testing.TB, name, content string) string {
	tb.Helper()
	return filepath.Join(Dir(tb, map[string]string{name: content}), name)
}

// Dir writes files in a new temporary directory, and returns the directory. files maps slash-separated paths to contents.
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

// Equal marks the test as failed unless got and want are deeply equal. The test continues.
// what names the value in the failure message.
func Equal[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if !reflect.DeepEqual(got, want) {
		tb.Errorf("%s is %v, want %v", what, got, want)
	}
}

// Contains marks the test as failed unless got contains every string in want. The test continues.
func Contains(tb testing.TB, got string, want ...string) {
	tb.Helper()
	for _, text := range want {
		if !strings.Contains(got, text) {
			tb.Errorf("got %.2000q, want it to contain %q", got, text)
		}
	}
}
