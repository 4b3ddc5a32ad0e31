package bench

import (
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

// reportWarm reports the throughput of Stoke, which is results[0], and of the baseline, which is results[1].
// target is the lowest acceptable ratio of the two rates.
func reportWarm(b *testing.B, target float64, results []throughput) {
	through := results[0]
	baseline := results[1]
	reportMetrics(b, through.rate, "req/s", through.p99, "p99-ms", baseline.rate, "baseline-req/s", baseline.p99, "baseline-p99-ms")
	reportAtLeast(b, target, through.rate/baseline.rate, "stoke/baseline")
}

// BenchmarkWarm measures the throughput of hello functions that were deployed with the default settings.
// The baseline is workerd for Node, nginx in front of gunicorn for Python, and nginx in front of the same instance for Go.
func BenchmarkWarm(b *testing.B) {
	deploy := func(b *testing.B, lang language, flags ...string) *stoketest.Server {
		stoketest.Need(b, lang.needs...)
		stoke := stoketest.Start(b)
		stoke.Deploy("hello", stoketest.File(b, "hello"+lang.extension, lang.hello("hello")), flags...)
		return stoke
	}

	b.Run("go", func(b *testing.B) {
		stoke := deploy(b, golang, "--concurrency=1") // Stoke and the baselines all use this one instance
		stoke.Get("/hello").Expect(b, http.StatusOK, "hello")
		socket := filepath.Join(stoke.DataDir, "run", "sockets", strings.TrimPrefix(stoke.InstanceNames("hello")[0], "go-"))
		results := compareThroughput(b, stoke.Router+"/hello", startNginx(b, socket), startCaddy(b, socket))
		reportWarm(b, 0.9, results)
		reportAtMost(b, 1.5, results[0].p99/results[1].p99, "p99/baseline")
		reportMetrics(b, results[2].rate, "caddy-req/s", results[0].rate/results[2].rate, "stoke/caddy")
	})

	b.Run("node", func(b *testing.B) {
		stoke := deploy(b, node)
		dir := stoketest.Dir(b, map[string]string{"app.js": `require('express')().get('/', (req, res) => res.send('hello')).listen(process.argv[2]);`})
		stoketest.NeedNodeLibrary(b, dir, "express", "express")
		b.Setenv("NODE_ENV", "production")
		var sockets []string
		for i := range runtime.NumCPU() {
			sockets = append(sockets, filepath.Join(dir, fmt.Sprint(i)))
			startDaemon(b, dir, "node", "app.js", sockets[i])
			awaitFile(b, sockets[i])
		}
		results := compareThroughput(b, stoke.Router+"/hello", startWorkerd(b), startNginx(b, sockets...))
		reportWarm(b, 1, results)
		reportMetrics(b, results[2].rate, "express-req/s", results[0].rate/results[2].rate, "stoke/express")
	})

	b.Run("python", func(b *testing.B) {
		stoke := deploy(b, python)
		dir := stoketest.Dir(b, map[string]string{"app.py": "import flask\napp = flask.Flask('app')\napp.get('/')(lambda: 'hello')\n"})
		socket := filepath.Join(dir, "socket")
		startDaemon(b, dir, "gunicorn", "--bind=unix:"+socket, fmt.Sprint("--workers=", runtime.NumCPU()), "--threads=8", "--log-level=error", "app:app")
		awaitFile(b, socket)
		reportWarm(b, 1, compareThroughput(b, stoke.Router+"/hello", startNginx(b, socket)))
	})
}

func awaitFile(b *testing.B, path string) {
	stoketest.Eventually(b, path+" exists", func() bool {
		found, _ := filepath.Glob(path)
		return found != nil
	})
}

// BenchmarkCPUBound puts load on a function that computes for a few milliseconds, and measures how many cores its instances use.
func BenchmarkCPUBound(b *testing.B) {
	sources := map[string]string{
		node.name:   "module.exports = async () => { let n = 0; for (let i = 0; i < 3e6; i++) n = (n * 31 + i) | 0; return String(n); };",
		python.name: "def main():\n    return str(sum(i * i for i in range(100_000)))\n",
	}
	for _, lang := range interpreted {
		b.Run(lang.name, func(b *testing.B) {
			stoketest.Need(b, lang.needs...)
			stoke := stoketest.Start(b)
			stoke.Deploy("f", stoketest.File(b, "f"+lang.extension, sources[lang.name]))
			used := func() (seconds float64) {
				for _, in := range stoke.Instances("f") {
					seconds += cpuSeconds(b, in.PID)
				}
				return seconds
			}
			runWrk(b, stoke.Router+"/f")
			before := used()
			began := time.Now()
			result := runWrk(b, stoke.Router+"/f")
			cores := (used() - before) / time.Since(began).Seconds()
			reportMetrics(b, result.rate, "req/s", float64(len(stoke.Instances("f"))), "instances", cores, "cores")
			// The target is below 1 because the router and wrk need CPU too.
			reportAtLeast(b, 0.85, cores/float64(runtime.NumCPU()), "used/cores")
		})
	}
}

// BenchmarkLoad puts load on a function that has no instance yet, and counts the instances that start.
// The function has the defaults of `stoke fn create`, so each instance takes one request at a time.
func BenchmarkLoad(b *testing.B) {
	for _, lang := range interpreted {
		b.Run(lang.name, func(b *testing.B) {
			stoketest.Need(b, lang.needs...)
			stoke := stoketest.Start(b)
			stoke.Create("hello"+lang.extension, lang.hello("hello"))
			stoke.AwaitWarm(lang.name, 3)
			result := runWrk(b, stoke.Router+"/hello")
			reportMetrics(b, result.rate, "req/s", result.p99, "p99-ms")
			// No instance has been idle long enough to be stopped, so the current number is the peak.
			reportAtMost(b, 8, float64(len(stoke.Instances("hello"))), "instances")
		})
	}
}
