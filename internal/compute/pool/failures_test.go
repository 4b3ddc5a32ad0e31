package pool_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// wantPauses lists the expected pauses between attempts that keep failing.
const wantPauses = "[250ms 500ms 1s 2s 4s 8s 10s 10s]"

func pauses(attempts []time.Time) string { return fmt.Sprint(stoketest.Intervals(attempts)) }

func TestCodeThatFailsToLoadIsTriedWithBackOff(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.driver.SetBehavior(pooltest.Behavior{LoadError: &pool.CodeError{Message: "SyntaxError"}})
		f.deploy(0, v1.FunctionSpec{})
		d := f.connect()
		end := time.Now().Add(40 * time.Second)
		for time.Now().Before(end) {
			d.call(1)
			stoketest.Equal(t, "the answer, which comes at once,", d.takeRefusals(), []string{"the function failed to load: SyntaxError"})
			stoketest.Advance(sweep)
		}
		stoketest.Equal(t, "the list of pauses between loads", pauses(f.driver.Loads()), wantPauses)

		f.driver.SetBehavior(pooltest.Behavior{})
		stoketest.Must(t, f.pool.Load(t.Context(), f.version)) // Load does not wait for the backoff to end
	})
}

func TestALoadIsBoundedBySpecializationTimeout(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.driver.SetBehavior(pooltest.Behavior{LoadTime: time.Hour})
		f.deploy(0, v1.FunctionSpec{})
		began := time.Now()
		err := f.pool.Load(t.Context(), f.version)
		stoketest.Contains(t, fmt.Sprint(err), "did not finish loading within SpecializationTimeout (2m0s)")
		stoketest.Equal(t, "the time that the load took", time.Since(began), 2*time.Minute)
	})
}

func TestInstancesThatKeepCrashingAreReplacedWithBackOff(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.deploy(0, v1.FunctionSpec{ProvisionedConcurrency: &v1.ProvisionedConcurrency{Target: 1}})
		crash := func() {
			f.driver.Crash(f.runtimeNames(v1.InstanceReady)[0])
			stoketest.Advance(0)
			for waited := time.Duration(0); waited < time.Minute && len(f.runtimeNames(v1.InstanceReady)) == 0; waited += sweep {
				stoketest.Advance(sweep)
			}
			f.expectCount("within a minute of a crash", 1, v1.InstanceReady)
		}
		for range 5 {
			crash()
		}
		stoketest.Equal(t, "the list of pauses between loads", pauses(f.driver.Loads()), "[0s 0s 250ms 500ms 1s]")

		stoketest.Advance(time.Minute + sweep)
		began := time.Now()
		crash()
		stoketest.Equal(t, "the pause after a minute without a crash", time.Since(began), 0)
	})
}

func TestACrashShowsForFiveSecondsWhileRequestsAreServed(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.deploy(0, v1.FunctionSpec{})
		d := f.connect()
		d.call(2)
		instances := f.runtimeNames(v1.InstanceReady)
		f.driver.Crash(instances[0])
		healthAfter := func(wait time.Duration) string {
			stoketest.Advance(wait)
			d.Report([]link.Usage{{Instance: instances[1], Served: 1, Peak: 1}})
			health, _ := f.pool.Health(f.version)
			return health.Reason
		}
		stoketest.Equal(t, "the health five seconds after the crash", healthAfter(5*time.Second), v1.ReasonInstanceFailed)
		stoketest.Equal(t, "the health a moment later", healthAfter(time.Millisecond), v1.ReasonReady)
	})
}

func TestAnEnvironmentThatDoesNotStartIsTriedWithBackOffAndRecovers(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.driver.SetBehavior(pooltest.Behavior{StartError: errors.New("no licence")})
		f.deploy(1, v1.FunctionSpec{})
		stoketest.Advance(40 * time.Second)
		stoketest.Equal(t, "the list of pauses between starts", pauses(f.driver.Starts()), wantPauses)
		stoketest.Equal(t, "the environment's message", f.environmentState().Message, "no licence")
		d := f.connect()
		d.call(1)
		stoketest.Contains(t, strings.Join(d.takeRefusals(), "\n"), "the function's environment is not ready")

		f.driver.SetBehavior(pooltest.Behavior{})
		stoketest.Advance(10 * time.Second)
		stoketest.Equal(t, "the environment's reason", f.environmentState().Reason, v1.ReasonReady)
		f.expectCount("after the next attempt", 1, v1.InstanceWarm)
	})
}

func TestAStartIsBoundedByTheDriversTimeout(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.driver.SetBehavior(pooltest.Behavior{StartTime: time.Hour})
		f.deploy(1, v1.FunctionSpec{})
		stoketest.Advance(f.driver.StartTimeout() - time.Millisecond)
		stoketest.Equal(t, "whether the environment has failed before the timeout", f.environmentState().IsFalse(), false)
		stoketest.Advance(time.Millisecond)
		stoketest.Equal(t, "the environment's message", f.environmentState().Message, "it did not accept connections within 2m0s")
	})
}

func TestAnEnvironmentShowsItsLatestCheckError(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.driver.SetBehavior(pooltest.Behavior{CheckError: errors.New("node is not installed")})
		f.deploy(1, v1.FunctionSpec{})
		f.driver.SetBehavior(pooltest.Behavior{CheckError: errors.New("node is too old")})
		stoketest.Advance(5 * time.Second)
		stoketest.Equal(t, "the environment's message", f.environmentState().Message, "node is too old")
	})
}

func TestAMissingInterpreterIsLookedForEveryFiveSeconds(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.driver.SetBehavior(pooltest.Behavior{CheckError: errors.New("node is not installed")})
		f.deploy(1, v1.FunctionSpec{})
		f.driver.SetBehavior(pooltest.Behavior{})
		stoketest.Advance(5*time.Second - time.Millisecond)
		stoketest.Equal(t, "the environment's reason within five seconds", f.environmentState().Reason, v1.ReasonUnsupported)
		stoketest.Advance(time.Millisecond)
		stoketest.Equal(t, "the environment's reason after five seconds", f.environmentState().Reason, v1.ReasonReady)
	})
}
