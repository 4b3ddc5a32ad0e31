package bench

import (
	"slices"
	"testing"
	"time"
)

// reportMetrics reports benchmark metrics. pairs alternates between a float64 value and its unit.
func reportMetrics(b *testing.B, pairs ...any) {
	b.ReportMetric(0, "ns/op")
	for i := 0; i < len(pairs); i += 2 {
		b.ReportMetric(pairs[i].(float64), pairs[i+1].(string))
	}
}

// reportAtMost reports a value with its upper bound.
func reportAtMost(b *testing.B, target, value float64, unit string) {
	reportTarget(b, value <= target, value, unit, target, unit+"-most")
}

// reportAtLeast reports a value with its lower bound.
func reportAtLeast(b *testing.B, target, value float64, unit string) {
	reportTarget(b, value >= target, value, unit, target, unit+"-least")
}

// reportTarget reports a value and its target as two metrics, and logs a missed target. It does not fail the benchmark,
// because a failed benchmark prints no metrics. The chart program fails on a missed target instead.
func reportTarget(b *testing.B, met bool, value float64, unit string, target float64, bound string) {
	reportMetrics(b, value, unit, target, bound)
	if !met {
		b.Logf("MISSED: %s is %.3g, and the target is %v", unit, value, target)
	}
}

// percentileMS returns a percentile of the samples in milliseconds, by the nearest-rank method.
func percentileMS(samples []time.Duration, percentile int) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return float64(sorted[(len(sorted)*percentile+99)/100-1]) / float64(time.Millisecond)
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
