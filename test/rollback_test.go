package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// versioned is a Node function that answers with a text, and the variable N.
func versioned(text string) string {
	return "module.exports = async () => '" + text + "' + (process.env.N ?? '');"
}

// versionsOf lists the numbers of a function's versions.
func versionsOf(s *stoketest.Platform, function string) string {
	var numbers []string
	for line := range strings.Lines(s.Run("fn", "versions", function)) {
		if number, found := strings.CutPrefix(strings.Fields(line)[0], function+"-v"); found {
			numbers = append(numbers, number)
		}
	}
	return strings.Join(numbers, " ")
}

// answers counts the different answers to many requests.
func answers(t *testing.T, s *stoketest.Platform, path string) map[string]int {
	counts := map[string]int{}
	for range 100 {
		counts[s.Get(path).Expect(t, http.StatusOK, "").Body]++
	}
	return counts
}

func TestARollbackUnderLoadFailsNoRequest(t *testing.T) {
	s := startNode(t)
	deploy := func(text string, flags ...string) {
		s.Deploy("f", stoketest.File(t, "f.js", versioned(text)), flags...)
	}
	deploy("one", "--concurrency=2")
	stoketest.Contains(t, s.Fail("fn", "rollback", "f"), "no version from before f-v1")
	deploy("two", "-e", "N=2")
	deploy("bad", "-e", "N=3", "--concurrency=1")
	stop := s.SteadyLoad(t, "/f")
	rollback := func(want string, flags ...string) {
		t.Helper()
		s.Run(append([]string{"fn", "rollback", "f"}, flags...)...)
		stoketest.Equal(t, "the answer", s.Get("/f").Body, want)
	}

	rollback("two2")
	stoketest.Contains(t, s.Run("fn", "describe", "f"), "f-v2", "0 to 1 instances")
	stoketest.Equal(t, "the code", s.Run("fn", "get", "f"), versioned("two"))
	stoketest.Equal(t, "the code that was given up", s.Run("fn", "get", "f", "--version=3"), versioned("bad"))

	deploy("four")
	rollback("two2") // which served before, although v3 is nearer
	rollback("one")
	rollback("four2", "--to=4")
	s.Run("fn", "update", "f", "-e", "N=5")
	stoketest.Equal(t, "the answer", s.Get("/f").Body, "four5")

	s.Fail("deploy", stoketest.File(t, "f.js", "throw new Error('broken');"))
	rollback("four5")
	s.Run("fn", "wait", "f")
	stop()

	stoketest.Contains(t, s.Fail("fn", "rollback", "f", "--to=6"), "f-v6 failed to load")
	stoketest.Contains(t, s.Fail("fn", "rollback", "f", "--to=9"), "has no version 9")
	stoketest.Equal(t, "the versions", versionsOf(s, "f"), "1 2 3 4 5 6")
	s.Run("fn", "delete", "f")
	stoketest.Equal(t, "the packages that are left", s.Run("pkg", "list", "-o", "json"), "{\n  \"items\": []\n}")
}

func TestCodeThatComesBackIsRolledBackToWhatItReplaced(t *testing.T) {
	s := startNode(t)
	for _, text := range []string{"one", "two", "three"} {
		s.Deploy("f", stoketest.File(t, "f.js", versioned(text)))
	}
	s.Run("fn", "rollback", "f", "--to=1")
	s.Deploy("f", stoketest.File(t, "f.js", versioned("three")))
	s.Run("fn", "rollback", "f")
	stoketest.Equal(t, "the answer", s.Get("/f").Body, "one")
}

func TestARollbackUndoesAChangeToAPackage(t *testing.T) {
	s := startNode(t)
	s.Run("pkg", "create", "p", "--code", stoketest.File(t, "f.js", versioned("one")))
	for _, name := range []string{"f", "g"} {
		s.Run("fn", "create", name, "--pkg=p")
	}
	s.Run("pkg", "update", "p", "--code", stoketest.File(t, "f.js", versioned("two")), "--force")
	s.Run("fn", "rollback", "f")
	stoketest.Equal(t, "the answers", s.Run("fn", "test", "f")+" "+s.Run("fn", "test", "g"), "one two")
}

