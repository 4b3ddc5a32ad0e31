package pool_test

import (
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAWarmRuntimeIsReplacedAfterTheColdRequestThatTookIt(t *testing.T) {
	withPool(t, func(_ *testing.T, f *fixture) {
		f.deploy(3, v1.FunctionSpec{})
		f.connect().call(1)
		stoketest.Advance(24 * time.Millisecond)
		f.expectCount("while the cold request needs the CPU", 2, v1.InstanceWarm)
		stoketest.Advance(time.Millisecond)
		f.expectCount("after 25 ms", 3, v1.InstanceWarm)
	})
}

func TestAWarmRuntimeIsReplacedAfterASlowLoadUpToALimit(t *testing.T) {
	for loadTime, delay := range map[time.Duration]time.Duration{210 * time.Millisecond: 225 * time.Millisecond, time.Minute: 500 * time.Millisecond} {
		t.Run(loadTime.String(), func(t *testing.T) {
			withPool(t, func(_ *testing.T, f *fixture) {
				f.driver.SetBehavior(pooltest.Behavior{LoadTime: loadTime})
				f.deploy(3, v1.FunctionSpec{})
				f.connect().call(1)
				stoketest.Advance(delay - time.Millisecond)
				f.expectCount("while the load needs the CPU", 2, v1.InstanceWarm)
				stoketest.Advance(time.Millisecond)
				f.expectCount("afterwards", 3, v1.InstanceWarm)
			})
		})
	}
}

func TestThePoolGrowsInABurstAndShrinksAfterIt(t *testing.T) {
	withPool(t, func(_ *testing.T, f *fixture) {
		f.deploy(3, v1.FunctionSpec{})
		f.connect().call(32)
		f.expectCount("after 32 slow requests at once", 32, v1.InstanceReady)
		stoketest.Advance(pooltest.Options().ShrinkAfter)
		f.expectCount("until the pool shrinks", 4*3, v1.InstanceWarm)
		stoketest.Advance(sweep)
		f.expectCount("a sweep later", 3, v1.InstanceWarm)
	})
}
