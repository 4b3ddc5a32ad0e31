package serving

import (
	"net/http"
	"strconv"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// sendUntilLimited sends requests until one gets 429, and returns that response and how many requests got 200.
// The requests share one connection, and so one router.
func sendUntilLimited(t *testing.T, stoke *stoketest.Platform, path string, headers ...string) (refusal stoketest.Response, allowed int) {
	t.Helper()
	for ; allowed < 20; allowed++ {
		answer := stoke.Get(path, headers...)
		if answer.Status == http.StatusTooManyRequests {
			return answer, allowed
		}
		answer.Expect(t, http.StatusOK, "")
	}
	return refusal, allowed
}

func TestARateLimitCountsEachTokenOrAddress(t *testing.T) {
	stoke := harness.StartNode(t)
	code := stoketest.File(t, "f.js", harness.Answering("ok"))
	stoketest.Contains(t, stoke.Fail("deploy", code, "--rate-limit=3/day"), "rateLimit", "3/day", "such as 10/m")
	stoke.Deploy("f", code, "--rate-limit=3/H")
	refusal, allowed := sendUntilLimited(t, stoke, "/f")
	stoketest.Equal(t, "the number of requests allowed", allowed, 3)
	refusal.Expect(t, http.StatusTooManyRequests, `"reason":"rate_limited"`)
	stoketest.Contains(t, refusal.Body, "3/h")
	if seconds, _ := strconv.Atoi(refusal.Header.Get("Retry-After")); seconds < 15*60 || seconds > 20*60 {
		t.Errorf("Retry-After is %d, want nearly 20 minutes", seconds)
	}
	stoke.Get("/f", "X-Forwarded-For: 192.0.2.1").Expect(t, http.StatusTooManyRequests, "")

	stoke.Run("route", "update", "f", "--require-token")
	stoketest.Contains(t, stoke.Run("route", "get", "f"), "3/h")
	var authorization string
	for range 2 {
		_, secret := stoke.NewToken("-n", stoke.Namespace)
		authorization = "Authorization: Bearer " + secret
		stoketest.Eventually(t, "the router knows the token", func() bool { return stoke.Get("/f", authorization).Status == http.StatusOK })
		_, allowed = sendUntilLimited(t, stoke, "/f", authorization)
		stoketest.Equal(t, "the number of further requests allowed for a token", allowed, 2)
	}
	stoke.Run("route", "update", "f", "--rate-limit=")
	_, allowed = sendUntilLimited(t, stoke, "/f", authorization)
	stoketest.Equal(t, "the number of requests allowed without a limit", allowed, 20)
}
