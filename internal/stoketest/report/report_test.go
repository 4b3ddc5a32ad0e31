package main

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// reportOn runs `go test` on a module with some test functions, and returns the report.
func reportOn(t *testing.T, tests string, requirements ...stoketest.Requirement) string {
	t.Parallel()
	cmd := exec.Command("go", "test", "-json", "-vet=off", "-count=1")
	cmd.Dir = stoketest.Dir(t, map[string]string{
		"go.mod":    "module example.com/m\n\ngo 1.26\n",
		"m_test.go": "package m\n\nimport \"testing\"\n" + tests,
	})
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOFLAGS="+stoketest.GoFlags)
	events, _ := cmd.Output() // `go test` fails whenever a test fails

	var report strings.Builder
	results, err := readResults(bytes.NewReader(events), &report, false)
	stoketest.Must(t, err)
	summarize(&report, results, requirements)
	return report.String()
}

func TestTheReportEndsWithWhatWasSkippedAndWhatToInstall(t *testing.T) {
	report := reportOn(t, `
func TestPasses(t *testing.T) { t.Log("chatter") }
func TestB(t *testing.T) { t.Log("chatter"); t.Skip("needs a broker: any") }
func TestA(t *testing.T) { t.Run("part", func(t *testing.T) { t.Skip("needs a broker: any") }) }`,
		stoketest.NewRequirement("Go", "install Go", "go", "version"),
		stoketest.DebianProgram("no-such-broker", "broker"))
	const ending = `
2 passed, 0 failed, 2 skipped

Skipped: needs a broker: any
  m.TestA/part
  m.TestB

To run the skipped tests, this machine needs:
  no-such-broker  apt install broker
`
	if !strings.HasSuffix(report, ending) || !strings.HasPrefix(report, "ok  \texample.com/m") || strings.Contains(report, "chatter") {
		t.Errorf("the report is:\n%s", report)
	}
}

func TestAFailureIsReportedWithItsOutput(t *testing.T) {
	for name, c := range map[string]struct{ tests, output, ending string }{
		"an assertion":    {`func TestA(t *testing.T) { t.Error("wrong sum"); t.Log("a log") }`, "m_test.go:4: a log", "Failed:\n  m.TestA\n    m_test.go:4: wrong sum\n"},
		"a crash":         {`func TestA(t *testing.T) { go panic("out of range"); select {} }`, "panic: out of range", "Failed:\n  m.TestA\n"},
		"a compile error": {`func TestA(t *testing.T) { absent() }`, "undefined: absent", "Failed:\n  m (it does not compile)\n"},
	} {
		t.Run(name, func(t *testing.T) {
			report := reportOn(t, c.tests)
			stoketest.Contains(t, report, c.output, "FAIL\texample.com/m")
			if !strings.HasSuffix(report, c.ending) {
				t.Errorf("the report is:\n%s", report)
			}
		})
	}
}
