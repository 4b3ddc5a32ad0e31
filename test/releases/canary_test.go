package releases

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

const alwaysFails = "module.exports = async () => ({ status: 500, body: 'bad' });"

// startLightLoad sends a request to path every 10 ms until stop is called, the test ends, or three minutes pass.
// Each request uses a new connection, so that every router gets some of the requests.
func startLightLoad(t *testing.T, stoke *stoketest.Platform, path string) (stop func()) {
	var stopped atomic.Bool
	wait := stoketest.InParallel(1, func(int) (last stoketest.Response) {
		for end := time.Now().Add(3 * time.Minute); !stopped.Load() && time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
			last = stoke.Get(path, "Connection: close")
		}
		return last
	})
	stop = func() {
		stopped.Store(true)
		wait()
	}
	t.Cleanup(stop)
	return stop
}

// expectOnlyBody checks that 100 requests to path all get the given body.
func expectOnlyBody(t *testing.T, stoke *stoketest.Platform, path, body string) {
	t.Helper()
	if got := countBodies(t, stoke, path); len(got) != 1 || got[body] == 0 {
		t.Errorf("%s answered %v, want only %s", path, got, body)
	}
}

func TestACanaryConfigRollsBadCodeBackAndPromotesGood(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Create("old.js", harness.Answering("old"))
	stoke.Create("bad.js", alwaysFails)
	stoke.Create("good.js", harness.Answering("good"))
	stoke.Run("route", "create", "shop", "--url=/shop", "--function=old", "--weight=100", "--function=bad", "--weight=0")
	stoke.Apply(harness.Manifest("CanaryConfig", "c", "trigger: shop, newfunction: bad, oldfunction: old, weightincrement: 40, duration: 1s, failurethreshold: 10, failureType: status-code"))

	// Calls that reach the new function through another route do not count toward the canary.
	stop := startLightLoad(t, stoke, "/bad")
	stoke.AwaitOutput("0 of 0 calls failed in the 40% step; waiting for 10", "canary", "get", "c")
	stoketest.Contains(t, stoke.Run("route", "get", "shop"), "bad=40%,old=60%")
	stoketest.Contains(t, stoke.Fail("canary", "create", "second", "--route=shop", "--newfunction=bad", "--oldfunction=old"), "it waits for canary c")
	stoke.Run("canary", "delete", "second")
	stop()

	startLightLoad(t, stoke, "/shop")
	stoketest.Contains(t, stoke.Fail("canary", "follow", "c"), "was rolled back", "calls failed in the 40% step, and the threshold is 10%")
	expectOnlyBody(t, stoke, "/shop", "old")

	stoke.Run("canary", "update", "c", "--newfunction=good")
	stoke.Run("canary", "follow", "c")
	stoketest.Contains(t, stoke.Run("canary", "get", "c"), "succeeded", "calls failed in the 80% step")
	expectOnlyBody(t, stoke, "/shop", "good")

	stoke.Run("route", "update", "shop", "--function=old")
	expectOnlyBody(t, stoke, "/shop", "old")
}

func TestACanaryConfigIsAbortedWhenItsRouteChanges(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Deploy("f", stoketest.File(t, "f.js", harness.Answering("one")))
	stoke.Run("route", "update", "f", "--function-version=1")
	stoke.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", harness.Answering("two")))
	stoke.Run("canary", "create", "c", "--httptrigger=f", "--oldfunction=f:1", "--newfunction=f:2", "--increment-step=50")
	stoketest.Equal(t, "the number of versions that answer", len(countBodies(t, stoke, "/f")), 2)
	stoke.Run("route", "update", "f", "--function=f")
	stoketest.Contains(t, stoke.Fail("canary", "follow", "c"), "was aborted")
	expectOnlyBody(t, stoke, "/f", "two")
}

func TestDeployWithACanary(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	deploy := func(code string, flags ...string) []string {
		return append([]string{"deploy", stoketest.File(t, "f.js", code), "--url=/f"}, flags...)
	}
	fastCanary := []string{"--canary", "--increment-step=40", "--increment-interval=1s"}
	// A first version serves at once, because a canary needs an earlier version to compare with.
	stoke.Run(deploy(harness.Answering("one"), fastCanary...)...)

	stoketest.Contains(t, stoke.Fail(deploy(alwaysFails, append(fastCanary, "--timeout=5s")...)...), "--timeout")
	stoke.AwaitOutput("f-v2 at 40%, pending (0 of 0 calls failed in the 40% step; waiting for 10)", "fn", "describe", "f")
	startLightLoad(t, stoke, "/f")
	stoke.AwaitOutput("CanaryFailed: f-v2 was rolled back", "fn", "describe", "f")
	expectOnlyBody(t, stoke, "/f", "one")
	stoke.Run("fn", "update", "f", "--concurrency=9")

	stoketest.Contains(t, stoke.Fail(deploy(alwaysFails, fastCanary...)...), "f-v3 takes 40% of the calls", "f-v3 was rolled back", "f-v1 is serving")
	stoketest.Equal(t, "the code", stoke.Run("fn", "get", "f"), harness.Answering("one"))
	expectOnlyBody(t, stoke, "/f", "one")

	_, stderr, ok := stoke.Try(deploy(harness.Answering("three"), fastCanary...)...)
	stoketest.Contains(t, stderr, "f-v4 takes all calls")
	if !ok {
		t.Fatal("the good canary failed")
	}
	expectOnlyBody(t, stoke, "/f", "three")

	stoke.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", harness.Answering("four"))) // this update has no --canary, so it serves at once
	stoke.Get("/f").Expect(t, http.StatusOK, "four")
	stoketest.Equal(t, "the packages", strings.Count(stoke.Run("pkg", "list"), "\nf-"), 1)
}

func TestAFunctionsCanarySettingSurvivesARollback(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Answering("one"))
	stoke.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", harness.Answering("two")))
	functions := stoke.Client.Functions(stoke.Namespace)
	fn, err := functions.Get(t.Context(), "f")
	stoketest.Must(t, err)
	fn.ResourceVersion = ""
	fn.Spec.Versioning = &v1.Versioning{Canary: &v1.VersionCanary{}}
	_, err = functions.Replace(t.Context(), fn)
	stoketest.Must(t, err)
	stoke.Run("fn", "rollback", "f")
	expectOnlyBody(t, stoke, "/f", "one")

	startLightLoad(t, stoke, "/f")
	stoke.Try("fn", "update", "f", "--code", stoketest.File(t, "f.js", alwaysFails))
	stoke.AwaitOutput("f-v3 was rolled back", "fn", "describe", "f")
	expectOnlyBody(t, stoke, "/f", "one")
}
