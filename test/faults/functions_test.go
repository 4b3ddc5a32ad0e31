package faults

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestAFailingFunctionAffectsNoOtherFunction(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Create("good.js", "console.log('good is here');"+harness.Probe, "--concurrency=1")
	instance := harness.InstanceOf(t, stoke.Get("/good"))
	stop := stoke.SteadyLoad(t, "/good")

	t.Run("a crash fails its own request alone", func(t *testing.T) {
		stoke.Create("crash.js", harness.Probe, "--concurrency=1")
		gate := stoke.NewGate(t)
		crashing := stoketest.InParallel(1, func(int) stoketest.Response { return stoke.Get("/crash?crash=1&gate=" + gate.URL) })
		gate.Await(1)
		queued := stoketest.InParallel(5, func(int) stoketest.Response { return stoke.Get("/crash") })
		gate.Open()
		crashing()[0].Expect(t, http.StatusBadGateway, "connection_failed")
		harness.CountDistinct(t, queued())

		stoke.Get("/crash?crash=1").Expect(t, http.StatusBadGateway, "")
		stoke.AwaitOutput("exited with status 7", "fn", "describe", "crash")
		harness.InstanceOf(t, stoke.Get("/crash"))
		stoke.Run("fn", "wait", "crash", "--for=condition=Healthy")
	})

	for _, mode := range []string{"spin", "hang"} {
		t.Run("an instance that does "+mode+" is replaced", func(t *testing.T) {
			stoke.Create(mode+".js", harness.Probe, "--concurrency=1", "--fntimeout=3")
			stuck := harness.InstanceOf(t, stoke.Get("/"+mode))
			stoke.Get("/"+mode+"?"+mode+"=1").Expect(t, http.StatusGatewayTimeout, "function_timeout")
			if harness.InstanceOf(t, stoke.Get("/"+mode)) == stuck {
				t.Error("the stuck instance was used again")
			}
			stoke.AwaitGone(stuck)
		})
	}

	t.Run("a flood of output is cut", func(t *testing.T) {
		stoke.Create("flood.js", harness.Probe)
		harness.InstanceOf(t, stoke.Get("/flood?flood=1"))
		stoke.AwaitOutput("--max-log-rate", "fn", "log", "flood", "--recordcount=5000")
		stoketest.Contains(t, stoke.Run("fn", "log", "good"), "good is here")
	})

	t.Run("code that cannot load fails at once, and is not tried for each request", func(t *testing.T) {
		stoke.Create("broken.js", "console.log('attempt');\nthrow new Error('a secret');")
		for _, answer := range stoketest.InParallel(50, func(int) stoketest.Response { return stoke.Get("/broken") })() {
			answer.Expect(t, http.StatusInternalServerError, "specialization_failed")
			if strings.Contains(answer.Body, "secret") {
				t.Fatalf("a public caller was shown %s", answer.Body)
			}
		}
		stoke.AwaitOutput("attempt", "fn", "log", "broken", "--recordcount=1000")
		if n := strings.Count(stoke.Run("fn", "log", "broken", "--recordcount=1000"), "attempt"); n < 1 || n > 10 {
			t.Errorf("50 requests caused %d loads", n)
		}
		stoketest.Contains(t, stoke.Fail("fn", "test", "broken"), "broken.js:2", "a secret")
	})

	stop()
	if harness.InstanceOf(t, stoke.Get("/good")) != instance {
		t.Error("the good function lost its instance")
	}
}

func TestRunningOutOfMemoryFailsOneRequestAndIsLogged(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Probe, "--maxmemory=100", "--concurrency=1")
	harness.CheckOutOfMemory(t, stoke)
}

func TestARequestIsRetriedWhenItReachedNoInstance(t *testing.T) {
	stoke := harness.StartWithPool(t)
	stoke.Create("f.js", harness.Probe)
	instance := harness.InstanceOf(t, stoke.Get("/f"))
	stoke.AwaitWarm("node", 3)
	// Kill the instance and two warm runtimes. If more warm runtimes died, the pool would consider the environment broken.
	for _, name := range stoke.InstanceNames("")[:3] {
		stoke.KillInstance(name)
	}
	stoke.AwaitGone(instance)
	if harness.InstanceOf(t, stoke.Post("/f", strings.Repeat("x", 1<<20))) == instance {
		t.Error("a dead process answered")
	}
}
