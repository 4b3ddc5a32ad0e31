package runtimes

import (
	"bufio"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestBinaryFunctions(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("echo.sh", "\ufeff#!/bin/sh\r\necho \"$REQUEST_METHOD $REQUEST_URI $CONTENT_LENGTH $HTTP_X_WORD $MOOD\"\r\necho noted >&2\r\ncat\r\n", "-e", "MOOD=calm")
	stoke.Post("/echo/a?b=c", "body", "X-Word: $(word)").Expect(t, http.StatusOK, "POST /a?b=c 4 $(word) calm\nbody")
	stoke.AwaitOutput("noted", "fn", "log", "echo")
	large := strings.Repeat("0123456789", 1<<20)
	stoke.Post("/echo", large).Expect(t, http.StatusOK, large)

	stoke.Create("deaf.sh", "echo ignored")
	stoke.Post("/deaf", large).Expect(t, http.StatusOK, "ignored")
	stoke.Create("fails.sh", "exit 2")
	stoke.Get("/fails").Expect(t, http.StatusInternalServerError, "Internal Server Error")
	stoke.Create("typo.sh", "\nabsent")
	stoketest.Contains(t, stoke.Fail("fn", "test", "typo"), "absent: ", "not found", "typo.sh ended with exit status 127")
	stoketest.Contains(t, stoke.Fail("deploy", stoketest.File(t, "odd", "#!/usr/bin/env absent\n")), "odd:1: absent is not installed")

	dir := stoketest.Dir(t, map[string]string{"build.sh": "echo built > word", "run.sh": `cat "$(dirname "$0")/word" word`, "other.sh": "echo other"})
	stoke.Deploy("dir", dir, "--entrypoint=run.sh")
	stoke.Get("/dir").Expect(t, http.StatusOK, "built\nbuilt\n")

	stoke.Create("slow.sh", "echo first; read -r line; echo \"then $line\"")
	body, more, err := os.Pipe()
	stoketest.Must(t, err)
	defer more.Close()
	resp, err := stoke.HTTP.Do(stoke.Request(http.MethodPost, "/slow", body))
	stoketest.Must(t, err)
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	for _, want := range []string{"first", "then more"} {
		lines.Scan()
		if lines.Text() != want {
			t.Fatalf("got %q, want %q", lines.Text(), want)
		}
		_, _ = more.WriteString("more\n") // the second write may fail, because the script has exited by then
	}
}

func TestAnExecutableRunsWithoutItsExecBit(t *testing.T) {
	stoke := harness.StartNode(t)
	dir := stoketest.Dir(t, map[string]string{"main.go": "package main\nimport `os`\nfunc main() { os.Stdout.WriteString(os.Getenv(`QUERY_STRING`)) }"})
	build := exec.Command("go", "build", "-o", "program", "main.go")
	build.Dir = dir
	build.Stderr = t.Output()
	build.Env = append(build.Environ(), "CGO_ENABLED=0", "GOFLAGS="+stoketest.GoFlags)
	stoketest.Must(t, build.Run())
	stoke.Deploy("program", stoketest.File(t, "program", harness.ReadFile(t, filepath.Join(dir, "program"))))
	stoke.Get("/program?a=b").Expect(t, http.StatusOK, "a=b")
}
