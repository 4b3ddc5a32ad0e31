package workflow_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/serving/proxy"
	"github.com/stokefn/stoke/internal/stoketest"
)

var errFlaky = errors.New("flaky")

func TestConsecutiveStepsShareOneSession(t *testing.T) {
	withServer(t, sequence(do("a", time.Second), call("b", "echo"), sleep("short", "1s"), do("c", 0)), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Equal(t, "output", s.outcome("r"), "a b c")
		sessions, _ := s.sessionCounts()
		stoketest.Equal(t, "sessions", sessions, 1)
	})
}

func TestASleepHoldsNoSessionAndEndsOnTime(t *testing.T) {
	withServer(t, sequence(do("a", 0), sleep("nap", "1h"), do("b", 0)), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Advance(time.Millisecond)
		_, open := s.sessionCounts()
		stoketest.Equal(t, "open sessions", open, 0)
		stoketest.Equal(t, "message", s.describe("r").Message, `sleeping in "nap" until 2000-01-01T01:00:00Z`)

		s.kill()
		s.boot()
		run := s.await("r")
		stoketest.Equal(t, "output", outcomeOf(run), "a b")
		stoketest.Equal(t, "time", run.FinishedAt.Sub(run.StartedAt).Round(10*time.Millisecond), time.Hour)
	})
}

func TestRetriesBackOffAndThenThrow(t *testing.T) {
	options := protocol.Options{Retries: new(4), Backoff: "10s", MaxBackoff: "50s"}
	withServer(t, catch(try("a", options, func(int) error { return errFlaky }), do("undo", 0)), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Equal(t, "output", s.outcome("r"), "Error undo")
		pauses := stoketest.Intervals(s.attemptTimes("r/a"))
		stoketest.Equal(t, "retries", len(pauses), 4)
		for i, longest := range []time.Duration{10 * time.Second, 20 * time.Second, 40 * time.Second, 50 * time.Second} {
			if pauses[i] < longest*3/4 || pauses[i] > longest+10*time.Millisecond {
				t.Errorf("pause %d is %v, want up to a quarter less than %v", i+1, pauses[i], longest)
			}
		}
	})
}

func TestAFinalErrorIsNotRetried(t *testing.T) {
	withServer(t, failing("a"), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Equal(t, "outcome", s.outcome("r"), "Failed Error: this is final")
		stoketest.Equal(t, "attempts", len(s.attemptTimes("r/a")), 1)
	})
}

func TestAStepThatKeepsCrashingFailsWithoutUsingItsRetries(t *testing.T) {
	crashing := try("a", protocol.Options{Retries: new(0)}, func(int) error { return errCrashed })
	withServer(t, catch(crashing, do("undo", 0)), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Equal(t, "output", s.outcome("r"), "Stoke.Crashed undo")
		stoketest.Equal(t, "attempts", len(s.attemptTimes("r/a")), 10)
	})
}

func TestCodeThatKeepsCrashingOutsideAStepFailsTheRun(t *testing.T) {
	withServer(t, func(s *fakeSession, _ continuation) { s.cancel() }, func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Contains(t, s.outcome("r"), "Failed Stoke.Crashed", "outside its steps")
	})
}

func TestARunWaitsForCodeThatDoesNotLoad(t *testing.T) {
	withServer(t, do("a", 0), func(t *testing.T, s *server) {
		s.refusal = failure.LoadFailed.New("no database")
		s.start("r")
		stoketest.Advance(10*time.Minute + time.Second)
		stoketest.Equal(t, "message", s.describe("r").Message, "waiting for its code to load: no database")
		s.locked(func() { s.refusal = nil })
		stoketest.Equal(t, "output", s.outcome("r"), "a")
	})
}

func TestEventsAreKeptAndTakenInOrder(t *testing.T) {
	withServer(t, sequence(sleep("first", "1m"), all(waitFor("vote", ""), waitFor("vote", "")), waitFor("vote", "")), func(t *testing.T, s *server) {
		s.start("r")
		s.signal("r", "other", "x")
		s.signal("r", "vote", "1")
		s.signal("r", "vote", "2")
		stoketest.Advance(time.Hour)
		stoketest.Equal(t, "message", s.describe("r").Message, `waiting for event "vote"`)
		stoketest.Equal(t, "kept events", s.describe("r").KeptEvents, []string{"other"})
		s.signal("r", "vote", "3")
		stoketest.Equal(t, "output", s.outcome("r"), "[1,2] 3")
		stoketest.Contains(t, fmt.Sprint(s.Signal(t.Context(), storetest.Key("r"), "vote", nil)), "has already ended, as Succeeded")
	})
}

