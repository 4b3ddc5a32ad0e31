package releases

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestUpdatesUnderLoadFailNoRequest(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Answering("v0."))
	stop := stoke.SteadyLoad(t, "/f")
	for i := 1; i <= 20; i++ {
		text := fmt.Sprintf("v%d.", i)
		stoke.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", harness.Answering(text)))
		stoke.Get("/f").Expect(t, http.StatusOK, text)
	}
	stop()
	stoketest.Eventually(t, "only the last version has instances", func() bool {
		instances := stoke.Instances("f")
		return len(instances) > 0 && instances[0].Version == "f-v21"
	})
}

func TestCodeAndSettingsChangeTogether(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Answering("first"))
	for i := 2; i <= 6; i++ {
		code := stoketest.File(t, "f.js", fmt.Sprintf("module.exports = () => '%d ' + process.env.N;", i))
		stoke.Run("fn", "update", "f", "--code", code, "-e", fmt.Sprint("N=", i))
		if got, want := stoke.Run("fn", "test", "f", fmt.Sprint("--version=", i)), fmt.Sprint(i, " ", i); got != want {
			t.Errorf("version %d answered %q", i, got)
		}
	}
	if packages := stoke.Run("pkg", "list"); strings.Count(packages, "\nf-") != 1 {
		t.Errorf("packages were left behind:\n%s", packages)
	}
}

func TestAReplacedVersionFinishesItsRequests(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Probe)
	gate := stoke.NewGate(t)
	held := gate.Hold("/f", 1)
	stoke.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", harness.Answering("new")))
	stoke.Get("/f").Expect(t, http.StatusOK, "new")
	stoke.AwaitOutput("retiring", "fn", "pods", "f")
	gate.Open()
	stoke.AwaitGone(harness.InstanceOf(t, held()[0]))
}

func TestAVersionThatDoesNotLoadNeverServes(t *testing.T) {
	stoke := harness.StartNode(t)
	path := stoketest.File(t, "f.js", harness.Answering("good"))
	stoke.Run("deploy", path, "--url=/f")
	stop := stoke.SteadyLoad(t, "/f")

	// This code loads only if a route responds, and that route does not exist yet.
	needsRoute := "\nif (!(await fetch(process.env.STOKE_ROUTER_URL + '/" + stoke.Namespace + "/needed')).ok) throw new Error('lacking');\nexport default () => 'better';"
	stoketest.Must(t, os.WriteFile(path, []byte(needsRoute), 0o644))
	stoketest.Contains(t, stoke.Fail("deploy", path), "f.js:2", "lacking", "f-v1 is still serving")
	stoke.Get("/f").Expect(t, http.StatusOK, "good")
	stoketest.Contains(t, stoke.Run("fn", "describe", "f"), "LoadFailed", "f-v2")

	// Once the route exists, deploying the same code loads it again.
	harness.CreateOnEveryHost(stoke, "needed", harness.Answering("here"))
	stoke.Run("deploy", path)
	stoke.Get("/f").Expect(t, http.StatusOK, "better")
	stop()

	hanging := stoketest.File(t, "f.js", "for (;;);")
	stoketest.Contains(t, stoke.Fail("fn", "update", "f", "--code", hanging, "--specializationtimeout=3"), "SpecializationTimeout")
	stoke.Get("/f").Expect(t, http.StatusOK, "better")
}

func TestChangingASharedPackageOrEnvironmentUpdatesEveryFunction(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	code := func(text string) string {
		return stoketest.Dir(t, map[string]string{"lib.js": fmt.Sprintf(
			"exports.a = async () => `a %[1]s ${process.env.MODE}`; exports.b = async () => `b %[1]s ${process.env.MODE}`;", text)})
	}
	stoke.Run("pkg", "create", "lib", "--code", code("one"))
	for _, name := range []string{"a", "b"} {
		stoke.Run("fn", "create", name, "--pkg=lib", "--entry=lib."+name, "--url=/"+name, "--method=ANY")
	}
	expect := func(text string) {
		t.Helper()
		stoke.Get("/a").Expect(t, http.StatusOK, "a "+text)
		stoke.Get("/b").Expect(t, http.StatusOK, "b "+text)
	}
	expect("one undefined")
	stop := stoke.SteadyLoad(t, "/a")
	stoke.Run("pkg", "update", "lib", "--code", code("two"))
	expect("two undefined")
	stoke.Run("env", "update", "node", "--runtime-env=MODE=fast")
	expect("two fast")
	stop()
	if versions := stoke.Run("fn", "versions", "a"); !strings.Contains(versions, "a-v2") || strings.Contains(versions, "a-v3") {
		t.Errorf("the package should make a version and the environment none:\n%s", versions)
	}

	stoketest.Contains(t, stoke.Fail("fn", "update", "a", "--code", code("three")), "shared with function b", "--force")
	stoketest.Contains(t, stoke.Fail("pkg", "delete", "lib"), "used by function a, function b")
	stoketest.Contains(t, stoke.Fail("env", "delete", "node"), "used by function a, function b")
	expect("two fast")
}

