package pool_test

import (
	"slices"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAnInstanceIsStoppedAfterItsIdleTimeout(t *testing.T) {
	withPool(t, func(_ *testing.T, f *fixture) {
		f.deploy(0, v1.FunctionSpec{})
		d := f.connect()
		d.call(1)
		stoketest.Advance(time.Minute)
		d.Report([]pool.Usage{{Instance: f.names(v1.InstanceReady)[0], Served: 1, Peak: 1}})

		stoketest.Advance(2 * time.Minute)
		f.expect("two minutes after the last request", 1, v1.InstanceReady)
		stoketest.Advance(sweep)
		f.expect("a sweep later", 0, v1.InstanceReady)
		f.expect("a sweep later", 0, v1.InstanceRetiring)
	})
}

func TestRetainedInstancesAreNotStoppedWhenIdle(t *testing.T) {
	withPool(t, func(_ *testing.T, f *fixture) {
		f.deploy(0, v1.FunctionSpec{IdleTimeout: new(0), RetainPods: 2})
		f.connect().call(3)
		f.expect("after three requests at once", 3, v1.InstanceReady)
		stoketest.Advance(time.Second)
		f.expect("a second later", 2, v1.InstanceReady)
		stoketest.Advance(10 * time.Minute)
		f.expect("ten minutes later", 2, v1.InstanceReady)
	})
}

func TestAnInstanceThatIsInUseIsNotIdle(t *testing.T) {
	withPool(t, func(_ *testing.T, f *fixture) {
		f.deploy(0, v1.FunctionSpec{IdleTimeout: new(0)})
		d := f.connect()
		d.begin(1)
		usage := []pool.Usage{{Instance: f.names(v1.InstanceReady)[0], Peak: 1}}
		for range 50 {
			stoketest.Advance(200 * time.Millisecond) // as often as a dispatcher reports
			d.Report(usage)
		}
		f.expect("during a request of ten seconds", 1, v1.InstanceReady)
	})
}

func TestARequestThatBeginsAsItsInstanceGoesIdleHasNoDeadline(t *testing.T) {
	withPool(t, func(_ *testing.T, f *fixture) {
		f.deploy(0, v1.FunctionSpec{IdleTimeout: new(1)})
		d := f.connect()
		d.begin(1)
		stoketest.Advance(10 * time.Minute)
		f.expect("while the slot is out", 1, v1.InstanceRetiring)
		d.end()
		f.expect("when the slot is back", 0, v1.InstanceRetiring)
	})
}

func TestMinScaleKeepsInstancesAndReplacesThem(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		spec := v1.FunctionSpec{IdleTimeout: new(0)}
		spec.InvokeStrategy.ExecutionStrategy.MinScale = 2
		f.deploy(0, spec)
		stoketest.Advance(10 * time.Minute)
		f.expect("with no request", 2, v1.InstanceReady)

		crashed := f.names(v1.InstanceReady)[0]
		f.driver.Crash(crashed)
		stoketest.Advance(0)
		f.expect("after a crash", 2, v1.InstanceReady)
		if slices.Contains(f.names(v1.InstanceReady), crashed) {
			t.Errorf("%s has crashed, and is still listed", crashed)
		}

		storetest.Edit(t, f.store, "f", func(fn *v1.Function) { fn.Spec.InvokeStrategy.ExecutionStrategy.MinScale = 0 })
		stoketest.Advance(time.Second)
		f.expect("without MinScale", 0, v1.InstanceReady)
	})
}
