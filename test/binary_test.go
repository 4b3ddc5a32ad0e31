package test

import (
	"bufio"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestBinaryFunctions(t *testing.T) {
	s := startNode(t)
	s.Create("echo.sh", "\ufeff#!/bin/sh\r\necho \"$REQUEST_METHOD $REQUEST_URI $CONTENT_LENGTH $HTTP_X_WORD $MOOD\"\r\necho noted >&2\r\ncat\r\n", "-e", "MOOD=calm")
	s.Post("/echo/a?b=c", "body", "X-Word: $(word)").Expect(t, http.StatusOK, "POST /a?b=c 4 $(word) calm\nbody")
	s.AwaitOutput("noted", "fn", "log", "echo")
	large := strings.Repeat("0123456789", 1<<20)
	s.Post("/echo", large).Expect(t, http.StatusOK, large)

	s.Create("deaf.sh", "echo ignored")
	s.Post("/deaf", large).Expect(t, http.StatusOK, "ignored")
	s.Create("fails.sh", "exit 2")
	s.Get("/fails").Expect(t, http.StatusInternalServerError, "Internal Server Error")
	s.Create("typo.sh", "\nabsent")
	stoketest.Contains(t, s.Fail("fn", "test", "typo"), "absent: ", "not found", "typo.sh ended with exit status 127")
	stoketest.Contains(t, s.Fail("deploy", stoketest.File(t, "odd", "#!/usr/bin/env absent\n")), "odd:1: absent is not installed")

	dir := stoketest.Dir(t, map[string]string{"build.sh": "echo built > word", "run.sh": `cat "$(dirname "$0")/word" word`, "other.sh": "echo other"})
	s.Deploy("dir", dir, "--entrypoint=run.sh")
	s.Get("/dir").Expect(t, http.StatusOK, "built\nbuilt\n")

	s.Create("slow.sh", "echo first; read -r line; echo \"then $line\"")
	body, more, err := os.Pipe()
	stoketest.Must(t, err)
	defer more.Close()
	resp, err := s.HTTP.Do(s.Request(http.MethodPost, "/slow", body))
	stoketest.Must(t, err)
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	for _, want := range []string{"first", "then more"} {
		if lines.Scan(); lines.Text() != want {
			t.Fatalf("got %q, want %q", lines.Text(), want)
		}
		_, _ = more.WriteString("more\n") // the script has ended by the second
	}
}

func TestAnExecutableRunsWithoutItsExecBit(t *testing.T) {
	s := startNode(t)
	dir := stoketest.Dir(t, map[string]string{"main.go": "package main\nimport `os`\nfunc main() { os.Stdout.WriteString(os.Getenv(`QUERY_STRING`)) }"})
	build := exec.Command("go", "build", "-o", "program", "main.go")
	build.Dir, build.Stderr = dir, t.Output()
	build.Env = append(build.Environ(), "CGO_ENABLED=0", "GOFLAGS="+stoketest.GoFlags)
	stoketest.Must(t, build.Run())
	s.Deploy("program", stoketest.File(t, "program", readFile(t, filepath.Join(dir, "program"))))
	s.Get("/program?a=b").Expect(t, http.StatusOK, "a=b")
}
