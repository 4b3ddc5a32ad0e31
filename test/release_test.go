package test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestUpdatesUnderLoadFailNoRequest(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", answering("v0."))
	stop := s.SteadyLoad(t, "/f")
	for i := 1; i <= 20; i++ {
		text := fmt.Sprintf("v%d.", i)
		s.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", answering(text)))
		s.Get("/f").Expect(t, http.StatusOK, text)
	}
	stop()
	stoketest.Eventually(t, "only the last version has instances", func() bool {
		instances := s.Instances("f")
		return len(instances) > 0 && instances[0].Version == "f-v21"
	})
}

func TestCodeAndSettingsChangeTogether(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", answering("first"))
	for i := 2; i <= 6; i++ {
		code := stoketest.File(t, "f.js", fmt.Sprintf("module.exports = () => '%d ' + process.env.N;", i))
		s.Run("fn", "update", "f", "--code", code, "-e", fmt.Sprint("N=", i))
		if got, want := s.Run("fn", "test", "f", fmt.Sprint("--version=", i)), fmt.Sprint(i, " ", i); got != want {
			t.Errorf("version %d answered %q", i, got)
		}
	}
	if packages := s.Run("pkg", "list"); strings.Count(packages, "\nf-") != 1 {
		t.Errorf("packages were left behind:\n%s", packages)
	}
}

func TestAReplacedVersionFinishesItsRequests(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", probe)
	g := s.NewGate(t)
	held := g.Hold("/f", 1)
	s.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", answering("new")))
	s.Get("/f").Expect(t, http.StatusOK, "new")
	s.AwaitOutput("retiring", "fn", "pods", "f")
	g.Open()
	s.AwaitGone(instanceOf(t, held()[0]))
}

func TestAVersionThatDoesNotLoadNeverServes(t *testing.T) {
	s := startNode(t)
	path := stoketest.File(t, "f.js", answering("good"))
	s.Run("deploy", path, "--url=/f")
	stop := s.SteadyLoad(t, "/f")

	// It needs a route that does not exist yet.
	needy := "\nif (!(await fetch(process.env.STOKE_ROUTER_URL + '/" + s.Namespace + "/needed')).ok) throw new Error('lacking');\nexport default () => 'better';"
	stoketest.Must(t, os.WriteFile(path, []byte(needy), 0o644))
	stoketest.Contains(t, s.Fail("deploy", path), "f.js:2", "lacking", "f-v1 is still serving")
	s.Get("/f").Expect(t, http.StatusOK, "good")
	stoketest.Contains(t, s.Run("fn", "describe", "f"), "LoadFailed", "f-v2")

	// The same code is tried again once what it lacked is there.
	createOnEveryHost(s, "needed", answering("here"))
	s.Run("deploy", path)
	s.Get("/f").Expect(t, http.StatusOK, "better")
	stop()

	hanging := stoketest.File(t, "f.js", "for (;;);")
	stoketest.Contains(t, s.Fail("fn", "update", "f", "--code", hanging, "--specializationtimeout=3"), "SpecializationTimeout")
	s.Get("/f").Expect(t, http.StatusOK, "better")
}

func TestASharedPackageOrEnvironmentRollsEveryFunction(t *testing.T) {
	s := startNode(t)
	code := func(text string) string {
		return stoketest.Dir(t, map[string]string{"lib.js": fmt.Sprintf(
			"exports.a = async () => `a %[1]s ${process.env.MODE}`; exports.b = async () => `b %[1]s ${process.env.MODE}`;", text)})
	}
	s.Run("pkg", "create", "lib", "--code", code("one"))
	for _, name := range []string{"a", "b"} {
		s.Run("fn", "create", name, "--pkg=lib", "--entry=lib."+name, "--url=/"+name, "--method=ANY")
	}
	expect := func(text string) {
		t.Helper()
		s.Get("/a").Expect(t, http.StatusOK, "a "+text)
		s.Get("/b").Expect(t, http.StatusOK, "b "+text)
	}
	expect("one undefined")
	stop := s.SteadyLoad(t, "/a")
	s.Run("pkg", "update", "lib", "--code", code("two"))
	expect("two undefined")
	s.Run("env", "update", "node", "--runtime-env=MODE=fast")
	expect("two fast")
	stop()
	if versions := s.Run("fn", "versions", "a"); !strings.Contains(versions, "a-v2") || strings.Contains(versions, "a-v3") {
		t.Errorf("the package should make a version and the environment none:\n%s", versions)
	}

	stoketest.Contains(t, s.Fail("fn", "update", "a", "--code", code("three")), "shared with function b", "--force")
	stoketest.Contains(t, s.Fail("pkg", "delete", "lib"), "used by function a, function b")
	stoketest.Contains(t, s.Fail("env", "delete", "node"), "used by function a, function b")
	expect("two fast")
}

