package test

import (
	"net/http"
	"slices"
	"strings"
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
	if n := distinct(t, stoketest.InParallel(200, func(int) stoketest.Response { return s.Get("/one") })()); n != 1 {
		t.Errorf("%d instances answered", n)
	}
	s.AwaitOutput("loaded", "fn", "log", "one")
	if loads := strings.Count(s.Run("fn", "log", "one"), "loaded"); loads != 1 {
		t.Errorf("the code was loaded %d times", loads)
	}
}

func TestPoolFollowsItsEnvironment(t *testing.T) {
	s := startNode(t)
	s.Run("env", "create", "js", "--image", "node-env", "--poolsize=2")
	if n := len(s.Instances("")); n != 0 {
		t.Fatalf("an unused environment has %d runtimes", n)
	}
	s.Create("f.js", probe, "--env=js")
	s.AwaitWarm("js", 2)
	pooled := s.Names("")
	instance := instanceOf(t, s.Get("/f"))
	if !slices.Contains(pooled, instance) {
		t.Errorf("%s answered, which is not one of the pool's %v", instance, pooled)
	}
	s.AwaitWarm("js", 2)

	s.Run("env", "update", "js", "--poolsize=1")
	s.AwaitWarm("js", 1)
	if again := instanceOf(t, s.Get("/f")); again != instance {
		t.Error("a change of poolsize replaced the instance")
	}
	s.Run("env", "delete", "js", "--force")
	s.AwaitInstances("", 0)
	s.AwaitGone(instance)
	s.Get("/f").Expect(t, http.StatusServiceUnavailable, "environment does not exist")
}

func TestScalingSettingsHold(t *testing.T) {
	s := startNode(t)

	t.Run("idle instances go, except those retained", func(t *testing.T) {
		s.Create("idle.js", probe, "--idletimeout=1")
		s.Create("kept.js", probe, "--idletimeout=0", "--retainpods=2")
		g := s.NewGate(t)
		answers := g.Hold("/kept", 3)
		g.Open()
		distinct(t, answers())
		s.AwaitInstances("kept", 2)
		s.AwaitGone(instanceOf(t, s.Get("/idle")))
		if n := len(s.Instances("kept")); n != 2 {
			t.Errorf("%d instances are retained", n)
		}
	})

	t.Run("a busy instance is not reaped", func(t *testing.T) {
		s.Create("busy.js", probe, "--idletimeout=0")
		g := s.NewGate(t)
		answers := g.Hold("/busy", 1)
		s.AwaitGone(instanceOf(t, s.Get("/idle")))
		if in := s.Instances("busy"); len(in) != 1 || in[0].State != v1.InstanceReady {
			t.Errorf("the busy instance is %v", in)
		}
		g.Open()
		distinct(t, answers())
	})

	t.Run("MinScale starts instances and replaces them", func(t *testing.T) {
		s.Create("floor.js", probe, "--idletimeout=0", "--minscale=2")
		s.AwaitInstances("floor", 2)
		victim := s.Names("floor")[0]
		s.KillInstance(victim)
		stoketest.Eventually(t, "the instance is replaced", func() bool {
			names := s.Names("floor")
			return len(names) == 2 && !slices.Contains(names, victim)
		})
		s.Run("fn", "update", "floor", "--minscale=0")
		s.AwaitInstances("floor", 0)
	})

	t.Run("onceOnly uses no instance twice", func(t *testing.T) {
		s.Create("once.js", probe, "--onceonly", "--concurrency=2", "--requestsperpod=5")
		if n := distinct(t, stoketest.InParallel(6, func(int) stoketest.Response { return s.Get("/once") })()); n != 6 {
			t.Errorf("%d instances answered 6 requests", n)
		}
	})

	t.Run("requestsPerPod applies live and makes no version", func(t *testing.T) {
		s.Create("wide.js", probe, "--concurrency=1")
		instance := instanceOf(t, s.Get("/wide"))
		s.Run("fn", "update", "wide", "--requestsperpod=4")
		g := s.NewGate(t)
		answers := g.Hold("/wide", 4)
		g.Open()
		if got := answers(); distinct(t, got) != 1 || instanceOf(t, got[0]) != instance {
			t.Error("the running instance did not take the requests")
		}
		if versions := s.Run("fn", "versions", "wide"); strings.Contains(versions, "wide-v2") {
			t.Errorf("a version was made:\n%s", versions)
		}
	})
}

func TestAWaitIsBoundedBySpecializationTimeout(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", probe, "--concurrency=1")
	g := s.NewGate(t)
	held := g.Hold("/f", 1)
	s.Run("fn", "update", "f", "--specializationtimeout=1")
	// Of several routers, those that have no slot must say the same.
	for _, refused := range stoketest.InParallel(8, func(int) stoketest.Response { return s.Get("/f") })() {
		if refused.Expect(t, http.StatusTooManyRequests, "capacity_exceeded").Header.Get("Retry-After") == "" {
			t.Error("no Retry-After")
		}
	}
	g.Open()
	distinct(t, held())
}

func TestAnInstanceThatIsSlowToStopDelaysNoReplacement(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", "process.on('SIGTERM', () => new Promise(() => setInterval(() => {}, 1000)));"+probe, "--concurrency=1", "--idletimeout=0")
	first := instanceOf(t, s.Get("/f"))
	s.AwaitOutput("retiring", "fn", "pods", "f")
	second := instanceOf(t, s.Get("/f"))
	if second == first || !slices.Contains(s.Names("f"), first) {
		t.Error("the request waited for the old instance to end")
	}
	s.KillInstance(first)
	s.KillInstance(second)
}
