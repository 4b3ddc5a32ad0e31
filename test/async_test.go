package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
)

const asyncMode = "X-Fission-Invoke-Mode: async"

// callLater makes an asynchronous call, and returns its id.
func callLater(t *testing.T, s *stoketest.Platform, path, body string, headers ...string) string {
	t.Helper()
	answer := s.Post(path, body, append(headers, asyncMode, "Content-Type: text/plain")...)
	id := answer.Header.Get("X-Fission-Invocation-Id")
	answer.Expect(t, http.StatusAccepted, `{"invocationId":"`+id+`"}`)
	return id
}

func TestAnAsyncCallIsDeliveredAsItWasMade(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", receiver)

	id := callLater(t, s, "/f/a%20b?c=d", "héllo", "X-Own: kept", "X-Fission-Invocation-Attempt: 9")
	d := deliveries(t, s, "f", 1)[0]
	stoketest.Equal(t, "the request", d.Method+" "+d.URL+" "+d.Body, "POST /a%20b?c=d héllo")
	d.expect(t, "x-fission-invocation-id", id, "x-fission-invocation-attempt", "1", "x-fission-function-name", "f", "x-own", "kept", "x-fission-invoke-mode", "",
		"ce-specversion", "1.0", "ce-id", id, "ce-type", "io.fission.invocation", "ce-source", "/apis/fission.io/v1/namespaces/"+s.Namespace+"/functions/f")

	id = s.Run("fn", "test", "f", "--async", "--method=PUT")
	d = deliveries(t, s, "f", 2)[1]
	stoketest.Equal(t, "the call", d.Method+" "+d.id(), "PUT "+id)

	s.Run("route", "create", "later", "--function=f", "--url=/later", "--invocation-mode=async")
	s.Get("/later").Expect(t, http.StatusAccepted, "invocationId")
	deliveries(t, s, "f", 3)
	s.Run("route", "update", "later", "--invocation-mode=sync")
	s.Get("/later", asyncMode).Expect(t, http.StatusBadRequest, "asynchronous")
	s.Post("/f", strings.Repeat("x", 1<<20+1), asyncMode).Expect(t, http.StatusRequestEntityTooLarge, "--max-async-body")
}

func TestADedupKeyMergesRepeatedCalls(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", receiver, "--async-parallelism=1")
	ids := map[string]bool{}
	for _, answer := range stoketest.InParallel(10, func(int) stoketest.Response { return s.Post("/f", "", asyncMode, "X-Fission-Dedup-Key: one") })() {
		ids[answer.Expect(t, http.StatusAccepted, "").Body] = true
	}
	stoketest.Equal(t, "the number of ids", len(ids), 1)
	other := callLater(t, s, "/f", "", "X-Fission-Dedup-Key: two")
	stoketest.Equal(t, "the second delivery", deliveries(t, s, "f", 2)[1].id(), other)
}

func TestAStrangerCannotQueueCallsOrPassForStoke(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", receiver)
	s.Run("route", "create", "public", "--function=f", "--url=/public", "--method=POST")
	s.Run("route", "create", "private", "--function=f", "--url=/private", "--method=POST", "--require-token")
	bearer := func() string {
		_, secret := s.NewToken("--call-only")
		return "Authorization: Bearer " + secret
	}
	ada, bob := bearer(), bearer()

	s.Post("/public", "", asyncMode).Expect(t, http.StatusBadRequest, "--invocation-mode either")
	s.Post("/f", "", "X-Fission-Invoke-Mode: asynch").Expect(t, http.StatusBadRequest, "must be async or sync")
	s.Post("/public", "", "Ce-Type: io.fission.timer", "Ce-Id: forged").Expect(t, http.StatusOK, "")
	deliveries(t, s, "f", 1)[0].expect(t, "ce-type", "", "ce-id", "")
	id := callLater(t, s, "/f", "", "Ce-Specversion: 1.0", "Ce-Type: IO.fission.message", "Ce-Id: forged", "Ce-Source: /forged")
	deliveries(t, s, "f", 2)[1].expect(t, "ce-type", "io.fission.invocation", "ce-id", id)

	const key = "X-Fission-Dedup-Key: order-7"
	adas := callLater(t, s, "/private", "", key, ada)
	if anyones, bobs := callLater(t, s, "/f", "", key), callLater(t, s, "/private", "", key, bob); adas == anyones || adas == bobs || bobs == anyones {
		t.Errorf("three callers got the ids %s, %s and %s", adas, bobs, anyones)
	}
	stoketest.Equal(t, "the id of a token's repeated call", callLater(t, s, "/private", "", key, ada), adas)
}