func TestARecreatedFunctionGetsNoOldCode(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Run("route", "create", "--function=f", "--url=/f")
	for i := range 5 {
		text := fmt.Sprint("life ", i)
		stoke.Run("fn", "create", "f", "--code", stoketest.File(t, "f.js", "console.log('"+text+"');"+harness.Answering(text)))
		stoke.Get("/f").Expect(t, http.StatusOK, text)
		stoke.AwaitOutput(text, "fn", "log", "f")
		if log := harness.ReadLog(stoke, "f"); log != text {
			t.Errorf("the log is %q", log)
		}
		_, stderr, _ := stoke.Try("fn", "delete", "f")
		stoketest.Contains(t, stderr, "still used by route")
		stoke.Get("/f").Expect(t, http.StatusNotFound, "function_not_found")
	}
	stoke.AwaitInstances("f", 0)
}

func TestAPinnedRouteKeepsItsVersion(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Probe)
	stoke.Run("route", "create", "old", "--function=f", "--function-version=1", "--url=/old")
	instance := harness.InstanceOf(t, stoke.Get("/old"))
	stoke.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", harness.Answering("new")), "--idletimeout=120")
	stoke.Get("/f").Expect(t, http.StatusOK, "new")

	stoke.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", harness.Answering("newer")))
	stoketest.Eventually(t, "the unpinned version has gone", func() bool { return !strings.Contains(stoke.Run("fn", "pods", "f"), "f-v2") })
	if again := harness.InstanceOf(t, stoke.Get("/old")); again != instance {
		t.Error("the pinned version lost its instance")
	}
	if got := stoke.Run("fn", "test", "f", "--version=2"); got != "new" {
		t.Errorf("version 2 answered %q", got)
	}
	stoketest.Contains(t, stoke.Fail("route", "update", "old", "--function-version=9"), "no version f-v9")
}

func TestArchivesAreFetchedByURLOrUploaded(t *testing.T) {
	stoke := harness.StartNode(t)
	code := harness.Answering("fetched")
	path := harness.CreateOnEveryHost(stoke, "origin", "module.exports = () => "+strconv.Quote(code))
	info, err := stoke.Client.Info(t.Context())
	stoketest.Must(t, err)
	origin := info.Router + path

	sum := fmt.Sprintf("%X", sha256.Sum256([]byte(code)))
	stoke.Run("fn", "create", "checked", "--code", origin+"/f.js", "--deploychecksum", sum, "--url=/checked")
	stoketest.Contains(t, stoke.Fail("fn", "create", "forged", "--code", origin+"/f.js", "--deploychecksum", strings.Repeat("0", 64), "--url=/forged"), "checksum mismatch")
	stoke.Get("/forged").Expect(t, http.StatusServiceUnavailable, "not ready")
	missing := stoke.Fail("pkg", "create", "missing", "--code", info.Router+"/gone.js?secret=hunter2")
	stoketest.Contains(t, missing, "404", "/gone.js")
	if strings.Contains(missing, "hunter2") {
		t.Error("the URL's query is in the message")
	}
	stoke.Run("deploy", origin+"/f.js", "--url=/f")
	stoke.Run("fn", "update", "origin", "--code", stoketest.File(t, "origin.js", "module.exports = () => "+strconv.Quote(harness.Answering("changed"))))
	stoke.Run("deploy", origin+"/f.js")
	stoke.Get("/f").Expect(t, http.StatusOK, "changed")
	stoke.Run("fn", "delete", "origin")
	stoke.Get("/checked").Expect(t, http.StatusOK, "fetched")

	large := harness.Answering("uploaded") + "//" + strings.Repeat("x", 2<<20)
	stoke.Create("large.js", large)
	stoke.Get("/large").Expect(t, http.StatusOK, "uploaded")
	if stoke.Run("fn", "get", "large") != large {
		t.Error("fn get does not return the code")
	}
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(large)))
	stoketest.Contains(t, stoke.Fail("archive", "delete", id), "used by package large-", "version large-v1")
	other := stoke.NewNamespace("other")
	stoketest.Contains(t, stoke.Fail("archive", "download", id, "-n", other, "-o", "-"), "has no archive")
	stoketest.Contains(t, stoke.Fail("pkg", "create", "-n", other, "--env=node", "--deploy", stoke.Run("archive", "get-url", id)), "has not been uploaded")
}
