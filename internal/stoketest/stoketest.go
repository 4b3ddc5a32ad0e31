// Package stoketest drives a real server or cluster, through its command line,
// its API and its router, for tests and benchmarks.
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
