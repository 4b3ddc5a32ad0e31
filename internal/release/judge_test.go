package release

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
)

func TestHowAStepIsJudged(t *testing.T) {
	steps := &v1.CanarySteps{WeightIncrement: 30, Duration: &metav1.Duration{Duration: time.Minute}, FailureThreshold: new(10), MinRequests: 10}
	for name, tc := range map[string]struct {
		weight           int
		lasted           time.Duration
		requests, errors int64
		status           string
		next             int
	}{
		"no calls promote nothing":           {30, time.Hour, 0, 0, v1.CanaryPending, 30},
		"nor do too few":                     {30, time.Hour, 9, 0, v1.CanaryPending, 30},
		"nor does too little time":           {30, time.Second, 1000, 0, v1.CanaryPending, 30},
		"the threshold itself passes":        {30, time.Minute, 100, 10, v1.CanaryPending, 60},
		"more fails":                         {30, time.Minute, 100, 11, v1.CanaryFailed, 0},
		"a few early errors are waited out":  {30, time.Second, 20, 9, v1.CanaryPending, 30},
		"many end it at once":                {30, time.Second, 20, 10, v1.CanaryFailed, 0},
		"unless they are of very many calls": {30, time.Second, 1000, 10, v1.CanaryPending, 30},
		"the last step":                      {90, time.Minute, 10, 0, v1.CanarySucceeded, 100},
	} {
		if got := judge(steps, tc.weight, tc.lasted, tc.requests, tc.errors); got.Status != tc.status || got.Weight != tc.next {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
