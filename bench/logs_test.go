package bench

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
)

const logLines, linesPerRequest = 1_000_000, 10

// BenchmarkLogSearch searches a million log lines of one function. The baseline is grep -i over a file of the same lines.
// A search starts at the newest line, so the rare matches are put among the oldest lines.
func BenchmarkLogSearch(b *testing.B) {
	const samples, tail = 40, 100
	stoketest.Need(b, stoketest.Node)
	stoketest.Need(b, stoketest.DebianProgram("grep", "grep"))
	stoke := stoketest.Start(b, "--max-log-size=1GiB", "--max-log-rate=1GiB")
	deploy := func(stream string) {
		stoke.Deploy("f", stoketest.File(b, "f.js", "module.exports = async ({ request }) => { process."+stream+".write(request.rawBody); return 'ok'; };"))
	}
	find := func(opts client.LogOptions) (found int) {
		opts.Tail = new(tail)
		for _, err := range stoke.Client.Logs(b.Context(), stoke.Namespace, "f", opts) {
			stoketest.Must(b, err)
			found++
		}
		return found
	}

	bodies := accessLog()
	bodies[0] = strings.Replace(bodies[0], "GET", "Überlauf Zeppelin", 1)
	deploy("stderr")
	first := stoke.Post("/f", bodies[0]).Expect(b, http.StatusOK, "ok").Header.Get("X-Fission-Request-ID")
	stoketest.Eventually(b, "the first lines are stored", func() bool { return find(client.LogOptions{}) == linesPerRequest })
	early := time.Now()
	deploy("stdout")
	printAll(b, stoke, bodies[1:])
	stoke.Post("/f", "the end\n").Expect(b, http.StatusOK, "ok")
	stoketest.Eventually(b, "the last line is stored", func() bool { return find(client.LogOptions{Text: "the end"}) == 1 })
	if find(client.LogOptions{Text: "dropped"}) > 0 {
		b.Fatal("the store did not keep up")
	}

	file := stoketest.File(b, "lines", strings.Join(bodies, ""))
	grep := timeEach(samples, func() {
		if out, _ := exec.Command("grep", "-ciF", "zeppelin", file).Output(); string(out) != "1\n" {
			b.Fatalf("grep counted %q", out)
		}
	})
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(percentileMS(grep, 95), "grep-p95-ms")
	b.ReportMetric(fileMiB(b, file), "text-MiB")
	b.ReportMetric(fileMiB(b, filepath.Join(stoke.DataDir, "logs.db")), "stored-MiB")
	var slowest float64
	for _, search := range []struct {
		name string
		opts client.LogOptions
		want int
	}{
		{"rare", client.LogOptions{Text: "zeppelin"}, 1},
		{"accented", client.LogOptions{Text: "überlauf"}, 1},
		{"absent", client.LogOptions{Text: "status=418"}, 0},
		{"common", client.LogOptions{Text: "orders"}, tail},
		{"request", client.LogOptions{RequestID: first}, linesPerRequest},
		{"time", client.LogOptions{Since: early.Add(-time.Hour), Until: early}, linesPerRequest},
		{"stream", client.LogOptions{Stream: v1.StreamStderr}, linesPerRequest},
		{"version", client.LogOptions{Version: "1"}, linesPerRequest},
	} {
		p95 := percentileMS(timeEach(samples, func() {
			if found := find(search.opts); found != search.want {
				b.Fatalf("%s: found %d lines, want %d", search.name, found, search.want)
			}
		}), 95)
		reportMetrics(b, p95, search.name+"-p95-ms")
		slowest = max(slowest, p95)
	}
	reportAtMost(b, 500, slowest, "slowest-p95-ms")
	b.ReportMetric(slowest/percentileMS(grep, 95), "slowest/grep")
}

// accessLog returns the text that each request prints. A line has about 100 bytes, of which a third are random.
func accessLog() (bodies []string) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	for range logLines / linesPerRequest {
		var body bytes.Buffer
		for range linesPerRequest {
			fmt.Fprintf(&body, "level=%s msg=\"GET /api/%s/%d\" status=%s took=%.2fms user=%s session=%016x\n",
				pick("info", "info", "debug", "warn"), pick("orders", "carts", "invoices", "products"), random.IntN(1e7), pick("200", "200", "201", "404", "500"),
				random.Float64()*300, pick("ada", "grace", "linus", "barbara", "ken", "margaret", "dennis", "zoë"), random.Uint64())
		}
		bodies = append(bodies, body.String())
	}
	return bodies
}

// printAll posts each body to the function f, which prints it, and reports the rate of printed lines.
func printAll(b *testing.B, stoke *stoketest.Server, bodies []string) {
	const callers = 8
	began := time.Now()
	wait := stoketest.InParallel(callers, func(caller int) (last stoketest.Response) {
		for i := caller; i < len(bodies); i += callers {
			last = stoke.Post("/f", bodies[i])
			if last.Status != http.StatusOK {
				break
			}
		}
		return last
	})
	for _, last := range wait() {
		last.Expect(b, http.StatusOK, "ok")
	}
	b.ReportMetric(logLines/time.Since(began).Seconds(), "printed-lines/s")
}

func timeEach(samples int, work func()) (times []time.Duration) {
	for range samples {
		began := time.Now()
		work()
		times = append(times, time.Since(began))
	}
	return times
}

func fileMiB(b *testing.B, path string) float64 {
	info, err := os.Stat(path)
	stoketest.Must(b, err)
	return float64(info.Size()) / (1 << 20)
}