func TestAliasesAndWeightsChooseVersions(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", versioned("v"), "-e", "N=1", "--concurrency=1")
	stoketest.Equal(t, "the published version", s.Run("fn", "publish", "f", "--alias=prod", "--description=the first"), "f-v1")
	s.Run("route", "create", "prod", "--function=f", "--function-alias=prod", "--url=/prod")
	s.Run("timer", "create", "prod", "--function=f:prod", "--cron", never)
	s.Run("fn", "update", "f", "-e", "N=2")
	everywhere := func() string {
		return s.Get("/prod").Body + s.Run("fn", "test", "f", "--alias=prod") + s.Run("timer", "run", "prod") + s.Get("/f").Body
	}
	stoketest.Equal(t, "the answers", everywhere(), "v1v1v1v2")
	stoketest.Contains(t, s.Run("fn", "versions", "f"), "prod", "the first")

	s.Run("alias", "update", "prod", "--version=2", "--weight=50", "--secondary-version=1")
	s.Run("route", "create", "split", "--url=/split", "--function=f:1", "--weight=50", "--function=f", "--weight=50")
	for _, path := range []string{"/prod", "/split"} {
		if got := answers(t, s, path); len(got) != 2 || got["v1"] == 0 || got["v2"] == 0 {
			t.Errorf("%s answered %v", path, got)
		}
	}
	s.Run("alias", "update", "prod", "--clear-weight")
	stoketest.Equal(t, "the answers", everywhere(), "v2v2v2v2")

	stoketest.Contains(t, s.Fail("alias", "update", "prod", "--version=7"), "has no version f-v7")
	stoketest.Equal(t, "the answer of an alias that could not move", s.Get("/prod").Body, "v2")
	s.Run("fn", "rollback", "f", "--alias=prod")
	stoketest.Equal(t, "the answer once that move is given up", s.Get("/prod").Body, "v2")
	s.Run("fn", "rollback", "f", "--alias=prod")
	stoketest.Equal(t, "the answers", everywhere(), "v1v1v1v2")

	version, err := s.Client.FunctionVersions(s.Namespace).Get(t.Context(), "f-v1")
	stoketest.Must(t, err)
	s.Apply(manifest("FunctionAlias", "same", "functionName: f, packageDigest: '"+version.Spec.PackageDigest+"'"))
	stoketest.Equal(t, "the newest with that code", s.Run("fn", "test", "f", "--alias=same"), "v2")

	stoketest.Contains(t, s.Fail("alias", "delete", "prod"), "is used by route prod, timer prod")
	stoketest.Contains(t, s.Fail("alias", "create", "v3", "--function=f", "--version=1"), "would be taken for a version's")
	stoketest.Contains(t, s.Fail("route", "create", "--function=f:absent", "--url=/absent"), "has no version or alias absent")
}

// The tests in internal/release also cover aliases, published versions, and how long collection waits.
func TestOldVersionsAreCollectedUnlessSomethingPointsAtThem(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", versioned("v"), "-e", "N=1", "--retain-versions=2")
	s.Run("route", "create", "pinned", "--function=f:1", "--url=/pinned")
	for n := 2; n <= 4; n++ {
		s.Run("fn", "update", "f", "-e", fmt.Sprint("N=", n))
	}
	stoketest.Eventually(t, "the versions are 1 3 4", func() bool { return versionsOf(s, "f") == "1 3 4" })
	s.Get("/pinned").Expect(t, http.StatusOK, "v1")
	s.Run("fn", "update", "f", "--versioning=manual")
	stoketest.Contains(t, s.Run("fn", "getmeta", "f", "-o", "yaml"), "mode: manual")
}