func TestFailedCallsAreRetriedThenKeptAndCanBeRedriven(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", receiver, "--async-retry-backoff=200ms", "--concurrency=1")

	callLater(t, s, "/f?fail=503&failures=2", "")
	tries := deliveries(t, s, "f", 3)
	tries[2].expect(t, "x-fission-invocation-attempt", "3", "x-fission-invocation-id", tries[0].id())
	if first, second := tries[1].At-tries[0].At, tries[2].At-tries[1].At; first < 100 || second < 200 {
		t.Errorf("the pauses were %d and %d ms", first, second)
	}

	rejected := callLater(t, s, "/f?fail=422", "bad order", "Authorization: Bearer hunter2")
	deadLetters(t, s, "f", 1)
	exhausted := callLater(t, s, "/f?fail=429", "")
	letters := deadLetters(t, s, "f", 2)
	stoketest.Equal(t, "the first", fmt.Sprint(letters[0].ID, letters[0].Attempts, letters[0].Reason), rejected+"1"+v1.DeadRejected)
	stoketest.Equal(t, "the second", fmt.Sprint(letters[1].ID, letters[1].Attempts, letters[1].Reason), exhausted+"3"+v1.DeadRetriesExhausted)
	stoketest.Contains(t, s.Run("fn", "dlq", "list"), rejected, exhausted)
	stoketest.Contains(t, s.Run("fn", "dlq", "show", rejected), "POST /?fail=(hidden)", "bad order", "422 no", "Authorization: (hidden)")
	stoketest.Contains(t, s.Run("fn", "dlq", "show", rejected, "--show-credentials"), "POST /?fail=422", "Authorization: Bearer hunter2")
	s.AwaitOutput("event "+rejected+" is a dead letter", "fn", "log", "f")
	_, readOnly := s.NewToken("--read-only")
	stoketest.Contains(t, s.Fail("fn", "dlq", "show", rejected, "--token", readOnly), "read-only")
	stoketest.Equal(t, "another namespace's list", s.Run("fn", "dlq", "purge", "--all", "-n", s.NewNamespace("other")), "0 purged")

	s.Run("fn", "update", "f", "-e", "MENDED=1")
	stoketest.Equal(t, "the output", s.Run("fn", "dlq", "redrive", rejected), "1 redriven")
	again := deliveries(t, s, "f", 8)[7]
	again.expect(t, "x-fission-invocation-id", rejected, "x-fission-invocation-attempt", "1", "authorization", "Bearer hunter2")
	stoketest.Equal(t, "the body", again.Body, "bad order")
	stoketest.Contains(t, s.Fail("fn", "dlq", "redrive", rejected), "has no dead letter "+rejected)
	if _, err := s.Client.PurgeDeadLetters(t.Context(), s.Namespace, client.DeadLetterOptions{}); err == nil {
		t.Error("an empty selection was taken for all")
	}
	stoketest.Equal(t, "the output", s.Run("fn", "dlq", "purge", "--function=f"), "1 purged")
	deadLetters(t, s, "f", 0)
}

func TestWaitingForCapacityUsesNoAttemptButCountsTowardsTheAge(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", receiver, "--concurrency=1", "--async-retry-max-attempts=1")
	s.Create("hasty.js", receiver, "--concurrency=1", "--async-max-age=1s")
	g := s.NewGate(t)
	held, heldToo := g.Hold("/f", 1), g.Hold("/hasty", 1)
	patient, hasty := callLater(t, s, "/f", ""), callLater(t, s, "/hasty", "")

	letter := deadLetters(t, s, "hasty", 1)[0]
	stoketest.Equal(t, "the letter", fmt.Sprint(letter.ID, letter.Attempts, letter.Reason), hasty+"0"+v1.DeadExpired)
	g.Open()
	distinct(t, append(held(), heldToo()...))
	deliveries(t, s, "f", 2)[1].expect(t, "x-fission-invocation-id", patient, "x-fission-invocation-attempt", "1")
	deadLetters(t, s, "f", 0)
}

