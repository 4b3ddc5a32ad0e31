package release

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
)

func TestEvaluateStep(t *testing.T) {
	steps := &v1.CanarySteps{WeightIncrement: 30, Duration: &metav1.Duration{Duration: time.Minute}, FailureThreshold: new(10), MinRequests: 10}
	for name, tc := range map[string]struct {
		weight           int
		elapsed          time.Duration
		requests, errors int64
		status           string
		nextWeight       int
	}{
		"a step with no calls waits":           {30, time.Hour, 0, 0, v1.CanaryPending, 30},
		"a step with too few calls waits":      {30, time.Hour, 9, 0, v1.CanaryPending, 30},
		"a step waits for its duration":        {30, time.Second, 1000, 0, v1.CanaryPending, 30},
		"the threshold itself passes":          {30, time.Minute, 100, 10, v1.CanaryPending, 60},
		"more than the threshold fails":        {30, time.Minute, 100, 11, v1.CanaryFailed, 0},
		"a few early errors are waited out":    {30, time.Second, 20, 9, v1.CanaryPending, 30},
		"many early errors fail at once":       {30, time.Second, 20, 10, v1.CanaryFailed, 0},
		"many errors below the threshold wait": {30, time.Second, 1000, 10, v1.CanaryPending, 30},
		"the last step":                        {90, time.Minute, 10, 0, v1.CanarySucceeded, 100},
	} {
		got := evaluateStep(steps, tc.weight, tc.elapsed, tc.requests, tc.errors)
		if got.Status != tc.status || got.Weight != tc.nextWeight {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
