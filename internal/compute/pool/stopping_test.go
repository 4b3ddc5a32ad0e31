package pool_test

import (
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// defaultGrace is an environment's default terminationGracePeriod.
const defaultGrace = 90 * time.Second

var neverStops = pooltest.Behavior{StopTime: 24 * time.Hour}

func TestAReplacedVersionKeepsItsInstancesForAMoment(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.deploy(0, v1.FunctionSpec{})
		f.connect().call(1)
		storetest.Release(t, f.store, "f", "f-v2")
		stoketest.Advance(250 * time.Millisecond)
		f.expectCount("while requests may still be resolved to the old version", 1, v1.InstanceReady)
		stoketest.Advance(sweep)
		stoketest.Equal(t, "the number of runtimes a sweep later", len(f.pool.Instances("")), 0)
	})
}

func TestAStreamKeepsItsRetiredInstanceForAnHour(t *testing.T) {
	for name, c := range map[string]struct {
		retire   func(*fixture, *dispatcher)
		deadline time.Duration
	}{
		"after a release": {
			retire:   func(f *fixture, _ *dispatcher) { storetest.Release(f.t, f.store, "f", "f-v2") },
			deadline: 2*sweep + time.Hour,
		},
		"after another request's timeout": {
			retire:   func(f *fixture, d *dispatcher) { d.MarkFailed(f.runtimeNames(v1.InstanceReady)[0], link.Stuck) },
			deadline: time.Hour,
		},
		"but not once its function is deleted": {
			retire:   func(f *fixture, _ *dispatcher) { storetest.Delete[*v1.Function](f.t, f.store, "f") },
			deadline: defaultGrace,
		},
	} {
		t.Run(name, func(t *testing.T) {
			logLines := make(chan string, 10)
			options := pooltest.Options()
			options.LogLine = func(_ *v1.FunctionVersion, _, message string) { logLines <- message }
			withOptions(t, options, func(t *testing.T, f *fixture) {
				f.deploy(0, v1.FunctionSpec{})
				d := f.connect()
				d.beginRequests(1)
				c.retire(f, d)
				stoketest.Advance(c.deadline)
				f.expectCount("at the deadline", 1, v1.InstanceRetiring)
				stoketest.Advance(sweep)
				f.expectCount("a sweep later", 0, v1.InstanceRetiring)
				stoketest.Equal(t, "the number of expiry notices that the dispatcher received", d.expired, 1)
				var last string
				for len(logLines) > 0 {
					last = <-logLines
				}
				stoketest.Contains(t, last, "its open streams are being closed")
			})
		})
	}
}

func TestAStreamOnARetiredInstanceDoesNotKeepItsReplacementFromStarting(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.deploy(0, v1.FunctionSpec{Concurrency: 1})
		f.connect().beginRequests(1)
		storetest.Edit(t, f.store, "e", func(env *v1.Environment) { env.Spec.Runtime.Image = "another" })
		waiting := f.connect()
		waiting.beginRequests(1)
		stoketest.Advance(defaultGrace + sweep)
		stoketest.Equal(t, "the slots for the next request", waiting.heldSlots(), 1)
		f.expectCount("meanwhile", 1, v1.InstanceRetiring)
	})
}

func TestAnInstanceThatIsSlowToStopIsReplacedAndThenKilled(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.driver.SetBehavior(neverStops)
		f.deploy(0, v1.FunctionSpec{Concurrency: 1, IdleTimeout: new(1)})
		d := f.connect()
		d.call(1)
		first := f.runtimeNames(v1.InstanceReady)
		stoketest.Advance(time.Second + sweep)
		stoketest.Equal(t, "the instance that is stopping", f.runtimeNames(v1.InstanceRetiring), first)

		const waitForStop = time.Second + sweep
		d.beginRequests(1)
		stoketest.Advance(waitForStop - sweep)
		f.expectCount("while the old instance counts against the limit", 0, v1.InstanceReady)
		stoketest.Advance(sweep)
		f.expectCount("when it no longer counts", 1, v1.InstanceReady)

		stoketest.Advance(defaultGrace - waitForStop - time.Millisecond)
		stoketest.Equal(t, "the oldest runtime, as its grace period ends,", f.pool.Instances("")[0].Name, first[0])
		stoketest.Advance(time.Millisecond)
		stoketest.Equal(t, "the number of runtimes after the grace period", len(f.pool.Instances("")), 1)
	})
}

func TestAStuckInstanceHasOneSecondToStop(t *testing.T) {
	withPool(t, func(_ *testing.T, f *fixture) {
		f.driver.SetBehavior(neverStops)
		f.deploy(0, v1.FunctionSpec{})
		d := f.connect()
		d.call(1)
		d.MarkFailed(f.runtimeNames(v1.InstanceReady)[0], link.Stuck)
		stoketest.Advance(time.Second - time.Millisecond)
		f.expectCount("within the second", 1, v1.InstanceRetiring)
		stoketest.Advance(time.Millisecond)
		f.expectCount("after the second", 0, v1.InstanceRetiring)
	})
}

func TestShutdownKillsWhatOutlastsItsGrace(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.driver.SetBehavior(neverStops)
		f.deploy(3, v1.FunctionSpec{})
		f.connect().call(1)
		began := time.Now()
		f.stopPool()
		stoketest.Equal(t, "the time that shutdown took", time.Since(began), pooltest.Options().ShutdownGrace)
		stoketest.Equal(t, "the number of runtimes left", len(f.pool.Instances("")), 0)
	})
}

func TestTheSlotsOfAnUnreachableDispatcherAreKeptForFiveSeconds(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.deploy(0, v1.FunctionSpec{Concurrency: 1})
		unreachable := f.connect()
		unreachable.beginRequests(1)
		unreachable.Abandon()

		waiting := f.connect()
		waiting.beginRequests(1)
		stoketest.Advance(5 * time.Second)
		stoketest.Equal(t, "the number of slots lent again within five seconds", waiting.heldSlots(), 0)
		stoketest.Advance(sweep)
		stoketest.Equal(t, "the number of slots lent again a sweep later", waiting.heldSlots(), 1)
	})
}
