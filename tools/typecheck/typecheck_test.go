package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestAnErrorIsFoundOnlyOnTheSystemThatHasIt(t *testing.T) {
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"go.mod":         {Data: []byte("module example.com/m\n\ngo 1.26\n")},
		"main.go":        {Data: []byte("package main\n\nfunc main() { stop() }\n")},
		"stop_darwin.go": {Data: []byte("package main\n\nfunc stop() {}\n")},
	})
	if err != nil {
		t.Fatal(err)
	}
	if err := check(dir, "darwin"); err != nil {
		t.Errorf("on darwin: %v", err)
	}
	err = check(dir, "windows")
	if err == nil || !strings.Contains(err.Error(), "main.go:3:15: undefined: stop") {
		t.Errorf("on windows, the error is %v", err)
	}
}
