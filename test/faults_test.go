package test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestABadFunctionDisturbsNoOther(t *testing.T) {
	s := startNode(t)
	s.Create("good.js", "console.log('good is here');"+probe, "--concurrency=1")
	instance := instanceOf(t, s.Get("/good"))
	stop := s.SteadyLoad(t, "/good")

	t.Run("a crash fails its own request alone", func(t *testing.T) {
		s.Create("crash.js", probe, "--concurrency=1")
		g := s.NewGate(t)
		doomed := stoketest.InParallel(1, func(int) stoketest.Response { return s.Get("/crash?crash=1&gate=" + g.URL) })
		g.Await(1)
		queued := stoketest.InParallel(5, func(int) stoketest.Response { return s.Get("/crash") })
		g.Open()
		doomed()[0].Expect(t, http.StatusBadGateway, "connection_failed")
		distinct(t, queued())

		s.Get("/crash?crash=1").Expect(t, http.StatusBadGateway, "")
		s.AwaitOutput("exited with status 7", "fn", "describe", "crash")
		instanceOf(t, s.Get("/crash"))
		s.Run("fn", "wait", "crash", "--for=condition=Healthy")
	})

	for _, mode := range []string{"spin", "hang"} {
		t.Run("an instance that does "+mode+" is replaced", func(t *testing.T) {
			s.Create(mode+".js", probe, "--concurrency=1", "--fntimeout=3")
			stuck := instanceOf(t, s.Get("/"+mode))
			s.Get("/"+mode+"?"+mode+"=1").Expect(t, http.StatusGatewayTimeout, "function_timeout")
			if instanceOf(t, s.Get("/"+mode)) == stuck {
				t.Error("the stuck instance was used again")
			}
			s.AwaitGone(stuck)
		})
	}

	t.Run("a flood of output is cut", func(t *testing.T) {
		s.Create("flood.js", probe)
		instanceOf(t, s.Get("/flood?flood=1"))
		s.AwaitOutput("--max-log-rate", "fn", "log", "flood", "--recordcount=5000")
		stoketest.Contains(t, s.Run("fn", "log", "good"), "good is here")
	})

	t.Run("code that cannot load fails at once, and is not tried for each request", func(t *testing.T) {
		s.Create("broken.js", "console.log('attempt');\nthrow new Error('a secret');")
		for _, answer := range stoketest.InParallel(50, func(int) stoketest.Response { return s.Get("/broken") })() {
			if answer.Expect(t, http.StatusInternalServerError, "specialization_failed"); strings.Contains(answer.Body, "secret") {
				t.Fatalf("a public caller was shown %s", answer.Body)
			}
		}
		s.AwaitOutput("attempt", "fn", "log", "broken", "--recordcount=1000")
		if n := strings.Count(s.Run("fn", "log", "broken", "--recordcount=1000"), "attempt"); n < 1 || n > 10 {
			t.Errorf("50 requests caused %d loads", n)
		}
		stoketest.Contains(t, s.Fail("fn", "test", "broken"), "broken.js:2", "a secret")
	})

	stop()
	if instanceOf(t, s.Get("/good")) != instance {
		t.Error("the good function lost its instance")
	}
}

func TestRunningOutOfMemoryFailsOneRequestAndSaysSo(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", probe, "--maxmemory=100", "--concurrency=1")
	outOfMemory(t, s)
}

// outOfMemory checks what comes of it for the probe f, whose limit is 100 MiB.
func outOfMemory(t *testing.T, s *stoketest.Platform) {
	t.Helper()
	instanceOf(t, s.Get("/f?keep=20"))
	s.Get("/f?keep=300&hang=1").Expect(t, http.StatusBadGateway, `"reason":"out_of_memory"`)
	instanceOf(t, s.Get("/f?keep=20"))
	s.AwaitOutput("ran out of memory", "fn", "log", "f")
}

func TestARequestIsRetriedWhenItReachedNoInstance(t *testing.T) {
	s := startWithPool(t)
	s.Create("f.js", probe)
	instance := instanceOf(t, s.Get("/f"))
	s.AwaitWarm("node", 3)
	for _, name := range s.Names("")[:3] { // and two warm ones: more would look like a broken environment
		s.KillInstance(name)
	}
	s.AwaitGone(instance)
	if instanceOf(t, s.Post("/f", strings.Repeat("x", 1<<20))) == instance {
		t.Error("a dead process answered")
	}
}
