package health_test

import (
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/health"
	"github.com/stokefn/stoke/internal/resource/condition"
)

func TestAFunctionsHealthFollowsItsStatusAndItsRecentCalls(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 10, 30, 0, time.UTC)
	calls := func(minutesAgo int, requests, errors int64) []v1.Sample {
		return []v1.Sample{{Time: now.Truncate(time.Minute).Add(-time.Duration(minutesAgo) * time.Minute), Requests: requests, Errors: errors}}
	}
	loadFailed := condition.False(v1.ReasonLoadFailed, "no export")
	for name, test := range map[string]struct {
		ready   condition.State
		serving string
		samples []v1.Sample
		want    string
	}{
		"no calls":             {condition.True, "f-v1", nil, v1.HealthIdle},
		"under 1% fail":        {condition.True, "f-v1", calls(0, 101, 1), v1.HealthOK},
		"1% fail":              {condition.True, "f-v1", calls(1, 100, 1), v1.HealthDegraded},
		"half fail":            {condition.True, "f-v1", calls(0, 2, 1), v1.HealthFailing},
		"old failures":         {condition.True, "f-v1", calls(2, 2, 2), v1.HealthIdle},
		"an update failed":     {loadFailed, "f-v1", nil, v1.HealthOutdated},
		"nothing has served":   {loadFailed, "", nil, v1.HealthFailing},
		"an update is loading": {condition.Progressing("loading"), "f-v1", nil, v1.HealthPending},
	} {
		fn := &v1.Function{Status: v1.FunctionStatus{Version: test.serving}}
		condition.Set(&fn.Status.Conditions, fn, v1.ConditionReady, test.ready)
		if got := health.Of(fn, health.Activity{Stats: v1.Stats{Samples: test.samples}}, now); got.Level != test.want {
			t.Errorf("%s: got %+v, want the level %s", name, got, test.want)
		}
	}
}

// 'stoke check' fails only for a problem that has a reason.
func TestFailedCallsDoNotHideAFailedUpdate(t *testing.T) {
	now := time.Now()
	allFailed := v1.Stats{Samples: []v1.Sample{{Time: now, Requests: 2, Errors: 2}}}
	fn := &v1.Function{Status: v1.FunctionStatus{Version: "f-v1"}}
	for ready, want := range map[condition.State]string{
		condition.True: "",
		condition.False(v1.ReasonLoadFailed, "no export"): v1.ReasonLoadFailed,
	} {
		condition.Set(&fn.Status.Conditions, fn, v1.ConditionReady, ready)
		if got := health.Of(fn, health.Activity{Stats: allFailed}, now); got.Level != v1.HealthFailing || got.Reason != want {
			t.Errorf("got %+v, want a failing function with the reason %q", got, want)
		}
	}
}

func TestARouteThatIsNotExposedIsFailing(t *testing.T) {
	route := &v1.HTTPTrigger{}
	condition.Set(&route.Status.Conditions, route, v1.ConditionReady, condition.True)
	condition.Set(&route.Status.Conditions, route, v1.ConditionExposed, condition.False(v1.ReasonRouteConflict, "taken"))
	if got := health.Of(route, health.Activity{}, time.Now()); got.Level != v1.HealthFailing || got.Reason != v1.ReasonRouteConflict {
		t.Errorf("got %+v", got)
	}
}