func TestResultsGoToDestinations(t *testing.T) {
	s := startNode(t)
	s.Create("happy.js", receiver)
	s.Create("sad.js", receiver)
	s.Run("mqtrigger", "create", "sad", "--function=sad", "--mqtype=statestore", "--topic=failures")
	s.Create("f.js", receiver, "--async-on-success=happy", "--async-on-failure-topic=failures", "--async-retry-max-attempts=1")

	for function, want := range map[string]struct{ path, result string }{
		"happy": {"/f", `Success 1 200 in {"got":"in"}`},
		"sad":   {"/f?fail=500", "RetriesExhausted 1 500 in no"},
	} {
		id := callLater(t, s, want.path, "in")
		var got struct {
			RequestContext struct {
				InvocationID, FunctionRef, Condition string
				Attempts                             int
			}
			ResponseContext                 struct{ StatusCode int }
			RequestPayload, ResponsePayload []byte
		}
		stoketest.Must(t, json.Unmarshal([]byte(deliveries(t, s, function, 1)[0].Body), &got))
		c := got.RequestContext
		stoketest.Equal(t, "the call", c.InvocationID+" "+c.FunctionRef, id+" "+s.Namespace+"/f")
		stoketest.Equal(t, "the result", fmt.Sprintf("%s %d %d %s %s", c.Condition, c.Attempts, got.ResponseContext.StatusCode, got.RequestPayload, got.ResponsePayload), want.result)
	}

	t.Run("one that does not exist", func(t *testing.T) {
		_, stderr, _ := s.Try("fn", "update", "happy", "--async-on-success=nobody")
		stoketest.Contains(t, stderr, "its results go to function nobody")
		callLater(t, s, "/happy", "")
		stoketest.Equal(t, "the reason", deadLetters(t, s, "happy", 1)[0].Reason, v1.DeadResultRefused)
	})

	t.Run("a loop is cut", func(t *testing.T) {
		s.Create("loop.js", answering("again"), "--async-on-success=loop")
		callLater(t, s, "/loop", "")
		stoketest.Contains(t, deadLetters(t, s, "loop", 1)[0].Message, "looks like a loop")
	})
}

func TestTheCallsOfADeletedFunctionAreKept(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", receiver, "--async-parallelism=1")
	g := s.NewGate(t)
	callLater(t, s, "/f?gate="+g.URL, "")
	g.Await(1)
	id := callLater(t, s, "/f", "")
	s.Run("fn", "delete", "f")
	g.Open()
	stoketest.Equal(t, "the reason", deadLetters(t, s, "f", 1)[0].Reason, v1.DeadOrphaned)

	s.Run("fn", "create", "f", "--code", stoketest.File(t, "f.js", receiver))
	s.Run("fn", "dlq", "redrive", "--all")
	stoketest.Equal(t, "the delivery", deliveries(t, s, "f", 1)[0].id(), id)
}

func TestACallToAVersionThatHasGoneHoldsUpNoOther(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", receiver, "--async-parallelism=1")
	s.Run("fn", "update", "f", "-e", "A=1")
	g := s.NewGate(t)
	callLater(t, s, "/f?gate="+g.URL, "")
	g.Await(1)
	s.Run("fn", "test", "f", "--async", "--version=1")
	s.Run("fn", "gc-versions", "f", "--keep=1")
	last := callLater(t, s, "/f", "")
	g.Open()
	stoketest.Equal(t, "the next delivery", deliveries(t, s, "f", 2)[1].id(), last)
	stoketest.Contains(t, deadLetters(t, s, "f", 1)[0].Message, "has no version or alias f-v1")

	counts := stoketest.InParallel(4, func(int) stoketest.Response {
		n, err := s.Client.RedriveDeadLetters(t.Context(), s.Namespace, client.DeadLetterOptions{All: true})
		return stoketest.Response{Status: n, Err: err}
	})()
	stoketest.Equal(t, "the number redriven at once", counts[0].Status+counts[1].Status+counts[2].Status+counts[3].Status, 1)
	deliveries(t, s, "f", 3)
}

func TestProvisionedConcurrencyKeepsInstancesLoaded(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", probe, "--provisioned-concurrency=2", "--idletimeout=1")
	s.AwaitInstances("f", 2)
	s.Run("fn", "update", "f", "--provisioned-concurrency=0")
	s.AwaitInstances("f", 0)
}

func TestAFunctionNeedNotAnswerAnEvent(t *testing.T) {
	s := startFlask(t)
	s.Create("results.js", receiver)
	for i, f := range [][2]string{{"quiet.js", "module.exports = async () => {};"}, {"silent.py", "def main():\n    pass\n"}} {
		s.Create(f[0], f[1], "--async-on-success=results")
		path := "/" + f[0][:len(f[0])-3]
		s.Get(path).Expect(t, http.StatusInternalServerError, "")
		callLater(t, s, path, "")
		stoketest.Contains(t, deliveries(t, s, "results", i+1)[i].Body, `"statusCode":204`)
	}
}