func TestAnEventGoesToTheWaitThatBeganLast(t *testing.T) {
	round := race(waitFor("go", ""), sleep("tick", "1m"))
	withServer(t, sequence(round, round, do("end", 0)), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Advance(90 * time.Second)
		s.signal("r", "go", "second")
		stoketest.Equal(t, "output", s.outcome("r"), "second end")
	})
}

func TestWhatCameFirstWinsEvenIfNothingRanMeanwhile(t *testing.T) {
	for signalAt, want := range map[time.Duration]string{59 * time.Second: "in time", 61 * time.Second: "Fission.Timeout late"} {
		withServer(t, catch(waitFor("go", "1m"), do("late", 0)), func(t *testing.T, s *server) {
			s.start("r")
			stoketest.Advance(time.Second)
			s.locked(func() { s.refusal = failure.Unavailable.New("no instance") })
			stoketest.Advance(signalAt - time.Second)
			s.signal("r", "go", "in time")
			stoketest.Advance(time.Minute)
			s.locked(func() { s.refusal = nil })
			stoketest.Equal(t, "output", s.outcome("r"), want)
		})
	}
}

func TestAReplayThatTakesAnotherPathFailsWithTheStepsName(t *testing.T) {
	nap := sleep("nap", "1m")
	original := sequence(all(do("slow", time.Second), do("quick", 0)), call("ship", "echo"), nap)
	for want, changed := range map[string]code{
		`step 1 was "slow" (a run), but on replay the code has reached "quick" (a run)`:              all(do("quick", 0), do("slow", 0)),
		`step 1 was "slow" (a run), but on replay the code has reached "slow" (a sleep)`:             sleep("slow", "1s"),
		`step 2 was "quick" (a run), but on replay the code has stopped to wait for an earlier step`: sequence(do("slow", 0), do("quick", 0)),
		`step 3 was "ship" (a call of echo), but on replay the code has returned`:                    all(do("slow", 0), do("quick", 0)),
		`has reached "ship" (a call of other)`:                                                       sequence(all(do("slow", 0), do("quick", 0)), call("ship", "other")),
	} {
		withServer(t, original, func(t *testing.T, s *server) {
			s.start("r")
			stoketest.Advance(30 * time.Second)
			s.setCode("w", changed)
			stoketest.Contains(t, s.outcome("r"), "Failed Stoke.ReplayMismatch", want)
		})
	}
}

func TestAtMostAHundredAttemptsRunAtOnce(t *testing.T) {
	var steps []code
	for i := range 250 {
		steps = append(steps, do(fmt.Sprint(i), time.Second))
	}
	withServer(t, all(steps...), func(t *testing.T, s *server) {
		s.start("r")
		run := s.await("r")
		stoketest.Equal(t, "time", run.FinishedAt.Sub(run.StartedAt).Round(time.Second), 3*time.Second)
	})
}

func TestTheStatusOfACallDecidesWhetherItIsRetried(t *testing.T) {
	for _, test := range []struct {
		status   int
		body     string
		want     string
		attempts int
	}{
		{http.StatusBadRequest, "no", "Fission.PermanentError: f answered 400: no", 1},
		{http.StatusTooManyRequests, "", "Fission.FunctionError: f answered 429", 4},
		{http.StatusBadGateway, `{"errorType":"Busy"}`, "Busy: ", 4},
		{http.StatusPaymentRequired, `{"errorType":"Declined"}`, "Declined: ", 1},
		{http.StatusConflict, `{"errorType":"Stoke.Cancelled"}`, "Fission.PermanentError: ", 1},
	} {
		withServer(t, call("a", "f"), func(t *testing.T, s *server) {
			keys := map[string]int{}
			s.answer = func(request *proxy.Request) (*proxy.Response, error) {
				keys[request.Header.Get("X-Stoke-Step-Key")]++
				return &proxy.Response{Status: test.status, Body: []byte(test.body)}, nil
			}
			s.start("r")
			stoketest.Contains(t, s.outcome("r"), "Failed "+test.want)
			stoketest.Equal(t, "keys", len(keys), 1)
			stoketest.Equal(t, "attempts", s.describe("r").Steps[0].Attempts, test.attempts)
		})
	}
}

