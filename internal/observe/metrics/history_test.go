package metrics

import (
	"slices"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/observe/meter"
)

func TestHistoryIsBoundedAndCoarserFurtherBack(t *testing.T) {
	var h history
	var one meter.Histogram
	one.Observe(time.Millisecond)
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for range 3 * 24 * 60 * 60 / 5 {
		h.add(now, period{latency: one, instances: 2})
		now = now.Add(5 * time.Second)
	}
	if kept := len(h[0]) + len(h[1]) + len(h[2]); kept > 320 {
		t.Errorf("%d periods are kept", kept)
	}
	for _, tc := range []struct{ window, step, want time.Duration }{
		{15 * time.Minute, 0, 10 * time.Second}, {15 * time.Minute, 55 * time.Second, time.Minute}, {time.Hour, 0, time.Minute}, {MaxWindow, 0, 15 * time.Minute},
	} {
		s := h.stats(now, tc.window, tc.step)
		if s.StepSeconds != int(tc.want.Seconds()) || len(s.Samples) != int(tc.window/tc.want) || s.Total.Requests != int64(tc.window.Seconds()/5) || s.Samples[0].Instances != 2 {
			t.Errorf("%+v: got %d samples of %ds, and %+v", tc, len(s.Samples), s.StepSeconds, s.Total)
		}
	}
	if s := h.stats(now.Add(time.Hour), 15*time.Minute, 0); len(s.Samples) > 0 {
		t.Errorf("an hour later it has %v", s.Samples)
	}
}

func TestBucketsAreExact(t *testing.T) {
	for _, bound := range buckets {
		if !slices.Contains(meter.Bounds, bound) {
			t.Errorf("no bin ends at %v", bound)
		}
	}
}
