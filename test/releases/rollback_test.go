package releases

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// countBodies sends 100 requests to path, and returns how many times each response body came back.
func countBodies(t *testing.T, stoke *stoketest.Platform, path string) map[string]int {
	counts := map[string]int{}
	for range 100 {
		counts[stoke.Get(path).Expect(t, http.StatusOK, "").Body]++
	}
	return counts
}

func TestARollbackUnderLoadFailsNoRequest(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	deploy := func(text string, flags ...string) {
		stoke.Deploy("f", stoketest.File(t, "f.js", harness.AnsweringWithN(text)), flags...)
	}
	deploy("one", "--concurrency=2")
	stoketest.Contains(t, stoke.Fail("fn", "rollback", "f"), "no version from before f-v1")
	deploy("two", "-e", "N=2")
	deploy("bad", "-e", "N=3", "--concurrency=1")
	stop := stoke.SteadyLoad(t, "/f")
	rollback := func(want string, flags ...string) {
		t.Helper()
		stoke.Run(append([]string{"fn", "rollback", "f"}, flags...)...)
		stoketest.Equal(t, "the answer", stoke.Get("/f").Body, want)
	}

	rollback("two2")
	stoketest.Contains(t, stoke.Run("fn", "describe", "f"), "f-v2", "0 to 1 instances")
	stoketest.Equal(t, "the code", stoke.Run("fn", "get", "f"), harness.AnsweringWithN("two"))
	stoketest.Equal(t, "the code that was rolled back", stoke.Run("fn", "get", "f", "--version=3"), harness.AnsweringWithN("bad"))

	deploy("four")
	rollback("two2") // a rollback returns to the version that served before, v2, and not to the next lower number, v3
	rollback("one")
	rollback("four2", "--to=4")
	stoke.Run("fn", "update", "f", "-e", "N=5")
	stoketest.Equal(t, "the answer", stoke.Get("/f").Body, "four5")

	stoke.Fail("deploy", stoketest.File(t, "f.js", "throw new Error('broken');"))
	rollback("four5")
	stoke.Run("fn", "wait", "f")
	stop()

	stoketest.Contains(t, stoke.Fail("fn", "rollback", "f", "--to=6"), "f-v6 failed to load")
	stoketest.Contains(t, stoke.Fail("fn", "rollback", "f", "--to=9"), "has no version 9")
	stoketest.Equal(t, "the versions", harness.VersionNumbers(stoke, "f"), "1 2 3 4 5 6")
	stoke.Run("fn", "delete", "f")
	stoketest.Equal(t, "the packages that are left", stoke.Run("pkg", "list", "-o", "json"), "{\n  \"items\": []\n}")
}

func TestRedeployedCodeRollsBackToTheVersionThatItReplaced(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	for _, text := range []string{"one", "two", "three"} {
		stoke.Deploy("f", stoketest.File(t, "f.js", harness.AnsweringWithN(text)))
	}
	stoke.Run("fn", "rollback", "f", "--to=1")
	stoke.Deploy("f", stoketest.File(t, "f.js", harness.AnsweringWithN("three")))
	stoke.Run("fn", "rollback", "f")
	stoketest.Equal(t, "the answer", stoke.Get("/f").Body, "one")
}

func TestARollbackUndoesAChangeToAPackage(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Run("pkg", "create", "p", "--code", stoketest.File(t, "f.js", harness.AnsweringWithN("one")))
	for _, name := range []string{"f", "g"} {
		stoke.Run("fn", "create", name, "--pkg=p")
	}
	stoke.Run("pkg", "update", "p", "--code", stoketest.File(t, "f.js", harness.AnsweringWithN("two")), "--force")
	stoke.Run("fn", "rollback", "f")
	stoketest.Equal(t, "the answers", stoke.Run("fn", "test", "f")+" "+stoke.Run("fn", "test", "g"), "one two")
}

