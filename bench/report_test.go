package bench

import (
	"slices"
	"testing"
	"time"
)

// figures reports values and their units, in turn.
func figures(b *testing.B, pairs ...any) {
	b.ReportMetric(0, "ns/op")
	for i := 0; i < len(pairs); i += 2 {
		b.ReportMetric(pairs[i].(float64), pairs[i+1].(string))
	}
}

// atMost reports a figure with its target, and atLeast likewise. The chart program
// fails on a miss. If the benchmark did, its figures would not be printed.
func atMost(b *testing.B, target, value float64, unit string) {
	judge(b, value <= target, value, unit, target, unit+"-most")
}

func atLeast(b *testing.B, target, value float64, unit string) {
	judge(b, value >= target, value, unit, target, unit+"-least")
}

func judge(b *testing.B, met bool, value float64, unit string, target float64, bound string) {
	if figures(b, value, unit, target, bound); !met {
		b.Logf("MISSED: %s is %.3g, and the target is %v", unit, value, target)
	}
}

// milliseconds returns a percentile, by nearest rank.
func milliseconds(samples []time.Duration, percentile int) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return float64(sorted[(len(sorted)*percentile+99)/100-1]) / float64(time.Millisecond)
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
