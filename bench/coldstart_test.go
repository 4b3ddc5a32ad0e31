package bench

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

const (
	coldSamples = 50
	coldTarget  = 1.0 / 5
)

// BenchmarkColdStart compares the first request to a function, from a full
// pool, with starting a runtime, loading the same code and calling it.
func BenchmarkColdStart(b *testing.B) {
	for _, l := range languages {
		b.Run(l.name, func(b *testing.B) {
			launcher, s := newLauncher(b, l), stoketest.Start(b)
			var pooled, fresh []time.Duration
			for i := range coldSamples {
				// Each function's code is its own, so no cache has it.
				name, greeting := fmt.Sprint("f", i), fmt.Sprint("hello ", i)
				s.Create(name+l.extension, l.hello(greeting))
				file := stoketest.File(b, name+l.extension, l.hello(greeting))
				s.AwaitWarm(l.name, 3)

				began := time.Now()
				direct, stop := launcher.start(b, file)
				err := fetch(direct, "http://runtime/", greeting)
				fresh = append(fresh, time.Since(began))
				stop()
				stoketest.Must(b, err)

				if n := len(s.Instances(name)); n != 0 {
					b.Fatalf("%s is not cold: it has %d instances", name, n)
				}
				began = time.Now()
				stoketest.Must(b, fetch(newConnections, s.Router+"/"+name, greeting))
				pooled = append(pooled, time.Since(began))
			}

			reportColdStart(b, pooled, fresh, coldTarget)
		})
	}
}

var newConnections = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func reportColdStart(b *testing.B, pooled, fresh []time.Duration, target float64) {
	ratio := milliseconds(pooled, 50) / milliseconds(fresh, 50)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(pooled, 50), "cold-ms")
	b.ReportMetric(milliseconds(pooled, 100), "slowest-ms")
	b.ReportMetric(milliseconds(fresh, 50), "fresh-ms")
	b.ReportMetric(ratio, "cold/fresh")
	if ratio > target {
		b.Errorf("a cold start takes %.3f of a fresh one; the target is %.3f", ratio, target)
	}
}

func milliseconds(samples []time.Duration, percentile int) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return float64(sorted[(len(sorted)-1)*percentile/100]) / float64(time.Millisecond)
}