func TestAliasesAndWeightsChooseVersions(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.AnsweringWithN("v"), "-e", "N=1", "--concurrency=1")
	stoketest.Equal(t, "the published version", stoke.Run("fn", "publish", "f", "--alias=prod", "--description=the first"), "f-v1")
	stoke.Run("route", "create", "prod", "--function=f", "--function-alias=prod", "--url=/prod")
	stoke.Run("timer", "create", "prod", "--function=f:prod", "--cron", harness.LeapDayCron)
	stoke.Run("fn", "update", "f", "-e", "N=2")
	everywhere := func() string {
		return stoke.Get("/prod").Body + stoke.Run("fn", "test", "f", "--alias=prod") + stoke.Run("timer", "run", "prod") + stoke.Get("/f").Body
	}
	stoketest.Equal(t, "the answers", everywhere(), "v1v1v1v2")
	stoketest.Contains(t, stoke.Run("fn", "versions", "f"), "prod", "the first")

	stoke.Run("alias", "update", "prod", "--version=2", "--weight=50", "--secondary-version=1")
	stoke.Run("route", "create", "split", "--url=/split", "--function=f:1", "--weight=50", "--function=f", "--weight=50")
	for _, path := range []string{"/prod", "/split"} {
		if got := countBodies(t, stoke, path); len(got) != 2 || got["v1"] == 0 || got["v2"] == 0 {
			t.Errorf("%s answered %v", path, got)
		}
	}
	stoke.Run("alias", "update", "prod", "--clear-weight")
	stoketest.Equal(t, "the answers", everywhere(), "v2v2v2v2")

	stoketest.Contains(t, stoke.Fail("alias", "update", "prod", "--version=7"), "has no version f-v7")
	stoketest.Equal(t, "the answer of an alias that could not move", stoke.Get("/prod").Body, "v2")
	stoke.Run("fn", "rollback", "f", "--alias=prod")
	stoketest.Equal(t, "the answer after that move is rolled back", stoke.Get("/prod").Body, "v2")
	stoke.Run("fn", "rollback", "f", "--alias=prod")
	stoketest.Equal(t, "the answers", everywhere(), "v1v1v1v2")

	version, err := stoke.Client.FunctionVersions(stoke.Namespace).Get(t.Context(), "f-v1")
	stoketest.Must(t, err)
	stoke.Apply(harness.Manifest("FunctionAlias", "same", "functionName: f, packageDigest: '"+version.Spec.PackageDigest+"'"))
	stoketest.Equal(t, "the newest with that code", stoke.Run("fn", "test", "f", "--alias=same"), "v2")

	stoketest.Contains(t, stoke.Fail("alias", "delete", "prod"), "is used by route prod, timer prod")
	stoketest.Contains(t, stoke.Fail("alias", "create", "v3", "--function=f", "--version=1"), "would be taken for a version's")
	stoketest.Contains(t, stoke.Fail("route", "create", "--function=f:absent", "--url=/absent"), "has no version or alias absent")
}

// The tests in internal/release also cover aliases, published versions, and how long collection waits.
func TestOldVersionsAreCollectedUnlessSomethingPointsAtThem(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.AnsweringWithN("v"), "-e", "N=1", "--retain-versions=2")
	stoke.Run("route", "create", "pinned", "--function=f:1", "--url=/pinned")
	for n := 2; n <= 4; n++ {
		stoke.Run("fn", "update", "f", "-e", fmt.Sprint("N=", n))
	}
	stoketest.Eventually(t, "the versions are 1 3 4", func() bool { return harness.VersionNumbers(stoke, "f") == "1 3 4" })
	stoke.Get("/pinned").Expect(t, http.StatusOK, "v1")
	stoke.Run("fn", "update", "f", "--versioning=manual")
	stoketest.Contains(t, stoke.Run("fn", "getmeta", "f", "-o", "yaml"), "mode: manual")
}
