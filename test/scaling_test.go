package test

import (
	"context"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestSimultaneousFirstRequestsCauseOneLoad(t *testing.T) {
	s := startNode(t)
	s.Create("one.js", "console.log('loaded');"+probe, "--concurrency=1")
	if n := len(s.Instances("one")); n != 0 {
		t.Fatalf("fn create made %d instances", n)
	}
	if n := distinct(t, inParallel(200, func(int) stoketest.Response { return s.Get("/one") })()); n != 1 {
		t.Errorf("%d instances answered", n)
	}
	awaitOutput(t, s, "loaded", "fn", "log", "one")
	if loads := strings.Count(s.Run("fn", "log", "one"), "loaded"); loads != 1 {
		t.Errorf("the code was loaded %d times", loads)
	}
}

func TestSlowRequestsGetAnInstanceEachAndThePoolGrowsAndShrinks(t *testing.T) {
	s := startNode(t, "--pool-shrink-after=5s")
	s.Create("slow.js", probe)
	stoketest.Eventually(t, "the pool is full", func() bool { return s.Warm("node") == 3 })

	g := newGate(t)
	answers := g.hold(t, s, "/slow", 32)
	g.open()
	if n := distinct(t, answers()); n != 32 {
		t.Errorf("%d instances answered", n)
	}
	stoketest.Eventually(t, "the pool has grown", func() bool { return s.Warm("node") > 3 })
	stoketest.Eventually(t, "the pool has shrunk", func() bool { return s.Warm("node") == 3 })
}

func TestPoolFollowsItsEnvironment(t *testing.T) {
	s := startNode(t)
	s.Run("env", "create", "js", "--image", "registry.example/fission/node-env-22:1.2", "--poolsize=2")
	if n := len(s.Instances("")); n != 0 {
		t.Fatalf("an unused environment has %d runtimes", n)
	}
	warm := func(n int) {
		t.Helper()
		stoketest.Eventually(t, "the pool has its size", func() bool { return s.Warm("js") == n })
	}
	s.Create("f.js", probe, "--env=js")
	warm(2)
	pooled := s.Instances("")
	pid := pidOf(t, s.Get("/f"))
	if pid != pooled[0].PID && pid != pooled[1].PID {
		t.Errorf("process %d answered, which is not one of the pool's %v", pid, pooled)
	}
	warm(2)

	s.Run("env", "update", "js", "--poolsize=1")
	warm(1)
	if again := pidOf(t, s.Get("/f")); again != pid {
		t.Error("a change of poolsize replaced the instance")
	}
	s.Run("env", "delete", "js", "--force")
	awaitInstances(t, s, "", 0)
	awaitGone(t, pid)
	s.Get("/f").Expect(t, http.StatusServiceUnavailable, "environment does not exist")
}

func TestScalingSettingsHold(t *testing.T) {
	s := startNode(t)

	t.Run("idle instances go, except those retained", func(t *testing.T) {
		s.Create("idle.js", probe, "--idletimeout=1")
		s.Create("kept.js", probe, "--idletimeout=0", "--retainpods=2")
		g := newGate(t)
		answers := g.hold(t, s, "/kept", 3)
		g.open()
		distinct(t, answers())
		awaitInstances(t, s, "kept", 2)
		awaitGone(t, pidOf(t, s.Get("/idle")))
		if n := len(s.Instances("kept")); n != 2 {
			t.Errorf("%d instances are retained", n)
		}
	})

	t.Run("a busy instance is not reaped", func(t *testing.T) {
		s.Create("busy.js", probe, "--idletimeout=0")
		g := newGate(t)
		answers := g.hold(t, s, "/busy", 1)
		awaitGone(t, pidOf(t, s.Get("/idle")))
		if in := s.Instances("busy"); len(in) != 1 || in[0].State != v1.InstanceReady {
			t.Errorf("the busy instance is %v", in)
		}
		g.open()
		distinct(t, answers())
	})

	t.Run("MinScale starts instances and replaces them", func(t *testing.T) {
		s.Create("floor.js", probe, "--idletimeout=0", "--minscale=2")
		awaitInstances(t, s, "floor", 2)
		victim := s.Instances("floor")[0].PID
		stoketest.Must(t, signal(victim, syscall.SIGKILL))
		stoketest.Eventually(t, "the instance is replaced", func() bool {
			in := s.Instances("floor")
			return len(in) == 2 && in[0].PID != victim && in[1].PID != victim
		})
		s.Run("fn", "update", "floor", "--minscale=0")
		awaitInstances(t, s, "floor", 0)
	})

	t.Run("onceOnly uses no instance twice", func(t *testing.T) {
		s.Create("once.js", probe, "--onceonly", "--concurrency=2", "--requestsperpod=5")
		if n := distinct(t, inParallel(6, func(int) stoketest.Response { return s.Get("/once") })()); n != 6 {
			t.Errorf("%d instances answered 6 requests", n)
		}
	})

	t.Run("requestsPerPod applies live and makes no version", func(t *testing.T) {
		s.Create("wide.js", probe, "--concurrency=1")
		pid := pidOf(t, s.Get("/wide"))
		s.Run("fn", "update", "wide", "--requestsperpod=4")
		g := newGate(t)
		answers := g.hold(t, s, "/wide", 4)
		g.open()
		if got := answers(); distinct(t, got) != 1 || pidOf(t, got[0]) != pid {
			t.Error("the running instance did not take the requests")
		}
		if versions := s.Run("fn", "versions", "wide"); strings.Contains(versions, "wide-v2") {
			t.Errorf("a version was made:\n%s", versions)
		}
	})
}

func TestCallersThatHangUpLeakNoCapacity(t *testing.T) {
	s := startNode(t, "--max-waiting=5")
	s.Create("f.js", probe, "--concurrency=1")
	g := newGate(t)
	busy, leave := context.WithCancel(t.Context())
	first := inParallel(1, func(int) stoketest.Response {
		return s.Do(s.Request(http.MethodGet, "/f?gate="+g.url, nil).WithContext(busy))
	})
	g.await(t, 1)

	// One more than the queue holds is sent, so that a refusal shows when it is full.
	impatient, hangUp := context.WithCancel(t.Context())
	var full atomic.Bool
	quitters := inParallel(6, func(i int) stoketest.Response {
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
	pidOf(t, s.Get("/other"))
	if len(served) > 0 {
		t.Error("a request ran while the instance was busy with one whose caller had left")
	}
	g.open()
	for range cap(served) {
		pidOf(t, <-served)
	}
	pidOf(t, s.Get("/f?log=last"))
	awaitOutput(t, s, "last", "fn", "log", "f")
	if log := s.Run("fn", "log", "f"); strings.Contains(log, "quitter") {
		t.Errorf("a request ran after its caller had left the queue:\n%s", log)
	}
}

func TestAWaitIsBoundedBySpecializationTimeout(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", probe, "--concurrency=1")
	g := newGate(t)
	held := g.hold(t, s, "/f", 1)
	s.Run("fn", "update", "f", "--specializationtimeout=1")
	if refused := s.Get("/f").Expect(t, http.StatusTooManyRequests, "capacity_exceeded"); refused.Header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	g.open()
	distinct(t, held())
}

func TestOneFunctionCannotTakeEveryInstance(t *testing.T) {
	s := startNode(t, "--max-instances=3")
	s.Create("greedy.js", probe)
	g := newGate(t)
	answers := inParallel(10, func(int) stoketest.Response { return s.Get("/greedy?gate=" + g.url) })
	g.await(t, 3)
	s.Create("other.js", probe)
	pidOf(t, s.Get("/other"))
	g.open()
	if n := distinct(t, answers()); n != 3 {
		t.Errorf("%d instances answered", n)
	}
}

func TestAnInstanceThatIsSlowToStopDelaysNoReplacement(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", "process.on('SIGTERM', () => new Promise(() => setInterval(() => {}, 1000)));"+probe, "--concurrency=1", "--idletimeout=0")
	first := pidOf(t, s.Get("/f"))
	awaitOutput(t, s, "retiring", "fn", "pods", "f")
	second := pidOf(t, s.Get("/f"))
	if second == first || signal(first, syscall.SIGKILL) != nil {
		t.Error("the request waited for the old instance to end")
	}
	stoketest.Must(t, signal(second, syscall.SIGKILL))
}
