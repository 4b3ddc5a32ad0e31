package release_test

import (
	"errors"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAVersionServesOnlyWhenItHasLoaded(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.create("f", nil)
		f.driver.SetBehavior(pooltest.Behavior{LoadTime: time.Minute})
		f.change()
		stoketest.Advance(time.Minute - time.Millisecond)
		stoketest.Equal(t, "the version that serves during the load", f.function("f").Status.Version, "f-v1")
		stoketest.Advance(time.Millisecond)
		stoketest.Equal(t, "the version that serves after the load", f.function("f").Status.Version, "f-v2")
	})
}

func TestATrialIsRepeatedEveryTenSecondsIfTheCodeWasNotAtFault(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.create("f", nil)
		f.driver.SetBehavior(pooltest.Behavior{LoadError: errors.New("checksum mismatch")})
		f.change()
		stoketest.Advance(25 * time.Second)
		stoketest.Contains(t, condition.Ready(f.function("f")).Message, "f-v2 could not be tried", "checksum mismatch")
		stoketest.Equal(t, "the version that serves meanwhile", f.function("f").Status.Version, "f-v1")

		f.driver.SetBehavior(pooltest.Behavior{})
		stoketest.Advance(time.Minute)
		stoketest.Equal(t, "the version that serves", f.function("f").Status.Version, "f-v2")
		const pause = 10 * time.Second
		stoketest.Equal(t, "the list of pauses between loads", stoketest.Intervals(f.driver.Loads()), []time.Duration{pause, pause, pause})
	})
}

func TestCodeThatFailedItsTrialIsTriedAgainOnlyOnRequest(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.create("f", nil)
		f.driver.SetBehavior(pooltest.Behavior{LoadError: &pool.CodeError{Message: "SyntaxError"}})
		f.change()
		f.driver.SetBehavior(pooltest.Behavior{})
		stoketest.Advance(10 * time.Minute)
		stoketest.Equal(t, "the function's message", condition.Ready(f.function("f")).Message, "f-v2 failed to load: SyntaxError")
		stoketest.Equal(t, "the number of loads", len(f.driver.Loads()), 1)

		stoketest.Must(t, f.controller.Load(t.Context(), storetest.Key("f")))
		stoketest.Advance(0)
		stoketest.Equal(t, "the version that serves", f.function("f").Status.Version, "f-v2")
	})
}

func TestAPackageAndAFunctionThatChangeTogetherMakeOneVersion(t *testing.T) {
	for gap, want := range map[time.Duration]string{24 * time.Millisecond: "f-v1 f-v2", 26 * time.Millisecond: "f-v1 f-v2 f-v3"} {
		t.Run(gap.String(), func(t *testing.T) {
			withControllers(t, func(t *testing.T, f *fixture) {
				f.create("f", &v1.Versioning{})
				f.setCode("second")
				stoketest.Advance(gap)
				f.change()
				stoketest.Advance(time.Second)
				stoketest.Equal(t, "the list of versions", f.versions(), want)
			})
		})
	}
}
