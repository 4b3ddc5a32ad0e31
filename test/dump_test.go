package test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// furnish gives a platform one of each thing that a dump must carry.
func furnish(t *testing.T, s *stoketest.Platform) {
	s.Run("secret", "create", "db", "--from-literal=PASSWORD=hunter2")
	s.Run("configmap", "create", "settings", "--from-literal=MOOD=calm")
	s.Create("values.js", "module.exports = async () => `${process.env.PASSWORD} ${process.env.MOOD}`", "--env-from=secret/db,configmap/settings")
	for _, word := range []string{"first", "second"} {
		s.Deploy("large", stoketest.Dir(t, map[string]string{"index.js": answering(word), "data": tooLargeForALiteral()}))
	}
	s.Run("route", "create", "pinned", "--function=large", "--function-version=1", "--url=/pinned")
	s.Deploy("built", gatedBuild(t, "built", ""), "--env=node", "--buildcmd=./build.sh")
}

func wantFurnished(t *testing.T, s *stoketest.Platform) {
	t.Helper()
	for path, want := range map[string]string{"/values": "hunter2 calm", "/large": "second", "/pinned": "first", "/built": "built"} {
		s.Get(path).Expect(t, http.StatusOK, want)
	}
	stoketest.Contains(t, s.Run("fn", "describe", "large"), "large-v2")
}

func dumpOf(t *testing.T, s *stoketest.Platform, flags ...string) string {
	file := filepath.Join(t.TempDir(), "dump.zip")
	s.Run(append([]string{"dump", file, "-n", s.Namespace}, flags...)...)
	return file
}

func TestADumpRestoresIntoAnotherNamespace(t *testing.T) {
	s := startNode(t)
	furnish(t, s)
	file := dumpOf(t, s, "--secrets")
	stoketest.Contains(t, s.Run("restore", file, "--dry-run"), "Everything up to date.")
	for _, function := range []string{"values", "large", "built"} {
		s.Run("route", "delete", "--function", function)
	}
	other := s.NewNamespace("other")

	whole := readFile(t, file)
	for _, damaged := range []string{whole[:len(whole)-1], whole[:1000] + "\x00\x01" + whole[1002:], "text"} {
		stoketest.Contains(t, s.Fail("restore", stoketest.File(t, "dump.zip", damaged), "-n", other), "dump.zip is damaged")
	}
	if found := s.Run("secret", "list", "-n", other) + s.Run("archive", "list", "-n", other); strings.Count(found, "\n") > 0 {
		t.Errorf("a damaged dump left\n%s", found)
	}

	s.Run("restore", file, "-n", other)
	wantFurnished(t, s)
	stoketest.Contains(t, s.Run("restore", file, "-n", other, "--dry-run"), "Everything up to date.")
}

func TestADumpKeepsTheVersionThatServesAndNoSecretUnasked(t *testing.T) {
	s := startNode(t)
	s.Run("secret", "create", "db", "--from-literal=PASSWORD=hunter2")
	s.Create("values.js", answering("x"), "--secret=db")
	s.Deploy("f", stoketest.File(t, "f.js", answering("good")))
	s.Fail("deploy", stoketest.File(t, "f.js", "not valid("))
	file := dumpOf(t, s)
	s.Run("fn", "delete", "f")
	s.Run("secret", "delete", "db", "--force")

	stoketest.Contains(t, s.Fail("restore", file), "f.js:1: SyntaxError", "f-v1 is still serving")
	s.Get("/f").Expect(t, http.StatusOK, "good")
	s.Fail("secret", "get", "db")
}
