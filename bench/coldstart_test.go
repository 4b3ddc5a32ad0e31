package bench

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/stoketest"
)

const coldSamples = 100

// timeAfterPause returns how long work takes. It first pauses so that the machine is idle, as it is before most cold starts.
func timeAfterPause(b *testing.B, work func() error) time.Duration {
	time.Sleep(50 * time.Millisecond)
	began := time.Now()
	err := work()
	took := time.Since(began)
	stoketest.Must(b, err)
	return took
}

// BenchmarkColdStart times the first request to a function when the pool is full. The baseline, or floor, is the sum of two times:
// loading and calling the same code in a warmed-up runtime without Stoke, and a warm request through Stoke.
func BenchmarkColdStart(b *testing.B) {
	for _, lang := range []language{node, python, golang} {
		b.Run(lang.name, func(b *testing.B) {
			launcher := newLauncher(b, lang)
			stoke := stoketest.Start(b)
			var cold, direct, warm []time.Duration
			for i := range coldSamples {
				// Each function has different code, so that none benefits from another function's cached code.
				name := fmt.Sprint("f", i)
				greeting := fmt.Sprint("hello ", i)
				stoke.Create(name+lang.extension, lang.hello(greeting))
				file := downloadDeployed(b, stoke, name, lang)
				runtime := launcher.start(b)
				runtime.warmUp(b)
				stoke.AwaitWarm(lang.name, 3)
				if n := len(stoke.Instances(name)); n != 0 {
					b.Fatalf("%s is not cold: it has %d instances", name, n)
				}

				call := func() error { return fetch(noKeepAliveClient, stoke.Router+"/"+name, greeting) }
				direct = append(direct, timeAfterPause(b, func() error { return runtime.loadAndCall(file, greeting) }))
				runtime.stop()
				cold = append(cold, timeAfterPause(b, call))
				stoke.AwaitWarm(lang.name, 3)
				warm = append(warm, timeAfterPause(b, call))
			}
			floor := percentileMS(direct, 50) + percentileMS(warm, 50)
			reportMetrics(b, percentileMS(cold, 50), "cold-ms", percentileMS(cold, 99), "p99-ms", percentileMS(direct, 50), "direct-ms", percentileMS(warm, 50), "warm-ms")
			reportAtMost(b, 2, percentileMS(cold, 50)/floor, "cold/floor")
			reportAtMost(b, 5, percentileMS(cold, 99)/floor, "p99/floor")
			if lang.name != node.name {
				reportAtMost(b, 3, percentileMS(cold, 50)/percentileMS(warm, 50), "cold/warm")
			}
		})
	}
}

// downloadDeployed saves the code that a function runs in a temporary file, and returns the file's path.
func downloadDeployed(b *testing.B, stoke *stoketest.Server, name string, lang language) string {
	fn, err := stoke.Client.Functions(stoke.Namespace).Get(b.Context(), name)
	stoketest.Must(b, err)
	file := filepath.Join(b.TempDir(), name+lang.extension)
	stoke.Run("pkg", "getdeploy", fn.Spec.Package.PackageRef.Name, "--output", file)
	if lang.name != golang.name {
		return file
	}
	// A built Go function is an archive that holds its executable.
	built, err := zip.OpenReader(file)
	stoketest.Must(b, err)
	defer built.Close()
	executable, err := fs.ReadFile(built, path.Join(codebase.ProgramsDir, "function"))
	stoketest.Must(b, err)
	stoketest.Must(b, os.WriteFile(file, executable, 0o755))
	stoketest.Must(b, os.Chmod(file, 0o755))
	return file
}

// BenchmarkBurst calls a hundred cold functions at once, on a pool of three. The baseline starts a hundred
// runtimes at once without Stoke, and loads and calls the same code. Each figure is the median of three rounds.
func BenchmarkBurst(b *testing.B) {
	const functions, rounds = 100, 3
	targets := map[string]float64{node.name: 1.15, python.name: 0.1}
	for _, lang := range interpreted {
		b.Run(lang.name, func(b *testing.B) {
			launcher := newLauncher(b, lang)
			var through, direct []time.Duration
			for range rounds {
				stoke := stoketest.Start(b)
				createFunctions(b, stoke, lang, 0, functions)
				stoke.AwaitWarm(lang.name, 3)
				through = append(through, timeAfterPause(b, func() error {
					return forEachParallel(functions, functions, func(i int) error {
						return fetch(noKeepAliveClient, fmt.Sprint(stoke.Router, "/f", i), fmt.Sprint("hello ", i))
					})
				}))
				stoke.Stop()

				runtimes := make([]bareRuntime, functions)
				file := stoketest.File(b, "f"+lang.extension, lang.hello("hello"))
				direct = append(direct, timeAfterPause(b, func() error {
					return forEachParallel(functions, functions, func(i int) error {
						runtimes[i] = launcher.start(b)
						return runtimes[i].loadAndCall(file, "hello")
					})
				}))
				for _, r := range runtimes {
					r.stop()
				}
			}
			reportMetrics(b, percentileMS(through, 50), "burst-ms", percentileMS(direct, 50), "bare-ms")
			reportAtMost(b, targets[lang.name], percentileMS(through, 50)/percentileMS(direct, 50), "burst/bare")
		})
	}
}

// BenchmarkAttach compares the cold start of a cached package of 10,000 files with that of a package of one file.
func BenchmarkAttach(b *testing.B) {
	const many = 10_000
	lang := node
	stoketest.Need(b, lang.needs...)
	stoke := stoketest.Start(b)
	files := map[string]string{"index.js": lang.hello("hello")}
	stoke.Run("deploy", stoketest.Dir(b, files), "--name=one", "--onceonly")
	for i := range many {
		files[fmt.Sprint("lib/", i/100, "/", i)] = "x"
	}
	stoke.Run("deploy", stoketest.Dir(b, files), "--name=many", "--onceonly")

	one, more := measureCachedColdStarts(b, stoke, "one", "many")
	reportAtMost(b, 1.2, more/one, "many/one")
}

// measureCachedColdStarts reports and returns the median cold start, in milliseconds, of each of two Node functions.
// Both must be deployed with --onceonly, so that every request needs a new instance.
func measureCachedColdStarts(b *testing.B, stoke *stoketest.Server, first, second string) (float64, float64) {
	times := map[string][]time.Duration{}
	for range coldSamples/2 + 1 {
		for _, name := range []string{first, second} {
			stoke.AwaitWarm("node", 3)
			began := time.Now()
			stoketest.Must(b, fetch(noKeepAliveClient, stoke.Router+"/"+name, "hello"))
			times[name] = append(times[name], time.Since(began))
			stoke.AwaitInstances(name, 0)
		}
	}
	median := func(name string) float64 {
		// Skip the first request, which was served by the instance that deploy had already loaded.
		ms := percentileMS(times[name][1:], 50)
		b.ReportMetric(ms, name+"-ms")
		return ms
	}
	b.ReportMetric(0, "ns/op")
	return median(first), median(second)
}

var noKeepAliveClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
