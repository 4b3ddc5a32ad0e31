//go:build !cluster

package serving

import (
	"context"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestSlowRequestsGetAnInstanceEachAndThePoolGrowsAndShrinks(t *testing.T) {
	stoke := harness.StartEmptyServer(t, "--pool-shrink-after=5s")
	stoke.Create("slow.js", harness.Probe)
	stoke.AwaitWarm("node", 3)

	gate := stoke.NewGate(t)
	answers := gate.Hold("/slow", 32)
	gate.Open()
	if n := harness.CountDistinct(t, answers()); n != 32 {
		t.Errorf("%d instances answered", n)
	}
	stoketest.Eventually(t, "the pool has grown", func() bool { return stoke.CountWarm("node") > 3 })
	stoketest.Eventually(t, "the pool has shrunk", func() bool { return stoke.CountWarm("node") == 3 })
}

func TestCallersThatDisconnectLeakNoCapacity(t *testing.T) {
	stoke := harness.StartServer(t, "--max-waiting=5")
	stoke.Create("f.js", harness.Probe, "--concurrency=1")
	gate := stoke.NewGate(t)
	busy, leave := context.WithCancel(t.Context())
	first := stoketest.InParallel(1, func(int) stoketest.Response {
		return stoke.Do(stoke.Request(http.MethodGet, "/f?gate="+gate.URL, nil).WithContext(busy))
	})
	gate.Await(1)

	// Send one more request than the queue holds, so that a 429 shows when the queue is full.
	waitingCtx, hangUp := context.WithCancel(t.Context())
	var full atomic.Bool
	awaitCancelled := stoketest.InParallel(6, func(i int) stoketest.Response {
		body := "a small body"
		if i%2 == 0 && runtime.GOOS == "linux" {
			body = strings.Repeat("x", 40<<10) // too large for the router to buffer before it has a slot
		}
		answer := stoke.Do(stoke.Request(http.MethodPost, "/f?log=quitter", strings.NewReader(body)).WithContext(waitingCtx))
		full.CompareAndSwap(false, answer.Status == http.StatusTooManyRequests)
		return answer
	})
	stoketest.Eventually(t, "the queue is full", full.Load)
	hangUp()
	awaitCancelled()

	// The first caller disconnects too, but the instance is still running that caller's request.
	leave()
	first()
	served := make(chan stoketest.Response, 5)
	for range cap(served) {
		go func() {
			answer := stoke.Get("/f?log=stayer")
			for answer.Status == http.StatusTooManyRequests { // the server has not noticed the disconnections yet
				answer = stoke.Get("/f?log=stayer")
			}
			served <- answer
		}()
	}
	stoke.Create("other.js", harness.Probe)
	harness.InstanceOf(t, stoke.Get("/other"))
	if len(served) > 0 {
		t.Error("a request ran while the instance was busy with one whose caller had left")
	}
	gate.Open()
	for range cap(served) {
		harness.InstanceOf(t, <-served)
	}
	harness.InstanceOf(t, stoke.Get("/f?log=last"))
	stoke.AwaitOutput("last", "fn", "log", "f")
	if log := stoke.Run("fn", "log", "f"); strings.Contains(log, "quitter") {
		t.Errorf("a request ran after its caller had left the queue:\n%s", log)
	}
}

func TestOneFunctionCannotTakeEveryInstance(t *testing.T) {
	stoke := harness.StartServer(t, "--max-instances=3")
	stoke.Create("greedy.js", harness.Probe)
	gate := stoke.NewGate(t)
	answers := stoketest.InParallel(10, func(int) stoketest.Response { return stoke.Get("/greedy?gate=" + gate.URL) })
	gate.Await(3)
	stoke.Create("other.js", harness.Probe)
	harness.InstanceOf(t, stoke.Get("/other"))
	gate.Open()
	if n := harness.CountDistinct(t, answers()); n != 3 {
		t.Errorf("%d instances answered", n)
	}
}
