package pool_test

import (
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// slowToLoad is the behavior of an app on one machine.
var slowToLoad = pooltest.Behavior{LoadTime: 300 * time.Millisecond, CanSuspend: true}

// suspendsAfterASecond returns a spec with an idle timeout of one second, and one hour of suspension.
func suspendsAfterASecond() v1.FunctionSpec {
	return v1.FunctionSpec{IdleTimeout: new(1), Suspend: &metav1.Duration{Duration: time.Hour}}
}

// callAndLeaveIdle makes a request, and then waits until an idle timeout of one second has passed.
func (d *dispatcher) callAndLeaveIdle() {
	d.call(1)
	stoketest.Advance(5 * time.Second)
}

// deployAndSuspend deploys a function that is slow to load, and returns once its instance is suspended.
func (f *fixture) deployAndSuspend() *dispatcher {
	f.driver.SetBehavior(slowToLoad)
	f.deploy(0, suspendsAfterASecond())
	d := f.connect()
	d.callAndLeaveIdle()
	f.expectCount("after the idle timeout", 1, v1.InstanceSuspended)
	return d
}

func (f *fixture) expectNoInstance(when string) {
	f.t.Helper()
	stoketest.Equal(f.t, when+", the instances", f.pool.Instances(""), nil)
}

func TestOnlyTheLastInstanceIsSuspendedAndARequestWakesIt(t *testing.T) {
	options := pooltest.Options()
	wakeUps := 0
	options.OnWakeUp = func(*v1.FunctionVersion, time.Duration) { wakeUps++ }
	withOptions(t, options, func(t *testing.T, f *fixture) {
		f.driver.SetBehavior(slowToLoad)
		f.deploy(0, suspendsAfterASecond())
		d := f.connect()
		d.call(3)
		stoketest.Advance(5 * time.Second)
		suspended := f.runtimeNames(v1.InstanceSuspended)
		stoketest.Equal(t, "the suspended instances, all instances and the lent slots", []int{len(suspended), len(f.pool.Instances("")), d.heldSlots()}, []int{1, 1, 0})

		for range 3 {
			d.call(1)
			stoketest.Equal(t, "the ready instances", f.runtimeNames(v1.InstanceReady), suspended)
			stoketest.Equal(t, "the lent slots", d.heldSlots(), 1)
			stoketest.Advance(50 * time.Minute)
		}
		stoketest.Equal(t, "the loads and the wake-ups", []int{len(f.driver.Loads()), wakeUps}, []int{3, 3})
		stoketest.Advance(11 * time.Minute)
		f.expectNoInstance("an hour after the last request")
	})
}

func TestAnInstanceIsStoppedUnlessItIsSlowToLoadAndMayBeSuspended(t *testing.T) {
	for name, tc := range map[string]struct {
		loadTime time.Duration
		suspend  *metav1.Duration
	}{
		"quick to load": {5 * time.Millisecond, &metav1.Duration{Duration: time.Hour}},
		"unset":         {time.Second, nil},
		"zero":          {time.Second, &metav1.Duration{}},
	} {
		t.Run(name, func(t *testing.T) {
			withPool(t, func(_ *testing.T, f *fixture) {
				f.driver.SetBehavior(pooltest.Behavior{LoadTime: tc.loadTime, CanSuspend: true})
				f.deploy(0, v1.FunctionSpec{IdleTimeout: new(1), Suspend: tc.suspend})
				f.connect().callAndLeaveIdle()
				f.expectNoInstance("after the idle timeout")
			})
		})
	}
}

// The fake runtime panics if it is stopped while it is frozen.
func TestASuspendedInstanceIsThawedAndStoppedWhenItIsNoLongerWanted(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"a new version": func(f *fixture) { storetest.Release(f.t, f.store, "f", "f-v2") },
		"a new environment": func(f *fixture) {
			storetest.Edit(f.t, f.store, "e", func(env *v1.Environment) { env.Spec.Runtime.Image = "other" })
		},
		"suspension is turned off": func(f *fixture) {
			storetest.Edit(f.t, f.store, "f", func(fn *v1.Function) { fn.Spec.Suspend = nil })
		},
		"the pool stops": func(f *fixture) { f.stopPool() },
	} {
		t.Run(name, func(t *testing.T) {
			withPool(t, func(_ *testing.T, f *fixture) {
				f.deployAndSuspend()
				change(f)
				stoketest.Advance(time.Second)
				f.expectNoInstance("a second after the change")
			})
		})
	}
}

