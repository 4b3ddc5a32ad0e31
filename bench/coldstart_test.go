package bench

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

const coldSamples = 100

// timed lets the machine come to rest, as it is before most cold starts, and then times some work.
func timed(b *testing.B, work func() error) time.Duration {
	time.Sleep(50 * time.Millisecond)
	began := time.Now()
	err := work()
	took := time.Since(began)
	stoketest.Must(b, err)
	return took
}

// BenchmarkColdStart times the first request to a function, from a full pool. The floor is loading
// and calling the same code in a rehearsed runtime with no platform, plus a warm request through Stoke.
func BenchmarkColdStart(b *testing.B) {
	for _, l := range []language{node, python, golang} {
		b.Run(l.name, func(b *testing.B) {
			launcher, s := newLauncher(b, l), stoketest.Start(b)
			var cold, direct, warm []time.Duration
			for i := range coldSamples {
				// Each function's code is its own.
				name, greeting := fmt.Sprint("f", i), fmt.Sprint("hello ", i)
				s.Create(name+l.extension, l.hello(greeting))
				file := deployed(b, s, name, l)
				runtime := launcher.start(b)
				runtime.rehearse(b)
				s.AwaitWarm(l.name, 3)
				if n := len(s.Instances(name)); n != 0 {
					b.Fatalf("%s is not cold: it has %d instances", name, n)
				}

				call := func() error { return fetch(newConnections, s.Router+"/"+name, greeting) }
				direct = append(direct, timed(b, func() error { return runtime.load(file, greeting) }))
				runtime.stop()
				cold = append(cold, timed(b, call))
				s.AwaitWarm(l.name, 3)
				warm = append(warm, timed(b, call))
			}
			floor := milliseconds(direct, 50) + milliseconds(warm, 50)
			figures(b, milliseconds(cold, 50), "cold-ms", milliseconds(cold, 99), "p99-ms", milliseconds(direct, 50), "direct-ms", milliseconds(warm, 50), "warm-ms")
			atMost(b, 2, milliseconds(cold, 50)/floor, "cold/floor")
			atMost(b, 5, milliseconds(cold, 99)/floor, "p99/floor")
		})
	}
}

// deployed returns the path of a copy of the code that a function runs.
func deployed(b *testing.B, s *stoketest.Server, name string, l language) string {
	fn, err := s.Client.Functions(s.Namespace).Get(b.Context(), name)
	stoketest.Must(b, err)
	file := filepath.Join(b.TempDir(), name+l.extension)
	s.Run("pkg", "getdeploy", fn.Spec.Package.PackageRef.Name, "--output", file)
	stoketest.Must(b, os.Chmod(file, 0o755)) // Go's is a program
	return file
}

// BenchmarkBurst calls a hundred cold functions at once, on a pool of three. The baseline starts as
// many runtimes at once with no platform, and loads and calls the same code. Figures are medians of rounds.
func BenchmarkBurst(b *testing.B) {
	const functions, rounds = 100, 3
	targets := map[string]float64{node.name: 1.3, python.name: 0.1}
	for _, l := range interpreted {
		b.Run(l.name, func(b *testing.B) {
			launcher := newLauncher(b, l)
			var through, direct []time.Duration
			for range rounds {
				s := stoketest.Start(b)
				populate(b, s, l, 0, functions)
				s.AwaitWarm(l.name, 3)
				through = append(through, timed(b, func() error {
					return each(functions, functions, func(i int) error {
						return fetch(newConnections, fmt.Sprint(s.Router, "/f", i), fmt.Sprint("hello ", i))
					})
				}))
				s.Stop()

				runtimes, file := make([]bare, functions), stoketest.File(b, "f"+l.extension, l.hello("hello"))
				direct = append(direct, timed(b, func() error {
					return each(functions, functions, func(i int) error {
						runtimes[i] = launcher.start(b)
						return runtimes[i].load(file, "hello")
					})
				}))
				for _, r := range runtimes {
					r.stop()
				}
			}
			figures(b, milliseconds(through, 50), "burst-ms", milliseconds(direct, 50), "bare-ms")
			atMost(b, targets[l.name], milliseconds(through, 50)/milliseconds(direct, 50), "burst/bare")
		})
	}
}

// BenchmarkAttach compares cold starts of cached code that has many files, and that has one.
func BenchmarkAttach(b *testing.B) {
	const many = 10_000
	l := node
	stoketest.Need(b, l.needs...)
	s, files := stoketest.Start(b), map[string]string{"index.js": l.hello("hello")}
	s.Run("deploy", stoketest.Dir(b, files), "--name=one", "--onceonly")
	for i := range many {
		files[fmt.Sprint("lib/", i/100, "/", i)] = "x"
	}
	s.Run("deploy", stoketest.Dir(b, files), "--name=many", "--onceonly")

	one, more := coldFromCache(b, s, "one", "many")
	atMost(b, 1.2, more/one, "many/one")
}

// coldFromCache reports the median cold starts of two deployed Node functions that are onceOnly.
func coldFromCache(b *testing.B, s *stoketest.Server, first, second string) (float64, float64) {
	times := map[string][]time.Duration{}
	for range coldSamples/2 + 1 {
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
