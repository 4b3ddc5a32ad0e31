package release_test

import (
	"net/http"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

const (
	// step is the default duration of a canary's step.
	step = 2 * time.Minute
	// evaluationInterval is how often the controller evaluates a canary's calls.
	evaluationInterval = time.Second
	// enoughCalls is the default number of calls that a step needs.
	enoughCalls = 10
)

var steps = v1.CanarySteps{WeightIncrement: 40}

// A canary is a version canary or a CanaryConfig that has just begun its first step.
type canary struct {
	// evaluated is the key of the calls to the new code that the canary counts.
	evaluated meter.Key
	// ignored is the key of calls to the new code that the canary must not count.
	ignored meter.Key
	// old is the key of the calls to the old code.
	old meter.Key
	// share returns the percentage of calls that routers send to the new code.
	share   func() int
	message func() string
}

func startVersionCanary(f *fixture) canary {
	f.create("f", &v1.Versioning{Canary: &v1.VersionCanary{CanarySteps: steps}})
	f.change()
	return canary{
		evaluated: meter.Key{Function: storetest.Key("f"), Version: "f-v2"},
		old:       meter.Key{Function: storetest.Key("f"), Version: "f-v1"},
		ignored:   meter.Key{Function: storetest.Key("f"), Version: "f-v2", Pin: "f-v2"},
		share: func() int {
			status := f.function("f").Status
			if status.Version == "f-v2" {
				return 100
			}
			return status.Canary.Weight
		},
		message: func() string { return f.function("f").Status.Canary.Message },
	}
}

func startCanaryConfig(f *fixture) canary {
	f.create("old", nil)
	f.create("new", nil)
	route := v1.HTTPTriggerSpec{RelativeURL: "/shop", FunctionReference: v1.FunctionReference{Name: "old"}}
	storetest.Create(f.t, f.store, &v1.HTTPTrigger{ObjectMeta: storetest.Named("shop"), Spec: route})
	spec := v1.CanaryConfigSpec{Trigger: "shop", OldFunction: "old", NewFunction: "new", CanarySteps: steps}
	storetest.Create(f.t, f.store, &v1.CanaryConfig{ObjectMeta: storetest.Named("c"), Spec: spec})
	return canary{
		evaluated: meter.Key{Function: storetest.Key("new"), Version: "new-v1", Route: "shop"},
		old:       meter.Key{Function: storetest.Key("old"), Version: "old-v1", Route: "shop"},
		ignored:   meter.Key{Function: storetest.Key("new"), Version: "new-v1", Route: "another"},
		share: func() int {
			return storetest.Get[*v1.HTTPTrigger](f.t, f.store, "shop").Spec.FunctionReference.FunctionWeights["new"]
		},
		message: func() string { return storetest.Get[*v1.CanaryConfig](f.t, f.store, "c").Status.Message },
	}
}

// withEachCanary runs a test twice: with a canary between a function's versions, and with a CanaryConfig.
func withEachCanary(t *testing.T, test func(*testing.T, *fixture, canary)) {
	for name, start := range map[string]func(*fixture) canary{"version": startVersionCanary, "CanaryConfig": startCanaryConfig} {
		t.Run(name, func(t *testing.T) {
			withControllers(t, func(t *testing.T, f *fixture) { test(t, f, start(f)) })
		})
	}
}

func TestACanaryTakesAStepAfterEachInterval(t *testing.T) {
	withEachCanary(t, func(t *testing.T, f *fixture, c canary) {
		stoketest.Advance(evaluationInterval / 2) // Keep the checks below from coinciding with an evaluation.
		for _, share := range []int{40, 80} {
			f.report(c.evaluated, http.StatusOK, enoughCalls)
			stoketest.Advance(step - evaluationInterval)
			stoketest.Equal(t, "the share as the step ends", c.share(), share)
			stoketest.Advance(evaluationInterval + evaluationInterval/4)
		}
		stoketest.Equal(t, "the share after the last step", c.share(), 100)
	})
}

func TestAStepWaitsForEnoughCalls(t *testing.T) {
	withEachCanary(t, func(t *testing.T, f *fixture, c canary) {
		f.report(c.ignored, http.StatusInternalServerError, 100)
		f.report(c.evaluated, http.StatusOK, enoughCalls-1)
		stoketest.Advance(2 * step)
		stoketest.Equal(t, "the message", c.message(), "0 of 9 calls failed in the 40% step; waiting for 10")
		stoketest.Equal(t, "the share", c.share(), 40)

		f.report(c.evaluated, http.StatusOK, 1)
		stoketest.Advance(evaluationInterval)
		stoketest.Equal(t, "the share after the tenth call", c.share(), 80)
	})
}

func TestA4xxCountsAsFarAsTheNewVersionGivesMore(t *testing.T) {
	// Each version has 100 calls.
	for name, c := range map[string]struct{ old, new, share int }{
		"only the new version rejects calls": {0, 100, 0},
		"it rejects a few":                   {0, 11, 0},
		"it rejects many more than the old":  {30, 70, 0},
		"both reject about the same callers": {30, 45, 80},
		"the callers are wrong for both":     {100, 100, 80},
	} {
		t.Run(name, func(t *testing.T) {
			withEachCanary(t, func(t *testing.T, f *fixture, canary canary) {
				for key, rejected := range map[meter.Key]int{canary.old: c.old, canary.evaluated: c.new} {
					f.report(key, http.StatusBadRequest, rejected)
					f.report(key, http.StatusOK, 100-rejected)
				}
				stoketest.Advance(step + evaluationInterval)
				stoketest.Equal(t, "the share", canary.share(), c.share)
			})
		})
	}
}

func TestManyFailuresEndACanaryAtOnce(t *testing.T) {
	withEachCanary(t, func(t *testing.T, f *fixture, c canary) {
		f.report(c.evaluated, http.StatusInternalServerError, enoughCalls)
		stoketest.Advance(evaluationInterval)
		stoketest.Equal(t, "the share", c.share(), 0)
		stoketest.Equal(t, "the message", c.message(), "10 of 10 calls failed in the 40% step, and the threshold is 10%")
	})
}

func TestAFewFailuresEndACanaryWhenTheStepDoes(t *testing.T) {
	withEachCanary(t, func(t *testing.T, f *fixture, c canary) {
		f.report(c.evaluated, http.StatusOK, 8)
		f.report(c.evaluated, http.StatusInternalServerError, 2)
		stoketest.Advance(step - evaluationInterval)
		stoketest.Equal(t, "the share as the step ends", c.share(), 40)
		stoketest.Advance(2 * evaluationInterval)
		stoketest.Equal(t, "the share after the step", c.share(), 0)
	})
}

func TestARestartBeginsACanarysStepAgainAtTheSameShare(t *testing.T) {
	withEachCanary(t, func(t *testing.T, f *fixture, c canary) {
		f.report(c.evaluated, http.StatusOK, enoughCalls)
		stoketest.Advance(step + step/2)
		f.stop()
		f.start()
		f.report(c.evaluated, http.StatusOK, enoughCalls)
		stoketest.Advance(step - evaluationInterval)
		stoketest.Equal(t, "the share until a whole step has passed", c.share(), 80)
		stoketest.Advance(2 * evaluationInterval)
		stoketest.Equal(t, "the share after that", c.share(), 100)
	})
}

func TestAFunctionReportsThatItsCanaryFailed(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		c := startVersionCanary(f)
		f.report(c.evaluated, http.StatusInternalServerError, enoughCalls)
		stoketest.Advance(2 * step)
		stoketest.Equal(t, "the version that serves", f.function("f").Status.Version, "f-v1")
		stoketest.Equal(t, "the function's reason", condition.Ready(f.function("f")).Reason, v1.ReasonCanaryFailed)
	})
}