func TestAFunctionMadeAgainGetsNoOldCode(t *testing.T) {
	s := startNode(t)
	s.Run("route", "create", "--function=f", "--url=/f")
	for i := range 5 {
		text := fmt.Sprint("life ", i)
		s.Run("fn", "create", "f", "--code", stoketest.File(t, "f.js", "console.log('"+text+"');"+answering(text)))
		s.Get("/f").Expect(t, http.StatusOK, text)
		s.AwaitOutput(text, "fn", "log", "f")
		if log := logOf(s, "f"); log != text {
			t.Errorf("the log is %q", log)
		}
		_, stderr, _ := s.Try("fn", "delete", "f")
		stoketest.Contains(t, stderr, "still used by route")
		s.Get("/f").Expect(t, http.StatusNotFound, "function_not_found")
	}
	s.AwaitInstances("f", 0)
}

func TestAPinnedRouteKeepsItsVersion(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", probe)
	s.Run("route", "create", "old", "--function=f", "--function-version=1", "--url=/old")
	instance := instanceOf(t, s.Get("/old"))
	s.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", answering("new")), "--idletimeout=120")
	s.Get("/f").Expect(t, http.StatusOK, "new")

	s.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", answering("newer")))
	stoketest.Eventually(t, "the unpinned version has gone", func() bool { return !strings.Contains(s.Run("fn", "pods", "f"), "f-v2") })
	if again := instanceOf(t, s.Get("/old")); again != instance {
		t.Error("the pinned version lost its instance")
	}
	if got := s.Run("fn", "test", "f", "--version=2"); got != "new" {
		t.Errorf("version 2 answered %q", got)
	}
	stoketest.Contains(t, s.Fail("route", "update", "old", "--function-version=9"), "no version f-v9")
}

func TestArchivesComeByURLOrUpload(t *testing.T) {
	s := startNode(t)
	code := answering("fetched")
	path := createOnEveryHost(s, "origin", "module.exports = () => "+strconv.Quote(code))
	info, err := s.Client.Info(t.Context())
	stoketest.Must(t, err)
	origin := info.Router + path

	sum := fmt.Sprintf("%X", sha256.Sum256([]byte(code)))
	s.Run("fn", "create", "checked", "--code", origin+"/f.js", "--deploychecksum", sum, "--url=/checked")
	stoketest.Contains(t, s.Fail("fn", "create", "forged", "--code", origin+"/f.js", "--deploychecksum", strings.Repeat("0", 64), "--url=/forged"), "checksum mismatch")
	s.Get("/forged").Expect(t, http.StatusServiceUnavailable, "not ready")
	missing := s.Fail("pkg", "create", "missing", "--code", info.Router+"/gone.js?secret=hunter2")
	if stoketest.Contains(t, missing, "404", "/gone.js"); strings.Contains(missing, "hunter2") {
		t.Error("the URL's query is in the message")
	}
	s.Run("deploy", origin+"/f.js", "--url=/f")
	s.Run("fn", "update", "origin", "--code", stoketest.File(t, "origin.js", "module.exports = () => "+strconv.Quote(answering("changed"))))
	s.Run("deploy", origin+"/f.js")
	s.Get("/f").Expect(t, http.StatusOK, "changed")
	s.Run("fn", "delete", "origin")
	s.Get("/checked").Expect(t, http.StatusOK, "fetched")

	large := answering("uploaded") + "//" + strings.Repeat("x", 2<<20)
	s.Create("large.js", large)
	s.Get("/large").Expect(t, http.StatusOK, "uploaded")
	if s.Run("fn", "get", "large") != large {
		t.Error("fn get does not return the code")
	}
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(large)))
	stoketest.Contains(t, s.Fail("archive", "delete", id), "used by package large-", "version large-v1")
	other := s.NewNamespace("other")
	stoketest.Contains(t, s.Fail("archive", "download", id, "-n", other, "-o", "-"), "has no archive")
	stoketest.Contains(t, s.Fail("pkg", "create", "-n", other, "--env=node", "--deploy", s.Run("archive", "get-url", id)), "has not been uploaded")
}
