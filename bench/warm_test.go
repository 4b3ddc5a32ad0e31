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

func reportWarm(b *testing.B, target float64, results []throughput) {
	through, baseline := results[0], results[1]
	figures(b, through.rate, "req/s", through.p99, "p99-ms", baseline.rate, "baseline-req/s", baseline.p99, "baseline-p99-ms")
	atLeast(b, target, through.rate/baseline.rate, "stoke/baseline")
}

// BenchmarkWarm compares hello functions, with deploy's defaults, with what is usual behind nginx.
func BenchmarkWarm(b *testing.B) {
	deploy := func(b *testing.B, l language, flags ...string) *stoketest.Server {
		stoketest.Need(b, l.needs...)
		s := stoketest.Start(b)
		s.Deploy("hello", stoketest.File(b, "hello"+l.extension, l.hello("hello")), flags...)
		return s
	}

	b.Run("go", func(b *testing.B) {
		s := deploy(b, golang, "--concurrency=1") // the same instance serves both
		s.Get("/hello").Expect(b, http.StatusOK, "hello")
		socket := filepath.Join(s.DataDir, "run", "sockets", strings.TrimPrefix(s.Names("hello")[0], "go-"))
		results := compare(b, s.Router+"/hello", behindNginx(b, socket), behindNetHTTP(b, socket))
		reportWarm(b, 0.8, results)
		atMost(b, 2, results[0].p99/results[1].p99, "p99/baseline")
		figures(b, results[2].rate, "nethttp-req/s", results[0].rate/results[2].rate, "stoke/nethttp")
	})

	b.Run("node", func(b *testing.B) {
		s := deploy(b, node)
		dir := stoketest.Dir(b, map[string]string{"app.js": `require('express')().get('/', (req, res) => res.send('hello')).listen(process.argv[2]);`})
		stoketest.NeedNodeLibrary(b, dir, "express", "express")
		b.Setenv("NODE_ENV", "production")
		var sockets []string
		for i := range runtime.NumCPU() {
			sockets = append(sockets, filepath.Join(dir, fmt.Sprint(i)))
			daemon(b, dir, "node", "app.js", sockets[i])
			awaitFile(b, sockets[i])
		}
		reportWarm(b, 1, compare(b, s.Router+"/hello", behindNginx(b, sockets...)))
	})

	b.Run("python", func(b *testing.B) {
		s := deploy(b, python)
		dir := stoketest.Dir(b, map[string]string{"app.py": "import flask\napp = flask.Flask('app')\napp.get('/')(lambda: 'hello')\n"})
		socket := filepath.Join(dir, "socket")
		daemon(b, dir, "gunicorn", "--bind=unix:"+socket, fmt.Sprint("--workers=", runtime.NumCPU()), "--threads=8", "--log-level=error", "app:app")
		awaitFile(b, socket)
		reportWarm(b, 1, compare(b, s.Router+"/hello", behindNginx(b, socket)))
	})
}

func awaitFile(b *testing.B, path string) {
	stoketest.Eventually(b, path+" exists", func() bool { found, _ := filepath.Glob(path); return found != nil })
}

// BenchmarkCPUBound loads a function that computes for some milliseconds, and sees how many of the cores its instances keep busy.
func BenchmarkCPUBound(b *testing.B) {
	sources := map[string]string{
		node.name:   "module.exports = async () => { let n = 0; for (let i = 0; i < 3e6; i++) n = (n * 31 + i) | 0; return String(n); };",
		python.name: "def main():\n    return str(sum(i * i for i in range(100_000)))\n",
	}
	for _, l := range interpreted {
		b.Run(l.name, func(b *testing.B) {
			stoketest.Need(b, l.needs...)
			s := stoketest.Start(b)
			s.Deploy("f", stoketest.File(b, "f"+l.extension, sources[l.name]))
			used := func() (seconds float64) {
				for _, in := range s.Instances("f") {
					seconds += cpuOf(b, in.PID)
				}
				return seconds
			}
			press(b, s.Router+"/f")
			before, began := used(), time.Now()
			result := press(b, s.Router+"/f")
			cores := (used() - before) / time.Since(began).Seconds()
			figures(b, result.rate, "req/s", float64(len(s.Instances("f"))), "instances", cores, "cores")
			atLeast(b, 0.85, cores/float64(runtime.NumCPU()), "used/cores") // the router and wrk need the rest
		})
	}
}

// BenchmarkLoad uses fn create's defaults, one request at a time for each instance, from a function's first request on.
func BenchmarkLoad(b *testing.B) {
	for _, l := range interpreted {
		b.Run(l.name, func(b *testing.B) {
			stoketest.Need(b, l.needs...)
			s := stoketest.Start(b)
			s.Create("hello"+l.extension, l.hello("hello"))
			s.AwaitWarm(l.name, 3)
			result := press(b, s.Router+"/hello")
			figures(b, result.rate, "req/s", result.p99, "p99-ms")
			atMost(b, 8, float64(len(s.Instances("hello"))), "instances") // none is reaped so soon, so this is the peak
		})
	}
}
