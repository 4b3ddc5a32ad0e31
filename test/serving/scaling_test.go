package serving

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestSimultaneousFirstRequestsCauseOneLoad(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("one.js", "console.log('loaded');"+harness.Probe, "--concurrency=1")
	if n := len(stoke.Instances("one")); n != 0 {
		t.Fatalf("fn create made %d instances", n)
	}
	if n := harness.CountDistinct(t, stoketest.InParallel(200, func(int) stoketest.Response { return stoke.Get("/one") })()); n != 1 {
		t.Errorf("%d instances answered", n)
	}
	stoke.AwaitOutput("loaded", "fn", "log", "one")
	if loads := strings.Count(stoke.Run("fn", "log", "one"), "loaded"); loads != 1 {
		t.Errorf("the code was loaded %d times", loads)
	}
}

func TestPoolFollowsItsEnvironment(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Run("env", "create", "js", "--image", "node-env", "--poolsize=2")
	if n := len(stoke.Instances("")); n != 0 {
		t.Fatalf("an unused environment has %d runtimes", n)
	}
	stoke.Create("f.js", harness.Probe, "--env=js")
	stoke.AwaitWarm("js", 2)
	pooled := stoke.InstanceNames("")
	instance := harness.InstanceOf(t, stoke.Get("/f"))
	if !slices.Contains(pooled, instance) {
		t.Errorf("%s answered, which is not one of the pool's %v", instance, pooled)
	}
	stoke.AwaitWarm("js", 2)

	stoke.Run("env", "update", "js", "--poolsize=1")
	stoke.AwaitWarm("js", 1)
	if again := harness.InstanceOf(t, stoke.Get("/f")); again != instance {
		t.Error("a change of poolsize replaced the instance")
	}
	stoke.Run("env", "delete", "js", "--force")
	stoke.AwaitInstances("", 0)
	stoke.AwaitGone(instance)
	stoke.Get("/f").Expect(t, http.StatusServiceUnavailable, "environment does not exist")
}

func TestScalingSettingsHold(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)

	t.Run("idle instances are stopped, except retained instances", func(t *testing.T) {
		stoke.Create("idle.js", harness.Probe, "--idletimeout=1")
		stoke.Create("kept.js", harness.Probe, "--idletimeout=0", "--retainpods=2")
		gate := stoke.NewGate(t)
		answers := gate.Hold("/kept", 3)
		gate.Open()
		harness.CountDistinct(t, answers())
		stoke.AwaitInstances("kept", 2)
		stoke.AwaitGone(harness.InstanceOf(t, stoke.Get("/idle")))
		if n := len(stoke.Instances("kept")); n != 2 {
			t.Errorf("%d instances are retained", n)
		}
	})

	t.Run("a busy instance is not reaped", func(t *testing.T) {
		stoke.Create("busy.js", harness.Probe, "--idletimeout=0")
		gate := stoke.NewGate(t)
		answers := gate.Hold("/busy", 1)
		stoke.AwaitGone(harness.InstanceOf(t, stoke.Get("/idle")))
		if in := stoke.Instances("busy"); len(in) != 1 || in[0].State != v1.InstanceReady {
			t.Errorf("the busy instance is %v", in)
		}
		gate.Open()
		harness.CountDistinct(t, answers())
	})

	t.Run("MinScale starts instances and replaces them", func(t *testing.T) {
		stoke.Create("floor.js", harness.Probe, "--idletimeout=0", "--minscale=2")
		stoke.AwaitInstances("floor", 2)
		victim := stoke.InstanceNames("floor")[0]
		stoke.KillInstance(victim)
		stoketest.Eventually(t, "the instance is replaced", func() bool {
			names := stoke.InstanceNames("floor")
			return len(names) == 2 && !slices.Contains(names, victim)
		})
		stoke.Run("fn", "update", "floor", "--minscale=0")
		stoke.AwaitInstances("floor", 0)
	})

	t.Run("onceOnly uses no instance twice", func(t *testing.T) {
		stoke.Create("once.js", harness.Probe, "--onceonly", "--concurrency=2", "--requestsperpod=5")
		if n := harness.CountDistinct(t, stoketest.InParallel(6, func(int) stoketest.Response { return stoke.Get("/once") })()); n != 6 {
			t.Errorf("%d instances answered 6 requests", n)
		}
	})

	t.Run("requestsPerPod applies live and makes no version", func(t *testing.T) {
		stoke.Create("wide.js", harness.Probe, "--concurrency=1")
		instance := harness.InstanceOf(t, stoke.Get("/wide"))
		stoke.Run("fn", "update", "wide", "--requestsperpod=4")
		gate := stoke.NewGate(t)
		answers := gate.Hold("/wide", 4)
		gate.Open()
		if got := answers(); harness.CountDistinct(t, got) != 1 || harness.InstanceOf(t, got[0]) != instance {
			t.Error("the running instance did not take the requests")
		}
		if versions := stoke.Run("fn", "versions", "wide"); strings.Contains(versions, "wide-v2") {
			t.Errorf("a version was made:\n%s", versions)
		}
	})
}

func TestAWaitIsBoundedBySpecializationTimeout(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Probe, "--concurrency=1")
	gate := stoke.NewGate(t)
	held := gate.Hold("/f", 1)
	stoke.Run("fn", "update", "f", "--specializationtimeout=1")
	// On a cluster, a router that holds no slot for the function must refuse in the same way as the router that holds the slot.
	for _, refused := range stoketest.InParallel(8, func(int) stoketest.Response { return stoke.Get("/f") })() {
		if refused.Expect(t, http.StatusTooManyRequests, "capacity_exceeded").Header.Get("Retry-After") == "" {
			t.Error("no Retry-After")
		}
	}
	gate.Open()
	harness.CountDistinct(t, held())
}

func TestAnInstanceThatIsSlowToStopDelaysNoReplacement(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", "process.on('SIGTERM', () => new Promise(() => setInterval(() => {}, 1000)));"+harness.Probe, "--concurrency=1", "--idletimeout=0")
	first := harness.InstanceOf(t, stoke.Get("/f"))
	stoke.AwaitOutput("retiring", "fn", "pods", "f")
	second := harness.InstanceOf(t, stoke.Get("/f"))
	if second == first || !slices.Contains(stoke.InstanceNames("f"), first) {
		t.Error("the request waited for the old instance to end")
	}
	stoke.KillInstance(first)
	stoke.KillInstance(second)
}

func TestProvisionedConcurrencyKeepsInstancesLoaded(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Probe, "--provisioned-concurrency=2", "--idletimeout=1")
	stoke.AwaitInstances("f", 2)
	stoke.Run("fn", "update", "f", "--provisioned-concurrency=0")
	stoke.AwaitInstances("f", 0)
}