func TestASlowCallReleasesTheSessionAndCanTimeOut(t *testing.T) {
	impatient := step("b", protocol.Options{Kind: v1.StepCall, Target: "slow", Timeout: "20s", Retries: new(0)}, nil)
	withServer(t, sequence(call("a", "slow"), catch(impatient, do("undo", 0))), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Advance(11 * time.Second)
		_, open := s.sessionCounts()
		stoketest.Equal(t, "open sessions", open, 0)
		stoketest.Equal(t, "status", s.describe("r").Steps[0].Status, v1.StepRunning)
		stoketest.Equal(t, "output", s.outcome("r"), "a Fission.Timeout undo")
	})
}

func TestAChildGivesItsOutputOrItsError(t *testing.T) {
	withServer(t, sequence(call("a", "good"), catch(call("b", "bad"), do("undo", 0))), func(t *testing.T, s *server) {
		s.deploy("good", sequence(sleep("nap", "5m"), do("child", 0)))
		s.deploy("bad", failing("x"))
		s.start("r")
		stoketest.Equal(t, "output", s.outcome("r"), "child Error undo")
		stoketest.Equal(t, "parent", s.describe(s.describe("r").Steps[0].Child).Parent, "r")
	})
}

func TestAWorkflowThatCallsItselfWithoutEndIsStopped(t *testing.T) {
	withServer(t, call("again", "w"), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Contains(t, s.outcome("r"), "nested more than 20 deep")
	})
}

func TestLimitsAreRefusedByName(t *testing.T) {
	fourSteps := sequence(do("a", 0), do("b", 0), do("c", 0), do("fourth", 0))
	for _, test := range []struct {
		code  code
		limit func(*server)
		want  string
	}{
		{fourSteps, func(s *server) { s.limits.RunSteps.Max = 3 }, `step "fourth" would take the run over the limit on the steps of one workflow run, 3 (the server's --max-run-steps)`},
		{do("fourth", 0), func(s *server) { s.limits.RunValue.Max = 5 }, "--max-run-value"},
		{fourSteps, func(s *server) { s.limits.RunSize.Max = 300 }, "--max-run-size"},
		{sleep("nap", "367d"), func(*server) {}, `step "nap": a sleep must be a duration of at most a year`},
		{call("a", "../f"), func(*server) {}, "is not the name of a function"},
	} {
		withServer(t, test.code, func(t *testing.T, s *server) {
			test.limit(s)
			s.start("r")
			stoketest.Contains(t, s.outcome("r"), "Failed Stoke.", test.want)
			stoketest.Equal(t, "attempts of a step past the limit", len(s.attemptTimes("r/fourth")) > 0, test.want == "--max-run-value")
		})
	}
}

func TestAnAttemptTimesOutEvenWhileOtherStepsGoOn(t *testing.T) {
	hang := step("hang", protocol.Options{Kind: v1.StepRun, Retries: new(0)}, func(ctx context.Context, _ int) (string, error) {
		<-ctx.Done()
		return "", ctx.Err()
	})
	withServer(t, all(hang, sequence(sleep("first", "13h"), sleep("second", "13h"))), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Advance(fakeTimeout + time.Minute)
		stoketest.Contains(t, outcomeOf(s.describe("r").Run), "Failed Fission.Timeout")
	})
}

func TestAStepThatIsNotAwaitedFailsTheRun(t *testing.T) {
	forgetful := func(s *fakeSession, then continuation) {
		call("mail", "echo")(s, func(string, *v1.RunError) {})
		then("done", nil)
	}
	withServer(t, sequence(do("a", 0), forgetful), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Contains(t, s.outcome("r"), `has returned without waiting for step "mail"`)
	})
}

func TestABrokenCharacterInANameFailsTheRun(t *testing.T) {
	// This is what half of a surrogate pair is decoded as.
	withServer(t, sleep("half \uFFFD", "1s"), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Contains(t, s.outcome("r"), "a step's name has a broken character")
	})
}

func TestAValueThatIsNestedTooDeepIsRefused(t *testing.T) {
	nested := func(depth int) []byte {
		return []byte(strings.Repeat("[", depth) + `"[\"["` + strings.Repeat("]", depth))
	}
	withServer(t, sequence(waitFor("go", ""), call("a", "deep")), func(t *testing.T, s *server) {
		s.answer = func(*proxy.Request) (*proxy.Response, error) {
			return &proxy.Response{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: nested(10_000)}, nil
		}
		s.start("r")
		stoketest.Contains(t, fmt.Sprint(s.Signal(t.Context(), storetest.Key("r"), "go", nested(501))), "nested more than 500 deep")
		stoketest.Must(t, s.Signal(t.Context(), storetest.Key("r"), "go", nested(500)))
		stoketest.Contains(t, s.outcome("r"), "Stoke.LimitExceeded: the output is nested more than 500 deep")
	})
}
