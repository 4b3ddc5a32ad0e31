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

// BenchmarkAttach compares cold starts of cached code that has many files, and that has one.
func BenchmarkAttach(b *testing.B) {
	const many, flat = 10_000, 1.2
	l := languages[0]
	l.need(b)
	s, files := stoketest.Start(b), map[string]string{"index.js": l.hello("hello")}
	s.Run("deploy", stoketest.Dir(b, files), "--name=one", "--onceonly")
	for i := range many {
		files[fmt.Sprint("lib/", i/100, "/", i)] = "x"
	}
	s.Run("deploy", stoketest.Dir(b, files), "--name=many", "--onceonly")

	one, more := coldFromCache(b, s, "one", "many")
	if b.ReportMetric(more/one, "many/one"); more/one > flat {
		b.Errorf("%d files take %.2f times as long as one", many, more/one)
	}
}

// coldFromCache reports the median cold starts of two deployed Node functions that are onceOnly.
func coldFromCache(b *testing.B, s *stoketest.Server, first, second string) (float64, float64) {
	times := map[string][]time.Duration{}
	for range coldSamples + 1 {
		for _, name := range []string{first, second} {
			s.AwaitWarm("node", 3)
			began := time.Now()
			stoketest.Must(b, fetch(newConnections, s.Router+"/"+name, "hello"))
			times[name] = append(times[name], time.Since(began))
			s.AwaitInstances(name, 0)
		}
	}
	median := func(name string) float64 {
		// The first request found the instance that deploy loaded.
		ms := milliseconds(times[name][1:], 50)
		b.ReportMetric(ms, name+"-ms")
		return ms
	}
	b.ReportMetric(0, "ns/op")
	return median(first), median(second)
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
