package cli

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// createSampleResources creates one of each thing that a dump must preserve: a secret, a config map,
// uploaded archives, an earlier version with a pinned route, and a built package.
func createSampleResources(t *testing.T, stoke *stoketest.Platform) {
	stoke.Run("secret", "create", "db", "--from-literal=PASSWORD=hunter2")
	stoke.Run("configmap", "create", "settings", "--from-literal=MOOD=calm")
	stoke.Create("values.js", "module.exports = async () => `${process.env.PASSWORD} ${process.env.MOOD}`", "--env-from=secret/db,configmap/settings")
	for _, word := range []string{"first", "second"} {
		stoke.Deploy("large", stoketest.Dir(t, map[string]string{"index.js": harness.Answering(word), "data": harness.TooLargeForLiteral()}))
	}
	stoke.Run("route", "create", "pinned", "--function=large", "--function-version=1", "--url=/pinned")
	stoke.Deploy("built", harness.GatedProject(t, "built", ""), "--env=node", "--buildcmd=./build.sh")
}

func checkSampleResources(t *testing.T, stoke *stoketest.Platform) {
	t.Helper()
	for path, want := range map[string]string{"/values": "hunter2 calm", "/large": "second", "/pinned": "first", "/built": "built"} {
		stoke.Get(path).Expect(t, http.StatusOK, want)
	}
	stoketest.Contains(t, stoke.Run("fn", "describe", "large"), "large-v2")
}

func takeDump(t *testing.T, stoke *stoketest.Platform, flags ...string) string {
	file := filepath.Join(t.TempDir(), "dump.zip")
	stoke.Run(append([]string{"dump", file, "-n", stoke.Namespace}, flags...)...)
	return file
}

func TestADumpRestoresIntoAnotherNamespace(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	createSampleResources(t, stoke)
	file := takeDump(t, stoke, "--secrets")
	stoketest.Contains(t, stoke.Run("restore", file, "--dry-run"), "Everything up to date.")
	for _, function := range []string{"values", "large", "built"} {
		stoke.Run("route", "delete", "--function", function)
	}
	other := stoke.NewNamespace("other")

	whole := harness.ReadFile(t, file)
	for _, damaged := range []string{whole[:len(whole)-1], whole[:1000] + "\x00\x01" + whole[1002:], "text"} {
		stoketest.Contains(t, stoke.Fail("restore", stoketest.File(t, "dump.zip", damaged), "-n", other), "dump.zip is damaged")
	}
	if found := stoke.Run("secret", "list", "-n", other) + stoke.Run("archive", "list", "-n", other); strings.Count(found, "\n") > 0 {
		t.Errorf("a damaged dump left\n%s", found)
	}

	stoke.Run("restore", file, "-n", other)
	checkSampleResources(t, stoke)
	stoketest.Contains(t, stoke.Run("restore", file, "-n", other, "--dry-run"), "Everything up to date.")
}

func TestADumpKeepsTheServingVersionAndOmitsSecretsByDefault(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Run("secret", "create", "db", "--from-literal=PASSWORD=hunter2")
	stoke.Create("values.js", harness.Answering("x"), "--secret=db")
	stoke.Deploy("f", stoketest.File(t, "f.js", harness.Answering("good")))
	// A direct write to the package is not a release, so the function is left with code that does not load.
	fn, err := stoke.Client.Functions(stoke.Namespace).Get(t.Context(), "f")
	stoketest.Must(t, err)
	stoke.Fail("pkg", "update", fn.Spec.Package.PackageRef.Name, "--code", stoketest.File(t, "f.js", "not valid("))
	file := takeDump(t, stoke)
	stoke.Run("fn", "delete", "f")
	stoke.Run("secret", "delete", "db", "--force")

	stoketest.Contains(t, stoke.Fail("restore", file), "f.js:1: SyntaxError", "f-v1 is still serving")
	stoke.Get("/f").Expect(t, http.StatusOK, "good")
	stoke.Fail("secret", "get", "db")
}
