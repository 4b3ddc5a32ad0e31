//go:build !cluster

package test

import (
	"context"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestSlowRequestsGetAnInstanceEachAndThePoolGrowsAndShrinks(t *testing.T) {
	s := startEmptyServer(t, "--pool-shrink-after=5s")
	s.Create("slow.js", probe)
	s.AwaitWarm("node", 3)

	g := s.NewGate(t)
	answers := g.Hold("/slow", 32)
	g.Open()
	if n := distinct(t, answers()); n != 32 {
		t.Errorf("%d instances answered", n)
	}
	stoketest.Eventually(t, "the pool has grown", func() bool { return s.Warm("node") > 3 })
	stoketest.Eventually(t, "the pool has shrunk", func() bool { return s.Warm("node") == 3 })
}

func TestCallersThatHangUpLeakNoCapacity(t *testing.T) {
	s := startServer(t, "--max-waiting=5")
	s.Create("f.js", probe, "--concurrency=1")
	g := s.NewGate(t)
	busy, leave := context.WithCancel(t.Context())
	first := stoketest.InParallel(1, func(int) stoketest.Response {
		return s.Do(s.Request(http.MethodGet, "/f?gate="+g.URL, nil).WithContext(busy))
	})
	g.Await(1)

	// One more than the queue holds is sent, so that a refusal shows when it is full.
	impatient, hangUp := context.WithCancel(t.Context())
	var full atomic.Bool
	quitters := stoketest.InParallel(6, func(i int) stoketest.Response {
		body := "a small body"
		if i%2 == 0 && runtime.GOOS == "linux" {
			body = strings.Repeat("x", 40<<10) // too large to be read in advance
		}
		answer := s.Do(s.Request(http.MethodPost, "/f?log=quitter", strings.NewReader(body)).WithContext(impatient))
		full.CompareAndSwap(false, answer.Status == http.StatusTooManyRequests)
		return answer
	})
	stoketest.Eventually(t, "the queue is full", full.Load)
	hangUp()
	quitters()

	// The first caller leaves too, but its instance is still at work.
	leave()
	first()
	served := make(chan stoketest.Response, 5)
	for range cap(served) {
		go func() {
			answer := s.Get("/f?log=stayer")
			for answer.Status == http.StatusTooManyRequests { // the server has yet to see a hang-up
				answer = s.Get("/f?log=stayer")
			}
			served <- answer
		}()
	}
	s.Create("other.js", probe)
	instanceOf(t, s.Get("/other"))
	if len(served) > 0 {
		t.Error("a request ran while the instance was busy with one whose caller had left")
	}
	g.Open()
	for range cap(served) {
		instanceOf(t, <-served)
	}
	instanceOf(t, s.Get("/f?log=last"))
	s.AwaitOutput("last", "fn", "log", "f")
	if log := s.Run("fn", "log", "f"); strings.Contains(log, "quitter") {
		t.Errorf("a request ran after its caller had left the queue:\n%s", log)
	}
}

func TestOneFunctionCannotTakeEveryInstance(t *testing.T) {
	s := startServer(t, "--max-instances=3")
	s.Create("greedy.js", probe)
	g := s.NewGate(t)
	answers := stoketest.InParallel(10, func(int) stoketest.Response { return s.Get("/greedy?gate=" + g.URL) })
	g.Await(3)
	s.Create("other.js", probe)
	instanceOf(t, s.Get("/other"))
	g.Open()
	if n := distinct(t, answers()); n != 3 {
		t.Errorf("%d instances answered", n)
	}
}
