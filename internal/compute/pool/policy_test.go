package pool

import (
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

const ms = time.Millisecond

func TestInstancesAreAddedWhenThatBeatsWaiting(t *testing.T) {
	full := supply{warmRuntimes: 3, loadTime: 3 * ms, startTime: 40 * ms}
	empty := supply{loadTime: 3 * ms, startTime: 40 * ms}
	for name, c := range map[string]struct {
		pressure
		supply
		want int
	}{
		"no request waits":                              {pressure{slots: 1, serviceTime: time.Second}, full, 0},
		"many first requests get one instance":          {pressure{waiting: 200}, full, 1},
		"requests wait for a load in progress":          {pressure{waiting: 199, slots: 1}, full, 0},
		"a 1 ms function gets a few warm runtimes":      {pressure{waiting: 31, slots: 1, serviceTime: ms}, full, 2},
		"a 1 ms function gets no more after a refill":   {pressure{waiting: 29, slots: 3, serviceTime: ms}, full, 0},
		"a 1 ms function is not worth a start":          {pressure{waiting: 31, slots: 1, serviceTime: ms}, empty, 0},
		"a 1 s function gets an instance per request":   {pressure{waiting: 31, slots: 1, serviceTime: time.Second}, empty, 31},
		"a 1 s function gets a slot per request":        {pressure{waiting: 31, slots: 8, slotsPerInstance: 8, serviceTime: time.Second}, empty, 4},
		"a pause of the machine is ignored":             {pressure{waiting: 31, slots: 1, serviceTime: ms / 10, stallTime: 60 * ms}, full, 0},
		"a long stall adds instances":                   {pressure{waiting: 31, slots: 1, serviceTime: ms / 10, stallTime: 150 * ms}, empty, 31},
		"an unmeasured function gets the warm runtimes": {pressure{waiting: 31, slots: 1, stallTime: 20 * ms}, full, 3},
		"a slow start is not worth it":                  {pressure{waiting: 2, slots: 1, serviceTime: 200 * ms}, supply{startTime: time.Second}, 0},
		"onceOnly frees no slot":                        {pressure{waiting: 5, slots: 1, serviceTime: ms, isOnceOnly: true}, empty, 5},
	} {
		c.slotsPerInstance = max(c.slotsPerInstance, 1)
		if got := instancesToAdd(c.pressure, c.supply); got != c.want {
			t.Errorf("%s: added %d, want %d", name, got, c.want)
		}
	}
}

func TestAnotherCoreIsUsedOnlyIfItIsFreeAndNeeded(t *testing.T) {
	for _, c := range []struct {
		shares []float64
		free   float64
		want   bool
	}{
		{[]float64{0.95}, 1, true},
		{[]float64{0.95, 0.9}, 0.1, false},
		{[]float64{0.95, 0.1}, 2, false},
		{nil, 2, false},
	} {
		if got := needsAnotherCore(c.shares, c.free); got != c.want {
			t.Errorf("with shares %v and %v cores free, got %v", c.shares, c.free, got)
		}
	}
}

func TestBackoffDoublesUpToABound(t *testing.T) {
	for failures, want := range map[int]time.Duration{-1: 0, 0: 0, 1: 250 * ms, 3: time.Second, 1000: 10 * time.Second} {
		if got := failureBackoff.PauseAfter(failures); got != want {
			t.Errorf("after %d failures: %v, want %v", failures, got, want)
		}
	}
}

func TestOnlyTheServingVersionKeepsInstances(t *testing.T) {
	fn := &v1.Function{Status: v1.FunctionStatus{Version: "f-v2"}}
	fn.Spec.RetainPods = 3
	fn.Spec.InvokeStrategy.ExecutionStrategy = v1.ExecutionStrategy{ExecutorType: v1.ExecutorNewDeployment, MinScale: 2, MaxScale: 4}
	fn.Default()
	for name, want := range map[string][4]int{"f-v1": {0, 0, 4, deploymentSlots}, "f-v2": {2, 3, 4, deploymentSlots}} {
		version := &v1.FunctionVersion{}
		version.Name = name
		s := settingsOf(fn, &fn.Spec, version)
		got := [4]int{s.minInstances, s.retainedInstances, s.maxInstances, s.slotsPerInstance}
		if got != want {
			t.Errorf("%s has %+v", name, s)
		}
	}
}