func TestASuspendedInstanceIsWokenForMinScaleAndForLoad(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.deployAndSuspend()
		stoketest.Must(t, f.pool.Load(t.Context(), f.version))
		f.expectCount("after Load", 1, v1.InstanceReady)
		stoketest.Advance(5 * time.Second)
		f.expectCount("after the next idle timeout", 1, v1.InstanceSuspended)

		storetest.Edit(t, f.store, "f", func(fn *v1.Function) { fn.Spec.InvokeStrategy.ExecutionStrategy.MinScale = 1 })
		stoketest.Advance(time.Minute)
		f.expectCount("with MinScale", 1, v1.InstanceReady)
		stoketest.Equal(t, "the loads", len(f.driver.Loads()), 1)
	})
}

func TestARequestGetsANewInstanceIfTheSuspendedInstanceIsUnfit(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		d := f.deployAndSuspend()
		storetest.Edit(t, f.store, "f", func(fn *v1.Function) { fn.Spec.Concurrency = 1 })
		f.driver.SetBehavior(pooltest.Behavior{ResumeError: errors.New("a connection was closed"), StopTime: time.Minute})
		d.call(1)
		stoketest.Equal(t, "the loads and the lent slots", []int{len(f.driver.Loads()), d.heldSlots()}, []int{2, 1})
		stoketest.Equal(t, "the refusals", d.takeRefusals(), nil)
		f.expectCount("while the old instance shuts down", 1, v1.InstanceRetiring)
	})
}

func TestASuspendedInstanceThatIsKilledDoesNotMakeItsVersionUnhealthy(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.deployAndSuspend()
		f.driver.Crash(f.runtimeNames(v1.InstanceSuspended)[0])
		stoketest.Advance(0)
		f.expectNoInstance("after the kill")
		health, _ := f.pool.Health(f.version)
		stoketest.Equal(t, "whether the version is healthy", health.IsTrue(), true)
	})
}

func TestAnInstanceIsNotSuspendedWhileItsSlotIsOut(t *testing.T) {
	withPool(t, func(_ *testing.T, f *fixture) {
		f.driver.SetBehavior(slowToLoad)
		f.deploy(0, suspendsAfterASecond())
		d := f.connect()
		d.beginRequests(1)
		stoketest.Advance(2 * time.Hour)
		f.expectCount("during a long stream", 1, v1.InstanceReady)
		d.endRequests()
		f.expectCount("after the stream", 1, v1.InstanceSuspended)
	})
}

func TestAnInstanceWithBackgroundWorkKeepsServingUntilTheWorkEndsOrReachesItsLimit(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		behavior := slowToLoad
		behavior.BackgroundTime = 10 * time.Minute
		f.driver.SetBehavior(behavior)
		f.deploy(0, suspendsAfterASecond())
		d := f.connect()
		d.callAndLeaveIdle()
		f.expectCount("during the work", 1, v1.InstanceReady)
		stoketest.Must(t, f.pool.Load(t.Context(), f.version))
		stoketest.Advance(5 * time.Second)
		d.call(1)
		stoketest.Equal(t, "the loads and the lent slots", []int{len(f.driver.Loads()), d.heldSlots()}, []int{1, 1})
		stoketest.Advance(11 * time.Minute)
		f.expectCount("after the work", 1, v1.InstanceSuspended)

		behavior.BackgroundTime = time.Hour
		f.driver.SetBehavior(behavior)
		d.call(1)
		stoketest.Advance(16 * time.Minute)
		f.expectNoInstance("after the limit on background work")
	})
}

func TestWhereNothingCanBeFrozenTheLastInstanceIsKeptInProportionToItsLoadTime(t *testing.T) {
	for loadTime, keptFor := range map[time.Duration]time.Duration{300 * time.Millisecond: 5 * time.Minute, time.Minute: time.Hour} {
		t.Run(loadTime.String(), func(t *testing.T) {
			withPool(t, func(_ *testing.T, f *fixture) {
				f.driver.SetBehavior(pooltest.Behavior{LoadTime: loadTime})
				f.deploy(0, suspendsAfterASecond())
				f.connect().call(1)
				stoketest.Advance(loadTime + keptFor)
				f.expectCount("just before the time is up", 1, v1.InstanceReady)
				stoketest.Advance(2 * time.Second)
				f.expectNoInstance("afterwards")
			})
		})
	}
}
