package test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

const failing = "module.exports = async () => ({ status: 500, body: 'bad' });"

// trickle calls a path, on new connections so that every router has some, until the test ends.
func trickle(t *testing.T, s *stoketest.Platform, path string) (stop func()) {
	var stopped atomic.Bool
	wait := stoketest.InParallel(1, func(int) (last stoketest.Response) {
		for end := time.Now().Add(3 * time.Minute); !stopped.Load() && time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
			last = s.Get(path, "Connection: close")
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

func wantOnly(t *testing.T, s *stoketest.Platform, path, body string) {
	t.Helper()
	if got := answers(t, s, path); len(got) != 1 || got[body] == 0 {
		t.Errorf("%s answered %v, want only %s", path, got, body)
	}
}

func TestACanaryConfigRollsBadCodeBackAndPromotesGood(t *testing.T) {
	s := startNode(t)
	s.Create("old.js", answering("old"))
	s.Create("bad.js", failing)
	s.Create("good.js", answering("good"))
	s.Run("route", "create", "shop", "--url=/shop", "--function=old", "--weight=100", "--function=bad", "--weight=0")
	s.Apply(manifest("CanaryConfig", "c", "trigger: shop, newfunction: bad, oldfunction: old, weightincrement: 40, duration: 1s, failurethreshold: 10, failureType: status-code"))

	// Calls by another route are no evidence.
	stop := trickle(t, s, "/bad")
	s.AwaitOutput("0 of 0 calls failed at 40%; waiting for 10", "canary", "get", "c")
	stoketest.Contains(t, s.Run("route", "get", "shop"), "bad=40%,old=60%")
	stoketest.Contains(t, s.Fail("canary", "create", "second", "--route=shop", "--newfunction=bad", "--oldfunction=old"), "it waits for canary c")
	s.Run("canary", "delete", "second")
	stop()

	trickle(t, s, "/shop")
	stoketest.Contains(t, s.Fail("canary", "follow", "c"), "was rolled back", "calls failed at 40%, and the threshold is 10%")
	wantOnly(t, s, "/shop", "old")

	s.Run("canary", "update", "c", "--newfunction=good")
	s.Run("canary", "follow", "c")
	stoketest.Contains(t, s.Run("canary", "get", "c"), "succeeded", "calls failed at 80%")
	wantOnly(t, s, "/shop", "good")

	s.Run("route", "update", "shop", "--function=old")
	wantOnly(t, s, "/shop", "old")
}

func TestACanaryConfigGivesWayToAChangeOfItsRoute(t *testing.T) {
	s := startNode(t)
	s.Deploy("f", stoketest.File(t, "f.js", answering("one")))
	s.Run("route", "update", "f", "--function-version=1")
	s.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", answering("two")))
	s.Run("canary", "create", "c", "--httptrigger=f", "--oldfunction=f:1", "--newfunction=f:2", "--increment-step=50")
	stoketest.Equal(t, "the number of versions that answer", len(answers(t, s, "/f")), 2)
	s.Run("route", "update", "f", "--function=f")
	stoketest.Contains(t, s.Fail("canary", "follow", "c"), "was aborted")
	wantOnly(t, s, "/f", "two")
}

func TestDeployWithACanary(t *testing.T) {
	s := startNode(t)
	deploy := func(code string, flags ...string) []string {
		return append([]string{"deploy", stoketest.File(t, "f.js", code), "--url=/f"}, flags...)
	}
	quickly := []string{"--canary", "--increment-step=40", "--increment-interval=1s"}
	s.Run(deploy(answering("one"), quickly...)...) // a first version has nothing to be compared with

	stoketest.Contains(t, s.Fail(deploy(failing, append(quickly, "--timeout=5s")...)...), "--timeout")
	s.AwaitOutput("f-v2 at 40%, pending (0 of 0 calls failed at 40%; waiting for 10)", "fn", "describe", "f")
	trickle(t, s, "/f")
	s.AwaitOutput("CanaryFailed: f-v2 was rolled back", "fn", "describe", "f")
	wantOnly(t, s, "/f", "one")
	stoketest.Contains(t, s.Fail("fn", "update", "f", "--concurrency=9"), "f-v1 is still serving")

	stoketest.Contains(t, s.Fail(deploy(failing, quickly...)...), "f-v2 takes 40% of the calls", "f-v2 was rolled back", "f-v1 is serving")
	stoketest.Equal(t, "the code", s.Run("fn", "get", "f"), answering("one"))
	wantOnly(t, s, "/f", "one")

	_, stderr, ok := s.Try(deploy(answering("three"), quickly...)...)
	if stoketest.Contains(t, stderr, "f-v3 takes all calls"); !ok {
		t.Fatal("the good canary failed")
	}
	wantOnly(t, s, "/f", "three")

	s.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", answering("four"))) // which asks for no canary
	s.Get("/f").Expect(t, http.StatusOK, "four")
	stoketest.Equal(t, "the packages", strings.Count(s.Run("pkg", "list"), "\nf-"), 1)
}

func TestAStandingCanaryStandsAfterARollback(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", answering("one"))
	s.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", answering("two")))
	functions := s.Client.Functions(s.Namespace)
	fn, err := functions.Get(t.Context(), "f")
	stoketest.Must(t, err)
	fn.ResourceVersion, fn.Spec.Versioning = "", &v1.Versioning{Canary: &v1.VersionCanary{}}
	_, err = functions.Replace(t.Context(), fn)
	stoketest.Must(t, err)
	s.Run("fn", "rollback", "f")
	wantOnly(t, s, "/f", "one")

	trickle(t, s, "/f")
	s.Try("fn", "update", "f", "--code", stoketest.File(t, "f.js", failing))
	s.AwaitOutput("f-v3 was rolled back", "fn", "describe", "f")
	wantOnly(t, s, "/f", "one")
}
