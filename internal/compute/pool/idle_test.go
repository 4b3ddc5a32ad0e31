package pool_test

import (
	"slices"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAnInstanceIsStoppedAfterItsIdleTimeout(t *testing.T) {
	withPool(t, func(_ *testing.T, f *fixture) {
		f.deploy(0, v1.FunctionSpec{})
		d := f.connect()
		d.call(1)
		stoketest.Advance(time.Minute)
		d.Report([]link.Usage{{Instance: f.runtimeNames(v1.InstanceReady)[0], Served: 1, Peak: 1}})

		stoketest.Advance(2 * time.Minute)
		f.expectCount("two minutes after the last request", 1, v1.InstanceReady)
		stoketest.Advance(sweep)
		f.expectCount("a sweep later", 0, v1.InstanceReady)
		f.expectCount("a sweep later", 0, v1.InstanceRetiring)
	})
}

func TestRetainedInstancesAreNotStoppedWhenIdle(t *testing.T) {
	withPool(t, func(_ *testing.T, f *fixture) {
		f.deploy(0, v1.FunctionSpec{IdleTimeout: new(0), RetainPods: 2})
		f.connect().call(3)
		f.expectCount("after three requests at once", 3, v1.InstanceReady)
		stoketest.Advance(time.Second)
		f.expectCount("a second later", 2, v1.InstanceReady)
		stoketest.Advance(10 * time.Minute)
		f.expectCount("ten minutes later", 2, v1.InstanceReady)
	})
}

func TestAnInstanceThatIsInUseIsNotIdle(t *testing.T) {
	withPool(t, func(_ *testing.T, f *fixture) {
		f.deploy(0, v1.FunctionSpec{IdleTimeout: new(0)})
		d := f.connect()
		d.beginRequests(1)
		usage := []link.Usage{{Instance: f.runtimeNames(v1.InstanceReady)[0], Peak: 1}}
		for range 50 {
			stoketest.Advance(200 * time.Millisecond) // this is a real dispatcher's report interval
			d.Report(usage)
		}
		f.expectCount("during a request of ten seconds", 1, v1.InstanceReady)
	})
}

func TestARequestThatBeginsAsItsInstanceGoesIdleHasNoDeadline(t *testing.T) {
	withPool(t, func(_ *testing.T, f *fixture) {
		f.deploy(0, v1.FunctionSpec{IdleTimeout: new(1)})
		d := f.connect()
		d.beginRequests(1)
		stoketest.Advance(10 * time.Minute)
		f.expectCount("while the slot is out", 1, v1.InstanceRetiring)
		d.endRequests()
		f.expectCount("when the slot is back", 0, v1.InstanceRetiring)
	})
}

func TestMinScaleKeepsInstancesAndReplacesThem(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		spec := v1.FunctionSpec{IdleTimeout: new(0)}
		spec.InvokeStrategy.ExecutionStrategy.MinScale = 2
		f.deploy(0, spec)
		stoketest.Advance(10 * time.Minute)
		f.expectCount("with no request", 2, v1.InstanceReady)

		crashed := f.runtimeNames(v1.InstanceReady)[0]
		f.driver.Crash(crashed)
		stoketest.Advance(0)
		f.expectCount("after a crash", 2, v1.InstanceReady)
		if slices.Contains(f.runtimeNames(v1.InstanceReady), crashed) {
			t.Errorf("%s has crashed, and is still listed", crashed)
		}

		storetest.Edit(t, f.store, "f", func(fn *v1.Function) { fn.Spec.InvokeStrategy.ExecutionStrategy.MinScale = 0 })
		stoketest.Advance(time.Second)
		f.expectCount("without MinScale", 0, v1.InstanceReady)
	})
}

func TestAnIdleInstanceIsKeptForItsBackgroundWorkUpToALimit(t *testing.T) {
	for work, keptFor := range map[time.Duration]time.Duration{10 * time.Minute: 10 * time.Minute, time.Hour: 15 * time.Minute} {
		t.Run(work.String(), func(t *testing.T) {
			withPool(t, func(_ *testing.T, f *fixture) {
				f.driver.SetBehavior(pooltest.Behavior{BackgroundTime: work})
				f.deploy(0, v1.FunctionSpec{IdleTimeout: new(1)})
				f.connect().call(1)
				stoketest.Advance(keptFor)
				f.expectCount("long after the grace period", 1, v1.InstanceRetiring)
				stoketest.Advance(10 * time.Second)
				f.expectCount("after the work or the limit", 0, v1.InstanceRetiring)
			})
		})
	}
}
